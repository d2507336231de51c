"""Takes the secrets out of a spec so that it can be stored, and puts them back at launch.

A variable's value becomes `[secret:NAME]`. One typed into a URL or an MCP server gets a name of its
own, a placeholder, and becomes `${NAME}`.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

from pydantic import SecretStr

from lightsage.core.ids import is_id
from lightsage.core.masking import Masker
from lightsage.inputs.faults import Faults
from lightsage.inputs.layers import Merged
from lightsage.inputs.secrets import URL_CREDENTIAL, Secrets, is_literal, secrets_of, variable_name
from lightsage.models.mcp import McpServer
from lightsage.models.request import SECRET_FIELDS, EvalRequest, EvalSpec, Prompt
from lightsage.store.vault import Vault

_MARK = re.compile(r"\$\{(\w+)\}|\[secret:(\w+)\]")
_TEXTS = ["mcps", "persona", "prompts", "judges", "checks", "vars", "repository", "agent", "clis"]
_TEXTS += [
    "skills",
    "before_run",
    "setup_commands",
    "cleanup_commands",
    "after_run",
    "cli_source",
    "check_files",
    "hidden_files",
]
# A shorter value may be in a text by chance, as NODE_ENV=test is in `npm test`.
_UNMISTAKABLE = 16


def _joined(spec: EvalSpec) -> Iterator[tuple[str, str]]:
    """Each field's texts as one: a search of that is far quicker than 100,000 small ones."""
    for field in (field for field in _TEXTS if field in spec.model_fields_set):
        value = getattr(spec, field) or []
        if field == "prompts":
            value = [t for p in spec.prompts for t in (p.text, p.id or "", *p.judges, *p.checks)]
        elif field == "mcps":
            value = [text for server in spec.servers for text in server.texts()]
        texts = value.values() if isinstance(value, dict) else value
        yield field, value if isinstance(value, str) else "\0".join(texts)


_MAY_NAME_AN_ENTRY = ("repository", "environment", "baseline", "clis", "skills", "mcps")


def _rewritten[S: EvalSpec](
    spec: S, search: Callable[[str], object], rewrite: Callable[[str, str], str]
) -> S:
    """`rewrite` gets each text, and its field, of the fields where `search` finds something."""

    def walk(value: Any, field: str) -> Any:
        if isinstance(value, str):
            return value if field in _MAY_NAME_AN_ENTRY and is_id(value) else rewrite(value, field)
        if isinstance(value, list):
            return [walk(item, field) for item in value]
        if isinstance(value, dict):
            return {key: walk(item, field) for key, item in value.items()}
        if isinstance(value, Prompt):
            return value.model_copy(update=walk(vars(value), field))
        return value.rewritten(lambda text: rewrite(text, field)) if value else value

    given = [field for field, text in _joined(spec) if search(text)]
    return spec.model_copy(update={field: walk(getattr(spec, field), field) for field in given})


@dataclass
class Lifted:
    spec: EvalSpec
    """Its texts hold no secret. Its variables and placeholders have their values, never dumped."""
    chance: dict[str, str]
    """The short values that were taken out of a text."""

    def digests(self, vault: Vault) -> dict[str, str]:
        return {name: vault.digest(value) for name, value in self.chance.items()}


def lift(spec: EvalSpec, known: Secrets) -> Lifted:
    return _Lifter(spec, known).lifted()


class _Lifter:
    def __init__(self, spec: EvalSpec, known: Secrets) -> None:
        self._spec = spec
        self._masker = Masker([*secrets_of(spec), *known])
        variables = spec.secrets("env", "setup_env")
        self._variables = Masker(variables.items())
        self._names = {value.get_secret_value(): name for name, value in variables.items()}
        marks = marks_in(spec)
        # One whose text was replaced gives up its name, which a rotated value then gets again.
        self._placeholders = {n: v for n, v in spec.placeholders.items() if v or n in marks}
        self._taken = {*spec.env_names, *spec.vars, *self._placeholders, *marks}
        self._chance: dict[str, str] = {}

    def lifted(self) -> Lifted:
        spec = self._spec
        if self._masker.forms:
            spec = _rewritten(spec, self._variables.spans, self._by_variable)
            if spec.mcps:
                spec.mcps = [self._whole_values(server) for server in spec.mcps]
            spec = _rewritten(spec, self._masker.spans, self._by_placeholder)
            for label in spec.model_fields_set & {"name", "tags"}:
                setattr(spec, label, self._masker.data(getattr(spec, label)))
        used = marks_in(spec) if self._placeholders else set()
        placeholders = {name: value for name, value in self._placeholders.items() if name in used}
        return Lifted(spec.model_copy(update={"placeholders": placeholders}), self._chance)

    def _by_variable(self, text: str, field: str) -> str:
        def mark(value: str, _: str) -> str:
            if not (name := self._names.get(value)):
                return value
            certain = value == text or len(value) >= _UNMISTAKABLE
            as_reference = field == "mcps" and certain and name in self._spec.env
            return f"${{{name}}}" if as_reference else self._masked(name, value)

        return _replace(text, self._variables, mark)

    def _whole_values(self, server: McpServer | str) -> McpServer | str:
        """Every literal, however short."""

        def referred(values: dict[str, str]) -> dict[str, str]:
            return {
                key: f"${{{self._name(variable_name(key), value)}}}" if is_literal(value) else value
                for key, value in values.items()
            }

        if isinstance(server, str):
            return server
        update = {"env": referred(server.env), "headers": referred(server.headers)}
        return server.model_copy(update=update)

    def _by_placeholder(self, text: str, field: str) -> str:
        def mark(value: str, stem: str) -> str:
            if _MARK.fullmatch(value):
                return value
            name = self._name(stem, value)
            certain = field == "mcps" or stem == URL_CREDENTIAL
            return f"${{{name}}}" if certain else self._masked(name, value)

        return _replace(text, self._masker, mark)

    def _masked(self, name: str, value: str) -> str:
        if len(value) < _UNMISTAKABLE:
            self._chance[name] = value
        return f"[secret:{name}]"

    def _name(self, stem: str, value: str) -> str:
        secret = SecretStr(value)
        for name in (stem if number == 1 else f"{stem}_{number}" for number in count(1)):
            if self._placeholders.get(name) == secret or name not in self._taken:
                break
        self._taken.add(name)
        self._placeholders[name] = secret
        return name


def _replace(text: str, masker: Masker, mark: Callable[[str, str], str]) -> str:
    pieces, position = [], 0
    for start, end, name in masker.spans(text):
        pieces += [text[position:start], mark(text[start:end], name)]
        position = end
    return "".join([*pieces, text[position:]])


def marks_in(spec: EvalSpec, *, masks_only: bool = False) -> set[str]:
    found = (match for _, text in _joined(spec) for match in _MARK.finditer(text))
    return {match[1] or match[2] for match in found if match[2] or not masks_only}


def with_values[S: EvalSpec](spec: S, values: dict[str, SecretStr]) -> S:
    """Each name that it already has gets its value."""
    fields = spec.model_fields_set.intersection(SECRET_FIELDS)
    return spec.model_copy(
        update={
            field: {name: values.get(name) for name in getattr(spec, field)} for field in fields
        }
    )


def fill(merged: Merged, vault: Vault, faults: Faults) -> EvalRequest:
    """Put the values back, and refuse the names that have none."""
    spec = merged.spec
    values = spec.vars | {name: value.get_secret_value() for name, value in spec.secrets().items()}
    declared = {*spec.env_names, *spec.placeholders, *spec.vars}
    used: set[str] = set()

    def filled(text: str, field: str) -> str:
        layer = merged.owners[field]
        # A name that a later layer dropped is still needed by the text that has its mark.
        masked = declared.union(layer.spec.env_names, layer.spec.placeholders)

        def one(match: re.Match[str]) -> str:
            name = match[1] or match[2]
            # Any other `${NAME}` is for the shell or the MCP client.
            if name not in (layer.spec.placeholders if match[1] else masked):
                return match[0]
            used.add(name)
            digest = None if match[1] or name not in values else layer.digests.get(name)
            if digest and digest != vault.digest(values[name]):
                faults.add(
                    f"{layer.origin.name(field)} held the value that {name} had then, and it is "
                    "different now. The match may have been chance.",
                    f"Give {name} its earlier value, or give the {field} again.",
                )
            return values.get(name, match[0])

        return _MARK.sub(one, text)

    spec = _rewritten(spec, _MARK.search, filled)
    if spare := {name: v for name, v in spec.secrets("placeholders").items() if name not in used}:
        # Its text is gone, so the agent gets it only if the text that came instead asks for it.
        spec.env = spec.env | {name: spare[name] for name in spare.keys() & marks_in(spec)}
    spec.placeholders = {n: value for n, value in spec.placeholders.items() if n in used}
    needed = dict.fromkeys([*spec.env_names, *spec.placeholders, *sorted(used)])
    if missing := [name for name in needed if name not in values and name not in faults.variables]:
        faults.add(
            f"No value is given for {', '.join(missing)}. Secrets are not saved, "
            "and none is taken from your shell unasked.",
            f"Add {' '.join(f'--env {name}' for name in missing)}",
        )
    return spec
