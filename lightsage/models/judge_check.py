"""How often a judge is wrong, on attempts whose right verdict is known."""

from lightsage.models.base import Model
from lightsage.models.statistics import Rate


class Miss(Model):
    id: str
    kind: str
    expected: bool
    passed: bool | None
    """None where it gave no verdict."""
    reasoning: str


class JudgeScore(Model):
    model: str
    false_passes: Rate
    """Of the attempts that should fail."""
    false_fails: Rate
    errors: int
    wrong_by_kind: dict[str, Rate]
    misses: list[Miss]


class JudgeCheck(Model):
    source: str
    traces: int
    rubric_version: str
    judges: list[JudgeScore]
    """With several, the last is the panel of them all."""
    cost_usd: float | None
