"""Works through one run: prepare, then attempts and judging in two pools of threads."""

import os
import resource
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from queue import SimpleQueue

from lightsage.backends.base import Image
from lightsage.core.errors import BudgetError, CancelledError, SandboxLostError, StoreError
from lightsage.core.text import plural
from lightsage.models.event import Event, phase_event
from lightsage.models.result import Failure, Result, Status
from lightsage.runner.attempt import Attempt
from lightsage.runner.context import RunContext
from lightsage.runner.endings import CANCELLED, STOPS_THE_AGENT, STOPS_THE_RUN, failure_of
from lightsage.runner.housekeeping import cleanup_seconds, drop_older_run_images
from lightsage.runner.plan import Plan
from lightsage.runner.prepare import has_own_image, make_image, run_image_tag, use_kept_image
from lightsage.runner.shared_state import shared_state
from lightsage.store import Store
from lightsage.store.journal import Journal

LAST_CHANCE_SECONDS = 3
_MAX_JUDGES = 32
_FLUSH_SECONDS = 0.05
_FLUSHES_PER_LOOK = 5


@dataclass
class Job:
    """A run that is saved and locked, and waits for its worker."""

    run_id: str
    lock: int
    image: Image
    resumed: bool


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
        _raise_descriptor_limit()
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
                self._context = self._new_context()
                with closing(self._context.backend):
                    self._run_pools()
                self._tidy_images()
            self._worked.set()
            clerk.join()
            with self._stopping_on_error():
                self._journal.flush()
            with self._stopping_on_error():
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

    def _new_context(self) -> RunContext:
        context = RunContext(
            self._plan, self._store, self._journal, self._job.image, self, self._cancel
        )
        if self._plan.judge or any(agent.provider for agent in self._plan.agents):
            context.models.warm_up()
        return context

    def _run_pools(self) -> None:
        spec = self._plan.spec
        for result_id in self._store.attempts.having(self._job.run_id, "running"):
            self._queue_for_judge(result_id)  # An earlier runner captured it.
        size = min(spec.concurrency, spec.attempt_count)
        judges = self._threads(min(size, _MAX_JUDGES) if spec.is_judged else 0, self._judge)
        self._join(self._threads(1, lambda: self._run_sandboxes(size))[0])
        for _ in judges:
            self._to_judge.put(None)
        for judge in judges:
            # A cancelled run does not wait for a model; the evidence is stored.
            while judge.is_alive() and not self._cancel.is_set():
                judge.join(0.1)

    def _run_sandboxes(self, size: int) -> None:
        if self._job.resumed:
            self._outwait_last_runner()
        if not self._store.attempts.having(self._job.run_id, "queued", limit=1):
            return
        if has_own_image(self._plan):
            self._prepare()
        with shared_state(self._context):
            for thread in self._threads(size, self._run_attempts):
                thread.join()

    def _outwait_last_runner(self) -> None:
        """Its containers may still be clearing the very resources that new attempts would make."""
        backend = self._context.backend
        deadline = time.monotonic() + cleanup_seconds(self._plan.spec)
        for turn in count():
            running = any(container["State"] == "running" for container in backend.containers())
            if not running or time.monotonic() > deadline:
                break
            if turn == 0:
                self.step("Waiting for the last runner's containers to clean up")
            if self._cancel.wait(0.1):
                raise CancelledError
        backend.remove_all()

    def _prepare(self) -> None:
        run_id = self._job.run_id
        if self._job.resumed:
            if use_kept_image(self._context, run_id):
                return
            self._plan.engine.remove_image(run_image_tag(run_id))
            self._context.commit = self._store.runs.get(run_id, 0, 0).repository_commit
            if self._store.attempts.any_captured(run_id):
                self.note("The run's image was not kept, so it is made again.")
                self._store.lifecycle.record_rebuild(run_id)
        make_image(self._context)

    def _tidy_images(self) -> None:
        if self._context.withheld:  # It is of no use without them, and they die with us.
            self._plan.engine.remove_image(run_image_tag(self._job.run_id))
        if has_own_image(self._plan):
            with suppress(SandboxLostError):
                drop_older_run_images(self._plan.engine, self._store, self._plan.settings)

    def _run_attempts(self) -> None:
        while self._may_go_on() and (claimed := self._store.attempts.claim(self._job.run_id)):
            result = claimed[1]
            Attempt(self._context, *claimed).run()
            if result.status == "running":
                self._queue_for_judge(result.id)
            else:
                self._heed(result)

    def _may_go_on(self) -> bool:
        try:
            self._context.models.budget.check()
        except BudgetError as error:
            failure = failure_of(error, self._cancel, self._plan.masker)
            self._stopped = self._stopped or ("cancelled", failure)
        return not self._stopped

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

    def _judge(self) -> None:
        from lightsage.runner.judge_step import judge_attempt  # It brings httpx with it.

        while (result_id := self._to_judge.get()) and not self._cancel.is_set():
            self._heed(judge_attempt(self._context, result_id))

    def _threads(self, size: int, work: Callable[[], None]) -> list[threading.Thread]:
        # Daemons, since one that is stuck in a call to Docker or a model must not block exit.
        guarded = self._stopping_on_error()(work)
        threads = [threading.Thread(target=guarded, daemon=True) for _ in range(size)]
        for thread in threads:
            thread.start()
        return threads

    def _join(self, thread: threading.Thread) -> None:
        while thread.is_alive() and time.monotonic() < self._give_up_at:
            thread.join(0.1)
        if thread.is_alive():
            self._context.backend.close()
            thread.join(LAST_CHANCE_SECONDS)  # Each attempt sees its sandbox end, and saves.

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


def _raise_descriptor_limit() -> None:
    """Each attempt holds a few, and macOS starts a process with 256."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 10_240 if hard == resource.RLIM_INFINITY else min(hard, 10_240)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
