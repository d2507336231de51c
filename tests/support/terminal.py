"""A command in a pseudo-terminal."""

import fcntl
import os
import re
import struct
import termios
import threading
from contextlib import suppress

from tests.support.cli import wait_until


class Terminal:
    def __init__(self, lightsage, *arguments):
        self._fd, inner = os.openpty()
        self._seen = b""
        self.resize(80, 24)
        lightsage.env |= {"TERM": "xterm", "COLUMNS": None, "LINES": None}
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), inner)
        self.popen = lightsage.spawn(*arguments, **streams).popen
        os.close(inner)
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        with suppress(OSError):
            while data := os.read(self._fd, 2**16):
                self._seen += data

    def resize(self, columns, rows):
        fcntl.ioctl(self._fd, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, keys):
        os.write(self._fd, keys.encode())

    @property
    def raw(self):
        return self._seen.decode(errors="replace")

    def wait_for(self, pattern):
        return wait_until(lambda: re.search(pattern, re.sub(r"\x1b\[[\d;?]*\w", "", self.raw)))
