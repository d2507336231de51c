"""Calls an application, within the protocol's limits.

It is asynchronous so that a deadline or a cancellation can end a read that hangs.
"""

import asyncio
import ssl
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import httpx

from lightsage.core.errors import CancelledError, LightsageError
from lightsage.core.text import one_line
from lightsage.models.suites import Manifest, RunRequest
from lightsage.providers.http import client_of
from lightsage.providers.pace import retry_after
from lightsage.suites.rules import MalformedError, check_suites, checked, parse
from lightsage.suites.targets import Target

MANIFEST_SECONDS, MANIFEST_BYTES = 15, 2_000_000
STREAM_BYTES = 32_000_000
_REFUSAL_BYTES = 16_384
_RETRIES, _LONGEST_WAIT = 3, 30
# An error's own text may name the host.
_CAUSES = {
    "CERTIFICATE": "its certificate is not trusted",
    "SSL": "it does not speak TLS",
    "not known": "its name is not found",
    "name resolution": "its name is not found",
    "attempts failed": "nothing takes the connection",
}


class EndpointError(LightsageError):
    """Its message names no address, and holds nothing that the application `said`."""

    def __init__(self, code: str, message: str, status: int = 0, said: object = None) -> None:
        super().__init__(code, message)
        self.status = status
        self.said = said if isinstance(said, str) else None


def fetch_manifests(targets: list[Target]) -> list[Manifest | EndpointError]:
    async def fetch(target: Target) -> Manifest | EndpointError:
        try:
            return await _manifest(target)
        except EndpointError as error:
            return error

    async def fetch_all() -> list[Manifest | EndpointError]:
        return await asyncio.gather(*map(fetch, targets))

    return asyncio.run(fetch_all())


async def _manifest(target: Target) -> Manifest:
    try:
        async with asyncio.timeout(MANIFEST_SECONDS), _request(target, None) as response:
            if response.status_code != 200:
                raise _refusal(response.status_code, "endpoint_unreachable")
            body = b"".join([chunk async for chunk in _limited(response, MANIFEST_BYTES)])
        manifest = checked(Manifest, parse(body))
        check_suites(manifest["suites"])
    except TimeoutError:
        message = f"The endpoint did not answer in {MANIFEST_SECONDS} seconds."
        raise EndpointError("endpoint_unreachable", message) from None
    except (MalformedError, OverflowError) as error:
        raise EndpointError("manifest_invalid", f"The manifest is not valid: {error}.") from None
    return manifest


def stream_run(
    target: Target,
    request: RunRequest,
    take: Callable[[bytes], None],
    cancel: threading.Event,
    seconds: int,
) -> None:
    """Gives `take` each line. Closing the connection is what tells the application to stop."""

    async def watched() -> None:
        async with asyncio.timeout(seconds):
            reading = asyncio.create_task(_run(target, request, take))
            while not (await asyncio.wait([reading], timeout=0.05))[0]:
                if cancel.is_set():
                    raise CancelledError
            await reading

    try:
        asyncio.run(watched())
    except TimeoutError:
        message = f"The application gave no result in {seconds:,} seconds."
        remedy = "Raise --concurrency, or LIGHTSAGE_SUITE_TIMEOUT."
        raise EndpointError("endpoint_timeout", f"{message} {remedy}") from None
    except OverflowError as error:
        message = f"The stream was cut: {error}. Lower --repetitions, or pass --case."
        raise EndpointError("stream_too_large", message) from None


async def _run(target: Target, request: RunRequest, take: Callable[[bytes], None]) -> None:
    for retries_left in range(_RETRIES, -1, -1):
        async with _request(target, request) as response:
            if (status := response.status_code) == 200:
                await _read_lines(response, take)
                return
            said = await _said(response)
        # Unless it says that it began nothing, a second request could repeat its side effects.
        if not (retries_left and status in (429, 503) and said.get("accepted") is False):
            raise _refusal(status, "endpoint_redirected", said.get("error"))
        await asyncio.sleep(min(retry_after(response.headers) or 2, _LONGEST_WAIT))


async def _read_lines(response: httpx.Response, take: Callable[[bytes], None]) -> None:
    begun = bytearray()
    try:
        async for chunk in _limited(response, STREAM_BYTES):
            whole, newline, rest = chunk.rpartition(b"\n")
            if newline:
                for line in filter(bytes.strip, bytes(begun + whole).split(b"\n")):
                    take(line)
                begun.clear()
            begun += rest
    except httpx.HTTPError:
        raise EndpointError("stream_broken", "The connection broke during the run.") from None
    if begun.strip():
        take(bytes(begun))


async def _said(response: httpx.Response) -> dict[str, object]:
    with suppress(MalformedError, OverflowError, httpx.HTTPError, TimeoutError):
        async with asyncio.timeout(MANIFEST_SECONDS):
            body = b"".join([chunk async for chunk in _limited(response, _REFUSAL_BYTES)])
        return checked(dict[str, object], parse(body))
    return {}


async def _limited(response: httpx.Response, limit: int) -> AsyncIterator[bytes]:
    async for chunk in response.aiter_raw():
        if response.num_bytes_downloaded > limit:
            raise OverflowError(f"it is over {limit:,} bytes")
        yield chunk


@asynccontextmanager
async def _request(target: Target, body: RunRequest | None) -> AsyncIterator[httpx.Response]:
    # Uncompressed, so that a limit on the bytes is a limit on memory.
    headers = {"Authorization": f"Bearer {target.serviceKey}", "Accept-Encoding": "identity"}
    timeout = httpx.Timeout(None, connect=MANIFEST_SECONDS)
    try:
        async with (
            client_of(httpx.AsyncClient, plain=target.is_plain) as client,
            client.stream(
                "POST" if body else "GET", target.url, json=body, headers=headers, timeout=timeout
            ) as response,
        ):
            yield response
    except (httpx.HTTPError, httpx.InvalidURL, ssl.SSLError, UnicodeError) as error:
        cause = next((words for sign, words in _CAUSES.items() if sign in str(error)), None)
        message = f"The endpoint cannot be reached: {cause or type(error).__name__}."
        raise EndpointError("endpoint_unreachable", message) from None


def _refusal(status: int, if_redirected: str, said: object = None) -> EndpointError:
    code, words = {
        401: ("endpoint_unauthorized", "refuses the service key"),
        403: ("endpoint_unauthorized", "refuses the service key"),
        404: ("endpoint_not_found", "is not at the target's address"),
        409: ("endpoint_http_error", "has another suite or judge by now"),
        413: ("endpoint_http_error", "finds the request too long, so name fewer cases"),
        429: ("endpoint_http_error", "is busy"),
    }.get(status, ("endpoint_http_error", "refused the request"))
    if 300 <= status < 400:
        code, words = if_redirected, "redirects, and redirects are not followed"
    said = one_line(said, _REFUSAL_BYTES) if isinstance(said, str) else None
    return EndpointError(code, f"The endpoint {words} (HTTP {status}).", status, said)
