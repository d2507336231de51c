"""One worker's part in a queued run."""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cached_property

from pydantic import SecretStr

from lightsage.core.errors import CancelledError, LightsageError, StoreError
from lightsage.core.ids import now
from lightsage.core.masking import Masker
from lightsage.core.settings import Settings
from lightsage.inputs.faults import Faults
from lightsage.inputs.launch import Launch
from lightsage.inputs.secrets import provider_secrets
from lightsage.models.event import phase_event
from lightsage.models.result import CANCELLED, Failure, Status
from lightsage.runner.attempt import Attempt
from lightsage.runner.context import JudgeContext, RunContext
from lightsage.runner.duty import CANCELLING, MAX_JUDGES, Duty
from lightsage.runner.housekeeping import outwait_last_runner, remove_unstarted, tidy_images
from lightsage.runner.plan import Plan, make_plan
from lightsage.runner.prepare import cached_image, has_own_image, make_image, use_kept_image
from lightsage.runner.shared_state import shared_state
from lightsage.store import Store
from lightsage.store.queue import HOST_LOST, Claim, Prepared, Queue
from lightsage.store.vault import Vault

_HEAR_SECONDS = 0.15
_HOST_LEFT = Failure(
    phase="runner",
    code="worker_stopped",
    message="The worker that held this run's before-run sandbox was stopped.",
)


class Shift(Duty):
    def __init__(self, run_id: str, settings: Settings, queue: Queue) -> None:
        super().__init__(run_id, Store(settings), Masker(provider_secrets(settings)))
        self._settings = settings
        self._queue = queue
        self._vault = Vault(settings)
        self._setting_up = threading.Lock()
        self._stack = ExitStack()
        self._clients = ExitStack()
        self._heard = 0.0
        self._context: JudgeContext | None = None
        self._hosting = False
        self.unfit = False
        """This worker cannot serve the run, and leaves it to others."""
        self.has_left = False
        self._jobs: set[str] = set()
        self._judging: set[str] = set()

    def start(self, claim: Claim, changed: Callable[[bool], None]) -> None:
        """`changed` is told True when its slot is free again, and False when it is all done."""
        self._jobs.add(claim.result_id)
        threading.Thread(target=self._work, args=(claim, changed), daemon=True).start()

    def _work(self, claim: Claim, changed: Callable[[bool], None]) -> None:
        begun, with_judge = False, not claim.attempt
        with ExitStack() as judging:
            with self._stopping_on_error():
                if claim.attempt and (context := self._sandboxes()) and self._may_go_on(context):
                    begun, (position, result) = True, claim.attempt
                    result.started_at = now()
                    Attempt(context, position, result).run()
                    self._heed(result)
                    with_judge = result.status == "running"
                if with_judge and (judge := self._judge_context()):
                    self._judging.add(claim.result_id)
                    self._journal.note(claim.result_id, [phase_event("judge")])
                    # The slot is kept until a judge is free, so that no backlog can build up.
                    judging.enter_context(self._judges)
                    judging.callback(self._hear, judge, claim.result_id)
            with self._stopping_on_error():
                if not self._journal.closed:
                    back = claim.result_id if claim.attempt and not begun else None
                    self._queue.release(self.run_id, back)
            changed(True)
        self._jobs.discard(claim.result_id)
        self._judging.discard(claim.result_id)
        self._close_clients()
        changed(False)

    def _hear(self, context: JudgeContext, result_id: str) -> None:
        with self._stopping_on_error():
            self._judge(context, result_id)

    def _judge_context(self) -> JudgeContext | None:
        with self._setting_up:
            if not self._context and self._plan:
                self._context = JudgeContext(self._plan, self._store, self._journal, self._cancel)
                self._clients.callback(self._context.models.close)
        return self._context

    @cached_property
    def _plan(self) -> Plan | None:
        """The server found it sound, so a fault now is this worker's: a key, or its engine."""
        sealed = self._queue.launch(self.run_id)
        try:
            launch = Launch.unsealed(sealed, self._vault, self.run_id)
            plan = make_plan(launch, self._settings, Faults())
        except LightsageError as error:
            if isinstance(error, StoreError) or not self._queue.colleagues():
                raise
            self.unfit = True
            self.note(f"A worker cannot take this run: {self._masker.text(error.message)}")
            return None
        self._masker = plan.masker
        if plan.docker:
            self._clients.callback(plan.docker.close)
        self._judges = threading.Semaphore(min(plan.request.concurrency, MAX_JUDGES))
        return plan

    def _sandboxes(self) -> RunContext | None:
        """The first attempt sets up, and the others wait for it. None if the run has stopped."""
        with self._setting_up:
            if not isinstance(self._context, RunContext) and not self._stopped and self._plan:
                while not (left := self._queue.begin_preparing(self.run_id)):
                    if self._cancel.wait(0.2):
                        return None
                with self._stopping_on_error():
                    left = self._prepare(self._plan, left)
                self._queue.end_preparing(self.run_id, left)
        return (
            self._context if isinstance(self._context, RunContext) and not self._stopped else None
        )

    def _prepare(self, plan: Plan, left: Prepared) -> Prepared:
        if self._queue.standing(self.run_id).stopped:  # The last one to prepare has failed.
            raise CancelledError
        image = cached_image(plan, self, left.versions, self._cancel)
        context = RunContext(plan, self._store, self._journal, image, self, self._cancel)
        self._clients.callback(context.models.close)
        self._stack.callback(tidy_images, context)
        if not plan.cluster:
            self._stack.callback(remove_unstarted, plan.engine, self.run_id, self._queue.colleagues)
        self._stack.enter_context(closing(context.backend))
        context.commit = left.commit
        context.models.warm_up()
        if left.handed_on is None:
            outwait_last_runner(context, self._queue.colleagues())
        if plan.cluster and left.handed_on and "@" in (left.image_id or ""):
            # Another worker has pushed it.
            context.options = replace(
                context.options, image=replace(image, reference=str(left.image_id))
            )
        elif has_own_image(plan) and not use_kept_image(context, self.run_id):
            make_image(context)
        own = context.options.image
        image_id = own.id if context.withheld else own.reference or own.id
        if left.image_id not in (None, image_id):
            self._store.lifecycle.record_rebuild(self.run_id)
        if left.handed_on is None:
            self._hosting = bool(plan.request.before_run or plan.request.after_run)
            if self._hosting:
                self._queue.host(self.run_id)
            self._stack.enter_context(shared_state(context, self._abort))
        else:
            context.handed_on = self._vault.open_json(left.handed_on, f"the run {self.run_id}")
            secrets = [(name, SecretStr(value)) for name, value in context.handed_on.items()]
            context.masker = Masker(secrets, plan.masker)
        self._context = context
        handed_on = self._vault.seal_json(context.handed_on)
        return left._replace(image_id=image_id, handed_on=handed_on)

    def _stop(self, rest: Status, cause: Failure) -> None:
        if not self._stopped or cause.code in HOST_LOST:
            self._queue.stop(self.run_id, rest, cause)
            super()._stop(rest, cause)

    def flush(self) -> None:
        with self._stopping_on_error():
            self._journal.flush()

    def abandon(self) -> None:
        """End its agents, and run their cleanup."""
        self._stopped = self._stopped or ("cancelled", CANCELLED)
        self._cancel.set()

    def is_over(self, *, draining: bool) -> bool:
        """Also hears what other processes have done to the run."""
        if (busy := self.is_busy) and time.monotonic() - self._heard < _HEAR_SECONDS:
            return False  # It is asked whenever an attempt of any run ends.
        self._heard, run = time.monotonic(), self._queue.standing(self.run_id)
        if run.cancelled and not self._cancel.is_set():
            self.note(CANCELLING)
            self.abandon()
        if run.host_lost:
            self.abandon()
        if self._context:
            refusal = run.project.refusal
            self._context.models.budget.learn(run.spent, refusal)
        if draining and self._hosting and run.has_work:
            self._queue.stop(self.run_id, "interrupted", _HOST_LEFT)
        more = run.has_work and not (draining or run.stopped or run.cancelled or self.takes_no_more)
        return not (busy or more or (self._hosting and run.others_busy))

    @property
    def takes_no_more(self) -> bool:
        return self.unfit or self.store_error is not None

    @property
    def is_busy(self) -> bool:
        # A cancelled run does not wait for a model; the evidence is stored.
        return bool(self._jobs - self._judging if self._cancel.is_set() else self._jobs)

    def close(self) -> None:
        with self._stopping_on_error():
            self._stack.close()
        self.flush()
        self._journal.closed = True
        self._close_clients()
        with self._stopping_on_error():
            if self.store_error and self._stopped:  # What it could not store, no other could.
                self._queue.stop(self.run_id, *self._stopped)
            self._queue.leave(self.run_id)
            self.has_left = True

    def _close_clients(self) -> None:
        """A judge may outlast a cancelled shift, and then does this itself."""
        if self._journal.closed and not self._jobs:
            with self._setting_up:
                self._clients.close()
