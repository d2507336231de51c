"""A suite run, as it was asked for."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from lightsage.models.suites import Case, Place, RunRequest, Suite
from lightsage.suites.rules import choose_cases
from lightsage.suites.targets import Target

Key = tuple[str, int]
"""A case's id and a repetition, from 1."""


def key_of(place: Place) -> Key:
    return place["caseId"], place["repetition"]


@dataclass(frozen=True)
class Order:
    """It holds the service key, and the suite with nothing redacted."""

    target: Target
    suite: Suite
    request: RunRequest
    own_judge: bool
    """Its `openai:` judge is the operator's own server."""

    @cached_property
    def cases(self) -> dict[str, Case]:
        chosen = choose_cases(self.suite, self.request.get("caseIds"), self.request["repetitions"])
        return {case["id"]: case for case in chosen}

    @cached_property
    def keys(self) -> list[Key]:
        """In the order of the run's attempts."""
        return [(c, r + 1) for r in range(self.request["repetitions"]) for c in self.cases]

    def as_json(self) -> list[Any]:
        return [self.target.model_dump(), self.suite, self.request, self.own_judge]

    @classmethod
    def from_json(cls, data: list[Any]) -> Self:
        return cls(Target(**data[0]), *data[1:])
