"""Serves an agent's model requests, adding the provider's key outside the sandbox."""

import hmac
import json
import re
import threading
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Any

import h11
import httpx

from lightsage.core.errors import BudgetError
from lightsage.core.masking import Masker
from lightsage.core.pipe import Pipe
from lightsage.providers.catalog import Endpoint
from lightsage.providers.http import describe
from lightsage.providers.ledger import Ledger, Trouble
from lightsage.providers.meter import DRAIN_SECONDS, Meter
from lightsage.providers.pace import BUSY, Pace, may_retry, retry_after
from lightsage.providers.peer import Peer
from lightsage.providers.replies import Reply, error_message, is_out_of_credit
from lightsage.providers.stream_usage import UsageFilter, asking_for_usage

_MAX_ERROR = 64 * 2**10
_WEB_TOOL = re.compile(
    "web_search|web_fetch|mcp$|mcp_?[Ss]ervers|google_?(?:[Ss]earch|[Mm]aps)|url_?[Cc]ontext"
)
_HOP_HEADERS = frozenset(
    b"connection content-encoding content-length date expect host keep-alive proxy-authorization "
    b"proxy-connection server te trailer transfer-encoding upgrade".split()
)
_NOT_FORWARDED = _HOP_HEADERS - {b"content-encoding"} | frozenset(
    b"accept-encoding api-key authorization cookie x-api-key x-goog-api-key".split()
)
_NOT_RETURNED = _HOP_HEADERS | frozenset(b"alt-svc authorization location set-cookie".split())
Headers = list[tuple[bytes, bytes]]


@dataclass
class Upstream:
    """A provider, as all of a run's gateways share it."""

    endpoint: Endpoint
    client: httpx.Client
    provider_keys: Masker
    web_tools: bool = True
    pace: Pace = field(default_factory=Pace)


@dataclass(eq=False)
class _Exchange:
    """One request of the agent's, however often it is sent."""

    peer: Peer
    ledger: Ledger
    number: int
    url: str
    headers: httpx.Headers
    body: bytes
    billed: bool
    amended: bytes | None = None
    """Sent in place of `body`, to ask for the usage that the agent did not ask for."""
    asked: float = field(default_factory=time.monotonic)
    charging: threading.Lock = field(default_factory=threading.Lock)


class Gateway:
    """One attempt's way to one provider."""

    def __init__(self, upstream: Upstream, key: str, ledger: Ledger, meter: Meter) -> None:
        self._key = key
        self._ledger = ledger
        self._meter = meter
        self._pace = upstream.pace
        self._web_tools = upstream.web_tools
        self._endpoint = upstream.endpoint
        self._client = upstream.client
        self._masker = upstream.provider_keys

    def serve(self, pipe: Pipe) -> None:
        peer = Peer(pipe)
        with suppress(ConnectionError, h11.ProtocolError):
            while request := peer.next_request():
                if refusal := self._refusal(request):
                    peer.refuse(*refusal)
                elif (body := peer.body()) is None:
                    peer.refuse(413, "The request is over 64 MB.")
                elif not self._web_tools and _asks_for_the_web(body):
                    peer.refuse(403, "The provider's web tools are off in this sandbox.")
                else:
                    self._forward(request, body, peer)

    def _refusal(self, request: h11.Request) -> tuple[int, str] | None:
        headers = dict(request.headers)
        key = headers.get(b"x-api-key") or headers.get(b"x-goog-api-key")
        key = key or headers.get(b"authorization", b"")
        if not hmac.compare_digest(key.removeprefix(b"Bearer "), self._key.encode()):
            return 401, "This is not the attempt's key."
        path = request.target.partition(b"?")[0].decode("latin-1")
        if request.method != b"POST" or not re.fullmatch(self._endpoint.provider.agent_paths, path):
            return 404, "The gateway forwards model requests only."
        return None

    def _forward(self, request: h11.Request, body: bytes, peer: Peer) -> None:
        url = self._endpoint.url + request.target.decode("latin-1")
        headers = httpx.Headers([h for h in request.headers if h[0] not in _NOT_FORWARDED])
        headers.update(self._endpoint.auth)
        path = request.target.partition(b"?")[0]
        # Whether a token count succeeds says nothing about the attempt.
        counting = path.endswith((b"/count_tokens", b":countTokens"))
        ledger = Ledger() if counting else self._ledger
        amended = asking_for_usage(_document(body)) if path == b"/chat/completions" else None
        exchange = _Exchange(
            peer, ledger, ledger.begin(), url, headers, body, not counting, amended
        )
        reply = None
        try:
            if response := self._send(exchange):
                with closing(response):
                    streamed = "event-stream" in response.headers.get("content-type", "")
                    self._relay(response, reply := Reply(streamed=streamed), exchange)
        except BudgetError as error:
            self._ledger.refusal = error
            peer.refuse(402, error.message)
        except httpx.HTTPError as error:
            message = self._masker.text(describe(error, url))
            if not (reply and reply.finished):
                ledger.failed(exchange.asked, Trouble(None, message))
            peer.refuse(502, message)
        finally:
            if reply:  # One that broke off is paid for too.
                self._charge(reply, exchange)
            ledger.end(exchange.number)

    def _send(self, exchange: _Exchange) -> httpx.Response | None:
        """Waits out a busy provider. None if the agent was given an error instead."""
        peer, ledger = exchange.peer, exchange.ledger
        while True:
            if not self._pace.take_turn():
                ledger.hold(exchange.number, self._pace.cause)
                self._pace.wait(lambda: not peer.closed)
            if peer.closed:
                raise ConnectionResetError
            self._meter.budget.check()
            if self._meter.budget.is_capped and exchange.billed:
                self._meter.budget.check_price(self._endpoint.provider, _model_of(exchange))
            exchange.asked = time.monotonic()
            ledger.heard(exchange.number)
            outgoing = self._client.build_request(
                "POST",
                exchange.url,
                headers=exchange.headers,
                content=exchange.amended or exchange.body,
            )
            response = self._client.send(outgoing, stream=True)
            if response.is_success:
                ledger.answered(exchange.number)
                self._pace.accepted()
                return response
            with closing(response):  # An error may quote the key that was sent.
                body = self._masked(next(response.iter_bytes(_MAX_ERROR), b""))
            status, text = response.status_code, body.decode(errors="replace")
            if exchange.amended and status in (400, 422) and "stream_options" in text:
                exchange.amended = None  # Not every compatible server knows it.
                continue
            trouble = Trouble(
                status, f"HTTP {status}: {error_message(text)}", is_out_of_credit(text)
            )
            if status in BUSY and not trouble.out_of_credit and may_retry(response.headers, text):
                seconds = retry_after(response.headers, text)
                self._pace.refused(exchange.asked, seconds, trouble.message)
                continue
            ledger.answered(exchange.number)
            ledger.failed(exchange.asked, trouble)
            peer.begin(status, self._returned(response))
            peer.write(body)
            peer.end()
            return None

    def _relay(self, response: httpx.Response, reply: Reply, exchange: _Exchange) -> None:
        peer, ledger = exchange.peer, exchange.ledger
        if exchange.billed:
            self._meter.open_replies[exchange] = lambda: self._charge(reply, exchange, cut=True)
        settled = False

        def settle() -> bool:
            if not reply.finished and reply.error is None:
                return False
            self._charge(reply, exchange)
            if reply.error is None:
                ledger.succeeded(exchange.asked)
            else:
                trouble = Trouble(None, self._masker.text(reply.error), reply.out_of_credit)
                ledger.failed(exchange.asked, trouble)
            return True

        def write(data: bytes) -> None:
            if data:
                peer.write(data if reply.error is None else self._masked(data))

        chunks = response.iter_bytes()
        unasked = UsageFilter() if exchange.amended and reply.streamed else None
        try:
            peer.begin(response.status_code, self._returned(response))
            for chunk in chunks:
                ledger.heard(exchange.number)
                reply.feed(chunk)
                # Before the agent sees the last chunk, since it may exit or ask again at once.
                settled = settled or settle()
                write(unasked.feed(chunk) if unasked else chunk)
            write(bytes(unasked.rest) if unasked else b"")
        except ConnectionError:
            _drain(chunks, reply)
            self._charge(reply, exchange, cut=True)
            raise
        reply.close()
        if not settled and not settle():
            ledger.failed(exchange.asked, Trouble(None, "its reply ended before it was complete"))
        peer.end()

    def _charge(self, reply: Reply, exchange: _Exchange, *, cut: bool = False) -> None:
        """Once. A reply that the provider broke off before any usage costs nothing."""
        provider = self._endpoint.provider
        with exchange.charging:
            if exchange not in self._meter.open_replies:
                return
            if reply.tokens or reply.finished:
                self._meter.charge(provider, _model_of(exchange), reply)
            elif cut:
                self._meter.charge_unfinished(provider, _model_of(exchange), len(exchange.body))
            del self._meter.open_replies[exchange]

    def _masked(self, data: bytes) -> bytes:
        return self._masker.text(data.decode(errors="replace")).encode()

    def _returned(self, response: httpx.Response) -> Headers:
        headers = response.headers.raw
        return [(n, self._masked(v)) for n, v in headers if n.lower() not in _NOT_RETURNED]


def _drain(chunks: Iterator[bytes], reply: Reply) -> None:
    """The agent has hung up, but the reply is paid for, and its usage is at its end."""
    deadline = time.monotonic() + DRAIN_SECONDS
    with suppress(httpx.HTTPError):
        while not reply.finished and time.monotonic() < deadline and (chunk := next(chunks, None)):
            reply.feed(chunk)
    reply.close()


def _document(body: bytes) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(document := json.loads(body), dict):
            return document
    return {}


def _model_of(exchange: _Exchange) -> str:
    in_path = re.search(r"/models/([\w.-]+):", exchange.url.partition("?")[0])
    return in_path[1] if in_path else str(_document(exchange.body).get("model", ""))


def _asks_for_the_web(body: bytes) -> bool:
    """A tool that the provider runs would get round the sandbox's network."""
    document = _document(body)
    tools = document.get("tools")
    tools = [tool for tool in tools if isinstance(tool, dict)] if isinstance(tools, list) else []
    names = [*document, *(str(word) for tool in tools for word in (tool.get("type"), *tool))]
    return any(map(_WEB_TOOL.match, names))
