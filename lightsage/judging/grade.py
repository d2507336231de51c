"""From checks, verdicts and labels to `passed` and `score`."""

from collections.abc import Sequence

from lightsage.core.text import gist, one_line
from lightsage.models.result import Result
from lightsage.models.verdict import CriterionVerdict, GraderResult


def all_pass(verdicts: list[CriterionVerdict]) -> bool | None:
    """None when no criterion applies."""
    marks = [verdict.verdict == "PASS" for verdict in _applicable(verdicts)]
    return all(marks) if marks else None


def settled(panel: list[GraderResult]) -> list[CriterionVerdict]:
    """One verdict for each criterion, in the words of a judge that gave it."""
    return [_majority(votes) for votes in _votes(panel)]


def spokesman(panel: list[GraderResult]) -> GraderResult | None:
    """The first judge that agrees with the panel."""
    passed = all_pass(settled(panel))
    return min(panel, key=lambda judge: judge.passed != passed, default=None)


def _votes(panel: list[GraderResult]) -> list[Sequence[CriterionVerdict]]:
    return list(zip(*(judge.criteria_verdicts for judge in panel), strict=True))


def _majority(votes: Sequence[CriterionVerdict]) -> CriterionVerdict:
    cast = _applicable(votes)
    if 2 * len(cast) < len(votes):
        return next(vote for vote in votes if vote.verdict == "NOT_APPLICABLE")
    ayes = [vote for vote in cast if vote.verdict == "PASS"]
    noes = [vote for vote in cast if vote.verdict != "PASS"]
    if len(ayes) != len(noes):
        return max(ayes, noes, key=len)[0]
    reasoning = f"The judges are split {len(ayes)} to {len(noes)}. {noes[0].reasoning}"
    return noes[0].model_copy(update={"verdict": "NOT_VERIFIED", "reasoning": reasoning})


def grade(result: Result) -> None:
    """Complete an attempt whose evidence and verdicts are all in."""
    verdicts = _applicable(settled(result.grader_results))
    result.disagreements = [
        f'"{one_line(votes[0].criterion)}": '
        + ", ".join(
            f"{j.label} {v.verdict}" for j, v in zip(result.grader_results, votes, strict=True)
        )
        for votes in _votes(result.grader_results)
        if len({vote.verdict for vote in votes}) > 1
    ]
    reasons = [
        f"Check `{one_line(check.command)}` {check.ending}: {gist(check.output)}".rstrip(": ")
        for check in result.check_output
        if check.status != "succeeded"
    ]
    reasons += [
        f'{v.verdict} on "{one_line(v.criterion)}": {one_line(v.reasoning, 300)}'
        for v in verdicts
        if v.verdict != "PASS"
    ]
    marks = len(result.check_output) + len(verdicts)
    result.score = (marks - len(reasons)) / marks if marks else None
    if result.timed_out:
        reasons.insert(0, "The agent ran out of time.")
    result.status = "completed"
    result.failure_reasons = reasons
    result.passed = not reasons if marks or reasons else None
    if label := result.label:
        why = f"Labelled a fail by {one_line(label.by)}: {one_line(label.reason, 300)}"
        result.passed, result.failure_reasons = (
            label.passed,
            [] if label.passed else [why, *reasons],
        )


def _applicable(verdicts: Sequence[CriterionVerdict]) -> list[CriterionVerdict]:
    return [verdict for verdict in verdicts if verdict.verdict != "NOT_APPLICABLE"]
