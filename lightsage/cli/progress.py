"""Progress on stderr, as plain lines. A terminal gets the live view instead."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from lightsage.cli.board import Board
from lightsage.core.settings import Settings
from lightsage.core.text import one_line, plain
from lightsage.core.words import attempt_name, outcome, time_left
from lightsage.models.event import RunEvent, Snapshot
lazy from lightsage.cli.live import LiveProgress


class Progress:
    def __init__(self, *, each_step: bool = False) -> None:
        """With `each_step`, every phase and tool call gets a line."""
        self._each_step = each_step
        self._boards: dict[str, Board] = {}

    def note(self, text: str) -> None:
        with suppress(OSError):  # A closed terminal must not stop cleanup.
            sys.stderr.write(f"{plain(text)}\n")

    def step(self, text: str) -> None:
        self.note(f"  {text}")

    def join(self, snapshot: Snapshot) -> None:
        board = self._boards[snapshot.run.id] = Board(snapshot)
        if snapshot.events:
            self.note(snapshot.events[0].message)
        for running in board.running.values() if self._each_step else ():
            doing = f", {one_line(running.tool_call, 200)}" if running.tool_call else ""
            self._say(board, f"  {attempt_name(running.first)}: {running.phase}{doing}")

    def show(self, event: RunEvent) -> None:
        board = self._boards[event.run_id]
        board.apply(event)
        if event.type == "step":
            self._say(board, event.message if event.data["lasting"] else f"  {event.message}")
        elif event.type == "result" and event.data["seconds"] is not None and not board.setup_only:
            word = outcome(event.data["status"], event.data["passed"])
            said = ": ".join(filter(None, [attempt_name(event), word, event.message]))
            left = time_left(board.seconds_left()) if self._each_step else ""
            count = f"{board.tally.total()}/{board.total}"
            self._say(board, f"[{', '.join(filter(None, [count, left]))}] {said}")
        elif self._each_step and event.type in ("phase", "tool_call"):
            self._say(board, f"  {attempt_name(event)}: {one_line(event.message, 200)}")

    def _say(self, board: Board, text: str) -> None:
        self.note(f"{board.run_id} {text}" if len(self._boards) > 1 else text)


@contextmanager
def open_progress(settings: Settings, *, each_step: bool = False) -> Iterator[Progress]:
    if not sys.stderr.isatty() or settings.get("CI") or settings.get("TERM") == "dumb":
        yield Progress(each_step=each_step)
        return
    live = LiveProgress()
    try:
        yield live
    finally:
        live.close()
