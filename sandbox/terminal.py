"""A terminal for one command, whose keys come over the stream."""

from __future__ import annotations

import fcntl
import os
import struct
import termios

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .loop import Loop


class Terminal:
    def __init__(self, loop: Loop, size: list[int]) -> None:
        self._loop = loop
        self._unsent = bytearray()
        self._keyboard, self.command_end = os.openpty()
        self.screen = os.dup(self._keyboard)
        self.receive(b"", size)

    def receive(self, keys: bytes, size: list[int]) -> None:
        columns, rows = size
        fcntl.ioctl(self._keyboard, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
        if keys:
            self._unsent += keys
            self._loop.writers[self._keyboard] = self._write

    def _write(self) -> None:
        del self._unsent[: os.write(self._keyboard, self._unsent)]
        if not self._unsent:
            self._loop.forget(self._keyboard)

    def take_control(self) -> None:
        """In the command's process, so that Ctrl-C and job control work."""
        fcntl.ioctl(self.command_end, termios.TIOCSCTTY, 0)

    def close(self) -> None:
        self._loop.forget(self._keyboard)
        os.close(self._keyboard)
