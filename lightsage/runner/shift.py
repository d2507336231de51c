"""One worker's part in a queued run."""

import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import cached_property

from pydantic import SecretStr

from lightsage.core.errors import CancelledError
from lightsage.core.ids import now
from lightsage.core.masking import Masker
from lightsage.core.settings import Settings
from lightsage.inputs.faults import Faults
from lightsage.inputs.launch import Launch
from lightsage.inputs.secrets import provider_secrets
from lightsage.models.event import phase_event
from lightsage.models.result import CANCELLED, Failure, Result, Status
from lightsage.runner.attempt import Attempt
from lightsage.runner.context import JudgeContext, RunContext
from lightsage.runner.duty import MAX_JUDGES, Duty
from lightsage.runner.housekeeping import tidy_images
from lightsage.runner.plan import Plan, make_plan
from lightsage.runner.prepare import cached_image, has_own_image, make_image, use_kept_image
from lightsage.runner.shared_state import shared_state
from lightsage.store import Store
from lightsage.store.queue import Claim, Prepared, Queue
from lightsage.store.vault import Vault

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
        self._judges = threading.Semaphore(MAX_JUDGES)
        self._stack = ExitStack()
        self._context: JudgeContext | None = None
        self._hosting = False
        self._jobs: set[str] = set()
        self._judging: set[str] = set()

    def start(self, claim: Claim, changed: Callable[[bool], None]) -> None:
        """`changed` is told True when its slot is free again, and False when it is all done."""
        self._jobs.add(claim.result_id)
        threading.Thread(target=self._work, args=(claim, changed), daemon=True).start()

    def _work(self, claim: Claim, changed: Callable[[bool], None]) -> None:
        result = None
        with self._stopping_on_error():
            if claim.attempt:
                result = self._attempt(*claim.attempt)
            else:
                self._hear(claim.result_id)
        with self._stopping_on_error():
            self._queue.release(
                self.run_id, claim.result_id if claim.attempt and not result else None
            )
        changed(True)
        if result and result.status == "running":
            with self._stopping_on_error():
                self._hear(result.id)
        self._jobs.discard(claim.result_id)
        changed(False)

    def _attempt(self, position: int, result: Result) -> Result | None:
        """None if it was not begun."""
        context = self._sandboxes()
        if not context or not self._may_go_on(context):
            return None
        result.started_at = now()
        Attempt(context, position, result).run()
        self._heed(result)
        return result

    def _hear(self, result_id: str) -> None:
        self._judging.add(result_id)
        self._journal.note(result_id, [phase_event("judge")])
        with self._setting_up:
            self._context = self._context or JudgeContext(
                self._plan, self._store, self._journal, self._cancel
            )
        with self._judges:
            if not self._cancel.is_set():
                self._judge(self._context, result_id)
        self._judging.discard(result_id)

    @cached_property
    def _plan(self) -> Plan:
        launch = Launch.unsealed(self._queue.launch(self.run_id), self._vault, self.run_id)
        plan = make_plan(launch, self._settings, Faults())
        self._masker = plan.masker
        return plan

    def _sandboxes(self) -> RunContext | None:
        """The first attempt sets up, and the others wait for it. None if the run has stopped."""
        with self._setting_up:
            if not isinstance(self._context, RunContext) and not self._stopped:
                while not (left := self._queue.begin_preparing(self.run_id)):
                    if self._cancel.wait(0.2):
                        return None
                with self._stopping_on_error():
                    left = self._prepare(left)
                self._queue.end_preparing(self.run_id, left)
        return (
            self._context if isinstance(self._context, RunContext) and not self._stopped else None
        )

    def _prepare(self, left: Prepared) -> Prepared:
        if self._queue.standing(self.run_id).stopped:  # The last one to prepare has failed.
            raise CancelledError
        plan = self._plan
        image = cached_image(plan, self, left.versions)
        context = RunContext(plan, self._store, self._journal, image, self, self._cancel)
        self._stack.callback(tidy_images, context)
        self._stack.enter_context(closing(context.backend))
        context.commit = left.commit
        if has_own_image(plan) and not use_kept_image(context, self.run_id):
            make_image(context)
        if left.image_id not in (None, context.options.image.id):
            self._store.lifecycle.record_rebuild(self.run_id)
        if left.handed_on is None:
            self._hosting = bool(plan.request.before_run or plan.request.after_run)
            if self._hosting:
                self._queue.host(self.run_id)
            self._stack.enter_context(shared_state(context))
        else:
            context.handed_on = self._vault.open_json(left.handed_on, f"the run {self.run_id}")
            secrets = [(name, SecretStr(value)) for name, value in context.handed_on.items()]
            context.masker = Masker(secrets, plan.masker)
        self._context = context
        handed_on = self._vault.seal_json(context.handed_on)
        return left._replace(image_id=context.options.image.id, handed_on=handed_on)

    def _stop(self, rest: Status, cause: Failure) -> None:
        if not self._stopped:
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
        busy, run = self.is_busy, self._queue.standing(self.run_id)
        if run.cancelled and not self._cancel.is_set():
            self.note("Cancelling on request: stopping agents and running cleanup.")
            self.abandon()
        if self._context:
            refusal = run.project.refusal if run.project.is_spent else None
            self._context.models.budget.learn(run.spent, refusal)
        if draining and self._hosting and run.has_work:
            self._queue.stop(self.run_id, "interrupted", _HOST_LEFT)
        more = run.has_work and not (draining or run.stopped or run.cancelled)
        return not (busy or more or (self._hosting and run.others_busy))

    @property
    def is_busy(self) -> bool:
        # A cancelled run does not wait for a model; the evidence is stored.
        return bool(self._jobs - self._judging if self._cancel.is_set() else self._jobs)

    def close(self) -> None:
        with self._stopping_on_error():
            self._stack.close()
        with self._stopping_on_error():
            self._journal.flush()
            self._queue.leave(self.run_id)
