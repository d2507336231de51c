"""Errors of the user's or the world's making. Each says what failed and what to do.

LightsageError
├── InputError       bad input or a missing prerequisite; nothing was started
├── StoreError       the database cannot be read or written
│   ├── OutageError
│   └── LeaseLostError
└── AttemptError     an attempt broke before a verdict
    ├── SandboxLostError
    └── BudgetError
"""

from difflib import get_close_matches
lazy from collections.abc import Iterable

lazy from lightsage.models.base import Fault
lazy from lightsage.models.result import Phase


class LightsageError(Exception):
    exit_code = 2

    def __init__(self, code: str, message: str, remedy: str = "") -> None:
        super().__init__(f"{message} {remedy}".strip())
        self.code = code
        self.message = message
        self.remedy = remedy

    def as_json(self) -> dict[str, object]:
        return {"code": self.code, "message": self.message, "remedy": self.remedy.strip()}


class InputError(LightsageError):
    def __init__(self, faults: list[Fault]) -> None:
        super().__init__(
            "invalid_input",
            "\n".join(fault.message for fault in faults),
            "\n".join(dict.fromkeys(fault.remedy for fault in faults)),
        )
        self.faults = faults

    def as_json(self) -> dict[str, object]:
        return super().as_json() | {"faults": [fault.model_dump() for fault in self.faults]}


class StoreError(LightsageError):
    pass


class OutageError(StoreError):
    """The database is away, and may come back. Nothing was written."""


class LeaseLostError(StoreError):
    def __init__(self) -> None:
        super().__init__("lease_lost", "This worker was silent for too long, and was given up.")


class AttemptError(LightsageError):
    def __init__(self, phase: Phase, code: str, message: str, remedy: str = "") -> None:
        super().__init__(code, message, remedy)
        self.phase = phase


class SandboxLostError(AttemptError):
    def __init__(self, code: str, message: str, remedy: str = "") -> None:
        super().__init__("sandbox", code, message, remedy)


class BudgetError(AttemptError):
    def __init__(self, message: str, remedy: str) -> None:
        super().__init__("runner", "budget", message, remedy)


class CancelledError(Exception):
    """The run was told to stop."""


def disk_full() -> SandboxLostError:
    return SandboxLostError(
        "disk_full",
        "The Docker engine's disk is full.",
        "Free some space; `docker system df` shows what takes it.",
    )


def out_of_memory() -> SandboxLostError:
    return SandboxLostError("out_of_memory", "The sandbox ran out of memory.", "Raise --memory.")


def suggest(word: str, known: Iterable[str], otherwise: str | None = None) -> str:
    """A sentence that names the nearest known word, or else all of them."""
    spellings = {name.lower(): name for name in known}
    if nearest := get_close_matches(word.lower()[:200], spellings, n=1):
        return f"Did you mean {spellings[nearest[0]]}?"
    return f"Use one of: {', '.join(spellings.values())}." if otherwise is None else otherwise
