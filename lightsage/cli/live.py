"""Progress in a terminal: for each run a bar, what its attempts do, and the last verdicts."""

import threading
import time
from collections import Counter
from contextlib import suppress
from itertools import islice

from rich.cells import cell_len, set_cell_size
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from lightsage.cli.board import Board
from lightsage.cli.progress import Progress
from lightsage.core.text import one_line, plain, plural
from lightsage.core.words import STYLES, costs, duration, outcome, time_left
from lightsage.models.event import RunEvent, Snapshot

_HEAD_LINES = 2
_VERDICTS = 5
_Part = str | tuple[str, str]


class LiveProgress(Progress):
    def __init__(self) -> None:
        super().__init__()
        self._lock = threading.Lock()  # Rich draws from a thread of its own.
        self._began = time.monotonic()
        self._step = "Starting"
        self._spinner = Spinner("dots")
        self._console = Console(stderr=True)
        self._live = Live(
            console=self._console,
            get_renderable=self._render,
            refresh_per_second=8,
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

    def join(self, snapshot: Snapshot) -> None:
        with self._lock:
            self._boards[snapshot.run.id] = Board(snapshot)

    def show(self, event: RunEvent) -> None:
        with self._lock:
            self._boards[event.run_id].apply(event)
        if event.type == "step" and event.data["lasting"]:
            self.note(event.message)

    def _render(self) -> RenderableType:
        width, height = self._console.size
        with self._lock:
            if not self._boards:
                waited = duration(time.monotonic() - self._began)
                self._spinner.update(text=Text(f"{self._step} ({waited})"))
                return self._spinner
            boards = sorted(self._boards.values(), key=lambda board: bool(board.ended))
            shown = boards[: max((height - 2) // (_HEAD_LINES + 1), 1)]
            room = (height - 2) // len(shown) - 1
            lines = [line for board in shown for line in (*_lines(board, width, room), Text())]
        if len(boards) > len(shown):
            lines.append(Text(f"and {plural(len(boards) - len(shown), 'more run')}", "dim"))
        return Group(*lines)


def _lines(board: Board, width: int, room: int) -> list[Text]:
    spent = costs(board.spend.cost("agent"), board.spend.cost("judge"))
    title = one_line(board.title, max(width - len(board.run_id) - len(spent) - 4, 10))
    lines = [
        _line((title, "bold"), "  ", (board.run_id, "dim"), "  ", spent),
        _summary(board, width),
    ]
    if board.ended:
        return lines
    if board.step and room > len(lines):
        lines.append(_line(("  " + one_line(board.step, width), "cyan")))
    room = max(room - len(lines), 0)
    verdicts = list(board.results)[::-1][
        : min(_VERDICTS, max(room // 3, room - len(board.running)))
    ]
    room -= len(verdicts)
    running = list(
        islice(board.running.values(), room if len(board.running) <= room else max(room - 1, 0))
    )
    rows = [(r.first, (r.phase, "cyan"), time.time() - r.first.time, r.tool_call) for r in running]
    for event in verdicts:
        word = outcome(event.data["status"], event.data["passed"])
        rows.append((event, (word, STYLES[word]), event.data["seconds"], event.message))
    table = _table(rows, width)
    if room and len(running) < len(board.running):
        phases = Counter(r.phase for r in islice(board.running.values(), len(running), None))
        rest = ", ".join(f"{count} {phase}" for phase, count in phases.most_common())
        table.insert(len(running), _line((f"  and {phases.total()} more: {rest}", "dim")))
    return lines + table


def _summary(board: Board, width: int) -> Text:
    done, cells = board.tally.total(), max(min(width - 70, 40), 10)
    full = cells * done // board.total
    took = duration((board.ended.time if board.ended else time.time()) - board.began)
    outlook = board.ended.message if board.ended else time_left(board.seconds_left())
    return _line(
        ("━" * full, "cyan"),
        ("─" * (cells - full), "dim"),
        f" {done}/{board.total}",
        *((f"  {count} {word}", STYLES[word]) for word, count in board.tally.items() if count),
        (f"  {took}{', ' * bool(outlook)}{outlook}", "dim"),
    )


def _table(rows: list[tuple[RunEvent, tuple[str, str], float, str]], width: int) -> list[Text]:
    wide = width >= 120
    places = [
        f"prompt {event.prompt_index}, repeat {event.repeat_index}"
        if wide
        else f"p{event.prompt_index} r{event.repeat_index}"
        for event, *_ in rows
    ]
    agents = [one_line(str(event.agent), min(width // 4, 40)) for event, *_ in rows]
    place_width, agent_width = (max(map(cell_len, texts), default=0) for texts in (places, agents))
    return [
        _line(
            (f"  {word:8}", style),
            (f"{duration(max(seconds, 0)):>7}  {place:{place_width}}  ", "dim"),
            set_cell_size(agent, agent_width + 2),
            one_line(text, width),
        )
        for (_, (word, style), seconds, text), place, agent in zip(
            rows, places, agents, strict=True
        )
    ]


def _line(*parts: _Part) -> Text:
    pairs = [(part, "") if isinstance(part, str) else part for part in parts]
    safe = ((plain(text), style) for text, style in pairs)
    return Text.assemble(*safe, no_wrap=True, overflow="ellipsis")
