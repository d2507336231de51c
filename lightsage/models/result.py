"""An attempt: what happened, and how it was graded."""

from datetime import datetime
from typing import Literal

from lightsage.models.base import Model
from lightsage.models.suite_runs import SUITE_AGENT
from lightsage.models.verdict import GraderResult, HumanLabel

Status = Literal["queued", "running", "completed", "failed", "cancelled", "interrupted"]
ACTIVE: tuple[Status, ...] = ("queued", "running")
Phase = Literal[
    "install",
    "sandbox",
    "setup",
    "mcp",
    "agent",
    "provider",
    "capture",
    "check",
    "cleanup",
    "judge",
    "runner",
]
Change = Literal["added", "modified", "deleted"]


class Failure(Model):
    """Why an attempt or a run broke before a verdict."""

    phase: Phase
    code: str
    message: str


SHARED_STATE_LOST = "shared_state_lost"
CANCELLED = Failure(phase="runner", code="cancelled", message="The run was cancelled.")


class CommandResult(Model):
    command: str
    exit_code: int | None
    status: Literal["succeeded", "failed", "timed_out", "interrupted"]
    output: str

    @property
    def ending(self) -> str:
        endings = {"timed_out": "timed out", "interrupted": "could not be run to its end"}
        return endings.get(self.status, f"exited {self.exit_code}")


class ChangedFile(Model):
    path: str
    change: Change
    size: int | None = None
    mode: int | None = None
    cut_bytes: int = 0


class Fetched(Model):
    url: str
    status: int | None = None
    """Where the trace shows it."""


class Usage(Model):
    input_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None

    @classmethod
    def total(cls, parts: list[Usage]) -> Usage:
        """A figure that is unknown in one part is unknown in the sum."""
        columns = {name: [getattr(part, name) for part in parts] for name in cls.model_fields}
        known = {name: column for name, column in columns.items() if column and None not in column}
        return cls(**{name: round(sum(column), 10) for name, column in known.items()})


class EarlierTry(Model):
    """A try that was given up for another. Its id reads back its own result and trace."""

    id: str
    status: Status
    error: Failure | None
    usage: Usage


class EarlierVerdict(Model):
    """How an attempt stood before it was judged again."""

    status: Status
    passed: bool | None
    score: float | None
    error: Failure | None
    failure_reasons: list[str]
    grader_results: list[GraderResult]
    disagreements: list[str]
    judge_usage: Usage
    completed_at: datetime | None


class Result(Model):
    id: str
    agent: str
    agent_version: str | None = None
    prompt: str
    prompt_id: str | None = None
    prompt_index: int
    repeat_index: int
    status: Status
    passed: bool | None = None
    score: float | None = None
    output: str | None = None
    output_cut_bytes: int = 0
    exit_code: int | None = None
    timed_out: bool = False
    latency_ms: int | None = None
    tool_calls: int | None = None
    error: Failure | None = None
    failure_reasons: list[str] = []
    setup_output: list[CommandResult] = []
    check_output: list[CommandResult] = []
    cleanup_output: list[CommandResult] = []
    changed_files: list[ChangedFile] = []
    grader_results: list[GraderResult] = []
    disagreements: list[str] = []
    """The criteria that a panel was split on."""
    labels: list[HumanLabel] = []
    earlier_verdicts: list[EarlierVerdict] = []
    skills_used: list[str] = []
    mcp_tools_used: list[str] = []
    fetched_urls: list[Fetched] = []
    usage: Usage = Usage.model_construct()
    judge_usage: Usage = Usage.model_construct()
    captured: bool = False
    """All evidence is stored, so a verdict needs no agent."""
    earlier_tries: list[EarlierTry] = []
    started_at: datetime | None = None
    completed_at: datetime | None = None

    @property
    def label(self) -> HumanLabel | None:
        """The one in force."""
        return self.labels[-1] if self.labels and self.labels[-1].passed is not None else None

    @property
    def is_of_suite(self) -> bool:
        return self.agent.startswith(SUITE_AGENT)

    def await_judge(self) -> None:
        self.status, self.failure_reasons, self.disagreements = "running", [], []
        self.passed = self.score = self.error = self.completed_at = None

    def end(self, status: Status, error: Failure) -> None:
        """End without a verdict."""
        self.status, self.error = status, error
        self.passed = self.score = None
        self.failure_reasons = [error.message]
