"""Gathers everything that is wrong with a request, so that it is reported at once."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from lightsage.core.errors import LightsageError, suggest
from lightsage.core.text import one_line
from lightsage.models.base import Fault
from lightsage.models.request import EvalRequest

_REMEDIES = {
    "env": "Give it a value. One that is empty, or no secret, goes in --var.",
    "setup_env": "Give it a value. One that is empty, or no secret, goes in --var.",
    "mcps": "A server is {name, command, args, env} or {name, url, headers}.",
}


def flag(field: str) -> str:
    """`setup_commands` is given as `--setup-command`."""
    return "--" + (field if field in ("runs", "cpus") else field.removesuffix("s")).replace(
        "_", "-"
    )


class Faults:
    def __init__(self) -> None:
        self.found: list[Fault] = []
        self.fields: set[str] = set()
        """Those that were given but are faulty, and so must not be called missing."""

    def add(self, message: str, remedy: str, field: str = "") -> None:
        self.fields.add(field)
        if (fault := Fault(message=message, remedy=remedy)) not in self.found:
            self.found.append(fault)

    @contextmanager
    def caught(self, field: str = "") -> Iterator[None]:
        try:
            yield
        except LightsageError as error:
            self.add(error.message, error.remedy, field)

    def validated(self, given: dict[str, Any]) -> EvalRequest:
        """The request without its faulty parts, so that the rest can still be checked."""
        try:
            return EvalRequest(**given)
        except ValidationError as error:
            details = error.errors(include_input=False)
        for detail in details:
            field = str(detail["loc"][0])
            self.add(f"{_place(detail, given)}: {_cause(detail)}.", _remedy(detail), field)
        faulty = {detail["loc"][:2] for detail in details}
        rest = {
            field: _without(value, {place[1] for place in faulty if place[0] == field})
            for field, value in given.items()
            if (field,) not in faulty
        }
        return EvalRequest(**rest)


def _without(value: Any, parts: set[str | int]) -> Any:
    if isinstance(value, list):
        return [item for index, item in enumerate(value) if index not in parts]
    if isinstance(value, dict):
        return {key: item for key, item in value.items() if key not in parts}
    return value


def _place(detail: ErrorDetails, given: dict[str, Any]) -> str:
    field, *inside = detail["loc"]
    value = given[str(field)]
    words = [flag(str(field))]
    if inside and isinstance(index := inside[0], int):
        inside.pop(0)
        if isinstance(value[index], dict) and value[index].get("name"):
            words.append(one_line(str(value[index]["name"])))
        elif len(value) > 1:
            words.append(f"number {index + 1}")
    return " ".join([*words, ".".join(map(str, inside))]).strip()


def _cause(detail: ErrorDetails) -> str:
    if detail["type"] == "extra_forbidden":
        return "there is no such key"
    text = detail["msg"].removeprefix("Value error, ").replace("Input should", "it must")
    return (text[0].lower() + text[1:]).partition(", unable to parse")[0]


def _remedy(detail: ErrorDetails) -> str:
    field = str(detail["loc"][0])
    if detail["type"] == "extra_forbidden" and len(detail["loc"]) == 1:
        return suggest(field, EvalRequest.model_fields)
    return _REMEDIES.get(field, "Correct it; `lightsage evals run --help` describes each flag.")
