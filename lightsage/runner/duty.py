"""What any process that works on a run must do: note its progress, judge, and know when to stop."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from lightsage.core.errors import BudgetError, StoreError
from lightsage.core.masking import Masker
from lightsage.core.text import plural
from lightsage.models.event import Event
from lightsage.models.result import Failure, Result, Status
from lightsage.runner.endings import STOPS_THE_AGENT, STOPS_THE_RUN, failure_of
from lightsage.store import Store
from lightsage.store.journal import Journal
lazy from lightsage.runner.context import JudgeContext
lazy from lightsage.runner.judge_step import judge_attempt

MAX_JUDGES = 32
FLUSH_SECONDS = 0.05
CANCELLING = "Cancelling on request: stopping agents and running cleanup."
# A new judge that fails this often before its first verdict is given up.
_HOPELESS = 5


class Duty:
    def __init__(self, run_id: str, store: Store, masker: Masker) -> None:
        self.run_id = run_id
        self.store_error: StoreError | None = None
        self._store = store
        self._masker = masker
        self._journal = Journal(store.database, run_id)
        self._cancel = threading.Event()
        self._stopped: tuple[Status, Failure] | None = None
        self._judged = False
        self._rejudge_errors: list[Failure] = []

    def step(self, text: str, *, lasting: bool = False) -> None:
        self._journal.note(None, [Event(type="step", message=text, data={"lasting": lasting})])

    def note(self, text: str) -> None:
        self.step(text, lasting=True)

    def _stop(self, rest: Status, cause: Failure) -> None:
        """No more attempts start, and those that are left become `rest`. The first cause stands."""
        self._stopped = self._stopped or (rest, cause)

    def _abort(self, cause: Failure) -> None:
        """Those under way end too."""
        with self._stopping_on_error():
            self._stop("cancelled", cause)
        self._cancel.set()

    def _may_go_on(self, context: JudgeContext) -> bool:
        try:
            context.models.budget.check()
        except BudgetError as error:
            self._stop("cancelled", failure_of(error, self._cancel, self._masker))
        return not self._stopped

    def _heed(self, result: Result) -> None:
        """Some errors would only repeat."""
        if not (error := result.error):
            return
        if error.code in STOPS_THE_RUN:
            self._stop("cancelled", error)
        elif error.code in STOPS_THE_AGENT and (
            left := self._store.attempts.fail_queued(self.run_id, result.agent, error)
        ):
            self.note(f"Not starting {plural(left, 'more attempt')} of {result.agent}.")

    def _judge(self, context: JudgeContext, result_id: str) -> None:
        result = judge_attempt(context, result_id)
        self._judged |= result.status == "completed" and bool(result.grader_results)
        self._rejudge_errors += [result.error] if result.error and result.earlier_verdicts else []
        if not self._judged and len(self._rejudge_errors) >= _HOPELESS:
            self._stop("cancelled", self._rejudge_errors[0])
            self._cancel.set()
        self._heed(result)

    @contextmanager
    def _stopping_on_error(self) -> Iterator[None]:
        try:
            try:
                yield
            except StoreError:
                raise
            except Exception as error:
                self._stop("failed", failure_of(error, self._cancel, self._masker))
        except StoreError as error:
            # Results can no longer be kept, so nothing more may be spent.
            self.store_error = self.store_error or error
            failure = Failure(phase="runner", code=error.code, message=str(error))
            self._stopped = ("cancelled", failure)
            self._cancel.set()
