"""Gathers everything that is wrong with a request, so that it is reported at once."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import SecretStr, ValidationError
from pydantic_core import ErrorDetails

from lightsage.core.errors import InputError, LightsageError, suggest
from lightsage.core.masking import Masker
from lightsage.core.secret_forms import url_credentials
from lightsage.inputs.origin import Origin, flag
from lightsage.inputs.secrets import URL_CREDENTIAL
from lightsage.models.base import Fault
from lightsage.models.mcp import McpServer
from lightsage.models.request import SERVER_TAGS, EvalRequest, Prompt

_MOST = 50
_REMEDIES = {
    "env": "Give it a value. One that is empty, or no secret, goes in --var.",
    "setup_env": "Give it a value. One that is empty, or no secret, goes in --var.",
    "mcps": "A server is {name, command, args, env} or {name, url, headers}.",
}
_QUOTE = "Write it as text. In YAML, put quotes around text that holds `: ` or starts with [ or {."


class Faults:
    def __init__(self) -> None:
        self._found: dict[str, str] = {}
        self.fields: set[str] = set()
        """Those that were given but are faulty, and so must not be called missing."""
        self.variables: set[str] = set()
        """The same, for names within a field."""
        self.origins: dict[str, Origin] = {}
        """For each field of the merged request, the source that set it."""

    def add(self, message: str, remedy: str, field: str = "") -> None:
        self.fields.add(field)
        self._found.setdefault(message, remedy)

    def add_at(self, message: str, remedy: str, *place: str | int) -> None:
        """For a message that speaks of a flag: the value may have come from a file."""
        if (origin := self.origins.get(str(place[0]))) and origin.label:
            message = (
                f"{origin.name(*place)}: {message.removeprefix(flag(str(place[0]))).lstrip(': ')}"
            )
        self.add(message, remedy)

    @contextmanager
    def caught(self, field: str = "") -> Iterator[None]:
        try:
            yield
        except LightsageError as error:
            self.add(error.message, error.remedy, field)

    @contextmanager
    def caught_at(self, *place: str | int) -> Iterator[None]:
        try:
            yield
        except LightsageError as error:
            self.add_at(error.message, error.remedy, *place)

    def raise_any(self, masker: Masker) -> None:
        found = list(self._found.items())
        if len(found) > _MOST:
            found[_MOST:] = [(f"There are {len(found) - _MOST:,} more.", "Fix these first.")]
        if found:
            # A faulty value is in no spec, so the masker has not seen it.
            quoted = url_credentials("\n".join(message for message, _ in found))
            masker = Masker([(URL_CREDENTIAL, SecretStr(value)) for value in quoted], masker)
            raise InputError(
                [Fault(message=masker.text(m), remedy=masker.text(r)) for m, r in found]
            )

    def validated(self, given: dict[str, Any], origin: Origin) -> EvalRequest:
        """The request without its faulty parts, so that the rest can still be checked."""
        try:
            return EvalRequest.model_validate(given)
        except ValidationError as error:
            details = error.errors(include_input=False)
        faulty: dict[str | int, set[str | int | None]] = {}
        for detail in details:
            place = [part for part in detail["loc"] if part not in SERVER_TAGS]
            faulty.setdefault(place[0], set()).add(place[1] if place[1:] else None)
            if place[0] == "prompts" and isinstance(given["prompts"][int(place[1])], str):
                del place[2:]
            self.add(f"{origin.name(*place)}: {_cause(detail)}.", _remedy(detail), str(place[0]))
        return EvalRequest.model_validate(
            {
                field: _without(value, faulty.get(field, set()))
                for field, value in given.items()
                if None not in faulty.get(field, ())
            }
        )


def _without(value: Any, parts: set[str | int | None]) -> Any:
    if isinstance(value, list):
        return [item for index, item in enumerate(value) if index not in parts]
    if isinstance(value, dict):
        return {key: item for key, item in value.items() if key not in parts}
    return value


def _cause(detail: ErrorDetails) -> str:
    if detail["type"] == "extra_forbidden":
        return "there is no such key"
    if detail["type"] == "missing":
        return "it is missing"
    text = detail["msg"].removeprefix("Value error, ").replace("Input should", "it must")
    text = text.partition(", unable to")[0].partition(" or instance of")[0]
    return text[0].lower() + text[1:]


def _remedy(detail: ErrorDetails) -> str:
    field = str(detail["loc"][0])
    if detail["type"] == "extra_forbidden":
        known = Prompt.model_fields if field == "prompts" else McpServer.model_fields
        quote = f" {_QUOTE}" if field == "prompts" and " " in str(detail["loc"][-1]) else ""
        return suggest(str(detail["loc"][-1]), known) + quote
    if detail["type"] == "string_type":
        return _QUOTE
    return _REMEDIES.get(field, "Correct it; `lightsage evals run --help` describes each field.")
