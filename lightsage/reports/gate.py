"""Whether a run met its gates, as an exit code."""

from collections.abc import Iterable
from enum import IntEnum

from lightsage.models.run import Run, RunOverview
from lightsage.models.statistics import Comparison

INTERRUPTED = 130


class Gate(IntEnum):
    MET = 0
    MISSED = 1
    UNDECIDED = 3


def worst(gates: Iterable[Gate]) -> Gate:
    return min(gates, key=(Gate.MISSED, Gate.UNDECIDED, Gate.MET).index)


def gate(run: RunOverview) -> Gate:
    """On its own pass rate."""
    summary = run.summary
    if run.min_pass_rate is None:
        return Gate.MET if run.progress.completed == summary.planned else Gate.UNDECIDED
    if not summary.graded:
        return Gate.UNDECIDED
    if summary.passed / summary.planned >= run.min_pass_rate:
        return Gate.MET
    at_best = summary.passed + summary.planned - summary.graded
    return Gate.MISSED if at_best / summary.planned < run.min_pass_rate else Gate.UNDECIDED


def baseline_gate(comparison: Comparison) -> Gate:
    if comparison.verdict == "worse":
        return Gate.MISSED
    return Gate.UNDECIDED if comparison.undecided else Gate.MET


def exit_code(run: RunOverview) -> Gate:
    """A run that was cancelled, or could not be judged again, decides nothing."""
    if run.rejudge_error or (run.error and run.error.code == "cancelled"):
        return Gate.UNDECIDED
    gates = [gate(run)] if run.min_pass_rate is not None or not run.baseline_id else []
    if run.baseline_id:
        comparison = run.comparison if isinstance(run, Run) else None
        gates.append(baseline_gate(comparison) if comparison else Gate.UNDECIDED)
    return worst(gates)
