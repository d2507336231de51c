"""The HTML views that the report and the server's pages share."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from lightsage.core import text, words
from lightsage.judging.shorten import fair_share, shorten
from lightsage.models.analysis import Clue, Diagnosis
from lightsage.models.event import Event
from lightsage.models.result import Result
from lightsage.reports import wording
from lightsage.reports.diagnosis.attempt import diagnose
from lightsage.reports.exports.material import Material

# What a browser opens in about a second. A page's attempts share it.
_CHARACTERS, _EVENTS = 16_000_000, 100_000


@dataclass
class Shown:
    result: Result
    diagnosis: Diagnosis | None
    trace: list[tuple[int | None, Event]]
    """An event with no id says how many were left out."""
    limit: int
    """The most characters of one text."""


def _as_text(value: Any) -> Any:
    return text.plain(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _diff_runs(diff: str) -> list[tuple[str, str]]:
    """Its stretches of added, removed and other lines."""
    return [(sign, "".join(run)) for sign, run in groupby(diff.splitlines(True), itemgetter(0))]


def templates(clue_link: Callable[[Clue], str], *packages: str) -> Environment:
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(name) for name in (*packages, __package__)]),
        autoescape=True,
        finalize=_as_text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals |= {"text": text, "words": words, "wording": wording, "shorten": shorten}
    environment.globals |= {"diff_runs": _diff_runs, "clue_link": clue_link}
    return environment


def shown(material: Material, result: Result, among: int) -> Shown:
    events, edge = list(material.events(result)), _EVENTS // among // 2
    diagnosis = diagnose(result, lambda: events)
    verdicts = (v for judge in result.grader_results for v in judge.criteria_verdicts)
    cited = {citation.event_id for verdict in verdicts for citation in verdict.citations}
    cited |= {clue.event_id for clue in diagnosis.evidence} if diagnosis else set()
    trace: list[tuple[int | None, Event]] = []
    for index, (event_id, event) in enumerate(events):
        answers_cited = event.type == "tool_result" and index and events[index - 1][0] in cited
        if index < edge or index >= len(events) - edge or event_id in cited or answers_cited:
            trace.append((event_id, event))
        elif trace[-1][0] is None:
            trace[-1][1].data["count"] += 1
        else:
            trace.append((None, Event(type="cut", message="", data={"count": 1})))
    commands = result.setup_output + result.check_output + result.cleanup_output
    texts = [result.prompt, *(e.message for _, e in trace), *(c.output for c in commands)]
    limit = fair_share([(len(each), 1) for each in texts], _CHARACTERS // among)
    return Shown(result, diagnosis, trace, limit)
