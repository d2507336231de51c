"""A command for a sandbox, and the watcher that takes its output and decides when it must end."""

from dataclasses import dataclass, field
from typing import Literal, Protocol

from pydantic import SecretStr

from lightsage.backends.strict import strict
from lightsage.core.errors import CancelledError
from lightsage.core.masking import MaskedStream, Masker
from lightsage.models.base import Model
from lightsage.models.result import CommandResult

Stop = Literal["tree", "process"]


@dataclass(frozen=True)
class Command:
    script: str
    env: dict[str, str] = field(repr=False)
    role: Literal["setup", "check", "cleanup", "other"] = "other"
    stdin: bytes = b""
    keep: tuple[int, ...] = (2**19,)
    """Bytes kept from each end of the output. With two sizes, stdout and stderr stay apart."""
    root: bool = False
    terminal: tuple[int, int] | None = None
    """Columns and rows."""

    def request(self) -> dict[str, object]:
        fields = {name: value for name, value in vars(self).items() if name != "stdin"}
        return fields | ({"script": strict(self.script)} if self.role in ("setup", "check") else {})


class Ending(Model):
    code: int
    killed: bool
    out_of_memory: bool
    disk_full: bool
    handoff: dict[str, SecretStr]
    handoff_fault: str | None


class CommandCancelledError(CancelledError):
    def __init__(self, ending: Ending) -> None:
        self.ending = ending


class Watcher(Protocol):
    def output(self, fd: int, data: bytes) -> None: ...

    def cut(self, fd: int, count: int) -> None: ...

    def tick(self, seconds: float) -> Stop | None:
        """`seconds` more have passed. Says what to kill, if anything."""


class Collector:
    """Keeps output unmasked until asked, since the command may hand on a secret that it prints."""

    def __init__(self, timeout: float) -> None:
        self._left = timeout
        self._head = bytearray()
        self._tail = bytearray()
        self._cut = 0

    def output(self, fd: int, data: bytes) -> None:
        (self._tail if self._cut else self._head).extend(data)

    def cut(self, fd: int, count: int) -> None:
        self._cut += count

    def tick(self, seconds: float) -> Stop | None:
        self._left -= seconds
        return "tree" if self._left <= 0 else None

    def result(self, script: str, ending: Ending | None, masker: Masker) -> CommandResult:
        """With no `ending`, the command was broken off."""
        stream = MaskedStream(masker)
        text = stream.feed(bytes(self._head))
        if self._cut:
            text += stream.cut(self._cut) + stream.feed(bytes(self._tail))
        result = CommandResult(
            command=masker.text(script),
            exit_code=None,
            status="interrupted",
            output=text + stream.close(),
        )
        if ending and ending.killed:
            result.status = "timed_out"
        elif ending:
            result.exit_code, result.status = ending.code, "failed" if ending.code else "succeeded"
        return result
