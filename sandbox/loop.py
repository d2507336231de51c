"""A poll loop and the stream's sending side. Nothing here blocks."""

from __future__ import annotations

import os
import select

from .frames import encode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

# With this much unsent, producers wait: memory stays flat behind a slow runner.
_HIGH_WATER = 256 * 1024


class Loop:
    def __init__(self, stream: int) -> None:
        os.set_blocking(stream, False)
        self._stream = stream
        self._unsent = bytearray()
        self._connected = True
        self._readers: dict[int, tuple[Callable[[], None], bool]] = {}
        self.writers: dict[int, Callable[[], None]] = {}

    @property
    def congested(self) -> bool:
        return len(self._unsent) > _HIGH_WATER

    def watch(self, fd: int, read: Callable[[], None], *, sends: bool = False) -> None:
        """Call `read` when `fd` is readable; one that `sends` waits out congestion."""
        self._readers[fd] = (read, sends)

    def forget(self, fd: int) -> None:
        self._readers.pop(fd, None)
        self.writers.pop(fd, None)

    def send(self, op: str, payload: bytes = b"", /, **fields: object) -> None:
        if self._connected:
            self._unsent += encode(op, payload, **fields)

    def disconnect(self) -> None:
        self._connected = False
        self._unsent.clear()

    def flush(self) -> None:
        if not self._unsent:
            return
        try:
            del self._unsent[: os.write(self._stream, self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self.disconnect()

    def turn(self, seconds: float) -> None:
        self.flush()
        congested = self.congested
        wanted = {
            fd: select.POLLIN
            for fd, (_, sends) in self._readers.items()
            if not (sends and congested)
        }
        for fd in self.writers:
            wanted[fd] = wanted.get(fd, 0) | select.POLLOUT
        if self._unsent:
            wanted[self._stream] = select.POLLOUT
        poller = select.poll()
        for fd, mask in wanted.items():
            poller.register(fd, mask)
        for fd, ready in poller.poll(seconds * 1000):
            try:
                if fd in self.writers:
                    self.writers[fd]()
                if ready != select.POLLOUT and fd in self._readers:
                    self._readers[fd][0]()
            except BlockingIOError:
                pass  # An earlier callback took the data, or closed and reused the number.
