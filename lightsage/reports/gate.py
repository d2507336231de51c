"""Whether a run met its gate, as an exit code."""

from enum import IntEnum

from lightsage.models.run import RunOverview

INTERRUPTED = 130


class Gate(IntEnum):
    MET = 0
    MISSED = 1
    UNDECIDED = 3


def gate(run: RunOverview) -> Gate:
    summary = run.summary
    if run.min_pass_rate is None:
        return Gate.MET if run.progress.completed == summary.planned else Gate.UNDECIDED
    if not summary.graded:
        return Gate.UNDECIDED
    if summary.passed / summary.planned >= run.min_pass_rate:
        return Gate.MET
    at_best = summary.passed + summary.planned - summary.graded
    return Gate.MISSED if at_best / summary.planned < run.min_pass_rate else Gate.UNDECIDED


def exit_code(run: RunOverview) -> Gate:
    """A run that someone cancelled decides nothing."""
    return Gate.UNDECIDED if run.error and run.error.code == "cancelled" else gate(run)
