"""Finds a request's write-only values."""

import re
from collections.abc import Iterator
from itertools import pairwise

from pydantic import SecretStr

from lightsage.core.secret_forms import SECRET_NAME, url_credentials
from lightsage.core.settings import Settings
from lightsage.models.mcp import REFERENCE, McpServer
from lightsage.models.request import EvalSpec
from lightsage.providers.catalog import OWN_SERVERS, PROVIDERS

Secrets = list[tuple[str, SecretStr]]
URL_CREDENTIAL = "URL_CREDENTIAL"
_COMMANDS = ["agent", "clis", "skills", "before_run", "setup_commands", "checks"]
_COMMANDS += ["cleanup_commands", "after_run"]


def secrets_of(spec: EvalSpec) -> Secrets:
    """Those that are passed by name, then those typed into commands and MCP servers."""
    commands = [command for field in _COMMANDS for command in getattr(spec, field)]
    commands += [check for prompt in spec.prompts for check in prompt.checks]
    found = [
        (URL_CREDENTIAL, credential)
        for credential in url_credentials("\n".join([*commands, spec.repository or ""]))
    ]
    for server in spec.servers:
        found += _in_server(server)
    return [*spec.secrets().items(), *((name, SecretStr(value)) for name, value in found)]


def provider_secrets(settings: Settings) -> Secrets:
    found = []
    for provider in (*PROVIDERS.values(), *OWN_SERVERS):
        found.append((provider.key_variable, settings.get(provider.key_variable)))
        url = settings.get(provider.url_variable) or ""
        found += [(provider.url_variable, credential) for credential in url_credentials(url)]
    return [(name, SecretStr(value)) for name, value in found if value and value.isprintable()]


def _in_server(server: McpServer) -> Iterator[tuple[str, str]]:
    for key, value in (server.env | server.headers).items():
        if is_literal(value):
            # A short value is recognised only after the name that programs know it by.
            yield variable_name(key), value
        yield from (
            (m["name"], m["default"]) for m in REFERENCE.finditer(value) if is_literal(m["default"])
        )
    for before, argument in pairwise(["", *server.args]):
        option, value = (
            argument.split("=", 1) if re.match(r"-[\w-]+=", argument) else (before, argument)
        )
        # `--header "NAME: VALUE"`, and `-e NAME=VALUE` as `docker run` and `env` take it.
        pair = re.fullmatch(r"([\w-]+) ?[:=] ?(.+)", value, re.DOTALL)
        if not is_literal(value):
            continue
        if pair and (option in ("-H", "--header", "--headers") or SECRET_NAME.search(pair[1])):
            yield variable_name(pair[1]), pair[2]
        elif option.startswith("-") and SECRET_NAME.search(option) and value[:1] not in "$-":
            yield variable_name(server.name, option), value
    for text in server.texts():
        yield from ((variable_name(server.name, "url"), value) for value in url_credentials(text))


def variable_name(*words: str) -> str:
    name = re.sub("[^A-Z0-9]+", "_", "_".join(words).upper()).strip("_")[:100]
    return name if name[:1].isalpha() else f"VALUE_{name}".rstrip("_")


def is_literal(value: str | None) -> bool:
    return bool(value and "${" not in value and "[secret:" not in value)
