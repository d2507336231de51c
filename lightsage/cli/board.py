"""Where one run stands, as its events tell it."""

import time
from collections import Counter, deque
from dataclasses import dataclass
from statistics import fmean

from lightsage.core.commands import unwrapped
from lightsage.core.words import outcome
from lightsage.models.event import RunEvent, Snapshot
from lightsage.models.run import Progress, Summary


@dataclass
class Running:
    first: RunEvent
    phase: str = ""
    tool_call: str = ""


class Board:
    def __init__(self, snapshot: Snapshot) -> None:
        run = snapshot.run
        self.title = run.eval_name
        self.run_id = run.id
        self.total = run.attempt_count
        self.setup_only = run.setup_only
        self.began = time.time()
        self.ended: RunEvent | None = None
        self.spend = snapshot.spend
        self.step = ""
        self.running: dict[str, Running] = {}
        self.results: deque[RunEvent] = deque(maxlen=100)
        self._concurrency = snapshot.concurrency
        self._durations: deque[float] = deque(maxlen=100)
        for event in snapshot.events:
            self.apply(event)
        self.tally = _tally(run.progress, run.summary)

    def apply(self, event: RunEvent) -> None:
        attempt = event.child_job_id or ""
        match event.type:
            case "run_started":
                self.began, self.ended, data = event.time, None, event.data
                self.tally = _tally(Progress(**data["progress"]), Summary(**data["summary"]))
            case "run_ended":
                self.ended = event
                self.running.clear()
            case "usage":
                self.spend.add(event.data["payer"], event.data["usage"]["cost_usd"])
            case "step":
                self.step = event.message
            case "phase" if event.message == "done":
                self.running.pop(attempt, None)
            case "phase":
                running = self.running.setdefault(attempt, Running(event))
                running.phase, running.tool_call, self.step = event.message, "", ""
            case "tool_call" | "tool_result" if attempt in self.running:
                self.running[attempt].tool_call = _shown(event) if event.type == "tool_call" else ""
            case "result":
                self.running.pop(attempt, None)
                self.tally[outcome(event.data["status"], event.data["passed"])] += 1
                if event.data["seconds"] is not None:
                    self.results.append(event)
                if event.data["status"] == "completed":
                    self._durations.append(event.data["seconds"] or 0)

    def seconds_left(self) -> float | None:
        """From how long the last attempts took. Unknown until one has completed."""
        left = self.total - self.tally.total()
        if not self._durations or left <= 0:
            return None
        typical, now = fmean(self._durations), time.time()
        going = [max(typical - (now - r.first.time), 0) for r in self.running.values()]
        queued = max(left - len(going), 0)
        # Those with the judge hold no sandbox, so more than `concurrency` may be under way.
        side_by_side = max(self._concurrency, len(going))
        longest = typical if queued else max(going, default=0)
        return max((sum(going) + queued * typical) / side_by_side, longest)


def _shown(call: RunEvent) -> str:
    """Codex puts a shell before each command, which would fill a narrow column."""
    tool, colon, given = call.message.partition(": ")
    return tool + colon + unwrapped(given)


def _tally(progress: Progress, summary: Summary) -> Counter[str]:
    return Counter(
        passed=summary.passed,
        failed=summary.graded - summary.passed,
        ungraded=progress.completed - summary.graded,
        error=progress.failed,
        cancelled=progress.cancelled,
        interrupted=progress.interrupted,
    )
