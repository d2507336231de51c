"""Finds a request's write-only values, and makes the copy of its spec that may be stored."""

import re
from collections.abc import Iterator
from itertools import pairwise

from pydantic import SecretStr

from lightsage.core.masking import Masker
from lightsage.core.secret_forms import SECRET_NAME, url_credentials
from lightsage.models.mcp import REFERENCE, McpServer
from lightsage.models.request import EvalSpec

Secrets = list[tuple[str, SecretStr]]
_COMMANDS = ("agent", "clis", "setup_commands", "checks", "cleanup_commands")
_TEXTS = ("name", "persona", "prompts", "judges", "tags", "vars", "repository", *_COMMANDS)


def in_spec(spec: EvalSpec) -> Secrets:
    """Secrets typed into commands and MCP servers, not passed by name."""
    found = [
        ("URL_CREDENTIAL", credential)
        for field in _COMMANDS
        for command in getattr(spec, field)
        for credential in url_credentials(command)
    ]
    for server in spec.mcps:
        found += _in_server(server)
    return [(name, SecretStr(value)) for name, value in found]


def _in_server(server: McpServer) -> Iterator[tuple[str, str]]:
    for key, value in (server.env | server.headers).items():
        if not REFERENCE.search(value):
            # A short value is recognised only after the name that programs know it by.
            yield _name(key), value
        yield from ((m["name"], m["default"]) for m in REFERENCE.finditer(value) if m["default"])
    for before, argument in pairwise(["", *server.args]):
        option, value = (
            argument.split("=", 1) if re.match(r"-[\w-]+=", argument) else (before, argument)
        )
        # `--header "NAME: VALUE"`, and `-e NAME=VALUE` as `docker run` and `env` take it.
        pair = re.fullmatch(r"([\w-]+) ?[:=] ?(.+)", value, re.DOTALL)
        if REFERENCE.search(value):
            continue
        if pair and (option in ("-H", "--header", "--headers") or SECRET_NAME.search(pair[1])):
            yield _name(pair[1]), pair[2]
        elif option.startswith("-") and SECRET_NAME.search(option) and value[:1] not in "$-":
            yield _name(server.name, option), value
    for text in server.texts():
        yield from ((_name(server.name, "url"), value) for value in url_credentials(text))


def storable(spec: EvalSpec, masker: Masker) -> EvalSpec:
    masked = {field: masker.data(getattr(spec, field)) for field in _TEXTS}
    servers = [_by_name(server).rewritten(masker.text) for server in spec.mcps]
    return spec.model_copy(update={**masked, "mcps": servers})


def _by_name(server: McpServer) -> McpServer:
    """With a `${NAME}` for each literal value, however short."""

    def referred(values: dict[str, str]) -> dict[str, str]:
        return {
            key: value if REFERENCE.search(value) or not value else f"${{{_name(key)}}}"
            for key, value in values.items()
        }

    update = {"env": referred(server.env), "headers": referred(server.headers)}
    return server.model_copy(update=update)


def _name(*words: str) -> str:
    return re.sub("[^A-Z0-9]+", "_", "_".join(words).upper()).strip("_") or "VALUE"
