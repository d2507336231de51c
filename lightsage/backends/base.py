"""What a back end must do: start a container, yield its stream, and delete it."""

from dataclasses import dataclass, field
from typing import Protocol

from lightsage.core.errors import SandboxLostError
from lightsage.sandbox import ROOT

_PYTHON = f"{ROOT}/python"


def sandbox_program(module: str) -> list[str]:
    """The command line of one of `sandbox/`'s modules, on our Python with its own loader."""
    return [
        *(f"{_PYTHON}/lib/ld.so", "--library-path", f"{_PYTHON}/lib", f"{_PYTHON}/bin/python3"),
        *("-I", "-S", "-X", "utf8", "-c"),
        f"import sys; sys.path.append('{ROOT}'); from sandbox.{module} import main; main()",
    ]


@dataclass(frozen=True)
class Image:
    """An image that holds the supervisor."""

    id: str
    user: str
    """Whom commands run as. The supervisor itself is root, so it can end what sudo started."""
    home: str | None
    env: dict[str, str] = field(default_factory=dict, repr=False)
    """For variables that the image does not set."""


@dataclass(frozen=True)
class SandboxOptions:
    image: Image
    network: str
    cpus: float | None = None
    memory: int | None = None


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


class Backend(Protocol):
    start_timeout: float

    def start(self, options: SandboxOptions) -> Stream: ...

    def close(self) -> None:
        """Start no more containers, and return when all that it started are gone."""
