"""From checks and verdicts to `passed` and `score`."""

from lightsage.core.text import gist, one_line
from lightsage.models.result import Result
from lightsage.models.verdict import CriterionVerdict, GraderResult


def grader_result(label: str, verdicts: list[CriterionVerdict]) -> GraderResult:
    marks = [verdict.verdict == "PASS" for verdict in _applicable(verdicts)]
    return GraderResult(
        label=label,
        passed=all(marks) if marks else None,
        not_applicable=not marks,
        criteria_verdicts=verdicts,
    )


def grade(result: Result) -> None:
    """Complete an attempt whose evidence and verdicts are all in."""
    verdicts = _applicable([v for g in result.grader_results for v in g.criteria_verdicts])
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


def _applicable(verdicts: list[CriterionVerdict]) -> list[CriterionVerdict]:
    return [verdict for verdict in verdicts if verdict.verdict != "NOT_APPLICABLE"]
