"""Serves an agent's model requests, adding the provider's key outside the sandbox."""

import hmac
import json
import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

import h11
import httpx

from lightsage.core.masking import Masker
from lightsage.core.pipe import Pipe
from lightsage.providers.catalog import Endpoint
from lightsage.providers.http import describe
from lightsage.providers.ledger import Ledger, Trouble
from lightsage.providers.replies import Reply, error_message

_MAX_REQUEST = 64 * 2**20
_MAX_ERROR = 64 * 2**10
_HOP_HEADERS = frozenset(
    b"connection content-encoding content-length date expect host keep-alive proxy-authorization "
    b"proxy-connection server te trailer transfer-encoding upgrade".split()
)
_NOT_FORWARDED = _HOP_HEADERS - {b"content-encoding"} | frozenset(
    b"accept-encoding api-key authorization cookie x-api-key x-goog-api-key".split()
)
_NOT_RETURNED = _HOP_HEADERS | frozenset(b"alt-svc authorization location set-cookie".split())
Headers = list[tuple[bytes, bytes]]


class Gateway:
    """One attempt's way to one provider."""

    def __init__(self, endpoint: Endpoint, client: httpx.Client, provider_keys: Masker) -> None:
        self.key = f"lightsage-{secrets.token_hex(16)}"
        self.ledger = Ledger()
        self._endpoint = endpoint
        self._client = client
        self._masker = provider_keys

    def serve(self, pipe: Pipe) -> None:
        peer = _Peer(pipe)
        with suppress(ConnectionError, h11.ProtocolError):
            while request := peer.next_request():
                if refusal := self._refusal(request):
                    peer.refuse(*refusal)
                elif (body := peer.body()) is None:
                    peer.refuse(413, "The request is over 64 MB.")
                else:
                    self._forward(request, body, peer)

    def _refusal(self, request: h11.Request) -> tuple[int, str] | None:
        headers = dict(request.headers)
        key = headers.get(b"x-api-key") or headers.get(b"authorization", b"")
        if not hmac.compare_digest(key.removeprefix(b"Bearer "), self.key.encode()):
            return 401, "This is not the attempt's key."
        path = request.target.partition(b"?")[0].decode("latin-1")
        if request.method != b"POST" or path not in self._endpoint.provider.agent_paths:
            return 404, "The gateway forwards model requests only."
        return None

    def _forward(self, request: h11.Request, body: bytes, peer: "_Peer") -> None:
        url = self._endpoint.url + request.target.decode("latin-1")
        headers = httpx.Headers([h for h in request.headers if h[0] not in _NOT_FORWARDED])
        headers.update(self._endpoint.auth)
        # Whether a token count succeeds says nothing about the attempt.
        ledger = Ledger() if b"/count_tokens" in request.target else self.ledger
        outgoing = self._client.build_request("POST", url, headers=headers, content=body)
        reply = None
        number, asked = ledger.begin(), time.monotonic()
        try:
            response = self._client.send(outgoing, stream=True)
            try:
                if response.is_success:
                    reply = Reply(
                        streamed="event-stream" in response.headers.get("content-type", "")
                    )
                    peer.begin(response.status_code, self._returned(response))
                    self._relay(_noted(response, ledger, number), reply, peer, ledger, asked)
                else:
                    self._relay_error(response, peer, ledger, asked)
            finally:
                response.close()
        except httpx.HTTPError as error:
            message = self._masker.text(describe(error, url))
            if not (reply and reply.finished):
                ledger.failed(asked, Trouble(None, message))
            peer.refuse(502, message)
        finally:
            ledger.end(number, reply.tokens if reply else None)

    def _relay(
        self, chunks: Iterable[bytes], reply: Reply, peer: "_Peer", ledger: Ledger, asked: float
    ) -> None:
        settled = False

        def settle() -> bool:
            if reply.error is not None:
                ledger.failed(asked, Trouble(None, self._masker.text(reply.error)))
            elif reply.finished:
                ledger.succeeded(asked)
            return reply.finished or reply.error is not None

        for chunk in chunks:
            reply.feed(chunk)
            # Before the agent sees the last chunk, since it may exit at once.
            settled = settled or settle()
            peer.write(chunk if reply.error is None else self._masked(chunk))
        reply.close()
        if not settled and not settle():
            ledger.failed(asked, Trouble(None, "its reply ended before it was complete"))
        peer.end()

    def _relay_error(
        self, response: httpx.Response, peer: "_Peer", ledger: Ledger, asked: float
    ) -> None:
        # An error may quote the key that was sent.
        body = self._masked(next(response.iter_bytes(_MAX_ERROR), b""))
        message = f"HTTP {response.status_code}: {error_message(body.decode(errors='replace'))}"
        ledger.failed(asked, Trouble(response.status_code, message))
        peer.begin(response.status_code, self._returned(response))
        peer.write(body)
        peer.end()

    def _masked(self, data: bytes) -> bytes:
        return self._masker.text(data.decode(errors="replace")).encode()

    def _returned(self, response: httpx.Response) -> Headers:
        headers = response.headers.raw
        return [(n, self._masked(v)) for n, v in headers if n.lower() not in _NOT_RETURNED]


def _noted(response: httpx.Response, ledger: Ledger, request: int) -> Iterator[bytes]:
    for chunk in response.iter_bytes():
        ledger.heard(request)
        yield chunk


class _Peer:
    """The HTTP/1.1 conversation with the agent."""

    def __init__(self, pipe: Pipe) -> None:
        self._pipe = pipe
        self._http = h11.Connection(h11.SERVER)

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
