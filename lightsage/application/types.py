"""What an application's functions get and return. Each function may be async."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass
class Session:
    """One repetition of one case."""

    id: str
    case_id: str
    repetition: int
    params: Any
    workflow_id: str | None = None
    context: Any = None
    """What `setup` returned. It is never sent anywhere."""
    history: list[dict[str, Any]] = field(default_factory=list)
    """The earlier steps, each with its `input` and `observation`."""


@dataclass
class Turn:
    """It has a `message`, or else the `resume` that answers the last interrupt."""

    session: Session
    message: str | None = None
    resume: dict[str, Any] | None = None


@dataclass
class Answer:
    text: str = ""
    structured: Sequence[Any] = ()
    events: Sequence[Any] = ()


@dataclass
class Interrupt:
    """The agent stops to ask. `options` are ids, or map each id to its label."""

    question: str
    options: Mapping[str, str] | Sequence[str] = ()
    kind: Literal["text", "choice", "multi-choice", "custom"] | None = None
    schema_id: str | None = None
    schema_version: str | None = None
    request: Any = None
    structured: Sequence[Any] = ()
    events: Sequence[Any] = ()


@dataclass
class Question:
    """One criterion of one step, for a code judge."""

    id: str
    criterion: str
    input: dict[str, Any]
    observation: dict[str, Any]
    reference: Any
    conversation: list[dict[str, Any]]


@dataclass
class Verdict:
    passed: bool
    reason: str = ""
    evidence: Sequence[str] = ()


@dataclass
class CodeJudge:
    """`grade` takes a `Question`, and returns a `Verdict` or a bool."""

    id: str
    version: str
    grade: Callable[[Question], Any]


@dataclass(kw_only=True)
class Hooks:
    agent: Callable[[Turn], Any]
    """It returns text, an `Answer` or an `Interrupt`."""
    setup: Callable[[Session], Any] | None = None
    teardown: Callable[[Session], Any] | None = None
    judge: CodeJudge | None = None
    responders: Mapping[str, Callable[[Session, Any], Any]] = field(default_factory=dict)
    references: Mapping[str, Callable[[Session, Any], Any]] = field(default_factory=dict)
    """These and the responders get the `params` of the `{using, params}` that names them."""
    case_timeout: float = 60
    cleanup_timeout: float = 10
