"""Calls a server's operations."""

import json
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import IO, Any
from urllib.parse import quote

import httpx
from pydantic import TypeAdapter, ValidationError

from lightsage.client.stream import EventStream
from lightsage.core.errors import InputError, LightsageError, OutageError
from lightsage.core.settings import Settings
from lightsage.core.text import one_line
from lightsage.models.base import Fault
from lightsage.models.event import FeedPage
from lightsage.models.request import STORED, size_in_words
from lightsage.models.team import KEY_HEADER, MAX_UPLOAD, Connection
from lightsage.providers.http import describe, new_client
from lightsage.service.operations import Operation
lazy from lightsage.client.sending import Sender

# Once a server has answered, a command waits this long for it to come back.
_PATIENCE = 600
_NO_CONNECTION, _UNSENT = "server_unreachable", (httpx.ConnectError, httpx.ConnectTimeout)
_AWAY = (502, 503, 504)


class Http:
    def __init__(
        self, connection: Connection, settings: Settings, tell: Callable[[str], None]
    ) -> None:
        self._tell = tell
        key = settings.get(connection.api_key_env)
        if not key or not key.isascii() or not key.isprintable():
            message = f"{connection.api_key_env} does not hold a key."
            remedy = (
                "Export it. The server's operator makes one with `lightsage studio keys create`."
            )
            raise LightsageError("missing_key", message, remedy)
        self.connection = connection
        self.flags = f" --connection {connection.name}" * (not settings.get("LIGHTSAGE_CONNECTION"))
        if not connection.name:
            self.flags = f" --api-url {connection.api_url} --api-key-env {connection.api_key_env}"
        self._settings = settings
        # Plain HTTP is only for loopback, where a proxy must not see the key.
        self._client = new_client(plain=connection.api_url.startswith("http://"))
        self._client.headers[KEY_HEADER] = key
        self._streams: dict[str, EventStream] = {}
        self._patience = 0

    def call(self, operation: Operation, arguments: dict[str, Any]) -> Any:
        kind, path, content = arguments.pop("kind", None), operation.path, None
        for name in [name for name in arguments if f"{{{name}}}" in path]:
            path = path.replace(f"{{{name}}}", _segment(arguments.pop(name)))
        if "given" in arguments or arguments.get("baseline") is not None:
            sender = Sender(self._settings, self._upload, self._tell)
            if "given" in arguments:
                content = json.dumps(sender.body(arguments.pop("given"), kind))
            else:
                arguments["baseline"] = sender.baseline(arguments["baseline"])
        if body := arguments.pop("body", None):
            content = json.dumps(body.model_dump(exclude_unset=True))
        headers = {"Content-Type": "application/json"} if content else {}
        if "idempotency_key" in operation.signature.parameters:
            headers["Idempotency-Key"] = arguments.pop("idempotency_key", "") or secrets.token_hex()
        request = self._client.build_request(
            operation.method,
            self.connection.api_url + path.replace("{kind}", kind.route if kind else ""),
            params={name: _encodable(v) for name, v in arguments.items() if v is not None},
            headers=headers,
            content=content,
        )
        again = operation.method == "GET" or "Idempotency-Key" in headers
        response = self._send(request, again=again)
        if (returns := operation.returns(kind)) == Iterator[bytes]:
            return self._chunks(response)
        return self._parse(returns, response)

    def events(self, run_id: str, after: int, *, brief: bool) -> FeedPage:
        def connect(last: int) -> Iterator[bytes]:
            url = f"{self.connection.api_url}/v2/eval-runs/{_segment(run_id)}/events"
            headers = {"Last-Event-ID": str(last)}
            request = self._client.build_request(
                "GET", url, params={"brief": brief}, headers=headers
            )
            request.extensions["timeout"]["read"] = 60  # A live stream is never silent so long.
            return self._chunks(self._send(request, again=True))

        if run_id not in self._streams:
            self._streams[run_id] = EventStream(connect, after)
        if (page := self._streams[run_id].take()).ended:
            del self._streams[run_id]
        return page

    def _upload(self, file: IO[bytes]) -> str:
        if file.seek(0, 2) > MAX_UPLOAD:
            message = f"A folder or file to send is over {size_in_words(MAX_UPLOAD)}, packed."
            raise LightsageError("limit", message, "List what is large in a .gitignore.")
        file.seek(0)
        request = self._client.build_request(
            "POST", f"{self.connection.api_url}/v2/uploads", content=file
        )
        return str(self._parse(dict[str, Any], self._send(request, again=False))["id"])

    def _send(self, request: httpx.Request, *, again: bool) -> httpx.Response:
        """It is sent `again` only if that can do nothing twice."""
        began, patience = time.monotonic(), self._patience if again else 0
        while True:
            try:
                with self._explained():
                    response = self._client.send(request, stream=True)
                    if not response.is_success:
                        with closing(response):
                            raise self._refusal(response)
                self._patience = _PATIENCE
                return response
            except OutageError as error:
                if again and request.method == "POST" and error.code != _NO_CONNECTION:
                    patience, error.exit_code = _PATIENCE, 3  # It may have been started.
                if time.monotonic() - began >= patience:
                    raise
                time.sleep(0.5)

    def _chunks(self, response: httpx.Response) -> Iterator[bytes]:
        with self._explained(), closing(response):
            yield from response.iter_bytes()

    def _parse(self, shape: Any, response: httpx.Response) -> Any:
        try:
            data = json.loads(b"".join(self._chunks(response)))
            return TypeAdapter(shape).validate_python(data, context=STORED, extra="ignore")
        except ValueError, ValidationError:
            message = f"{self.connection.api_url} does not answer as this Lightsage expects."
            remedy = "Check the address, and that both are of the same version."
            raise LightsageError("bad_answer", message, remedy) from None

    def _refusal(self, response: httpx.Response) -> LightsageError:
        status, url = response.status_code, self.connection.api_url
        kind = OutageError if status in _AWAY else LightsageError
        if response.is_redirect:
            message = f"{url} redirects to {one_line(response.headers.get('location', ''))}."
            return kind("redirected", message, "Redirects are not followed. Use the right address.")
        if status == 401:
            remedy = f"Put a valid one in {self.connection.api_key_env}."
            return LightsageError("unauthorized", "The key is unknown or revoked.", remedy)
        try:
            if isinstance(error := (body := json.loads(response.read()))["error"], str):
                words = str(body.get("message", error)), str(body.get("remedy", ""))
                return kind(error.lower(), *words)
            if faults := error.get("faults"):
                return InputError([Fault(**fault) for fault in faults])
            return kind(str(error["code"]), str(error["message"]), str(error["remedy"]))
        except ValueError, LookupError, TypeError, AttributeError:
            return kind("bad_answer", f"{url} answered HTTP {status}.", "Check the address.")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except httpx.HTTPError as error:
            message = f"The server is out of reach: {describe(error, self.connection.api_url)}."
            code = _NO_CONNECTION if isinstance(error, _UNSENT) else "connection_lost"
            raise OutageError(code, message, "Check that it is up.") from None


def _encodable(value: Any) -> Any:
    if isinstance(value, list):
        return [_encodable(item) for item in value]
    return value.encode(errors="replace").decode()[:8000] if isinstance(value, str) else value


def _segment(text: str) -> str:
    """A name may be blank, or hold slashes and dots. It must stay one part of the path."""
    return quote(_encodable(text) or " ", safe="").replace(".", "%2E")
