"""How an attempt was graded."""

from typing import Literal

from lightsage.models.base import Model

Verdict = Literal["PASS", "FAIL", "NOT_VERIFIED", "NOT_APPLICABLE"]


class Citation(Model):
    number: int
    """The item's number in the judge's input."""
    event_id: int | None
    """The trace event behind it; None for a check or a note of the runner's."""


class CriterionVerdict(Model):
    criterion: str
    verdict: Verdict
    reasoning: str
    evidence: str
    citations: list[Citation]


class GraderResult(Model):
    name: str = "judge"
    label: str
    passed: bool | None
    not_applicable: bool
    criteria_verdicts: list[CriterionVerdict]


class JudgeIdentity(Model):
    """Who judged, with what is needed to audit it."""

    model: str
    rubric_version: str
    input: str | None = None
    replies: list[str] | None = None


class Judgement(JudgeIdentity):
    outcome: str | None = None
    bottleneck: str | None = None


class Analysis(Model):
    verdict: Literal["PASS", "FAIL"] | None
    outcome: str | None
    bottleneck: str | None


class AttemptAnalysis(Model):
    result_id: str
    agent: str
    prompt: str
    prompt_index: int
    repeat_index: int
    status: str
    failure_reasons: list[str]
    analysis: Analysis
    criteria_verdicts: list[CriterionVerdict]
    judge: JudgeIdentity | None
