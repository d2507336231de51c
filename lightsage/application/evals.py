"""An application's suites, with the functions that carry them out."""

import asyncio
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from lightsage.application.case import CaseRun, Running
from lightsage.application.observing import as_json
from lightsage.application.types import Hooks
from lightsage.core.errors import LightsageError, suggest
from lightsage.core.ids import now, stamp
from lightsage.core.text import one_line
from lightsage.models.suites import (
    Case,
    CaseResult,
    Identity,
    Json,
    Manifest,
    RunRequest,
    RunResult,
    Suite,
)
from lightsage.suites import rules
from lightsage.suites.revision import revision
lazy from lightsage.application.asgi import Endpoint


@dataclass(kw_only=True)
class Evals(Hooks):
    suites: Sequence[Any]
    """As the protocol's JSON."""

    def __post_init__(self) -> None:
        """A faulty suite stops the application's start, and not some later run."""
        self.manifest: Manifest = {
            "schemaVersion": 1,
            "suites": as_json(self.suites),
            "responders": [{"name": name} for name in self.responders],
            "references": list(self.references),
            "studioJudging": True,
        }
        if self.judge:
            identity: Identity = {"id": self.judge.id, "version": self.judge.version}
            self.manifest["judge"] = {**identity, "location": "app"}
        try:
            rules.check_suites(rules.checked(Manifest, self.manifest, exact=True)["suites"])
        except rules.MalformedError as error:
            raise LightsageError("invalid_suite", f"A suite is not valid: {error}.") from None
        for suite in self.manifest["suites"]:
            if fault := next(self._faults(suite), None):
                raise LightsageError("invalid_suite", f"The suite {suite['id']} {fault}.")

    def _faults(self, suite: Suite) -> Iterator[str]:
        for step in (step for case in suite["cases"] for step in case["steps"]):
            resume, expect = step.get("resume"), step["expect"]
            reference = expect.get("reference")
            for value, known in ((resume, self.responders), (reference, self.references)):
                if (name := rules.handler_of(value)) and name not in known:
                    yield f"uses {name!r}, and no function of that name is given"
            if resume is not None and not rules.handler_of(resume) and "type" not in resume:
                yield "has a resume with no type"
            if expect["type"] == "answer" and expect.keys() & {"schemaId", "schemaVersion"}:
                yield "expects a schema of an answer, which no answer can meet: put it in outputs"
        kept: Any = suite.get("evidence", {})
        if any(not isinstance(kept.get(name) or [], list) for name in ("events", "outputs")):
            yield "must give its evidence's events and outputs as lists, or false"

    def asgi(self, service_key: str, *, max_active_runs: int = 1) -> Endpoint:
        return Endpoint(self, service_key, max_active_runs)

    def suite(self, suite_id: str) -> Suite:
        known = {suite["id"]: suite for suite in self.manifest["suites"]}
        if suite_id not in known:
            message = f"There is no suite {one_line(suite_id)!r}."
            raise LightsageError("not_found", message, suggest(suite_id, known))
        return known[suite_id]

    def admit(self, request: RunRequest) -> list[Case]:
        """The cases that it asks for. Nothing has been run if this raises."""
        suite, grading = self.suite(request["suiteId"]), request.get("grading", "app")
        rules.choose_cases(suite, request.get("caseIds"), 0)
        if request["suiteRevision"] != revision(suite):
            raise LightsageError("conflict", "The suite has changed.")
        cases = rules.choose_cases(suite, request.get("caseIds"), request.get("repetitions", 1))
        if "attempt" in request:
            raise LightsageError("conflict", "Single attempts are not offered.")
        own, asked = self.manifest.get("judge"), request.get("judge")
        if grading == "app" and asked and {"location": "app"} | asked != own:
            raise LightsageError("conflict", "That is not this application's judge.")
        graded = any(step["expect"].get("criteria") for case in cases for step in case["steps"])
        if grading == "app" and graded and not own:
            message = f"The suite {suite['id']} has criteria, and there is no code judge."
            remedy = "Give Evals a judge, or use `lightsage studio evals runs start`."
            raise LightsageError("conflict", message, remedy)
        return cases

    async def run(
        self, request: RunRequest, emit: Callable[[Json], None], stop: asyncio.Event
    ) -> RunResult:
        cases, suite = self.admit(request), self.suite(request["suiteId"])
        running = Running(self, suite, request.get("grading", "app"), emit, stop)
        slots = asyncio.Semaphore(request.get("concurrency", 1))

        async def attempt(case: Case, repetition: int) -> CaseResult:
            async with slots:
                return await CaseRun(running, case, repetition).run()

        started, began = now(), time.monotonic()
        repetitions = range(1, request.get("repetitions", 1) + 1)
        done = await asyncio.gather(*(attempt(case, r) for r in repetitions for case in cases))
        result: RunResult = {
            "id": str(uuid.uuid4()),
            "suiteId": suite["id"],
            "suiteRevision": request["suiteRevision"],
            "suite": dict(suite),
            "startedAt": stamp(started),
            "durationMs": round(1000 * (time.monotonic() - began)),
            "status": rules.status_of(done, []),
            "counts": rules.counts_of(done),
            "cases": done,
            "errors": [],
        }
        own = self.manifest.get("judge") if running.grading == "app" else None
        if judge := own or request.get("judge"):
            result["judge"] = judge
        return result
