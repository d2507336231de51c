"""Turns an attempt's record into the numbered evidence that the judge reads."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

from lightsage.core.text import excerpt, one_line
from lightsage.judging import rubric
from lightsage.judging.shorten import fair_share, shorten
from lightsage.models.event import Event
from lightsage.models.result import Result

RUNNER, CLAIM = "runner", "agent claim"
# The last word and the checks matter more than any one step.
_WEIGHT = 8
_MERGE_UP_TO = 64 * 1024
# Capture puts the most telling files first. The rest are counted by folder.
_FILES, _FOLDERS = 300, 30
Events = Iterable[tuple[int, Event]]


@dataclass
class Item:
    source: str
    kind: str
    start: str = ""
    texts: dict[str, int] = field(default_factory=dict)
    """For each of its texts, the key that it is read by."""
    facts: dict[str, Any] = field(default_factory=dict)
    """Short values, which are never cut."""
    event_id: int | None = None
    weight: int = 1

    def summary(self) -> str:
        code = self.facts.get("exit_code")
        label = CLAIM if self.source == CLAIM else self.kind.replace("_", " ")
        return f"{label}: {self.start}".rstrip(": ") + ("" if code is None else f" (exit {code})")


class Brief(Protocol):
    """All that a judge reads for one verdict."""

    instructions: str
    rubric_version: str
    criteria: list[str]
    items: list[Item]

    def render(self, room: int) -> str: ...


class Case:
    """One attempt before the judge. Its trace is read twice, so that it is never held whole."""

    instructions, rubric_version = rubric.INSTRUCTIONS, rubric.VERSION

    def __init__(
        self, result: Result, events: Callable[[], Events], criteria: list[str], persona: str | None
    ) -> None:
        self.criteria = criteria
        self.items: list[Item] = []
        self._result = result
        self._events = events
        self._persona = persona
        self._lengths: dict[int, int] = {}
        self._check_texts: dict[int, str] = {}
        self._add_trace()
        ending = {"exit_code": result.exit_code, "timed_out": result.timed_out}
        # Said outright, since a model overlooks what is merely absent.
        ending["changed_any_file"] = any(item.kind == "file_change" for item in self.items)
        self.items.append(Item(RUNNER, "agent_ended", facts=ending))
        self._add_checks()

    def _add_trace(self) -> None:
        calls: dict[str | None, Item] = {}
        files = 0
        surplus: Counter[str] = Counter()
        for event_id, event in merged(self._events()):
            if event.data.get("notice"):  # The harness's own, which reads like a failed step.
                continue
            if event.type == "file_change" and (files := files + 1) > _FILES:
                folder, slash, _ = event.data["path"].partition("/")
                surplus[folder if slash else "."] += event.data.get("count", 1)
                continue
            self._lengths[event_id] = len(event.message)
            status = {name: event.data.get(name) for name in ("exit_code", "is_error")}
            if event.type == "tool_result" and (call := calls.pop(event.tool_call_id, None)):
                call.texts["output"], call.facts = event_id, status
                continue
            source = CLAIM if event.type in ("message", "reasoning", "stderr", "error") else RUNNER
            item = Item(source, event.type, one_line(event.message, 160), event_id=event_id)
            item.texts["call" if event.type == "tool_call" else "text"] = event_id
            if event.type == "tool_call":
                calls[event.tool_call_id], item.facts = item, {"finished": False}
            elif event.type == "tool_result":
                item.facts = status
            self.items.append(item)
        if surplus:
            facts = {"count": surplus.total(), "most_in": dict(surplus.most_common(_FOLDERS))}
            self.items.append(Item(RUNNER, "file_changes_not_shown", facts=facts))
        if said := [item for item in self.items if item.kind == "message"]:
            said[-1].weight = _WEIGHT

    def _add_checks(self) -> None:
        for check in self._result.check_output:
            item = Item(RUNNER, "check", one_line(check.command, 160), weight=_WEIGHT)
            item.facts = {"exit_code": check.exit_code, "status": check.status}
            for name, text in (("command", check.command), ("output", check.output)):
                key = item.texts[name] = -1 - len(self._check_texts)  # No event has such an id.
                self._check_texts[key], self._lengths[key] = text, len(text)
            self.items.append(item)

    def _fitted(self, room: int) -> dict[int, str]:
        weights = {key: item.weight for item in self.items for key in item.texts.values()}
        share = fair_share([(self._lengths[key], weights[key]) for key in weights], room)
        trace = ((event_id, event.message) for event_id, event in merged(self._events()))
        texts = (pair for source in (trace, self._check_texts.items()) for pair in source)
        return {key: shorten(text, share * weights[key]) for key, text in texts if key in weights}

    def render(self, room: int) -> str:
        """The judge's input, with its texts cut to about `room` characters in all."""
        fitted = self._fitted(room)
        heads = {"task": excerpt(self._result.prompt, room // 4)}
        heads |= {"user": excerpt(self._persona, room // 16)} if self._persona else {}
        evidence = [
            {"source": item.source, "kind": item.kind}
            | {name: fitted[key] for name, key in item.texts.items()}
            | item.facts
            for item in self.items
        ]
        return framed(heads, evidence, self.criteria)


def framed(heads: dict[str, str], evidence: list[dict[str, Any]], criteria: list[str]) -> str:
    blocks = {name: [_line(text)] for name, text in heads.items()}
    blocks["evidence"] = [_line({"number": n} | item) for n, item in enumerate(evidence, 1)]
    blocks["criteria"] = [f"{n}. {' '.join(text.split())}" for n, text in enumerate(criteria, 1)]
    return "\n".join(
        line for name, lines in blocks.items() for line in (f"<{name}>", *lines, f"</{name}>")
    )


def merged(events: Events) -> Iterator[tuple[int, Event]]:
    """Pieces of one stream of text, stored as they came, are read as one."""
    held: tuple[int, Event] | None = None
    for event_id, event in events:
        same = held and "piece" in event.data and held[1].type == event.type
        if held and same and len(held[1].message) < _MERGE_UP_TO:
            held[1].message += event.message
            continue
        if held:
            yield held
        held = event_id, event
    if held:
        yield held


def _line(value: object) -> str:
    """One line of JSON that cannot open or close a block."""
    text = json.dumps(value, ensure_ascii=False)
    breakers = r"(?i)[\x85\u2028\u2029]|<(?=\s*+/?\s*+(?:task|user|evidence|criteria)\b)"
    return re.sub(breakers, lambda match: f"\\u{ord(match[0]):04x}", text)
