"""Turns an attempt's record into the numbered evidence that the judge reads."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from lightsage.core.text import cut_mark, excerpt, one_line
from lightsage.models.event import Event
from lightsage.models.result import Result

RUNNER, CLAIM = "runner", "agent claim"
# However long the trace, each item stays, with at least this much of each text.
_SHORTEST = 120
# The last word and the checks matter more than any one step.
_WEIGHT = 8
_MERGE_UP_TO = 64 * 1024
# The surest signs first, so that a flood of weak ones cannot hide them.
_SIGNS_OF_FAILURE = [
    re.compile(r"FAIL|not ok |AssertionError|Traceback|panic|✗|✘|[1-9]\d{0,9} (?:failed|failing)"),
    re.compile(r"ERROR|Error|error|[Ff]ail|[Ff]atal|Exception|denied"),
]


@dataclass
class Item:
    source: str
    kind: str
    texts: dict[str, str]
    facts: dict[str, Any] = field(default_factory=dict)
    """Short values, which are never cut."""
    event_id: int | None = None
    weight: int = 1

    def summary(self) -> str:
        code = self.facts.get("exit_code")
        text = one_line(next(iter(self.texts.values()), ""), 160)
        label = CLAIM if self.source == CLAIM else self.kind.replace("_", " ")
        return f"{label}: {text}{'' if code is None else f' (exit {code})'}".removesuffix(": ")


def collect(result: Result, events: Iterable[tuple[int, Event]]) -> list[Item]:
    items: list[Item] = []
    calls: dict[str | None, Item] = {}
    for event_id, event in events:
        if event.type == "tool_result" and (call := calls.pop(event.tool_call_id, None)):
            call.texts["output"] = event.message
            call.facts = _status(event)
        elif not (items and _joins(items[-1], event)):
            items.append(_item(event_id, event))
            if event.type == "tool_call":
                calls[event.tool_call_id] = items[-1]
    if said := [item for item in items if item.kind == "message"]:
        said[-1].weight = _WEIGHT
    ending = {"exit_code": result.exit_code, "timed_out": result.timed_out}
    items.append(Item(RUNNER, "agent_ended", {}, ending))
    for check in result.check_output:
        texts = {"command": check.command, "output": check.output}
        facts = {"exit_code": check.exit_code, "status": check.status}
        items.append(Item(RUNNER, "check", texts, facts, weight=_WEIGHT))
    return items


def _joins(last: Item, event: Event) -> bool:
    """Pieces of one stream of text, stored as they came, are read as one."""
    if not event.data.get("piece") or last.kind != event.type:
        return False
    if len(last.texts["text"]) >= _MERGE_UP_TO:
        return False
    last.texts["text"] += event.message
    return True


def _status(event: Event) -> dict[str, Any]:
    return {name: event.data.get(name) for name in ("exit_code", "is_error")}


def _item(event_id: int, event: Event) -> Item:
    if event.type == "tool_call":
        return Item(RUNNER, event.type, {"call": event.message}, {"finished": False}, event_id)
    source = CLAIM if event.type in ("message", "reasoning", "stderr", "error") else RUNNER
    facts = _status(event) if event.type == "tool_result" else {}
    return Item(source, event.type, {"text": event.message}, facts, event_id)


def render(
    task: str, persona: str | None, criteria: list[str], items: list[Item], room: int
) -> str:
    """The judge's input, with its texts cut to about `room` characters in all."""
    share = _fair_share(items, room)
    lines = [f"<task>\n{_line(excerpt(task, room // 4))}\n</task>"]
    if persona:
        lines.append(f"<user>\n{_line(excerpt(persona, room // 16))}\n</user>")
    lines.append("<evidence>")
    for number, item in enumerate(items, 1):
        limit = share * item.weight
        texts = {name: shorten(text, limit) for name, text in item.texts.items()}
        head = {"number": number, "source": item.source, "kind": item.kind}
        lines.append(_line(head | texts | item.facts))
    lines.append("</evidence>\n<criteria>")
    lines += [f"{number}. {one_line(text, len(text))}" for number, text in enumerate(criteria, 1)]
    return "\n".join([*lines, "</criteria>"])


def _line(value: object) -> str:
    """One line of JSON that cannot open or close a block."""
    text = json.dumps(value, ensure_ascii=False)
    breakers = r"(?i)[\x85\u2028\u2029]|<(?=\s*/?\s*(?:task|user|evidence|criteria)\b)"
    return re.sub(breakers, lambda match: f"\\u{ord(match[0]):04x}", text)


def _fair_share(items: list[Item], room: int) -> int:
    """The most that each text may have, such that short ones stay whole and the sum fits."""
    texts = [(len(text), item.weight) for item in items for text in item.texts.values()]
    weight_left = sum(weight for _, weight in texts)
    left = room
    for length, weight in sorted(texts, key=lambda text: text[0] / text[1]):
        if length * weight_left > left * weight:
            return max(left // weight_left, _SHORTEST)
        left -= length
        weight_left -= weight
    return room


def shorten(text: str, limit: int) -> str:
    """The start, the end, and the lines between that look like failures."""
    if len(text) <= limit:
        return text
    third = limit // 3
    kept: list[tuple[int, int]] = []
    spare = limit - 2 * third
    for start, end in _failing_lines(text, third, len(text) - third):
        if spare > 0 and not any(start < last and first < end for first, last in kept):
            kept.append((start, end))
            spare -= end - start + len(cut_mark(0))
    pieces, position = [], 0
    edge = third + max(spare, 0) // 2
    for start, end in sorted([(0, edge), *kept, (len(text) - edge, len(text))]):
        if start > position:
            pieces.append(cut_mark(start - position))
        pieces.append(text[max(start, position) : end])
        position = max(position, end)
    return "".join(pieces)


def _failing_lines(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    for sign in _SIGNS_OF_FAILURE:
        for match in islice(sign.finditer(text, start, end), 200):
            first, last = max(match.start() - 100, 0), match.end() + 100
            line_start = text.rfind("\n", first, match.start()) + 1 or first
            line_end = text.find("\n", match.end(), last)
            yield line_start, last if line_end < 0 else line_end
