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
_STRIKING = 3


class _Pair(NamedTuple):
    old: Score
    new: Score

    def table(self, passed: int, of: int) -> Table:
        return Table(self.old.passed, self.old.graded, passed, of)

    def at_worst(self) -> Table:
        """With every missing verdict against the run."""
        old, new = self
        return Table(old.passed + old.planned - old.graded, old.planned, new.passed, new.planned)

    @property
    def change(self) -> float:
        old, new = self
        return new.passed / new.graded - old.passed / old.graded if old.graded and new.graded else 0


def compare(baseline: Scorecard, run: Scorecard) -> Comparison:
    agents = match_agents(baseline.cells, run.cells)
    pairs = _pairs(baseline, run, agents)
    new = _others(run, [pair.new for pair in pairs])
    gone = _others(baseline, [pair.old for pair in pairs])
    unmatched = [*_unmatched(gone, "baseline"), *_unmatched(new, "run")]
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
    if comparison.baseline.graded:
        _decide(comparison, pairs)
        if unmet := [cell for cell in new if cell.passed < cell.planned]:
            total, named = _total(unmet), _named([cell.prompt_index for cell in unmet])
            comparison.message += (
                f" New, and so not gated: {total.passed}/{total.planned} passed on {named}."
            )
    return comparison


def _pairs(baseline: Scorecard, run: Scorecard, agents: dict[str, str]) -> list[_Pair]:
    prompts = match_prompts(baseline.cells, run.cells)
    cells = {(cell.prompt_index, cell.agent): cell for cell in baseline.cells}
    places = ((prompts.get(new.prompt_index, -1), agents.get(new.agent, "")) for new in run.cells)
    found = zip(map(cells.get, places), run.cells, strict=True)
    return [_Pair(old, new) for old, new in found if old]


def _others(card: Scorecard, matched: list[Score]) -> list[Score]:
    known = set(map(id, matched))
    return [cell for cell in card.cells if id(cell) not in known]


def _unmatched(cells: list[Score], side: Literal["baseline", "run"]) -> Iterator[Unmatched]:
    for cell in cells:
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
    missing = sum(side.planned - side.graded for side in (comparison.baseline, comparison.run))
    if missing and is_lower([pair.at_worst() for pair in pairs], parts).lower:
        comparison.undecided = "errors"
        sentences += [f"{plural(missing, 'attempt')} without a verdict could hide a regression."]
    elif not better.lower and not is_lower([p.table(0, p.new.planned) for p in pairs], parts).lower:
        comparison.undecided = "too_few_attempts"
        sentences += ["Even if every attempt failed, that could not be called worse."]
        comparison.repeats_needed = _fewest_repeats(pairs)
        advice = f"That takes about {comparison.repeats_needed} repeats on each side."
        sentences += [advice if comparison.repeats_needed else "The baseline passed nothing."]
    elif not better.lower:
        sentences += ["Any difference is within what chance explains."]
    broke = [p.new.prompt_index for p in pairs if p.change == -1 and p.new.graded >= _STRIKING]
    if broke:
        sentences += [f"Look at {_named(broke)} all the same: it went from always to never."]
    graded = [table for table in tables if table.first and table.second]
    if graded and not better.lower and comparison.undecided != "too_few_attempts":
        comparison.repeats_needed, seen = repeats_needed(graded)
        aim = "settle it" if seen else f"show a change of {100 * SMALL_CHANGE:g} points"
        sentences += [f"About {comparison.repeats_needed:,} repeats on each side would {aim}."]
    comparison.message = " ".join(sentences).strip()


def _fewest_repeats(pairs: list[_Pair]) -> int | None:
    """To show a fall to nothing."""
    if not any(pair.old.passed for pair in pairs):
        return None
    return repeats_needed([pair.table(0, pair.new.planned) for pair in pairs if pair.old.graded])[0]


def _named(prompts: list[int]) -> str:
    each = list(map(str, dict.fromkeys(prompts)))
    return f"prompt{'s' * (len(each) > 1)} {', '.join(each[:10])}{' and more' * (len(each) > 10)}"


def _change(verb: str, outcome: Outcome, parts: list[list[int]], pairs: list[_Pair]) -> str:
    prompts = [pairs[parts[part][0]].new.prompt_index for part in outcome.parts]
    where = [f"overall (p = {max(outcome.p, 1e-15):.2g})"] if outcome.overall else []
    where += [f"on {_named(prompts)}"] if prompts else []
    return f"The pass rate {verb} {' and '.join(where)}."


def _cells(
    pairs: list[_Pair], parts: list[list[int]], outcomes: dict[Trend, Outcome]
) -> list[ComparedCell]:
    trends: dict[int, Trend] = {}
    changes = [pair.change for pair in pairs]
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
    reworded = (new.prompt for old, new in pairs if old.digest != new.digest)
    found += [(f"text of prompt {one_line(name)}", "as it was", "reworded") for name in reworded]
    for what, was, now in list(dict.fromkeys(found))[:_LISTED]:
        if was != now:
            yield Difference(what=what, baseline=was, run=now)
