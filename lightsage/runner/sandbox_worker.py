"""A worker that also runs attempts: it prepares once, then keeps a pool of sandboxes busy."""

import time
from contextlib import closing

from lightsage.backends.spare import Spare
from lightsage.core.limits import raise_descriptor_limit, share_one_heap
from lightsage.runner.attempt import Attempt
from lightsage.runner.context import RunContext
from lightsage.runner.housekeeping import outwait_last_runner, tidy_images
from lightsage.runner.plan import Plan
from lightsage.runner.prepare import has_own_image, make_image, run_image_tag, use_kept_image
from lightsage.runner.shared_state import shared_state
from lightsage.runner.worker import LAST_CHANCE_SECONDS, Job, Worker
from lightsage.store import Store


def start_worker(job: Job, plan: Plan, store: Store) -> Worker:
    return (SandboxWorker if job.image else Worker)(job, plan, store)


class SandboxWorker(Worker):
    def _carry_out(self) -> None:
        assert self._job.image
        raise_descriptor_limit()
        share_one_heap()
        self._context = RunContext(
            self._plan, self._store, self._journal, self._job.image, self, self._cancel
        )
        with closing(self._context.backend):
            self._run_pools(self._context, self._attend_sandboxes)
        tidy_images(self._context)

    def _attend_sandboxes(self, size: int) -> None:
        (thread,) = self._threads(1, lambda: self._run_sandboxes(size))
        while thread.is_alive() and time.monotonic() < self._give_up_at:
            thread.join(0.1)
        if thread.is_alive():
            self._context.backend.close()
            thread.join(LAST_CHANCE_SECONDS)  # Each attempt sees its sandbox end, and saves.

    def _run_sandboxes(self, size: int) -> None:
        if self._job.resumed:
            outwait_last_runner(self._context, set())
            self._context.backend.remove_all()
        if not self._store.attempts.having(self._job.run_id, "queued", limit=1):
            return
        if has_own_image(self._plan):
            self._prepare()
        with shared_state(self._context, self._abort):
            for thread in self._threads(size, self._run_attempts):
                thread.join()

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

    def _run_attempts(self) -> None:
        context, attempts = self._context, self._store.attempts

        def needs_another() -> bool:
            # A waiting pod would take an attempt's room.
            is_open = not (self._stopped or self._plan.cluster)
            return is_open and bool(attempts.having(self.run_id, "queued", limit=1))

        with closing(Spare(context.backend, needs_another)) as spare:
            while self._may_go_on(context) and (claimed := attempts.claim(self.run_id)):
                result = claimed[1]
                Attempt(context, *claimed, spare).run()
                if result.status == "running":
                    self._queue_for_judge(result.id)
                else:
                    self._heed(result)
