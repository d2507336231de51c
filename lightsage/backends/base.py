"""What a back end must do: start a container, yield its stream, and delete it."""

import threading
from dataclasses import dataclass, field
from typing import Literal, Protocol

from lightsage.core.errors import SandboxLostError
from lightsage.sandbox import ROOT

RUN_LABEL = "lightsage.run"
# The workers of one run may share an engine or a cluster.
WORKER_LABEL = "lightsage.worker"
_PYTHON = f"{ROOT}/python"


def sandbox_program(module: str) -> list[str]:
    """The command line of one of `sandbox/`'s modules, on our Python with its own loader."""
    return [
        *(f"{_PYTHON}/lib/ld.so", "--library-path", f"{_PYTHON}/lib", f"{_PYTHON}/bin/python3"),
        *("-I", "-S", "-X", "utf8", "-c"),
        f"import sys; sys.path.append('{ROOT}'); from sandbox.{module} import main; main()",
    ]


def shared_memory(memory: int) -> int:
    """A full /dev/shm counts as memory, and would take the supervisor down with it."""
    return min(512 * 2**20, memory // 4)


class Notes(Protocol):
    def note(self, text: str) -> None:
        """Something that the user should keep seeing."""

    def step(self, text: str) -> None:
        """What is going on right now."""


@dataclass(frozen=True)
class Image:
    """An image that holds the supervisor."""

    id: str
    user: str
    """Whom commands run as. The supervisor itself is root, so it can end what sudo started."""
    home: str | None
    env: dict[str, str] = field(default_factory=dict, repr=False)
    """For variables that the image does not set."""
    reference: str = ""
    """Its name in a registry, for a cluster."""
    architecture: str = ""


@dataclass(frozen=True)
class SandboxOptions:
    image: Image
    network: str
    cpus: float | None = None
    memory: int | None = None
    cleanup_seconds: float = 0
    """The longest that its cleanup commands take."""
    role: Literal["attempt", "shared", "probe", "witness"] = "attempt"
    may_linger: bool = False
    """Its last moments are not waited for. The back end's `close` does that."""


class Stream(Protocol):
    """The supervisor's stdin and stdout."""

    def read(self, timeout: float) -> bytes | None:
        """What has arrived within `timeout`; None once the stream has ended."""

    def write(self, data: bytes) -> None:
        """Safe from any thread. A failure shows as the stream's end."""

    def fate(self) -> SandboxLostError:
        """Why the stream ended when it should not have."""

    def close(self) -> None:
        """Delete the container, whatever state it is in."""


class Starter(Protocol):
    start_timeout: float

    def start(self, options: SandboxOptions, cancel: threading.Event | None) -> Stream:
        """`cancel` ends a wait for room."""


class Backend(Starter, Protocol):
    def others_running(self, live_workers: set[str]) -> bool:
        """Whether a dead runner's container of this run is still at its cleanup."""

    def remove_all(self) -> None:
        """This run's containers, but for those of other workers."""

    def close(self) -> None:
        """Start no more containers, and return when all that it started are gone."""
