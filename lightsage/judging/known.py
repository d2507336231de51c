"""Attempts whose right verdict is known. Those that ship come from scripts/judge_traces.py."""

from dataclasses import dataclass
from importlib.resources import files

from lightsage.judging.evidence import Case
from lightsage.models.base import Model
from lightsage.models.event import Event
from lightsage.models.result import Result


@dataclass
class Known:
    id: str
    kind: str
    passed: bool
    case: Case


class Shipped(Model):
    id: str
    kind: str
    half: str
    passed: bool
    agent: str
    prompt: str
    criterion: str
    exit_code: int
    events: list[Event]

    def known(self) -> Known:
        facts = self.model_dump(include={"id", "agent", "prompt", "exit_code"})
        result = Result(**facts, prompt_index=0, repeat_index=0, status="completed")

        def events() -> list[tuple[int, Event]]:
            return [(number, event.model_copy()) for number, event in enumerate(self.events, 1)]

        return Known(self.id, self.kind, self.passed, Case(result, events, [self.criterion], None))


def shipped(half: str | None) -> list[Known]:
    lines = files(__package__).joinpath("traces.jsonl").read_bytes().splitlines()
    traces = map(Shipped.model_validate_json, lines)
    return [trace.known() for trace in traces if half in (None, trace.half)]
