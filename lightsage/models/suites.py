"""What an application and its caller send each other.

These describe plain JSON, which stays as it came: a suite's revision covers unknown keys too.
"""

from typing import Annotated, Any, Literal, NotRequired, TypedDict

from pydantic import Field

MAX_REPETITIONS = MAX_CONCURRENCY = 20
MAX_ATTEMPTS = 100
MAX_BODY = 16_384
SHORTEST_KEY = 32

Id = Annotated[str, Field(min_length=1, max_length=256)]
Repetitions = Annotated[int, Field(ge=1, le=MAX_REPETITIONS)]
Concurrency = Annotated[int, Field(ge=1, le=MAX_CONCURRENCY)]
CaseIds = Annotated[list[Id], Field(min_length=1, max_length=MAX_ATTEMPTS)]
Grading = Literal["studio", "app"]
Outcome = Literal["passed", "failed", "error", "cancelled", "ungraded"]
Json = dict[str, Any]


class Criterion(TypedDict):
    id: Id
    text: str


class Output(TypedDict):
    schemaId: str
    schemaVersion: NotRequired[Any]


class Expectation(TypedDict):
    type: Literal["answer", "interrupt"]
    schemaId: NotRequired[str]
    schemaVersion: NotRequired[Any]
    outputs: NotRequired[list[Output]]
    criteria: NotRequired[list[str | Criterion]]
    reference: NotRequired[Any]


class Input(TypedDict):
    message: NotRequired[str]
    resume: NotRequired[Json]


class Step(Input):
    expect: Expectation


class Case(TypedDict):
    id: Id
    name: NotRequired[str | None]
    params: NotRequired[Any]
    workflowId: NotRequired[str]
    steps: Annotated[list[Step], Field(min_length=1)]


class EvidenceRules(TypedDict):
    history: NotRequired[bool]
    events: NotRequired[Any]
    outputs: NotRequired[Any]


class Suite(TypedDict):
    id: Id
    name: NotRequired[str | None]
    evidence: NotRequired[EvidenceRules]
    cases: Annotated[list[Case], Field(min_length=1)]


class Identity(TypedDict):
    """A judge's."""

    id: Id
    version: Id
    location: NotRequired[Grading]


class Manifest(TypedDict):
    schemaVersion: Literal[1]
    suites: list[Suite]
    responders: NotRequired[list[Json]]
    references: NotRequired[list[str]]
    judge: NotRequired[Identity | None]
    studioJudging: NotRequired[bool]


class RunRequest(TypedDict):
    suiteId: Id
    suiteRevision: str
    caseIds: NotRequired[CaseIds]
    repetitions: NotRequired[Repetitions]
    concurrency: NotRequired[Concurrency]
    grading: NotRequired[Grading]
    judge: NotRequired[Identity]
    attempt: NotRequired[Json]


class Observation(TypedDict):
    type: Literal["answer", "interrupt", "error", "cancelled"]
    text: str
    structured: list[Any]
    events: NotRequired[list[Any] | None]
    interrupt: NotRequired[Json | None]


class StepEvidence(TypedDict):
    """What the judge gets in place of the whole observation."""

    version: str
    history: bool
    observation: Observation


class CriterionResult(Criterion):
    passed: bool
    reason: str
    evidence: list[str]


class StepResult(TypedDict):
    index: int
    input: Input
    expectation: Expectation
    observation: Observation
    status: Outcome
    criteria: list[CriterionResult]
    reason: NotRequired[str | None]
    reference: NotRequired[Any]
    evidence: NotRequired[StepEvidence | None]


class Issue(TypedDict):
    phase: str
    code: str
    message: str


class Place(TypedDict):
    caseId: str
    repetition: int


class CaseResult(Place):
    sessionId: str
    status: Outcome
    durationMs: Annotated[float, Field(ge=0, lt=2**31)]
    steps: list[StepResult]
    errors: list[Issue]


class RunResult(TypedDict):
    id: str
    suiteId: str
    suiteRevision: str
    suite: Json
    judge: NotRequired[Identity | None]
    startedAt: str
    durationMs: float
    status: Outcome
    counts: dict[str, int]
    cases: list[CaseResult]
    errors: list[Issue]
