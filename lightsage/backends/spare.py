"""Starts a slot's next container while its agent works, so that the next attempt need not wait."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from lightsage.backends.base import SandboxOptions, Starter, Stream
from lightsage.core.errors import CancelledError, LightsageError

# Sooner, it would slow the starts that are wanted now.
_AFTER_SECONDS = 1.0
# A supervisor gives its runner up after an hour of silence.
_STALE_SECONDS = 3000


class Spare:
    """For one thread, whose sandboxes all have the same options."""

    def __init__(self, backend: Starter, is_wanted: Callable[[], bool]) -> None:
        self.start_timeout = backend.start_timeout
        self._backend = backend
        self._is_wanted = is_wanted
        self._timer: threading.Timer | None = None
        self._ready: Stream | None = None
        self._since = 0.0

    def start(self, options: SandboxOptions, cancel: threading.Event | None) -> Stream:
        stream = self._take()
        if stream and (time.monotonic() - self._since > _STALE_SECONDS or stream.read(0) is None):
            stream.close()
            stream = None
        stream = stream or self._backend.start(options, cancel)
        self._timer = threading.Timer(_AFTER_SECONDS, self._prepare, [options])
        self._timer.daemon = True
        self._timer.start()
        return stream

    def _prepare(self, options: SandboxOptions) -> None:
        with suppress(LightsageError, CancelledError):  # The attempt meets it again, and tells.
            if self._is_wanted():
                self._ready, self._since = self._backend.start(options, None), time.monotonic()

    def _take(self) -> Stream | None:
        if self._timer:
            self._timer.cancel()
            self._timer.join()
        stream, self._ready = self._ready, None
        return stream

    def close(self) -> None:
        if stream := self._take():
            stream.close()
