"""Harbor's Agent Trajectory Interchange Format: a document for each attempt."""

import json
from collections.abc import Iterator
from typing import Any

from lightsage.models.event import Event
from lightsage.models.result import Result
from lightsage.reports.exports.material import Material
from lightsage.reports.matching import agent_parts

_VERDICT = {"status", "passed", "score", "error", "failure_reasons", "prompt_index", "repeat_index"}
_METRICS = {
    "total_prompt_tokens": "input_tokens",
    "total_completion_tokens": "output_tokens",
    "total_cached_tokens": "cached_tokens",
    "total_cost_usd": "cost_usd",
}


def trajectory(material: Material, result: Result) -> str:
    """On one line."""
    harness, model = agent_parts(result.agent)
    own = {"extra": {"command": model}} if harness == "command" else {"model_name": model}
    steps = list(_steps(material, result))
    if not (material.run.is_suite and steps):  # A suite's trace has each of the user's messages.
        steps.insert(0, {"source": "user", "message": result.prompt})
    metrics = {name: getattr(result.usage, ours) for name, ours in _METRICS.items()}
    document = {
        "schema_version": "ATIF-v1.8",
        "session_id": result.id,
        "agent": {"name": harness, "version": result.agent_version or "unknown", **own},
        "steps": [{"step_id": number, **step} for number, step in enumerate(steps, 1)],
        "final_metrics": {**metrics, "total_steps": len(steps)},
        "extra": {"run_id": material.run.id, **result.model_dump(mode="json", include=_VERDICT)},
    }
    return json.dumps(document) + "\n"


def _steps(material: Material, result: Result) -> Iterator[dict[str, Any]]:
    """A call's step gains its result later, so collect them all before use."""
    calls: dict[str | None, dict[str, Any]] = {}
    for event_id, event in material.events(result):
        extra = {"event_id": event_id, "type": event.type}
        if event.type == "tool_result" and (step := calls.pop(event.tool_call_id, None)):
            observed = {"source_call_id": event.tool_call_id, "content": event.message}
            step["observation"] = {"results": [observed | {"extra": extra | event.data}]}
            continue
        step = _step(event) | {"extra": extra}
        if event.type == "tool_call":
            calls[event.tool_call_id] = step
        yield step


def _step(event: Event) -> dict[str, Any]:
    if event.type == "reasoning":
        return {"source": "agent", "message": "", "reasoning_content": event.message}
    if event.type != "tool_call":
        return {
            "source": event.data.get("role", "agent" if event.type == "message" else "system"),
            "message": event.message,
        }
    given = event.data.get("input")
    call = {
        "tool_call_id": event.tool_call_id or "",
        "function_name": str(event.data.get("tool")),
        "arguments": given if isinstance(given, dict) else {"input": given},
    }
    return {"source": "agent", "message": "", "tool_calls": [call]}
