"""`NAME=VALUE` pairs from flags, documents and env files."""

import io
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

lazy from dotenv.parser import parse_stream

from lightsage.core.errors import LightsageError
from lightsage.inputs.faults import Faults
from lightsage.inputs.files import read_lines
from lightsage.inputs.origin import Origin, flag
from lightsage.models.request import VARIABLE_FIELDS, VARIABLE_NAME


@dataclass(frozen=True)
class Shell:
    """Where a flag's bare NAME is looked up. No file or body ever gets one."""

    environ: Mapping[str, str]
    must_have: bool = True


def read_variables(
    given: dict[str, Any], origin: Origin, shell: Shell | None, faults: Faults
) -> None:
    """Make each field of variables a dict, with None for a value that is still to come."""
    seen: dict[str, str] = {}
    for field in [field for field in VARIABLE_FIELDS if field in given]:
        values: dict[str, Any] = {}
        for part, name, value in _pairs(given[field]):
            # A pasted secret with no name before it must not be echoed.
            named = re.fullmatch("[A-Z_][A-Z0-9_]{0,60}", name)
            where = origin.name(field, name if named and not origin.lines else part)
            if shell and value is None and field != "vars":
                value = shell.environ.get(name)
            if field != "vars" and not shell and value in (f"${{{name}}}", f"${name}"):
                value = None
            if fault := _fault(field, name, value, shell):
                faults.add(where + fault[0], fault[1], field)
                faults.variables.add(name)
            elif values.setdefault(name, value) != value:
                faults.add(f"{where} is given two values.", "Keep one.", field)
            elif seen.setdefault(name, field) != field:
                other = seen[name] if origin.label else flag(seen[name])
                faults.add(f"{where} is also given as {other}.", "Keep one of them.", field)
        given[field] = values


def _pairs(given: Any) -> Iterator[tuple[int | str, str, Any]]:
    """Each with its place, unless only its number is safe to show."""
    if isinstance(given, dict):
        for index, (name, value) in enumerate(given.items()):
            yield name if VARIABLE_NAME.fullmatch(name) else index, name, value
        return
    for index, item in enumerate(given if isinstance(given, list) else [given]):
        if isinstance(item, dict):
            yield from ((index, name, value) for name, value in item.items())
        else:
            name, equals, value = str(item or "").partition("=")
            yield index, name, value if equals else None


def _fault(field: str, name: str, value: Any, shell: Shell | None) -> tuple[str, str] | None:
    if VARIABLE_NAME.fullmatch(name) and field == "vars" and value is None and not shell:
        return " has no value.", 'For an empty one, write "".'
    if not VARIABLE_NAME.fullmatch(name) or (field == "vars" and value is None):
        return " is not NAME=VALUE.", "A name is letters, digits and _."
    if value is None and shell and shell.must_have:
        return ": this shell has no such variable.", "Export it, or pass NAME=VALUE."
    if field != "vars" and not shell and re.fullmatch(r"\$\{\w+\}", str(value)):
        return ": no variable of your shell is read here.", f"List {name}, and pass --env {name}."
    return None


def add_env_file(given: dict[str, Any], path: Path, label: str) -> None:
    """Its values go under those of `given`. Nothing in it is expanded."""
    found: dict[str, str] = {}
    for binding in parse_stream(io.StringIO(read_lines(path, label))):
        name, text = binding.key, binding.original.string
        if binding.error or (name and (binding.value is None or not VARIABLE_NAME.fullmatch(name))):
            line = binding.original.line + text[: len(text) - len(text.lstrip())].count("\n")
            remedy = "Write NAME=VALUE, close any quote, and start a comment with #."
            raise LightsageError("syntax", f"{label}, line {line} is not NAME=VALUE.", remedy)
        if name:
            found[name] = binding.value or ""
    for name, value in found.items():
        field = next((field for field in VARIABLE_FIELDS if name in given.get(field, ())), "env")
        # A template leaves values blank, and a blank is no secret to hand on.
        if value.strip() and given.setdefault(field, {}).get(name) is None:
            given[field][name] = value
