"""The endpoint: GET gives the manifest, and POST runs a suite. It needs no web framework."""

import asyncio
import hmac
import json
from collections.abc import Awaitable, Callable
from typing import Any

from lightsage.application.evals import Evals
from lightsage.core.errors import LightsageError
from lightsage.models.suites import MAX_BODY, SHORTEST_KEY, Json, RunRequest
from lightsage.suites.rules import MalformedError, checked, parse

Receive = Callable[[], Awaitable[Any]]
Send = Callable[[Any], Awaitable[None]]
_Headers = list[tuple[bytes, bytes]]
_STREAM = [(b"content-type", b"application/x-ndjson"), (b"x-accel-buffering", b"no")]


class _RefusalError(Exception):
    def __init__(self, status: int, message: str) -> None:
        self.status, self.message = status, message


class Endpoint:
    """It answers at whatever path it is given."""

    def __init__(self, evals: Evals, service_key: str, max_active_runs: int) -> None:
        if len(key := service_key.strip()) < SHORTEST_KEY:
            message = f"A service key needs at least {SHORTEST_KEY} characters."
            raise LightsageError("invalid_key", message, "Make one with `openssl rand -hex 32`.")
        self._evals = evals
        self._authorization = f"Bearer {key}".encode()
        self._most = max_active_runs
        self._runs: dict[asyncio.Task[Any], asyncio.Event] = {}

    async def __call__(self, scope: Any, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        try:
            request = await self._admit(scope, receive)
        except _RefusalError as refusal:
            busy = refusal.status == 429
            body: Json = {"error": refusal.message} | ({"accepted": False} if busy else {})
            await _answer(send, refusal.status, body, [(b"retry-after", b"2")] if busy else [])
            return
        if request:
            await self._stream(request, receive, send)
        else:
            await _answer(send, 200, self._evals.manifest, [])

    async def _admit(self, scope: Any, receive: Receive) -> RunRequest | None:
        headers = dict(scope["headers"])
        if not hmac.compare_digest(headers.get(b"authorization", b""), self._authorization):
            raise _RefusalError(401, "The service key is missing or wrong.")
        if scope["method"] == "GET":
            return None
        if scope["method"] != "POST":
            raise _RefusalError(405, "Use GET or POST.")
        if headers.get(b"content-type", b"").split(b";")[0].strip().lower() != b"application/json":
            raise _RefusalError(415, "Send application/json.")
        try:
            self._evals.admit(request := checked(RunRequest, await _body(receive), exact=True))
        except MalformedError as error:
            raise _RefusalError(400, f"The request is not valid: {error}.") from None
        except LightsageError as error:
            raise _RefusalError(409 if error.code == "conflict" else 400, error.message) from None
        # A cancelled run's teardown may outlast its caller's retries.
        if stopping := [task for task, stop in self._runs.items() if stop.is_set()]:
            await asyncio.wait(stopping)
        if len(self._runs) >= self._most:
            raise _RefusalError(429, "Another run is under way.")
        return request

    async def _stream(self, request: RunRequest, receive: Receive, send: Send) -> None:
        lines: asyncio.Queue[Json] = asyncio.Queue()
        stop = asyncio.Event()

        def emit(event: Json) -> None:
            lines.put_nowait({"type": "progress", "event": event})

        def end(task: asyncio.Task[Any]) -> None:
            self._runs.pop(task, None)
            lines.put_nowait({"type": "error", "message": "The run broke."})

        async def run() -> None:
            result = await self._evals.run(request, emit, stop)
            self._runs.pop(task, None)  # Before the caller hears of it, and sends the next.
            lines.put_nowait({"type": "result", "result": result})

        async def listen() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            stop.set()

        listening, more = asyncio.create_task(listen()), True
        self._runs[task := asyncio.create_task(run())] = stop
        task.add_done_callback(end)
        try:
            await _start(send, 200, _STREAM)
            while more:
                more = (line := await lines.get())["type"] == "progress"
                body = json.dumps(line).encode() + b"\n"
                await send({"type": "http.response.body", "body": body, "more_body": more})
        finally:
            stop.set()
            listening.cancel()
            await asyncio.shield(task)  # Every teardown runs, however the connection ends.


async def _body(receive: Receive) -> Any:
    body, more = b"", True
    while more:
        message = await receive()
        body, more = body + message.get("body", b""), message.get("more_body", False)
        if len(body) > 4 * MAX_BODY or len(body.decode(errors="replace")) > MAX_BODY:
            raise _RefusalError(413, f"The request is over {MAX_BODY:,} characters.")
    return parse(body)


async def _start(send: Send, status: int, headers: _Headers) -> None:
    headers = [*headers, (b"cache-control", b"no-store")]
    await send({"type": "http.response.start", "status": status, "headers": headers})


async def _answer(send: Send, status: int, body: object, headers: _Headers) -> None:
    await _start(send, status, [(b"content-type", b"application/json"), *headers])
    await send({"type": "http.response.body", "body": json.dumps(body).encode()})
