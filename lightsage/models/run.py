"""A run, and the sums over its attempts."""

from datetime import datetime
from typing import Literal

from lightsage.models.analysis import Gist
from lightsage.models.base import Model
from lightsage.models.result import CommandResult, Failure, Result, Status
from lightsage.models.statistics import Comparison, Statistics
from lightsage.models.suite_runs import SUITE_PREFIX

RESULTS_PER_PAGE = 1000
Payer = Literal["agent", "judge"]


class Progress(Model):
    total: int
    queued: int = 0
    running: int = 0
    completed: int = 0
    failed: int = 0
    cancelled: int = 0
    interrupted: int = 0
    retrying: int = 0
    """Always 0: an attempt is never run again unasked."""
    percent: float = 0


class Spend(Model):
    """Over every try of every attempt."""

    dollars: dict[Payer, float] = {}
    unpriced: list[Payer] = []
    """Those with a request whose price is not known."""

    def add(self, payer: Payer, cost: float | None) -> None:
        self.dollars[payer] = round(self.dollars.get(payer, 0) + (cost or 0), 10)
        if cost is None and payer not in self.unpriced:
            self.unpriced.append(payer)

    def cost(self, *payers: Payer) -> float | None:
        known = [self.dollars[payer] for payer in payers if payer in self.dollars]
        return round(sum(known), 10) if known and not set(payers) & set(self.unpriced) else None


class Summary(Model):
    passed: int
    graded: int
    planned: int
    pass_rate: float | None
    cost_usd: float | None = None
    agent_cost_usd: float | None = None
    judge_cost_usd: float | None = None


class RunOverview(Model):
    id: str
    eval_id: str
    eval_name: str
    configuration_id: str | None = None
    status: Status
    stage: Status
    error: Failure | None
    rejudge_error: Failure | None = None
    """Why its last rejudge gave no verdict, so that the earlier ones stand."""
    agent: list[str]
    persona: str | None
    judges: list[str]
    judge_model: list[str]
    checks: list[str]
    tags: list[str]
    vars: dict[str, str]
    environment: str | None
    env_names: list[str]
    prompt_count: int
    runs: int
    attempt_count: int
    min_pass_rate: float | None
    baseline_id: str | None
    max_cost: float | None
    setup_only: bool
    created_at: datetime
    completed_at: datetime | None
    progress: Progress
    summary: Summary

    @property
    def is_suite(self) -> bool:
        """An application carried it out, and no sandbox."""
        return self.eval_id.startswith(SUITE_PREFIX)


class Run(RunOverview):
    install_output: list[CommandResult]
    before_run_output: list[CommandResult]
    after_run_output: list[CommandResult]
    repository_commit: str | None
    placeholders: list[str] = []
    """Secrets that were typed into a URL or an MCP server, and that a resume must be given."""
    image_rebuilt: bool
    """It was made more than once, so not every attempt may have had the same bytes."""
    statistics: Statistics | None = None
    comparison: Comparison | None = None
    """With its baseline, once it has ended."""
    warnings: list[str] = []
    """Only in the answer to its launch."""
    analysis: list[Gist]
    results: list[Result]
    results_truncated: bool


class RunFilter(Model):
    eval_id: str | None = None
    """Or a name, for the runs of every eval that has it."""
    tags: list[str] = []
    """A run must have all of them."""
    statuses: list[Status] = []


class Group(Model):
    """The attempts of one prompt and agent that went wrong alike."""

    prompt_index: int
    agent: str
    status: Status
    passed: bool | None
    reason: str | None
    cleanup_fault: str | None
    count: int
    result_id: str
    """One of them."""


class Outline(Model):
    """An attempt, for a list."""

    id: str
    agent: str
    prompt_index: int
    repeat_index: int
    status: Status
    passed: bool | None
    reason: str | None
