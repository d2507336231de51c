"""From `evals run`'s flags to a request: `@file`s, `NAME=VALUE` pairs and MCP JSON."""

import json
import re
from pathlib import Path
from typing import Any

from lightsage.core.errors import LightsageError
from lightsage.core.settings import Settings
from lightsage.core.text import one_line, plural
from lightsage.models.request import MAX_PROMPT_BYTES, EvalRequest, size_in_words
from lightsage.runner.faults import Faults, flag
from lightsage.runner.plan import VARIABLE_NAME


def read_flags(
    flags: dict[str, Any], stray: list[str], settings: Settings, faults: Faults
) -> dict[str, Any]:
    given = {**flags, "vars": flags["variables"]}
    request: dict[str, Any] = {
        field: list(value) if isinstance(value, tuple) else value
        for field, value in given.items()
        if field in EvalRequest.model_fields and value not in (None, (), [])
    }
    if count := sum(bool(word.strip()) for word in stray):
        # Not quoted: `--env NAME secret` is an easy slip.
        faults.add(
            f"No flag takes {plural(count, 'word')} of this command.",
            "Quote values that hold spaces, repeat the flag for each value, and write NAME=VALUE.",
        )
    for field in request.keys() & {"prompts", "judges", "persona", "mcps"}:
        texts = request.pop(field)
        for text in [texts] if field == "persona" else texts:
            with faults.caught(field):
                _add(request, field, text)
    for field in request.keys() & {"env", "setup_env", "vars"}:
        request[field] = _variables(field, request[field], settings, faults)
    if models := request.get("judge_model"):
        request["judge_model"] = models[0]
        if len(models) > 1:
            faults.add("--judge-model is given more than once.", "Name one model.")
    return request


def _add(request: dict[str, Any], field: str, given: str) -> None:
    text = _text(field, given)
    if field == "persona":
        request[field] = text
    else:
        source = f"--mcp {given}" if given.startswith("@") else "--mcp"
        request.setdefault(field, []).extend(_servers(source, text) if field == "mcps" else [text])


def _text(field: str, given: str) -> str:
    if not given.startswith("@") or given.startswith("@@"):
        return given.removeprefix("@")
    where = f"{flag(field)} {one_line(given, 200)}"
    try:
        with Path(given[1:]).expanduser().open("rb") as file:
            data = file.read(MAX_PROMPT_BYTES + 4)
        if len(data) > MAX_PROMPT_BYTES + 3:
            limit = size_in_words(MAX_PROMPT_BYTES)
            raise LightsageError("limit", f"{where} is over the limit of {limit}.", "Shorten it.")
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise LightsageError("file", f"{where} is not UTF-8 text.", "Save it as UTF-8.") from None
    except (OSError, RuntimeError) as error:
        raise LightsageError(
            "file",
            f"{where} cannot be read: {getattr(error, 'strerror', error)}.",
            "Check the path. For text that starts with @, write @@.",
        ) from None


def _servers(source: str, text: str) -> list[Any]:
    """One server, a list of them, or a client's configuration file."""
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        remedy = "Pass JSON, without comments or trailing commas, or @FILE for a file of it."
        raise LightsageError("mcp", f"{source} is not JSON: {cause}.", remedy) from None
    if isinstance(data, dict):
        keys = [
            key for key in data if key.lower() in ("mcpservers", "mcp_servers", "servers", "mcps")
        ]
        data = data[keys[0]] if keys else [data]
    if isinstance(data, dict):
        data = [{**s, "name": name} if isinstance(s, dict) else s for name, s in data.items()]
    if not isinstance(data, list) or not data:
        raise LightsageError("mcp", f"{source} holds no server.", 'Write {"mcpServers": {...}}.')
    return [s for s in data if not (isinstance(s, dict) and s.get("disabled") is True)]


def _variables(field: str, pairs: list[str], settings: Settings, faults: Faults) -> dict[str, str]:
    values: dict[str, str] = {}
    for number, pair in enumerate(pairs, 1):
        name, equals, value = pair.partition("=")
        # A pasted secret with no name before it must not be echoed.
        named = re.fullmatch("[A-Z_][A-Z0-9_]{0,60}", name)
        where = f"{flag(field)} {name if named else f'number {number}'}"
        if not VARIABLE_NAME.fullmatch(name) or (field == "vars" and not equals):
            faults.add(f"{where} is not NAME=VALUE.", "A name is letters, digits and _.", field)
        elif not equals and name not in settings.environ:
            remedy = "Export it, or pass NAME=VALUE."
            faults.add(f"{where}: this shell has no such variable.", remedy, field)
        elif values.setdefault(name, value := value if equals else settings.environ[name]) != value:
            faults.add(f"{where} is given two values.", "Keep one.", field)
    return values
