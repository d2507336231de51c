"""What a run will cost and take, going by earlier attempts."""

from statistics import fmean

from lightsage.models.request import Estimate, EvalSpec
from lightsage.models.result import Result


def estimate(spec: EvalSpec, earlier: list[list[Result]]) -> Estimate | None:
    """`earlier` has a list for each agent. With one that is empty there is no estimate."""
    if not all(earlier):
        return None
    each = spec.attempt_count / len(earlier)
    seconds = [fmean(map(_seconds, results)) for results in earlier]
    costs = [[_cost(result) for result in results] for results in earlier]
    known = [[cost for cost in own if cost is not None] for own in costs]
    return Estimate(
        based_on=sum(map(len, earlier)),
        seconds=round(max(each * sum(seconds) / spec.concurrency, *seconds), 1),
        cost_usd=round(each * sum(map(fmean, known)), 6) if all(known) else None,
    )


def _seconds(result: Result) -> float:
    began, ended = result.started_at, result.completed_at
    return (ended - began).total_seconds() if began and ended else 0


def _cost(result: Result) -> float | None:
    parts = [u.cost_usd for u in (result.usage, result.judge_usage) if u.input_tokens is not None]
    return sum(filter(None, parts)) if parts and None not in parts else None
