"""A case as a conversation, in the events that every page and export reads."""

import json
from collections.abc import Iterator
from typing import Any

from lightsage.models.event import Event, TraceType
from lightsage.models.suites import Case, Input, Observation, StepResult

_TOOL_EVENTS: dict[object, TraceType] = {
    "tool-call-start": "tool_call",
    "tool-call-result": "tool_result",
    "tool-call-error": "tool_result",
    "tool-result": "tool_result",
}


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def script(case: Case) -> str:
    """What stands for a case's prompt."""
    return f"{case['id']}: " + "\n".join(_said(step).message for step in case["steps"])


def _said(given: Input) -> Event:
    label = "resume" if "resume" in given else "user message"
    text = as_text(given.get("resume", given.get("message", "")))
    return Event(type="message", message=text, data={"label": label, "role": "user"})


def _labelled(label: str, value: object, kind: TraceType = "message") -> Event:
    return Event(type=kind, message=as_text(value), data={"label": label})


def turn(step: StepResult, observation: Observation | None = None) -> Iterator[Event]:
    seen = observation or step["observation"]
    yield _said(step["input"])
    yield from map(_activity, seen.get("events") or ())
    yield from (_labelled("structured output", output) for output in seen["structured"])
    if seen["type"] in ("error", "cancelled"):
        yield _labelled(seen["type"], seen["text"], "error")
    elif seen["text"] or seen["type"] == "answer":
        yield _labelled("answer", seen["text"])
    if seen.get("interrupt"):
        yield _labelled("interrupt", seen["interrupt"])


def _activity(event: Any) -> Event:
    name = as_text(event.get("type")) if isinstance(event, dict) else None
    if not (kind := _TOOL_EVENTS.get(name)):
        return _labelled("event", event)
    made = _labelled(kind.replace("_", " "), event, kind)
    made.tool_call_id = as_text(event.get("toolCallId") or event.get("tool") or "")
    if kind == "tool_call":
        made.data |= {"tool": as_text(event.get("tool", "tool")), "input": event.get("input")}
    else:
        made.data["is_error"] = name == "tool-call-error" or event.get("isError") is True
    return made


def reference(step: StepResult) -> list[Event]:
    if "reference" not in step:
        return []
    (event := _labelled("reference", step["reference"])).data["role"] = "system"
    return [event]
