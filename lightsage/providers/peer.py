"""The gateway's side of an HTTP/1.1 conversation with an agent."""

import json
from collections.abc import Iterable

import h11

from lightsage.core.pipe import Pipe

_MAX_REQUEST = 64 * 2**20


class Peer:
    def __init__(self, pipe: Pipe) -> None:
        self._pipe = pipe
        self._http = h11.Connection(h11.SERVER)

    @property
    def closed(self) -> bool:
        return self._pipe.closed

    def next_request(self) -> h11.Request | None:
        if self._http.our_state is not h11.IDLE:
            self._http.start_next_cycle()
        event = self._event()
        return event if isinstance(event, h11.Request) else None

    def body(self) -> bytes | None:
        """None when it is too large."""
        if self._http.they_are_waiting_for_100_continue:
            self._send(h11.InformationalResponse(status_code=100, headers=[]))
        body = bytearray()
        while isinstance(event := self._event(), h11.Data):
            body += event.data
            if len(body) > _MAX_REQUEST:
                return None
        return bytes(body)

    def begin(self, status: int, headers: Iterable[tuple[bytes, bytes]]) -> None:
        self._send(h11.Response(status_code=status, headers=list(headers)))

    def write(self, data: bytes) -> None:
        self._send(h11.Data(data))

    def end(self) -> None:
        self._send(h11.EndOfMessage())

    def refuse(self, status: int, message: str) -> None:
        """Answer with an error and hang up. Midway through a reply, h11 raises and so hangs up."""
        error = {"type": "error", "error": {"type": "api_error", "message": message}}
        self.begin(status, [(b"content-type", b"application/json"), (b"connection", b"close")])
        self.write(json.dumps(error).encode())
        self.end()

    def _event(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            self._http.receive_data(self._pipe.receive())
        return event

    def _send(self, event: h11.Event) -> None:
        self._pipe.send(self._http.send(event) or b"")
