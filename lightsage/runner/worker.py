"""Sees a run of this process's own to its end: its events, a cancellation, and its judges."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count
from queue import SimpleQueue

from lightsage.backends.base import Image
from lightsage.models.event import phase_event
from lightsage.models.result import CANCELLED
from lightsage.runner.context import JudgeContext
from lightsage.runner.duty import CANCELLING, FLUSH_SECONDS, MAX_JUDGES, Duty
from lightsage.runner.plan import Plan
from lightsage.store import Store

LAST_CHANCE_SECONDS = 3
_FLUSHES_PER_LOOK = 5


@dataclass
class Job:
    """A run that is saved and locked, and waits for its worker."""

    run_id: str
    lock: int
    image: Image | None
    """None when there is only judging to do."""
    resumed: bool


class Worker(Duty):
    def __init__(self, job: Job, plan: Plan, store: Store) -> None:
        super().__init__(job.run_id, store, plan.masker)
        self._job = job
        self._plan = plan
        self._give_up_at = float("inf")
        self._worked = threading.Event()
        self._done = threading.Event()
        self._to_judge: SimpleQueue[str | None] = SimpleQueue()
        threading.Thread(target=self._work, daemon=True).start()

    def wait(self, seconds: float | None = None) -> bool:
        return self._done.wait(seconds)

    def cancel(self) -> None:
        """End the agents, run cleanup, and start nothing more."""
        self._stop("cancelled", CANCELLED)
        self._cancel.set()

    def hurry(self) -> None:
        """After `cancel`: remove the containers soon, even if cleanup has not finished."""
        self._give_up_at = min(self._give_up_at, time.monotonic() + LAST_CHANCE_SECONDS)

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
                self._store.lifecycle.finish(self.run_id, *self._stopped or ())

    def _carry_out(self) -> None:
        self._run_pools(JudgeContext(self._plan, self._store, self._journal, self._cancel))

    def _keep_in_touch(self) -> None:
        """Stores events as they come, and sees a cancellation from another process."""
        for turn in count():
            if self._worked.wait(FLUSH_SECONDS):
                return
            self._journal.flush()
            look = turn % _FLUSHES_PER_LOOK == 0 and not self._cancel.is_set()
            if look and self._store.lifecycle.cancel_requested(self._job.run_id):
                self.note(CANCELLING)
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
        wanted = min(size, MAX_JUDGES) if spec.is_judged else 0
        judges = self._threads(wanted, lambda: self._judge_all(context))
        if attempts:
            attempts(size)
        for _ in judges:
            self._to_judge.put(None)
        for judge in judges:
            # A cancelled run does not wait for a model; the evidence is stored.
            while judge.is_alive() and not self._cancel.is_set():
                judge.join(0.1)

    def _queue_for_judge(self, result_id: str) -> None:
        self._journal.note(result_id, [phase_event("judge")])
        self._to_judge.put(result_id)

    def _judge_all(self, context: JudgeContext) -> None:
        while (result_id := self._to_judge.get()) and not self._cancel.is_set():
            self._judge(context, result_id)

    def _threads(self, size: int, work: Callable[[], None]) -> list[threading.Thread]:
        # Daemons, since one that is stuck in a call to Docker or a model must not block exit.
        guarded = self._stopping_on_error()(work)
        threads = [threading.Thread(target=guarded, daemon=True) for _ in range(size)]
        for thread in threads:
            thread.start()
        return threads
