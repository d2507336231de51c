"""One run of an application's suite: ask, read, grade each case as it ends, and save."""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from lightsage.core.errors import CancelledError, LightsageError
from lightsage.core.ids import now
from lightsage.core.masking import Masker
from lightsage.core.settings import Settings
from lightsage.core.text import one_line
from lightsage.inputs.secrets import provider_secrets
from lightsage.judging.judge import Hearing
from lightsage.models.event import phase_event
from lightsage.models.result import CANCELLED, Failure, Usage
from lightsage.models.suite_runs import FALSE_RESULT, MAX_EVENTS
from lightsage.models.suites import CaseResult, Json, RunResult
from lightsage.providers.catalog import JUDGE_SERVER
from lightsage.providers.http import new_client
from lightsage.providers.meter import Budget, Meter
from lightsage.runner.duty import Duty
from lightsage.store import Store
from lightsage.store.suite_runs import Ending
from lightsage.suites import grading
from lightsage.suites.distrust import Stream
from lightsage.suites.endpoint import EndpointError, stream_run
from lightsage.suites.order import Key, Order, key_of
from lightsage.suites.redaction import redacted
from lightsage.suites.rules import counts_of, status_of

_FEWEST_JUDGES = 4
_ISSUES = Failure(
    phase="agent", code="application_error", message="The application reports an error of the run."
)


class SuiteJob(Duty):
    """`run` takes a thread. Another must call `flush` and `watch` meanwhile."""

    def __init__(self, run_id: str, settings: Settings) -> None:
        super().__init__(run_id, Store(settings), Masker(provider_secrets(settings)))
        self._settings = settings
        self._budget = Budget(None, 0, [])
        self._hearing: Callable[[Meter], Hearing] | None = None
        self._stack = ExitStack()
        self.unfit = False
        """It is left to another worker."""
        self._noting = threading.Lock()
        self._events: list[Json] = []
        self._room = MAX_EVENTS
        self._begun: list[str] = []
        self._reported: dict[Key, CaseResult] = {}
        self._graded: dict[Key, CaseResult] = {}
        self._graders: list[threading.Thread] = []

    def accept(self, order: Order) -> None:
        """Raises if this process cannot carry it out. Nothing has been sent by then."""
        self._order, self._hidden = order, order.target.masker
        if order.request["grading"] == "studio":
            self._seat_judge()

    def run(self, prepare: Callable[[], None]) -> None:
        ending = Ending(None)
        with self._stopping_on_error(), self._stack:
            prepare()
            if self.unfit:
                return
            order = self._order
            if not (planned := self._store.suite_runs.begin(self.run_id)):
                raise CancelledError
            self._attempts = dict(zip(order.keys, planned, strict=True))
            self._judges = threading.Semaphore(max(order.request["concurrency"], _FEWEST_JUDGES))
            ending = self._carry_out()
        if self._stopped and not ending.void:
            ending = Ending(None, self._stopped[1])
        self.flush()
        with self._stopping_on_error():
            self._store.suite_runs.finish(self._journal, ending)

    def _seat_judge(self) -> None:
        model, identity = grading.studio_judge(self._settings)
        is_own = model.endpoint.provider is JUDGE_SERVER
        if (identity, is_own) != (self._order.request["judge"], self._order.own_judge):
            message = "The worker's judge is not the one that the run was queued with."
            raise LightsageError("judge_changed", message, "Give it the server's settings.")
        client = self._stack.enter_context(new_client())
        self._hearing = partial(Hearing, model, client, masker=self._masker, cancel=self._cancel)

    def _carry_out(self) -> Ending:
        order, seconds = self._order, self._settings.suite_timeout
        stream = Stream(order, self._take_event)
        try:
            stream_run(order.target, order.request, stream.take, self._cancel, seconds)
            return self._conclude(stream.result)
        except EndpointError as error:
            if not (void := error.code == FALSE_RESULT):
                self._await_graders()  # The cases that did end were paid for.
            self._cancel.set()
            message = redacted(error.message, self._hidden)
            said = error.said and one_line(redacted(error.said, self._hidden), 2000)
            said = said and said.replace(order.target.url, "[secret:TARGET_URL]")
            return Ending(
                None, Failure(phase="agent", code=error.code, message=message), said, void
            )

    def _take_event(self, event: Json) -> None:
        self._keep(event)
        if event.get("type") == "case-started":
            attempt = self._attempts[event["caseId"], event["repetition"]]
            if not attempt.started_at:
                attempt.started_at = now()
                self._journal.note(attempt.id, [phase_event("agent")])
                self._begun.append(attempt.id)
        elif (
            event.get("type") == "case-completed" and key_of(event["result"]) not in self._reported
        ):
            self._start_grading(event["result"])

    def _keep(self, event: Json) -> None:
        if self._room > 0:
            self._room -= 1
            self._events.append(redacted(event, self._hidden))

    def _conclude(self, result: RunResult) -> Ending:
        """The result has the last word, where it differs from the progress before it."""
        late = [case for case in result["cases"] if case != self._reported.get(key_of(case))]
        if any(key_of(case) in self._reported for case in late):
            self._await_graders()
        for case in late:
            self._start_grading(case)
        self._await_graders()
        final = redacted(result | {"cases": []}, self._hidden)
        final["cases"] = cases = [self._graded[key_of(case)] for case in result["cases"]]
        final["counts"], final["status"] = counts_of(cases), status_of(cases, final["errors"])
        return Ending(final, _ISSUES if final["errors"] else None)

    def _start_grading(self, case: CaseResult) -> None:
        self._reported[key_of(case)] = case
        self._graders.append(threading.Thread(target=self._grade, args=(case,), daemon=True))
        self._graders[-1].start()

    def _await_graders(self) -> None:
        """A cancelled run does not wait for a model."""
        for grader in self._graders:
            while grader.is_alive() and not self._cancel.is_set():
                grader.join(0.05)
        if self._cancel.is_set() or self._stopped:
            raise CancelledError

    def _grade(self, case: CaseResult) -> None:
        with self._judges, self._stopping_on_error():
            if self._cancel.is_set():
                return
            result = self._attempts[key_of(case)].model_copy()
            graded, seen = grading.unjudged(case, self._order.cases[case["caseId"]], self._hidden)
            meter = Meter(self._budget, partial(self._journal.charge, result.id, "judge"))
            if self._hearing:
                grading.judge(graded, seen, partial(self._hearing, meter), self._masker)
            result.judge_usage = Usage.total(meter.parts)
            grading.fill(result, graded, redacted(self._order.request["judge"]))
            self._store.suite_runs.save_case(self._journal, result, graded.trace, graded.judgements)
            self._graded[key_of(case)] = graded.case
            place = {name: graded.case[name] for name in ("caseId", "repetition")}
            for step in (graded.case["steps"][index] for index in graded.heard):
                self._keep({"type": "step-completed", **place, "step": step})
            # Past the limit too: if no result comes, only this event holds the case's verdict.
            if self._order.request["grading"] == "studio" or self._room <= 0:
                self._events.append({"type": "case-completed", "result": graded.case})

    def flush(self) -> None:
        with self._noting, self._stopping_on_error():
            events, begun = self._events[:], self._begun[:]
            if events or begun:
                self._store.suite_runs.note(self._journal, events, begun)
            del self._events[: len(events)], self._begun[: len(begun)]

    def watch(self) -> bool:
        """Hears what other processes have done to the run. True once it is to stop."""
        with self._stopping_on_error():
            unwanted, project = self._store.suite_runs.standing(self.run_id)
            self._budget.learn(0, project.refusal)
            if unwanted:
                self.abandon()
        return self._cancel.is_set()

    def abandon(self) -> None:
        self._abort(CANCELLED)
