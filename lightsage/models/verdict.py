"""How an attempt was graded."""

from datetime import datetime
from typing import Literal

from lightsage.models.base import Model

Verdict = Literal["PASS", "FAIL", "NOT_VERIFIED", "NOT_APPLICABLE"]
Layer = Literal[
    "product",
    "docs",
    "skill",
    "cli_or_mcp",
    "eval_design",
    "configuration",
    "infrastructure",
    "insufficient_evidence",
]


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


class Blocker(Model):
    """Where a judge saw the agent get stuck."""

    event_id: int | None
    layer: Layer
    fix: str


class GraderResult(Model):
    """What one judge said."""

    name: str = "judge"
    label: str
    rubric_version: str
    passed: bool | None
    not_applicable: bool
    criteria_verdicts: list[CriterionVerdict]
    outcome: str
    bottleneck: str
    blocker: Blocker | None = None


class NewLabel(Model):
    passed: bool | None
    """None withdraws the earlier labels."""
    reason: str
    by: str


class HumanLabel(NewLabel):
    """A person's word on an attempt. The newest one counts."""

    created_at: datetime


class JudgeIdentity(Model):
    """Who judged, with what is needed to audit it."""

    model: str
    rubric_version: str
    input: str | None = None
    replies: list[str] | None = None


class Judgement(JudgeIdentity):
    answered: bool = False
