"""Why attempts did not pass: one by one, and as a run's findings."""

from typing import Literal

from lightsage.models.base import Model
from lightsage.models.verdict import CriterionVerdict, HumanLabel, JudgeIdentity, Layer


class Clue(Model):
    result_id: str
    event_id: int | None
    """None for what is not in the trace: a check, a setup command, the runner's error."""
    step: str
    text: str


class Diagnosis(Model):
    layer: Layer
    signal: str
    subject: str
    """The flag, tool or check that it is about. With `signal`, this groups attempts."""
    title: str
    fix: str
    evidence: list[Clue]
    """The first blocking step, and then where the agent read what misled it."""


class Finding(Diagnosis):
    attempts: int
    result_ids: list[str]
    agents: list[str]
    prompt_indexes: list[int]


class Findings(Model):
    data: list[Finding]
    has_more: bool
    diagnosed: int
    """The attempts that failed or broke."""


class Analysis(Model):
    verdict: Literal["PASS", "FAIL"] | None
    outcome: str | None
    bottleneck: str | None


class Gist(Model):
    result_id: str
    agent: str
    prompt_index: int
    repeat_index: int
    analysis: Analysis


class AttemptAnalysis(Gist):
    prompt: str
    status: str
    failure_reasons: list[str]
    diagnosis: Diagnosis | None
    criteria_verdicts: list[CriterionVerdict]
    disagreements: list[str]
    labels: list[HumanLabel]
    judge: JudgeIdentity | None
    panel: list[JudgeIdentity]
    """Every judge, where there are several."""
