"""Connects this terminal to a command in a sandbox."""

import os
import select
import shutil
import sys
import termios
import threading
import tty
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

from lightsage.backends.commands import Command
from lightsage.backends.sandbox import Sandbox
from lightsage.cli.options import Call
from lightsage.cli.progress import Progress
from lightsage.cli.signals import on_stop_signals
from lightsage.core.errors import CancelledError
from lightsage.core.masking import MaskedStream, Masker
from lightsage.reports.gate import INTERRUPTED
from lightsage.service.control import open_shell

_UNBOUNDED = 2**50
# After a shorter write, someone may be waiting for it. After a longer one, more is on its way.
_BURST = 512


def shell(
    call: Call, run_id: str | None, result_id: str, script: str | None, *, setup: bool
) -> int:
    cancel = threading.Event()
    opening = open_shell(run_id, result_id, call.sources(), call.settings, setup=setup)
    interactive = sys.stdin.isatty() and (script is None or sys.stdout.isatty())
    stdin = b"" if interactive or script else sys.stdin.buffer.read()
    on_stop_signals(lambda *_: cancel.set())
    with suppress(CancelledError), opening(Progress(), cancel) as (sandbox, stage):
        command = Command(
            script or 'exec "$0"',
            stage.env(agent=True) | ({"TERM": "xterm-256color"} if interactive else {}),
            stdin=stdin,
            keep=(_UNBOUNDED,) * (1 if interactive else 2),
            terminal=_size() if interactive else None,
        )
        screen = _Screen(stage.masker)
        with _keyboard(sandbox) if interactive else nullcontext(threading.Event()) as screen.began:
            try:
                return sandbox.run(command, screen).code
            finally:
                screen.flush()
    return INTERRUPTED


def _size() -> tuple[int, int]:
    columns, rows = shutil.get_terminal_size()
    return columns, rows


class _Screen:
    def __init__(self, masker: Masker) -> None:
        self.began = threading.Event()
        self._streams = {fd: MaskedStream(masker, "surrogateescape") for fd in (1, 2)}
        self._in_burst = False

    def output(self, fd: int, data: bytes) -> None:
        self._write(fd, self._streams[fd].feed(data))
        self._in_burst = len(data) > _BURST

    def cut(self, fd: int, count: int) -> None:
        """Nothing is cut."""

    def tick(self, seconds: float) -> None:
        self.began.set()
        if not self._in_burst:
            self.flush()
        self._in_burst = False

    def flush(self) -> None:
        for fd, stream in self._streams.items():
            self._write(fd, stream.flush())

    def _write(self, fd: int, text: str) -> None:
        file = (sys.stdout if fd == 1 else sys.stderr).buffer
        file.write(text.encode(errors="surrogateescape"))
        file.flush()


@contextmanager
def _keyboard(sandbox: Sandbox) -> Iterator[threading.Event]:
    """Passes on keys and the window's size, once the event says that the command has begun."""
    began, done = threading.Event(), threading.Event()

    def forward() -> None:
        size = _size()
        began.wait()
        while not done.is_set():
            try:
                keys = os.read(0, 4096) if select.select([0], [], [], 0.1)[0] else None
            except OSError:
                keys = b""
            if keys == b"":  # The terminal is gone, and its hang-up ends the command.
                return
            if keys or size != _size():
                sandbox.send_keys(keys or b"", size := _size())

    before = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSANOW)
    threading.Thread(target=forward, daemon=True).start()
    try:
        yield began
    finally:
        done.set()
        with suppress(termios.error):  # The terminal may be gone.
            termios.tcsetattr(0, termios.TCSADRAIN, before)
