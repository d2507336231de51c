"""The runner's end of the connections that a sandbox opens to its own loopback."""

import threading
from collections.abc import Callable
from queue import SimpleQueue

from lightsage.core.pipe import Pipe
from lightsage.sandbox.frames import encode

_MAX_CONNECTIONS = 256
_MAX_UNREAD = 128 * 2**20


class _Connection:
    def __init__(self, number: int, port: int, write: Callable[[bytes], None]) -> None:
        self.port = port
        self._number = number
        self._write = write
        self._incoming: SimpleQueue[bytes] = SimpleQueue()
        self.closed = False
        # Each is written by one thread only.
        self._delivered = 0
        self._received = 0

    @property
    def unread(self) -> int:
        return self._delivered - self._received

    def deliver(self, data: bytes) -> None:
        if data and not self.closed:
            self._delivered += len(data)
            self._incoming.put(data)

    def hang_up(self) -> None:
        self.closed = True
        self._incoming.put(b"")

    def receive(self) -> bytes:
        data = b"" if self.closed and self._incoming.empty() else self._incoming.get()
        self._received += len(data)
        return data

    def send(self, data: bytes) -> None:
        if self.closed:
            raise ConnectionResetError
        if data:
            self._write(encode("data", data, connection=self._number))


class Relay:
    """Serves each connection in a thread, within limits that the sandbox cannot raise."""

    def __init__(self, write: Callable[[bytes], None]) -> None:
        self._write = write
        self._connections: dict[int, _Connection] = {}
        self.servers: dict[int, Callable[[Pipe], None]] = {}

    def receive(self, op: str, number: int, port: object, data: bytes) -> None:
        if op == "open":
            self._open(number, port if isinstance(port, int) else 0)
        elif connection := self._connections.get(number):
            connection.deliver(data)
            unread = sum(other.unread for other in list(self._connections.values()))
            if op == "close" or unread > _MAX_UNREAD:
                connection.hang_up()

    def close(self, port: int | None = None) -> None:
        """One port, or all."""
        self.servers = {
            own: serve for own, serve in self.servers.items() if port not in (None, own)
        }
        for connection in list(self._connections.values()):
            if port in (None, connection.port):
                connection.hang_up()

    def _open(self, number: int, port: int) -> None:
        serve = self.servers.get(port)
        # For each port, so that a busy installer cannot crowd out the model.
        used = sum(other.port == port for other in list(self._connections.values()))
        if not serve or number in self._connections or used >= _MAX_CONNECTIONS:
            self._write(encode("close", connection=number))
            return
        connection = self._connections[number] = _Connection(number, port, self._write)

        def converse() -> None:
            try:
                serve(connection)
            finally:
                connection.hang_up()
                del self._connections[number]
                self._write(encode("close", connection=number))

        threading.Thread(target=converse, daemon=True).start()
