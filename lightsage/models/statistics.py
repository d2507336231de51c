"""Rates with their uncertainty, and how two runs differ."""

from typing import Literal

from lightsage.models.base import Model

Trend = Literal["worse", "better", "cannot_tell"]


class Rate(Model):
    count: int
    of: int
    rate: float | None
    interval: tuple[float, float] | None
    """Wilson, 95%."""


class Figures(Model):
    agent: str
    passed: int
    graded: int
    errors: int
    planned: int
    pass_rate: float | None
    interval: tuple[float, float] | None
    pass_at_k: dict[int, float]
    pass_hat_k: dict[int, float]
    mean_latency_ms: float | None
    mean_tool_calls: float | None
    mean_input_tokens: float | None
    mean_output_tokens: float | None
    cost_usd: float | None
    cost_per_pass_usd: float | None


class CellFigures(Figures):
    prompt_index: int
    prompt: str
    """Its id, or the start of its text."""
    flaky: bool


class Statistics(Model):
    agents: list[Figures]
    best_agent: str | None
    flaky_cells: int
    disagreements: int
    """Attempts that split a panel."""
    labelled: int
    cells: list[CellFigures]
    cells_truncated: bool


class Counts(Model):
    passed: int = 0
    graded: int = 0
    planned: int = 0


class Score(Counts):
    """One prompt and agent of a run."""

    prompt_index: int
    prompt_id: str | None
    digest: str
    """Of the prompt's text."""
    prompt: str
    agent: str


class Scorecard(Model):
    """All that a comparison needs of a run."""

    run_id: str
    conditions: dict[str, str]
    cells: list[Score]


class ComparedCell(Model):
    prompt_index: int
    prompt: str
    agent: str
    baseline: Counts
    run: Counts
    verdict: Trend
    """Of this cell or its prompt alone, allowing for how many there are."""


class Unmatched(Model):
    only_in: Literal["baseline", "run"]
    prompt_index: int
    prompt: str
    agent: str


class Difference(Model):
    what: str
    baseline: str | None
    run: str | None


class Comparison(Model):
    run_id: str
    baseline_id: str
    verdict: Trend
    undecided: Literal["no_match", "too_few_attempts", "errors"] | None
    """Why a regression might have gone unseen."""
    message: str
    baseline: Counts
    run: Counts
    p_worse: float | None
    p_better: float | None
    repeats_needed: int | None
    cells: list[ComparedCell]
    unmatched: list[Unmatched]
    differences: list[Difference]
    truncated: bool
    """There are more cells than these, which are the ones that changed most."""
