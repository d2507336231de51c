"""The words and colours that all views share."""

from datetime import datetime
from math import ceil, floor
from typing import Protocol

from lightsage.core.text import one_line
from lightsage.models.suite_runs import SUITE_AGENT

STYLES = {
    "passed": "green",
    "failed": "red",
    "error": "yellow",
    "ungraded": "default",
    "cancelled": "dim",
    "interrupted": "dim",
    "queued": "dim",
    "running": "cyan",
}


class _Placed(Protocol):
    @property
    def agent(self) -> str | None: ...
    @property
    def prompt_index(self) -> int | None: ...
    @property
    def repeat_index(self) -> int | None: ...


def outcome(status: str, passed: bool | None) -> str:
    """To a reader, "failed" is a verdict; the status `failed` is an error."""
    if status == "completed":
        return "ungraded" if passed is None else "passed" if passed else "failed"
    return "error" if status == "failed" else status


def attempt_name(attempt: _Placed) -> str:
    agent, prompt = one_line(attempt.agent or "", 40), getattr(attempt, "prompt", None)
    if prompt and agent.startswith(SUITE_AGENT):  # Its prompt starts with its case's id.
        case = one_line(prompt.partition(": ")[0], 60)
        return f"{case}, repetition {(attempt.repeat_index or 0) + 1}"
    return f"prompt {attempt.prompt_index}, {agent}, repeat {attempt.repeat_index}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h {minutes % 60:02}m"
    return f"{minutes}m {rest:02}s" if minutes else f"{rest}s"


def time_left(seconds: float | None) -> str:
    return "" if seconds is None else f"about {duration(max(seconds, 1))} left"


def when(moment: datetime) -> str:
    return moment.astimezone().strftime("%Y-%m-%d %H:%M")


def percent(share: float) -> str:
    """Rounded down, so that 100% is never a rounding."""
    return f"{int(share * 1000 + 1e-9) / 10:g}%"


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 1 else f"${amount:.4f}"


def costs(agent: float | None, judge: float | None) -> str:
    """Those that are known."""
    parts = {"agents": agent, "judge": judge}
    return ", ".join(f"{name} {dollars(cost)}" for name, cost in parts.items() if cost is not None)


def span(interval: tuple[float, float]) -> str:
    """Rounded outwards."""
    return f"{floor(100 * interval[0] + 1e-9)}-{ceil(100 * interval[1] - 1e-9)}%"


def share(count: int, of: int, interval: tuple[float, float] | None) -> str:
    return f"{count}/{of}, {percent(count / of)} [{span(interval)}]" if interval else "-"
