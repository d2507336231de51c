"""The words and colours that all views share."""

from typing import Protocol

from lightsage.core.text import one_line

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
    agent: str
    prompt_index: int
    repeat_index: int


def outcome(status: str, passed: bool | None) -> str:
    """To a reader, "failed" is a verdict; the status `failed` is an error."""
    if status == "completed":
        return "ungraded" if passed is None else "passed" if passed else "failed"
    return "error" if status == "failed" else status


def attempt_name(attempt: _Placed) -> str:
    agent = one_line(attempt.agent, 40)
    return f"prompt {attempt.prompt_index}, {agent}, repeat {attempt.repeat_index}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes}m {rest:02}s" if minutes else f"{rest}s"
