"""The stream's client. All that comes from the sandbox is untrusted data."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Self

from pydantic import NonNegativeInt, ValidationError

from lightsage.backends.base import SandboxOptions, Starter
from lightsage.backends.commands import Command, CommandCancelledError, Ending, Watcher
from lightsage.backends.relay import Relay
from lightsage.core.errors import CancelledError, SandboxLostError, disk_full
from lightsage.core.pipe import Pipe
from lightsage.core.text import one_line
from lightsage.models.base import Model
from lightsage.sandbox.frames import Decoder, FrameError, encode

Frame = tuple[str, dict[str, Any], bytes]
SLOW_START_REMEDY = "Lower --concurrency, or raise LIGHTSAGE_START_TIMEOUT."
_MAX_FRAME = 2 * 2**20
_TICK = 0.1
# A longer step means that this process was suspended, which is not the sandbox's time.
_LONGEST_STEP = 1.0
_PING_SECONDS = 10
_KILL_SECONDS = 30
_EXIT_SECONDS = 10
_FILE_SECONDS = 600
# Once a run is cancelled. Checks that end in this time save an agent's paid work.
_GRACE = {"cleanup": float("inf"), "check": 5}


@dataclass(frozen=True)
class LastWill:
    """What the supervisor does by itself if the runner goes away."""

    cleanup: list[Command] = field(default_factory=list)
    command_timeout: float = 0
    patience: float = 3600
    """Seconds of silence that are not yet taken for a dead runner: it may be a laptop asleep."""


class Owner(Model):
    uid: int
    gid: int


class _Listening(Model):
    port: int


class _Output(Model):
    fd: int
    count: NonNegativeInt = 0


class Sandbox:
    owner: Owner

    def __init__(
        self,
        backend: Starter,
        options: SandboxOptions,
        cancel: threading.Event,
        *,
        is_owed: bool = False,
    ) -> None:
        """One that `is_owed`, for a cleanup, is started even after a cancellation."""
        self._image = options.image
        self._may_linger = options.may_linger
        self._start_timeout = backend.start_timeout
        self._cancel = cancel
        self._decoder = Decoder(_MAX_FRAME)
        self._frames: deque[Frame] = deque()
        self._clock = self._pinged = time.monotonic()
        self._cancelled_at = 0.0
        self._busy = False
        self.gone = threading.Event()
        """Set at once, where finding the cause takes seconds."""
        self._lost: SandboxLostError | None = None
        self.stream = backend.start(options, None if is_owed else cancel)
        self._relay = Relay(self.stream.write)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._relay.close()
        if self._lost or self._busy:
            self.stream.close()
            return
        self._send("exit")
        if self._may_linger:
            threading.Thread(target=self._see_off, daemon=True).start()
        else:
            self._see_off()

    def _see_off(self) -> None:
        try:
            deadline = time.monotonic() + _EXIT_SECONDS
            while self.stream.read(_TICK) is not None and time.monotonic() < deadline:
                pass
        finally:
            self.stream.close()

    def greet(self, will: LastWill) -> None:
        self._begin(
            "hello",
            user=self._image.user,
            home=self._image.home,
            defaults=self._image.env,
            cleanup=[command.request() for command in will.cleanup],
            cleanup_timeout=will.command_timeout,
            patience=will.patience,
        )
        late = start_timeout(self._start_timeout)
        self.owner = self._answer(Owner, self._start_timeout, late)

    def run(self, command: Command, watcher: Watcher) -> Ending:
        """Run to its end, or until the run is cancelled and the command's grace is over."""
        if self._is_cancelled(command):
            raise CancelledError
        self._begin("run", command.stdin, **command.request())
        room = sum(2 * keep + 1 for keep in command.keep)
        since_kill: float | None = None
        cancelled = False
        while True:
            frame = self._next()
            if frame and frame[0] == "done":
                ending = self.parse(Ending, frame[1])
                if cancelled and ending.killed:
                    raise CommandCancelledError(ending)
                return ending
            if frame:
                if (room := room - max(len(frame[2]), 1)) < 0:
                    raise self.garbled("it sent more output than it may keep")
                self._deliver(frame, watcher, len(command.keep))
            seconds = self._step()
            stop = watcher.tick(seconds)
            if since_kill is None:
                cancelled = self._is_cancelled(command)
                if stop or cancelled:
                    self._send("kill", tree=stop != "process")
                    since_kill = 0
            elif (since_kill := since_kill + (0 if frame else seconds)) > _KILL_SECONDS:
                raise self._lose(_unresponsive())

    def _is_cancelled(self, command: Command) -> bool:
        if not self._cancel.is_set():
            return False
        self._cancelled_at = self._cancelled_at or time.monotonic()
        return time.monotonic() - self._cancelled_at >= _GRACE.get(command.role, 0)

    def _deliver(self, frame: Frame, watcher: Watcher, streams: int) -> None:
        op, header, data = frame
        output = self.parse(_Output, header)
        if op not in ("out", "cut") or not 0 < output.fd <= streams or output.count >= 2**60:
            raise self.garbled("it sent a frame of the wrong shape")
        if op == "cut":
            watcher.cut(output.fd, output.count)
        else:
            watcher.output(output.fd, data)

    def idle(self, done: threading.Event) -> None:
        """Keeps it from taking us for dead, and raises if it is lost meanwhile."""
        while not done.is_set():
            self._step()
            if self._next():
                raise self.garbled("it sent a frame out of turn")

    def place(self, path: str, mode: int | None, content: bytes) -> None:
        """Put a file or link in the workspace. With no `mode`, remove it."""
        self._send("place", content, path=path, mode=mode)

    def send_keys(self, keys: bytes, size: tuple[int, int]) -> None:
        """For a command that has a terminal. Safe from any thread."""
        self._send("keys", keys, size=size)

    def write(self, path: str, content: bytes, mtime: int | None = None) -> None:
        self._send("write", content, path=path, mtime=mtime)

    def perform(self, op: str) -> None:
        for _ in self.transfer(op):
            raise self.garbled("it sent a frame out of turn")

    def transfer(self, op: str, **fields: object) -> Iterator[Frame]:
        """Make a request, and yield the frames that come before its end."""
        self._begin(op, **fields)
        for frame in self._until_done(_FILE_SECONDS, _unresponsive()):
            if frame[0] != "done":
                yield frame

    def listen(self, serve: Callable[[Pipe], None], port: int = 0) -> int:
        """Open a port on the sandbox's loopback, whose connections go to `serve`."""
        self._begin("listen", port=port)
        port = self._answer(_Listening, _KILL_SECONDS, _unresponsive()).port
        self._relay.servers[port] = serve
        return port

    def stop_listening(self, port: int) -> None:
        self._relay.close(port)

    def parse[M: Model](self, model: type[M], header: dict[str, Any]) -> M:
        try:
            return model.model_validate(header)
        except ValidationError:
            raise self.garbled("it sent a frame of the wrong shape") from None

    def garbled(self, why: str) -> SandboxLostError:
        return self._lose(SandboxLostError("sandbox_corrupt", f"The sandbox broke down: {why}."))

    def _lose(self, error: SandboxLostError) -> SandboxLostError:
        self._lost = error
        return error

    def _begin(self, op: str, payload: bytes = b"", /, **fields: object) -> None:
        if self._lost:
            raise self._lost
        if self._busy:  # The caller gave up on the last request.
            self._send("kill", tree=True)
            deque(self._until_done(_KILL_SECONDS, _unresponsive()), maxlen=0)
        self._busy = True
        self._send(op, payload, **fields)
        self._step()

    def _send(self, op: str, payload: bytes = b"", /, **fields: object) -> None:
        self.stream.write(encode(op, payload, **fields))

    def _answer[M: Model](self, model: type[M], seconds: float, late: SandboxLostError) -> M:
        return self.parse(model, next(self._until_done(seconds, late))[1])

    def _until_done(self, seconds: float, late: SandboxLostError) -> Iterator[Frame]:
        while (seconds := seconds - self._step()) > 0:
            if frame := self._next():
                yield frame
                if frame[0] == "done":
                    return
        raise self._lose(late)

    def _step(self) -> float:
        before, self._clock = self._clock, time.monotonic()
        if self._clock - self._pinged > _PING_SECONDS:
            self._pinged = self._clock
            self._send("ping")
        return min(self._clock - before, _LONGEST_STEP)

    def _next(self) -> Frame | None:
        """The next frame of the current request, or None after a tick without one."""
        if not self._frames:
            self._receive()
        if not self._frames:
            return None
        frame = self._frames.popleft()
        if frame[0] == "error":
            cause = one_line(str(frame[1].get("message")), 300)
            if "No space left on device" in cause:
                raise self._lose(disk_full())
            raise self.garbled(cause)
        self._busy = frame[0] != "done"
        return frame

    def _receive(self) -> None:
        data = self.stream.read(_TICK)
        if data is None:
            self.gone.set()
            raise self._lose(self.stream.fate())
        try:
            frames = self._decoder.feed(data)
        except FrameError as error:
            raise self.garbled(str(error)) from None
        for header, payload in frames:
            op = header.pop("op")
            if op in ("open", "data", "close") and isinstance(header.get("connection"), int):
                self._relay.receive(op, header["connection"], header.get("port"), payload)
            else:
                self._frames.append((op, header, payload))


@contextmanager
def greeted(
    backend: Starter, options: SandboxOptions, cancel: threading.Event
) -> Iterator[Sandbox]:
    """One with nothing to clean up."""
    with Sandbox(backend, options, cancel) as sandbox:
        sandbox.greet(LastWill())
        yield sandbox


def start_timeout(seconds: float) -> SandboxLostError:
    return SandboxLostError(
        "start_timeout",
        f"The sandbox did not start within the start-up timeout of {seconds:g} s.",
        SLOW_START_REMEDY,
    )


def _unresponsive() -> SandboxLostError:
    return SandboxLostError("sandbox_unresponsive", "The sandbox stopped answering.")
