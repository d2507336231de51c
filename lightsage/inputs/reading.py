"""One source of a request becomes a layer: its keys known, its files read, its values checked."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_origin

from lightsage.core.errors import LightsageError, suggest
from lightsage.core.ids import names_a_run
from lightsage.core.text import one_line
from lightsage.inputs.documents import parse_json, read_document
from lightsage.inputs.faults import Faults
from lightsage.inputs.files import read_text
from lightsage.inputs.layers import Layer
from lightsage.inputs.origin import Origin
from lightsage.inputs.prompts_file import read_prompts, tidy
from lightsage.inputs.servers import servers_in
from lightsage.inputs.variables import Shell, add_env_file, read_variables
from lightsage.models.request import MAX_PROMPT_BYTES, EvalRequest

KEYS = (*EvalRequest.model_fields, "prompts_file", "env_file")
_ALIASES = {"agents": "agent", "mcp_servers": "mcps", "mcpservers": "mcps"}
_ALIASES |= {"repository_id": "repository", "environment_id": "environment"}
_MEANT = {"setup": "setup_commands", "teardown": "cleanup_commands", "install": "clis"}
_ID_LISTS = {"cli_ids": "clis", "mcp_ids": "mcps", "skill_ids": "skills"}
# What `retrieve` prints beside a request's own keys, so that its output can be read back.
_READ_ONLY = ("$schema", "id", "created_at", "updated_at", "env_names", "file")
_LISTS = {n for n, f in EvalRequest.model_fields.items() if get_origin(f.annotation) is list}
_LISTS |= {"prompts_file", "env_file", *_ID_LISTS}
_NULLABLE = {name for name, info in EvalRequest.model_fields.items() if info.default is None}


@dataclass
class Source:
    given: dict[str, Any]
    origin: Origin = field(default_factory=Origin)
    shell: Shell | None = None
    literal: bool = False
    """A program wrote it, so text that starts with @ names no file."""
    server_name: str | None = None
    """For an MCP server that has none."""


Given = tuple[list[Source], Faults]
"""A request's sources, lowest first, and the faults that were met in reading them."""


def file_source(name: str) -> Source:
    data, origin = read_document(Origin().path(name), one_line(name, 200))
    return Source(mapping(data, origin.label), origin)


def body_source(body: str) -> Source:
    """JSON, `@FILE`, or `-` for standard input."""
    label = f"--body {one_line(body, 200)}" if body.startswith("@") else "--body"
    if body == "-" or body.startswith("@"):
        body = read_text(None if body == "-" else Origin().path(body[1:]), label)
    return Source(mapping(parse_json(body, label), label), Origin(label), literal=True)


def mapping(data: Any, label: str) -> dict[str, Any]:
    if not isinstance(data, dict):
        what = "is empty" if data is None else "holds no keys, such as prompts and agent"
        remedy = "`lightsage init` writes an example. A list of prompts goes in --prompts-file."
        raise LightsageError("file", f"{label} {what}.", remedy)
    return data


def read_layer(source: Source, faults: Faults, keys: Collection[str] = KEYS) -> Layer:
    return _Reading(source, faults).layer(keys)


class _Reading:
    def __init__(self, source: Source, faults: Faults) -> None:
        self._source = source
        self._origin = source.origin
        self._faults = faults
        self._given: dict[str, Any] = {}
        self._hidden = (
            [source.origin.file] if source.origin.file and not source.origin.remote else []
        )
        self._references: set[str] = set()

    def layer(self, keys: Collection[str]) -> Layer:
        given, faults = self._given, self._faults
        self._take_keys(keys)
        self._read_texts()
        self._read_prompt_files()
        self._read_servers()
        name = given.get("baseline")
        if isinstance(name, str) and name and not names_a_run(name) and not self._origin.remote:
            given["baseline"] = str(
                self._file("baseline", name)[0].absolute()
            )  # It holds the checks.
        for key in given.keys() & {"clis", "skills"}:
            given[key] = [self._plain(item) for item in given[key]]
        read_variables(given, self._origin, self._source.shell, faults)
        for name in reversed(given.pop("env_file", [])):  # The last one wins.
            with faults.caught("env"):
                add_env_file(given, *self._file("env_file", name))
        if self._hidden and "hidden_files" in keys:
            own = [self._origin.path(str(name)) for name in given.get("hidden_files", [])]
            given["hidden_files"] = [str(path.resolve()) for path in own + self._hidden]
        spec = faults.validated(given, self._origin)
        return Layer(spec, set(spec.model_fields_set), self._origin, references=self._references)

    def _take_keys(self, keys: Collection[str]) -> None:
        spelled: dict[str, str] = {}
        for typed, value in self._source.given.items():
            key = typed.strip().lower().replace("-", "_").replace(" ", "_")
            key = _ALIASES.get(key, key)
            target = _ID_LISTS.get(key, key)
            if target not in keys:
                if key not in _READ_ONLY:
                    where = self._origin.name(typed)
                    self._faults.add(
                        f"{where}: there is no such key.", suggest(_MEANT.get(key, key), keys)
                    )
            elif spelled.setdefault(key, typed) != typed:
                message = f"{self._origin.name(typed)} is also given as {spelled[key]}."
                self._faults.add(message, "Keep one of them.")
            elif key in _LISTS and value is not None:
                items = value if isinstance(value, list) else [value]
                items = [{"id": item} for item in items] if key in _ID_LISTS else items
                self._given[target] = [*self._given.get(target, []), *items]
            elif value is not None or key in _NULLABLE:
                self._given[key] = value
        names = {typed: key for key, typed in spelled.items() if typed != key}
        for (first, *rest), line in list(self._origin.lines.items()) if names else ():
            self._origin.lines[(names.get(str(first), first), *rest)] = line

    def _read_texts(self) -> None:
        given = self._given
        if "persona" in given:
            given["persona"] = self._text(given["persona"], "persona")
        if "judges" in given:
            given["judges"] = [self._text(text, "judges") for text in given["judges"]]
        for index, item in enumerate(prompts := given.get("prompts", [])):
            prompts[index] = prompt = self._text(tidy(item), "prompts")
            if isinstance(prompt, dict) and "text" in prompt:
                prompt["text"] = self._text(prompt["text"], "prompts")
                prompt["judges"] = [self._text(text, "judges") for text in prompt.get("judges", [])]

    def _text(self, text: Any, key: str) -> Any:
        if self._source.literal or not isinstance(text, str) or not text.startswith("@"):
            return text
        if text.startswith("@@"):
            return text[1:]
        with self._faults.caught(key):
            path = self._origin.path(text[1:])
            self._hidden += [path] if key == "judges" else []
            label = f"{self._origin.name(key)} {one_line(text, 200)}"
            return read_text(path, label, MAX_PROMPT_BYTES)
        return text

    def _file(self, key: str, name: Any) -> tuple[Path, str]:
        path = self._origin.path(str(name).removeprefix("@"))
        self._hidden.append(path)
        return path, one_line(str(path if self._origin.file else name), 200)

    def _read_prompt_files(self) -> None:
        for name in self._given.pop("prompts_file", []):
            prompts = self._given.setdefault("prompts", [])
            with self._faults.caught("prompts"):
                for prompt, place in read_prompts(*self._file("prompts_file", name)):
                    self._origin.items["prompts", len(prompts)] = place
                    prompts.append(tidy(prompt))

    def _read_servers(self) -> None:
        if "mcps" not in self._given:
            return
        items, servers = self._given["mcps"], []
        for index, item in enumerate(items):
            line = self._origin.name("mcps", index).removesuffix(f" number {index + 1}")
            with self._faults.caught("mcps"):
                label, found = self._servers(item, line)
                for server in found:
                    if self._source.server_name and isinstance(server, dict):
                        server.setdefault("name", self._source.server_name)
                    name = server.get("name") if isinstance(server, dict) else None
                    servers.append((self._plain(server), f"{label} {one_line(str(name or ''))}"))
        self._given["mcps"] = [server for server, _ in servers]
        for index, (_, label) in enumerate(servers):
            self._origin.items["mcps", index] = label.rstrip()

    def _servers(self, item: Any, label: str) -> tuple[str, list[Any]]:
        if isinstance(item, str) and item.startswith("@"):
            label = f"{label} {one_line(item, 200)}"
            item = parse_json(read_text(self._origin.path(item[1:]), label), label)
        elif isinstance(item, str) and item.lstrip().startswith(("{", "[")):
            item = parse_json(item, label)
        elif isinstance(item, str):
            return label, [item]
        return label, servers_in(item, label)

    def _plain(self, item: Any) -> Any:
        """`{"id": ...}` and `{"install_command": ...}`, as the text that they stand for."""
        if isinstance(item, dict) and list(item) in (["id"], ["install_command"]):
            self._references |= {str(item["id"])} if "id" in item else set()
            return next(iter(item.values()))
        return item
