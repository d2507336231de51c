"""Sees a run to its end: stores its events, heeds a cancellation, and judges in a pool."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import count
from queue import SimpleQueue

from lightsage.backends.base import Image
from lightsage.core.errors import StoreError
from lightsage.core.text import plural
from lightsage.models.event import Event, phase_event
from lightsage.models.result import Failure, Result, Status
from lightsage.runner.context import JudgeContext
from lightsage.runner.endings import CANCELLED, STOPS_THE_AGENT, STOPS_THE_RUN, failure_of
from lightsage.runner.plan import Plan
from lightsage.store import Store
from lightsage.store.journal import Journal

LAST_CHANCE_SECONDS = 3
_MAX_JUDGES = 32
# A new judge that fails this often before its first verdict is given up.
_HOPELESS = 5
_FLUSH_SECONDS = 0.05
_FLUSHES_PER_LOOK = 5


@dataclass
class Job:
    """A run that is saved and locked, and waits for its worker."""

    run_id: str
    lock: int
    image: Image | None
    """None when there is only judging to do."""
    resumed: bool
    rejudged: bool = False


class Worker:
    def __init__(self, job: Job, plan: Plan, store: Store) -> None:
        self.store_error: StoreError | None = None
        self._job = job
        self._plan = plan
        self._store = store
        self._journal = Journal(store.database, job.run_id)
        self._cancel = threading.Event()
        self._give_up_at = float("inf")
        self._worked = threading.Event()
        self._done = threading.Event()
        self._stopped: tuple[Status, Failure] | None = None
        self._to_judge: SimpleQueue[str | None] = SimpleQueue()
        self._judged = False
        self._judge_errors: list[Failure] = []
        threading.Thread(target=self._work, daemon=True).start()

    def wait(self, seconds: float | None = None) -> bool:
        return self._done.wait(seconds)

    def cancel(self) -> None:
        """End the agents, run cleanup, and start nothing more."""
        self._stopped = self._stopped or ("cancelled", CANCELLED)
        self._cancel.set()

    def hurry(self) -> None:
        """After `cancel`: remove the containers soon, even if cleanup has not finished."""
        self._give_up_at = min(self._give_up_at, time.monotonic() + LAST_CHANCE_SECONDS)

    def step(self, text: str, *, lasting: bool = False) -> None:
        self._journal.note(None, [Event(type="step", message=text, data={"lasting": lasting})])

    def note(self, text: str) -> None:
        self.step(text, lasting=True)

    def _work(self) -> None:
        with ExitStack() as stack:
            stack.callback(self._done.set)
            stack.callback(os.close, self._job.lock)
            (clerk,) = self._threads(1, self._keep_in_touch)
            with self._stopping_on_error():
                self._carry_out()
            self._worked.set()
            clerk.join()
            with self._stopping_on_error():
                self._journal.flush()
            with self._stopping_on_error():
                self._finish()

    def _carry_out(self) -> None:
        self._run_pools(JudgeContext(self._plan, self._store, self._journal, self._cancel))

    def _finish(self) -> None:
        self._store.lifecycle.finish(self._job.run_id, *self._stopped or ())

    def _keep_in_touch(self) -> None:
        """Stores events as they come, and sees a cancellation from another process."""
        for turn in count():
            if self._worked.wait(_FLUSH_SECONDS):
                return
            self._journal.flush()
            look = turn % _FLUSHES_PER_LOOK == 0 and not self._cancel.is_set()
            if look and self._store.lifecycle.cancel_requested(self._job.run_id):
                self.note("Cancelling on request: stopping agents and running cleanup.")
                self.cancel()

    def _run_pools(
        self, context: JudgeContext, attempts: Callable[[int], None] | None = None
    ) -> None:
        spec = self._plan.spec
        if self._plan.panel or any(agent.provider for agent in self._plan.agents):
            context.models.warm_up()
        for result_id in self._store.attempts.having(self._job.run_id, "running"):
            self._queue_for_judge(result_id)  # An earlier runner captured it.
        size = min(spec.concurrency, spec.attempt_count)
        wanted = min(size, _MAX_JUDGES) if spec.is_judged else 0
        judges = self._threads(wanted, lambda: self._judge(context))
        if attempts:
            attempts(size)
        for _ in judges:
            self._to_judge.put(None)
        for judge in judges:
            # A cancelled run does not wait for a model; the evidence is stored.
            while judge.is_alive() and not self._cancel.is_set():
                judge.join(0.1)

    def _heed(self, result: Result) -> None:
        """Some errors would only repeat."""
        if not (error := result.error):
            return
        if error.code in STOPS_THE_RUN:
            self._stopped = self._stopped or ("cancelled", error)
        elif error.code in STOPS_THE_AGENT and (
            left := self._store.attempts.fail_queued(self._job.run_id, result.agent, error)
        ):
            self.note(f"Not starting {plural(left, 'more attempt')} of {result.agent}.")

    def _queue_for_judge(self, result_id: str) -> None:
        self._journal.note(result_id, [phase_event("judge")])
        self._to_judge.put(result_id)

    def _judge(self, context: JudgeContext) -> None:
        from lightsage.runner.judge_step import judge_attempt  # It brings httpx with it.

        while (result_id := self._to_judge.get()) and not self._cancel.is_set():
            result = judge_attempt(context, result_id)
            self._judged |= result.status == "completed" and bool(result.grader_results)
            self._judge_errors += [result.error] if result.error else []
            if self._job.rejudged and not self._judged and len(self._judge_errors) >= _HOPELESS:
                self._stopped = self._stopped or ("cancelled", self._judge_errors[0])
                self._cancel.set()
            self._heed(result)

    def _threads(self, size: int, work: Callable[[], None]) -> list[threading.Thread]:
        # Daemons, since one that is stuck in a call to Docker or a model must not block exit.
        guarded = self._stopping_on_error()(work)
        threads = [threading.Thread(target=guarded, daemon=True) for _ in range(size)]
        for thread in threads:
            thread.start()
        return threads

    @contextmanager
    def _stopping_on_error(self) -> Iterator[None]:
        try:
            yield
        except StoreError as error:
            # Results can no longer be kept, so nothing more may be spent.
            self.store_error = self.store_error or error
            failure = Failure(phase="runner", code=error.code, message=str(error))
            self._stopped = ("cancelled", failure)
            self._cancel.set()
        except Exception as error:
            failure = failure_of(error, self._cancel, self._plan.masker)
            self._stopped = self._stopped or ("failed", failure)
