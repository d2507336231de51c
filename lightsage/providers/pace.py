"""How fast a whole run may call one provider. One refusal slows every attempt."""

import re
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime

BUSY = (429, 503, 529)
_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 60.0
_WIDEST_GAP = 5.0
_STEP = 0.05


def exceeds_rate_limit(body: str) -> bool:
    """OpenAI's 429 for one request of more tokens than a minute allows. No wait mends it."""
    return "Request too large for" in body


def may_retry(headers: Mapping[str, str], body: str) -> bool:
    return headers.get("x-should-retry") != "false" and not exceeds_rate_limit(body)


def retry_after(headers: Mapping[str, str], body: str = "") -> float:
    """Seconds, from a number or a date. 0 if it is not there."""
    if re.fullmatch(r"\d+(\.\d+)?", milliseconds := headers.get("retry-after-ms", "")):
        return float(milliseconds) / 1000
    in_body = re.search(r'"retryDelay":\s*"([\d.]+)s"', body)  # Google sends no header.
    text = headers.get("retry-after", in_body[1] if in_body else "").strip()
    with suppress(ValueError):
        if text.replace(".", "", 1).isdecimal():
            return float(text)
        moment = parsedate_to_datetime(text)
        return max(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - time.time(), 0)
    return 0


class Pace:
    def __init__(self) -> None:
        self.cause = ""
        self._lock = threading.Lock()
        self._not_before = self._refused_at = 0.0
        self._pause = _FIRST_PAUSE
        # Between starts, so that those who waited do not all come back at once.
        self._gap = 0.0

    def take_turn(self) -> bool:
        with self._lock:
            if (now := time.monotonic()) < self._not_before:
                return False
            self._not_before = now + self._gap
            return True

    def wait(self, still_wanted: Callable[[], bool]) -> None:
        while still_wanted() and not self.take_turn():
            time.sleep(_STEP)

    def refused(self, asked: float, seconds: float, cause: str) -> None:
        with self._lock:
            now, self.cause = time.monotonic(), cause
            self._not_before = max(self._not_before, now + (seconds or self._pause))
            if asked > self._refused_at:  # Those that were already in flight say nothing new.
                self._refused_at = now
                self._pause = min(2 * self._pause, _LONGEST_PAUSE)
                self._gap = min(max(2 * self._gap, 0.2), _WIDEST_GAP)

    def accepted(self) -> None:
        with self._lock:
            self._pause = _FIRST_PAUSE
            self._gap = 0.8 * self._gap if self._gap > _STEP else 0
