"""The trace: the same few kinds of event, whichever harness made them."""

from typing import Any, Literal

from lightsage.models.base import Model

EventType = Literal[
    "message", "reasoning", "tool_call", "tool_result", "file_change", "stderr", "error", "cut"
]


class Event(Model):
    type: EventType
    message: str
    tool_call_id: str | None = None
    data: dict[str, Any] = {}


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
