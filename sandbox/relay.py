"""Carries TCP connections from the container's loopback over the stream."""

from __future__ import annotations

import socket

from .frames import CHUNK

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .loop import Loop


class Relay:
    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._connections: dict[int, _Connection] = {}
        self._count = 0

    def listen(self, port: int) -> int:
        """0 is any free port: on the host's network, other sandboxes share this loopback."""
        server = socket.create_server(("127.0.0.1", port))
        server.setblocking(False)
        self._loop.watch(server.fileno(), lambda: self._accept(server))
        return int(server.getsockname()[1])

    def _accept(self, server: socket.socket) -> None:
        try:
            client, _ = server.accept()
        except OSError:
            return
        self._count += 1
        self._connections[self._count] = _Connection(self._loop, client, self._count)
        self._loop.send("open", connection=self._count, port=server.getsockname()[1])

    def deliver(self, number: int, data: bytes) -> None:
        if connection := self._connections.get(number):
            connection.queue(data)

    def close(self, number: int) -> None:
        if connection := self._connections.pop(number, None):
            connection.queue(b"", last=True)


class _Connection:
    def __init__(self, loop: Loop, client: socket.socket, number: int) -> None:
        client.setblocking(False)
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._loop = loop
        self._client = client
        self._number = number
        self._unsent = bytearray()
        self._last = False
        loop.watch(client.fileno(), self._read, sends=True)

    def queue(self, data: bytes, *, last: bool = False) -> None:
        if self._client.fileno() >= 0:
            self._unsent += data
            self._last = last
            self._loop.writers[self._client.fileno()] = self._write

    def _read(self) -> None:
        try:
            data = self._client.recv(CHUNK)
        except (ConnectionError, TimeoutError):
            data = b""
        if data:
            self._loop.send("data", data, connection=self._number)
        else:
            self._drop()

    def _write(self) -> None:
        try:
            del self._unsent[: self._client.send(self._unsent)]
        except (ConnectionError, TimeoutError):
            self._drop()
            return
        if self._unsent:
            return
        del self._loop.writers[self._client.fileno()]
        if self._last:
            self._drop()

    def _drop(self) -> None:
        self._loop.forget(self._client.fileno())
        self._client.close()
        self._loop.send("close", connection=self._number)
