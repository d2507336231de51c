"""How a provider treated one attempt. This decides whose failure a bad ending was."""

import threading
import time
from dataclasses import dataclass

from lightsage.models.result import Usage


@dataclass(frozen=True)
class Trouble:
    status: int | None
    message: str

    @property
    def code(self) -> str:
        named = {401: "provider_auth", 403: "provider_auth", 429: "provider_rate_limit"}
        return named.get(self.status or 0, "provider_error")


class Ledger:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: dict[int, float] = {}
        self._trouble_since: float | None = None
        self._failed_at = self._lost = 0.0
        self._tokens: list[tuple[int, int, int]] = []
        self.requests = 0
        self.replies = 0
        self.trouble: Trouble | None = None
        """The last failure, unless a reply has succeeded since."""
        self.last_trouble: Trouble | None = None
        """The last failure, unless a request that began after it has succeeded."""

    def begin(self) -> int:
        with self._lock:
            self.requests += 1
            self._waiting[self.requests] = time.monotonic()
            return self.requests

    def heard(self, request: int) -> None:
        """More of the reply has come."""
        with self._lock:
            self._waiting[request] = time.monotonic()

    def succeeded(self, asked: float) -> None:
        with self._lock:
            self.replies += 1
            if self._trouble_since is not None:
                self._lost += max(asked - self._trouble_since, 0)
            self.trouble = self._trouble_since = None
            if asked > self._failed_at:
                self.last_trouble = None

    def failed(self, asked: float, trouble: Trouble) -> None:
        with self._lock:
            self.trouble = self.last_trouble = trouble
            self._failed_at = time.monotonic()
            self._trouble_since = self._trouble_since or asked

    def end(self, request: int, tokens: tuple[int, int, int] | None) -> None:
        with self._lock:
            del self._waiting[request]
            if tokens:
                self._tokens.append(tokens)

    @property
    def in_flight(self) -> bool:
        return bool(self._waiting)

    @property
    def lost_seconds(self) -> float:
        """Time spent on failed requests, on waits to retry, and on one that is silent now."""
        with self._lock:
            now = time.monotonic()
            return self._lost + now - min([self._trouble_since or now, *self._waiting.values()])

    @property
    def usage(self) -> Usage:
        with self._lock:
            if not self._tokens:
                return Usage()
            total, cached, output = map(sum, zip(*self._tokens, strict=True))
        return Usage(input_tokens=total, cached_tokens=cached, output_tokens=output)
