"""What `/v1/studio/evals` takes and answers."""

from typing import Literal, NotRequired, TypedDict

from lightsage.models.base import Model
from lightsage.models.suites import CaseIds, Concurrency, Grading, Id, Identity, Json, Repetitions

SUITE_API = "/v1/studio/evals"
SUITE_PREFIX = "suite_"
"""Of a suite run's `eval_id`."""
SUITE_AGENT = "app:"
MAX_EVENTS = 5000
FALSE_RESULT = "false_result"
RunStatus = Literal["queued", "running", "passed", "failed", "error", "cancelled"]


class NewSuiteRun(Model):
    targetId: Id
    suiteId: Id
    suiteRevision: Id
    caseIds: CaseIds | None = None
    repetitions: Repetitions = 1
    concurrency: Concurrency = 1
    judge: Grading = "studio"


class Diagnostic(TypedDict):
    code: str
    httpStatus: NotRequired[int]


class TargetView(TypedDict):
    id: str
    name: str
    environment: str
    manifest: Json | None
    revisions: dict[str, str]
    error: str | None
    diagnostic: NotRequired[Diagnostic | None]


class Targets(TypedDict):
    canRun: bool
    studioJudge: Identity | None
    studioJudgeError: NotRequired[str]
    targets: list[TargetView]


class SuiteRunSummary(TypedDict):
    id: str
    targetId: str
    targetName: str
    environment: str
    suiteId: str
    suiteName: str | None
    suiteRevision: str
    status: RunStatus
    createdAt: str
    startedAt: str | None
    endedAt: str | None
    error: str | None
    """In our own words, so it holds no content."""
    errorCode: NotRequired[str | None]
    cancelRequestedAt: str | None
    counts: dict[str, int] | None
    judge: NotRequired[Identity]


class SuiteRun(SuiteRunSummary):
    errorDetail: NotRequired[str | None]
    """What the application said."""
    request: Json
    suite: Json
    result: Json | None
    events: list[Json]


class OneSuiteRun(TypedDict):
    run: SuiteRun


class SuiteRuns(TypedDict):
    runs: list[SuiteRunSummary]


class Queued(TypedDict):
    id: str


class Accepted(TypedDict):
    ok: bool
