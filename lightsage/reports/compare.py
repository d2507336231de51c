"""Whether a run did worse than its baseline."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from heapq import nsmallest
from typing import Literal, NamedTuple

from lightsage.core.text import one_line, plural
from lightsage.models.statistics import (
    ComparedCell,
    Comparison,
    Counts,
    Difference,
    Score,
    Scorecard,
    Trend,
    Unmatched,
)
from lightsage.reports.exact import Outcome, Table, is_lower
from lightsage.reports.matching import agent_parts, match_agents, match_prompts
from lightsage.reports.power import SMALL_CHANGE, repeats_needed
from lightsage.reports.scorecard import VERSION_OF

_LISTED = 1000


class _Pair(NamedTuple):
    old: Score
    new: Score

    def table(self, passed: int, of: int) -> Table:
        return Table(self.old.passed, self.old.graded, passed, of)


def compare(baseline: Scorecard, run: Scorecard) -> Comparison:
    agents = match_agents(baseline.cells, run.cells)
    pairs = _pairs(baseline, run, agents)
    unmatched = [
        *_unmatched(baseline, [pair.old for pair in pairs], "baseline"),
        *_unmatched(run, [pair.new for pair in pairs], "run"),
    ]
    comparison = Comparison(
        run_id=run.run_id,
        baseline_id=baseline.run_id,
        verdict="cannot_tell",
        undecided="no_match",
        message="No prompt and agent of this run has a verdict in the baseline.",
        baseline=_total([pair.old for pair in pairs]),
        run=_total([pair.new for pair in pairs]),
        p_worse=None,
        p_better=None,
        repeats_needed=None,
        cells=[],
        unmatched=unmatched[:_LISTED],
        differences=list(_differences(baseline, run, agents, pairs)),
        truncated=max(len(pairs), len(unmatched)) > _LISTED,
    )
    if pairs:
        _decide(comparison, pairs)
    return comparison


def _pairs(baseline: Scorecard, run: Scorecard, agents: dict[str, str]) -> list[_Pair]:
    prompts = match_prompts(baseline.cells, run.cells)
    graded = {(cell.prompt_index, cell.agent): cell for cell in baseline.cells if cell.graded}
    places = ((prompts.get(new.prompt_index, -1), agents.get(new.agent, "")) for new in run.cells)
    found = zip(map(graded.get, places), run.cells, strict=True)
    return [_Pair(old, new) for old, new in found if old]


def _unmatched(
    card: Scorecard, matched: list[Score], side: Literal["baseline", "run"]
) -> Iterator[Unmatched]:
    known = set(map(id, matched))
    for cell in (cell for cell in card.cells if id(cell) not in known):
        place = {"prompt_index": cell.prompt_index, "prompt": cell.prompt, "agent": cell.agent}
        yield Unmatched(only_in=side, **place)


def _total(cells: Sequence[Counts]) -> Counts:
    return Counts(**{name: sum(getattr(c, name) for c in cells) for name in Counts.model_fields})


def _parts(pairs: list[_Pair]) -> list[list[int]]:
    """Each prompt, and each cell, unless it is all that there is."""
    prompts: dict[int, list[int]] = defaultdict(list)
    for index, pair in enumerate(pairs):
        prompts[pair.new.prompt_index].append(index)
    cells = [[index] for part in prompts.values() if len(part) > 1 for index in part]
    return [part for part in (*prompts.values(), *cells) if len(part) < len(pairs)]


def _decide(comparison: Comparison, pairs: list[_Pair]) -> None:
    parts = _parts(pairs)
    tables = [pair.table(pair.new.passed, pair.new.graded) for pair in pairs]
    worse, better = is_lower(tables, parts), is_lower([t.swapped() for t in tables], parts)
    comparison.p_worse, comparison.p_better = worse.p, better.p
    comparison.verdict = "worse" if worse.lower else "better" if better.lower else "cannot_tell"
    comparison.cells = _cells(pairs, parts, {"better": better, "worse": worse})
    comparison.undecided = None
    if worse.lower:
        comparison.message = _change("fell", worse, parts, pairs)
        return
    sentences = [_change("rose", better, parts, pairs) if better.lower else ""]
    missing = comparison.run.planned - comparison.run.graded
    if missing and is_lower([p.table(p.new.passed, p.new.planned) for p in pairs], parts).lower:
        comparison.undecided = "errors"
        sentences += [f"{plural(missing, 'attempt')} without a verdict could hide a regression."]
    elif not better.lower and not is_lower([p.table(0, p.new.planned) for p in pairs], parts).lower:
        comparison.undecided = "too_few_attempts"
        sentences += ["Even if every attempt had failed, that could not be called worse."]
    elif not better.lower:
        sentences += ["Any difference is within what chance explains."]
    if not better.lower and (graded := [table for table in tables if table.second]):
        comparison.repeats_needed, seen = repeats_needed(graded)
        aim = "settle it" if seen else f"show a change of {100 * SMALL_CHANGE:g} points"
        sentences += [f"About {comparison.repeats_needed:,} repeats on each side would {aim}."]
    comparison.message = " ".join(sentences).strip()


def _change(verb: str, outcome: Outcome, parts: list[list[int]], pairs: list[_Pair]) -> str:
    prompts = list(dict.fromkeys(pairs[parts[part][0]].new.prompt_index for part in outcome.parts))
    named = ", ".join(map(str, prompts[:10])) + (" and more" if prompts[10:] else "")
    where = [f"overall (p = {max(outcome.p, 1e-15):.2g})"] if outcome.overall else []
    where += [f"on prompt{'s' if prompts[1:] else ''} {named}"] if prompts else []
    return f"The pass rate {verb} {' and '.join(where)}."


def _cells(
    pairs: list[_Pair], parts: list[list[int]], outcomes: dict[Trend, Outcome]
) -> list[ComparedCell]:
    trends: dict[int, Trend] = {}
    changes = [
        new.passed / new.graded - old.passed / old.graded if new.graded else 0 for old, new in pairs
    ]
    for trend, outcome in outcomes.items():
        alone = [[0]] if outcome.overall and len(pairs) == 1 else []
        for index in (i for part in alone + [parts[p] for p in outcome.parts] for i in part):
            if changes[index] and (changes[index] < 0) == (trend == "worse"):
                trends[index] = trend
    shown = nsmallest(_LISTED, range(len(pairs)), key=lambda i: (i not in trends, -abs(changes[i])))
    return [
        ComparedCell(
            prompt_index=pairs[index].new.prompt_index,
            prompt=pairs[index].new.prompt,
            agent=pairs[index].new.agent,
            baseline=_total([pairs[index].old]),
            run=_total([pairs[index].new]),
            verdict=trends.get(index, "cannot_tell"),
        )
        for index in sorted(shown)
    ]


def _differences(
    baseline: Scorecard, run: Scorecard, agents: dict[str, str], pairs: list[_Pair]
) -> Iterator[Difference]:
    found: list[tuple[str, str | None, str | None]] = []
    for new, old in agents.items():
        harness, model = agent_parts(new)
        versions = baseline.conditions.get(VERSION_OF + old), run.conditions.get(VERSION_OF + new)
        found += [(f"agent version ({harness})", *versions)] if all(versions) else []
        found += [(f"model ({harness})", agent_parts(old)[1], model)]
    found += [
        (what, baseline.conditions.get(what), run.conditions.get(what))
        for what in baseline.conditions | run.conditions
        if not what.startswith(VERSION_OF)
    ]
    reworded = {
        new.prompt: (old.digest, new.digest) for old, new in pairs if old.digest != new.digest
    }
    found += [(f"text of prompt {one_line(name)}", *texts) for name, texts in reworded.items()]
    for what, was, now in list(dict.fromkeys(found))[:_LISTED]:
        if was != now:
            yield Difference(what=what, baseline=was, run=now)
