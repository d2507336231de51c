"""How a provider treated one attempt. This decides whose failure a bad ending was."""

import threading
import time
from dataclasses import dataclass

from lightsage.core.errors import BudgetError


@dataclass(frozen=True)
class Trouble:
    status: int | None
    message: str
    out_of_credit: bool = False

    @property
    def is_final(self) -> bool:
        """No retry can help."""
        return self.code != "provider_error"

    @property
    def code(self) -> str:
        if self.out_of_credit or self.status == 402:
            return "provider_credit"
        # Google answers a bad key with 400 or 403.
        bad_key = self.status == 401 or (self.status in (400, 403) and "API key" in self.message)
        return "provider_auth" if bad_key else "provider_error"


class Ledger:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: dict[int, float] = {}
        self._trouble_since: float | None = None
        self._failed_at = self._lost = 0.0
        self._held: set[int] = set()
        self.held_for = ""
        """What the busy provider last said."""
        self._answered = 0
        self.refusal: BudgetError | None = None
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
            self._held.discard(request)

    def answered(self, request: int) -> None:
        """The provider has said something other than that it is busy."""
        with self._lock:
            self._answered = max(self._answered, request)

    @property
    def left_waiting(self) -> bool:
        """The last request never got an answer."""
        return self._answered < self.requests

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

    def end(self, request: int) -> None:
        with self._lock:
            del self._waiting[request]
            self._held.discard(request)

    def hold(self, request: int, cause: str) -> None:
        """It waits for a busy provider, until that is `heard` from."""
        with self._lock:
            self._held.add(request)
            self.held_for = cause

    @property
    def held(self) -> bool:
        return bool(self._held)

    @property
    def in_flight(self) -> bool:
        return bool(self._waiting)

    @property
    def lost_seconds(self) -> float:
        """Time spent on failed requests, on waits to retry, and on one that is silent now."""
        with self._lock:
            now = time.monotonic()
            return self._lost + now - min([self._trouble_since or now, *self._waiting.values()])
