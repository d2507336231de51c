"""What all of a run's attempts share."""

import threading
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from lightsage.backends.base import Backend, SandboxOptions
from lightsage.backends.images import Notes
from lightsage.models.result import Phase, Result
from lightsage.runner.plan import Plan
from lightsage.store import Store

if TYPE_CHECKING:
    import httpx


class Listener(Notes, Protocol):
    """Told of progress, from any thread."""

    def run_started(self, run_id: str, total: int) -> None: ...

    def attempt_entered(self, result: Result, phase: Phase) -> None: ...

    def attempt_ended(self, result: Result) -> None: ...


@dataclass
class WithheldFile:
    """A file of the run's image that holds a secret. The image has it empty."""

    path: str
    mtime: int
    content: bytearray = field(default_factory=bytearray, repr=False)


@dataclass
class RunContext:
    run_id: str
    plan: Plan
    store: Store
    backend: Backend
    options: SandboxOptions
    listener: Listener
    cancel: threading.Event
    client: "httpx.Client | None"
    """None when the run calls no model."""
    withheld: list[WithheldFile] = field(default_factory=list)
