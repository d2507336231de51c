"""Progress on stderr, as plain lines. A terminal gets the live view instead."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from lightsage.cli.output import plain
from lightsage.cli.views.words import attempt_name, outcome
from lightsage.core.settings import Settings
from lightsage.core.text import plural
from lightsage.models.result import Phase, Result


class Progress:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._total = 0
        self._ended = 0

    def note(self, text: str) -> None:
        # A closed terminal must not stop cleanup.
        with self._lock, suppress(OSError):
            sys.stderr.write(f"{plain(text)}\n")

    def step(self, text: str) -> None:
        self.note(f"  {text}")

    def run_started(self, run_id: str, total: int) -> None:
        self._total = total
        self.note(f"Started {run_id}: {plural(total, 'attempt')}.")

    def attempt_entered(self, result: Result, phase: Phase) -> None:
        """A log has no use for each phase."""

    def attempt_ended(self, result: Result) -> None:
        reason = f": {result.failure_reasons[0]}" if result.failure_reasons else ""
        word = outcome(result.status, result.passed)
        with self._lock:
            self._ended += 1
            self.note(f"[{self._ended}/{self._total}] {attempt_name(result)}: {word}{reason}")


@contextmanager
def open_progress(settings: Settings) -> Iterator[Progress]:
    if not sys.stderr.isatty() or settings.get("CI") or settings.get("TERM") == "dumb":
        yield Progress()
        return
    from lightsage.cli.live import LiveProgress

    live = LiveProgress()
    try:
        yield live
    finally:
        live.close()
