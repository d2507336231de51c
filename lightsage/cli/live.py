"""Progress in a terminal: a bar, the tally, and what each running attempt is doing."""

import time
from collections import Counter
from contextlib import suppress
from itertools import islice

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from lightsage.cli.output import plain
from lightsage.cli.progress import Progress
from lightsage.cli.views.words import STYLES, attempt_name, duration, outcome
from lightsage.models.result import Phase, Result


class LiveProgress(Progress):
    def __init__(self) -> None:
        super().__init__()
        self._began = time.monotonic()
        self._step = "Starting"
        self._active: dict[str, tuple[str, Phase, float]] = {}
        self._tally: Counter[str] = Counter()
        self._spinner = Spinner("dots")
        self._console = Console(stderr=True)
        self._live = Live(
            console=self._console,
            get_renderable=self._render,
            transient=True,
            redirect_stdout=False,
        )
        self._live.start()

    def close(self) -> None:
        with suppress(OSError):
            self._live.stop()

    def note(self, text: str) -> None:
        with suppress(OSError):
            self._console.print(Text(plain(text)))

    def step(self, text: str) -> None:
        self._step = plain(text)

    def attempt_entered(self, result: Result, phase: Phase) -> None:
        with self._lock:
            began = self._active[result.id][2] if result.id in self._active else time.monotonic()
            self._active[result.id] = (plain(attempt_name(result)), phase, began)

    def attempt_ended(self, result: Result) -> None:
        with self._lock:
            self._active.pop(result.id, None)
            self._tally[outcome(result.status, result.passed)] += 1

    def _render(self) -> RenderableType:
        now = time.monotonic()
        with self._lock:
            count, tally = len(self._active), self._tally.copy()
            shown = list(islice(self._active.values(), max(min(self._console.height - 5, 16), 1)))
        if not count and not tally:
            self._spinner.update(text=Text(f"{self._step} ({duration(now - self._began)})"))
            return self._spinner
        summary = Text(f"{tally.total()}/{self._total}  {duration(now - self._began)}")
        for word, number in sorted(tally.items()):
            summary.append(f"  {number} {word}", STYLES[word])
        head = Table.grid(padding=(0, 1))
        head.add_row(ProgressBar(self._total, tally.total(), width=20), summary)
        rows = [
            Text.assemble(
                (f"  {phase:8}", "cyan"),
                (f"{duration(now - began):>7}  ", "dim"),
                name,
                no_wrap=True,
                overflow="ellipsis",
            )
            for name, phase, began in shown
        ]
        more = [Text(f"  and {count - len(shown)} more", "dim")] if count > len(shown) else []
        return Group(head, *rows, *more)
