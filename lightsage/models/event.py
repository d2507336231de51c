"""A run's events: its progress, and a trace of the same few kinds whichever harness made it."""

from typing import Any, Literal, get_args

from lightsage.models.base import Model
from lightsage.models.run import RunOverview, Spend

TraceType = Literal[
    "message",
    "reasoning",
    "tool_call",
    "tool_result",
    "file_change",
    "host_refused",
    "stderr",
    "error",
    "cut",
]
ProgressType = Literal["run_started", "step", "phase", "usage", "result", "run_ended"]
EventType = TraceType | ProgressType
TRACE_TYPES = get_args(TraceType)


class Event(Model):
    type: EventType
    message: str
    tool_call_id: str | None = None
    data: dict[str, Any] = {}


def phase_event(phase: str) -> Event:
    """`done` follows the cleanup of an attempt whose result came before it."""
    return Event(type="phase", message=phase)


class TraceEvent(Event):
    event_id: int
    child_job_id: str
    agent: str
    prompt: str
    prompt_index: int
    repeat_index: int


class TracePage(Model):
    data: list[TraceEvent]
    has_more: bool
    next_after_id: int


class RunEvent(Event):
    """As the monitor gives it. The fields of an attempt are null in an event of the whole run."""

    event_id: int
    run_id: str
    time: float
    """Seconds since 1970."""
    child_job_id: str | None
    agent: str | None
    prompt: str | None
    prompt_index: int | None
    repeat_index: int | None


class FeedPage(Model):
    events: list[RunEvent]
    cursor: int
    more: bool
    ended: bool
    """The run has ended, and these are its last events."""


class Activity(Model):
    active: list[str]
    """Only for a caller that names no event to start after."""
    started: dict[str, int]
    """The runs that were started or resumed since, each with the id of that event."""
    last_id: int


class Snapshot(Model):
    """Where a run stands, for one who joins it now."""

    run: RunOverview
    concurrency: int
    spend: Spend
    after_id: int
    events: list[RunEvent]
    """Its last start, its last results, and what its running attempts last did."""
