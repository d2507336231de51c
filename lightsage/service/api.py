"""Every operation that works both here and over HTTP.

Each imports what it needs when it is called, so a remote command never loads the store.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Annotated, Any, Literal, cast

from pydantic import Field

from lightsage.core.settings import Settings
from lightsage.models.analysis import AttemptAnalysis, Findings
from lightsage.models.base import Page
from lightsage.models.event import Activity, FeedPage, Snapshot, TracePage
from lightsage.models.judge_check import JudgeCheck
from lightsage.models.machine import AgentInfo, Health
from lightsage.models.request import PlanView
from lightsage.models.result import Result, Status
from lightsage.models.run import Group, Run, RunFilter, RunOverview
from lightsage.models.saved import Deleted, Kind, Saved, SavedEval
from lightsage.models.statistics import Comparison
from lightsage.models.suite_runs import (
    SUITE_API,
    Accepted,
    NewSuiteRun,
    OneSuiteRun,
    Queued,
    SuiteRuns,
    Targets,
)
from lightsage.models.team import ApiKey, Project
from lightsage.models.verdict import NewLabel
from lightsage.service.operations import Transport, operation
lazy from lightsage.inputs.reading import Given
lazy from lightsage.service import queued
lazy from lightsage.service.agents import list_agents
lazy from lightsage.service.analysis import analysis, run_findings
lazy from lightsage.service.control import delete_run
lazy from lightsage.service.doctor import diagnose
lazy from lightsage.service.export import export
lazy from lightsage.service.judge_check import check_judges, known_attempts
lazy from lightsage.service.labels import label
lazy from lightsage.service.reading import Reader
lazy from lightsage.service.saved import Shelf
lazy from lightsage.service.suite_discovery import discover
lazy from lightsage.service.suite_launch import start

Offset = Annotated[int, Field(ge=0, le=2**31 - 2000)]
Limit = Annotated[int, Field(ge=0, le=1000)]
AfterId = Annotated[int, Field(ge=0, le=2**62)]
ExportFormat = Literal["html", "markdown", "junit", "csv", "jsonl", "atif", "files"]
_RUN = "/v2/eval-runs/{run_id}"


class _Telling:
    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell = tell

    def note(self, text: str) -> None:
        self._tell(text)

    step = note


class Api:
    def __init__(
        self, settings: Settings, transport: Transport | None = None, key: ApiKey | None = None
    ) -> None:
        self.key = key
        """The caller's, on a server."""
        self.tell: Callable[[str], None] = lambda _: None
        """Gets a long operation's progress."""
        self.settings = settings
        self.transport = transport

    @cached_property
    def reader(self) -> Reader:
        return Reader(self.settings)

    @operation("GET /v2/agents", "studio:read")
    def list_agents(self) -> Page[AgentInfo]:
        """The harnesses, and whether their keys are set."""
        return list_agents(self.settings)

    @operation("GET /v2/doctor", "studio:read")
    def doctor(self, backend: Literal["docker", "kubernetes"] | None = None) -> Health:
        """Whether a run could start."""
        return diagnose(self.settings, backend, _Telling(self.tell))

    @operation("GET /v2/project", "studio:read")
    def project(self) -> Project:
        """The key's project, with its limits and spend."""
        return self.reader.store.projects.get(self.settings.project)

    @operation("POST /v2/eval-runs", "eval:run", 202)
    def start_run(self, given: Given, idempotency_key: str | None = None) -> Run | PlanView:
        """Queue a run. With `dry_run`, answer with its plan."""
        return queued.start(given, self.reader, self.settings, idempotency_key)

    @operation("GET /v2/eval-runs", "studio:read")
    def list_runs(
        self,
        eval_id: str | None = None,
        tag: list[str] | None = None,
        status: list[Status] | None = None,
        offset: Offset = 0,
        limit: Limit = 20,
    ) -> Page[RunOverview]:
        """Newest first."""
        wanted = RunFilter(eval_id=eval_id, tags=tag or [], statuses=status or [])
        return self.reader.runs(wanted, offset, limit)

    @operation(f"GET {_RUN}", "studio:read")
    def run(self, run_id: str, offset: Offset = 0, limit: Limit = 1000) -> Run:
        """A run, with a page of its results. `latest` is the newest."""
        return self.reader.run(run_id, offset, limit)

    @operation(f"DELETE {_RUN}", "eval:write")
    def delete_run(self, run_id: str) -> Deleted:
        """One that has ended, with all its evidence."""
        return delete_run(run_id, self.settings)

    @operation(f"POST {_RUN}/cancel", "eval:run", 202)
    def cancel_run(self, run_id: str) -> Run:
        """It ends once its agents are stopped and its cleanup has run."""
        return self.reader.run(self.reader.cancel(run_id), 0, 0)

    @operation(f"POST {_RUN}/resume", "eval:run", 202)
    def resume_run(self, run_id: str, given: Given, retry_errors: bool = False) -> Run:
        """Queue its unfinished attempts again. The body gives its secrets."""
        return queued.resume(run_id, given, self.reader, self.settings, retry_errors=retry_errors)

    @operation(f"POST {_RUN}/rejudge", "eval:run", 202)
    def rejudge_run(self, run_id: str, given: Given) -> Run:
        """Grade its stored evidence again. The body may give `judges` and `judge_model`."""
        return queued.rejudge(run_id, given, self.reader, self.settings)

    @operation(f"GET {_RUN}/results/{{result_id}}", "studio:read")
    def result(self, run_id: str, result_id: str) -> Result:
        """One attempt. Here and wherever `result_id` is given, `run_id` may be `-`."""
        return self.reader.result(run_id, result_id)

    @operation(f"POST {_RUN}/results/{{result_id}}/labels", "eval:write")
    def label(self, run_id: str, result_id: str, body: NewLabel) -> Result:
        """Overrule an attempt's verdict."""
        return label(run_id, result_id, body, self.settings)

    @operation(f"GET {_RUN}/trace", "studio:read")
    def trace(
        self, run_id: str, result_id: str | None = None, after_id: AfterId = 0, limit: Limit = 500
    ) -> TracePage:
        """What the agents said and did."""
        return self.reader.trace(run_id, result_id, after_id, limit)

    @operation(f"GET {_RUN}/analysis", "studio:read")
    def analysis(
        self, run_id: str, result_id: str | None = None, offset: Offset = 0, limit: Limit = 1000
    ) -> Page[AttemptAnalysis]:
        """Each attempt's verdicts, and where it got stuck."""
        return analysis(self.reader, run_id, result_id, offset, limit)

    @operation(f"GET {_RUN}/findings", "studio:read")
    def findings(self, run_id: str, result_id: str | None = None) -> Findings:
        """At most five things to fix."""
        return run_findings(self.reader, run_id, result_id)

    @operation(f"GET {_RUN}/troubles", "studio:read")
    def troubles(self, run_id: str) -> Page[Group]:
        """Its attempts that went wrong, grouped by prompt, agent and reason."""
        return Page[Group](data=self.reader.troubles(run_id))

    @operation(f"GET {_RUN}/comparison", "studio:read")
    def compare(self, run_id: str, baseline: str) -> Comparison:
        """Against another run, or an uploaded JSONL export."""
        return self.reader.compare(run_id, baseline)

    @operation(f"GET {_RUN}/export", "studio:read")
    def export(
        self,
        run_id: str,
        format: ExportFormat,  # noqa: A002
        result_id: str | None = None,
    ) -> Iterator[bytes]:
        """The run, or one attempt, in another tool's format."""
        return export(self.reader, run_id, result_id, format)

    @operation(f"GET {_RUN}/snapshot", "studio:read")
    def snapshot(self, run_id: str) -> Snapshot:
        """Where it stands now, and the event to follow it from."""
        return self.reader.store.feed.snapshot(self.reader.resolve(run_id))

    @operation("GET /v2/activity", "studio:read")
    def activity(self, after_id: AfterId | None = None) -> Activity:
        """The runs that are under way, and those that were started after an event."""
        return self.reader.activity(after_id)

    def events(self, run_id: str, after: int, *, brief: bool) -> FeedPage:
        """Those that are at hand. Over HTTP they are a stream, with a route of its own."""
        if self.transport:
            return self.transport.events(run_id, after, brief=brief)
        return self.reader.events(run_id, after, brief=brief)

    @operation("POST /v2/judge-checks", "eval:run")
    def judge_check(
        self,
        given: Given,
        labels: bool = False,
        run_id: str | None = None,
        half: Literal["tuning", "held-out"] | None = None,
    ) -> JudgeCheck:
        """Score judges on the shipped traces, or on labelled attempts. It answers when done."""
        known = known_attempts(self.settings, run_id, half, labels=labels)
        return check_judges(known, given, self.settings, self.tell)

    def _shelf(self, kind: Kind, eval_id: str | None) -> Shelf:
        return Shelf(kind, self.settings, eval_id)

    @operation("POST /v2/{kind}", "eval:write", 201)
    def create(self, kind: Kind, given: Given, eval_id: str | None = None) -> Saved:
        """Save a new one."""
        return self._shelf(kind, eval_id).create(*given)

    @operation("GET /v2/{kind}", "studio:read")
    def page(
        self, kind: Kind, eval_id: str | None = None, offset: Offset = 0, limit: Limit = 100
    ) -> Page[Saved]:
        """Newest first."""
        return self._shelf(kind, eval_id).page(offset, limit)

    @operation("GET /v2/{kind}/{name}", "studio:read")
    def retrieve(self, kind: Kind, name: str, eval_id: str | None = None) -> Saved:
        """By its id or its name."""
        return self._shelf(kind, eval_id).retrieve(name)

    @operation("PATCH /v2/{kind}/{name}", "eval:write")
    def update(self, kind: Kind, name: str, given: Given, eval_id: str | None = None) -> Saved:
        """Replace the fields that are given, and keep the others."""
        return self._shelf(kind, eval_id).update(name, *given)

    @operation("DELETE /v2/{kind}/{name}", "eval:write")
    def delete(self, kind: Kind, name: str, eval_id: str | None = None) -> Deleted:
        """Unless something saved uses it."""
        return self._shelf(kind, eval_id).delete(name)

    @operation("GET /v2/eval-definitions/{name}", "studio:read")
    def definition(self, name: str) -> dict[str, Any]:
        """Only the fields that an eval sets, as its file would have them."""
        return self._shelf(Kind.EVAL, None).definition(name)

    @operation("PUT /v2/eval-definitions/{name}", "eval:write")
    def redefine(self, name: str, given: Given) -> SavedEval:
        """Replace all of an eval."""
        return cast(SavedEval, self._shelf(Kind.EVAL, None).update(name, *given, whole=True))

    @operation(f"GET {SUITE_API}/targets", "studio:read")
    def suite_targets(self, target: str | None = None, environment: str | None = None) -> Targets:
        """The applications, with the suites that each publishes now."""
        return discover(self.settings, self.key, target, environment)

    @operation(f"POST {SUITE_API}/runs", "eval:run", 202)
    def start_suite_run(self, body: NewSuiteRun, baseline: str | None = None) -> Queued:
        """Queue a run of a suite, unless that has changed."""
        return {"id": start(body, baseline, self.settings, self.key)}

    @operation(f"GET {SUITE_API}/runs", "studio:read")
    def list_suite_runs(self) -> SuiteRuns:
        """The newest 100."""
        return {"runs": self.reader.store.suite_runs.history()}

    @operation(f"GET {SUITE_API}/runs/{{run_id}}", "studio:read")
    def suite_run(self, run_id: str) -> OneSuiteRun:
        """With its suite, its result and its events."""
        return {"run": self.reader.store.suite_runs.get(run_id)}

    @operation(f"POST {SUITE_API}/runs/{{run_id}}/cancel", "eval:run")
    def cancel_suite_run(self, run_id: str) -> Accepted:
        """It may end in another way first."""
        self.reader.cancel(self.reader.store.suite_runs.summary(run_id)["id"])
        return {"ok": True}
