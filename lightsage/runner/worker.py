"""Works through one run: prepare, then attempts and judging in two pools of threads."""

import resource
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from queue import SimpleQueue

from lightsage.backends.base import SandboxOptions
from lightsage.backends.docker import DockerBackend
from lightsage.core.errors import StoreError
from lightsage.core.ids import new_id
from lightsage.models.result import Failure, Status
from lightsage.runner.attempt import Attempt
from lightsage.runner.context import Listener, RunContext
from lightsage.runner.endings import CANCELLED, STOPS_THE_RUN, failure_of
from lightsage.runner.plan import Plan
from lightsage.runner.prepare import cached_image, prepare, run_image_tag
from lightsage.store import Store
from lightsage.store.liveness import RunLock

LAST_CHANCE_SECONDS = 3
_MAX_JUDGES = 32


class Worker:
    """Making one readies the cached images and may raise; nothing is saved until `start`."""

    def __init__(self, plan: Plan, store: Store, listener: Listener) -> None:
        request = plan.request
        self.run_id = new_id("run")
        self.store_error: StoreError | None = None
        self._cancel = threading.Event()
        self._give_up_at = float("inf")
        self._done = threading.Event()
        self._stopped: tuple[Status, Failure] | None = None
        self._to_judge: SimpleQueue[str | None] = SimpleQueue()
        self._lock = RunLock(store.database.home, self.run_id)
        client = None
        if plan.endpoints or plan.judge:
            from lightsage.providers.http import new_client  # 100 ms that other runs are spared.

            client = new_client()
        image = cached_image(plan, listener)
        options = SandboxOptions(image, request.network, request.cpus, request.memory)
        self._backend = DockerBackend(plan.engine, self.run_id)
        self._context = RunContext(
            self.run_id, plan, store, self._backend, options, listener, self._cancel, client
        )

    def start(self) -> None:
        context = self._context
        _raise_descriptor_limit()
        self._lock.acquire()
        context.store.runs.create(self.run_id, context.plan.spec, context.plan.env_names)
        context.listener.run_started(self.run_id, context.plan.spec.attempt_count)
        threading.Thread(target=self._work, daemon=True).start()

    def wait(self, seconds: float) -> bool:
        return self._done.wait(seconds)

    def cancel(self) -> None:
        """End the agents, run cleanup, and start nothing more."""
        self._stopped = self._stopped or ("cancelled", CANCELLED)
        self._cancel.set()

    def hurry(self) -> None:
        """After `cancel`: remove the containers soon, even if cleanup has not finished."""
        self._give_up_at = min(self._give_up_at, time.monotonic() + LAST_CHANCE_SECONDS)

    def _work(self) -> None:
        with ExitStack() as stack:
            stack.callback(self._done.set)
            stack.callback(self._lock.release)
            with self._stopping_on_error(), closing(self._backend):
                self._join(self._threads(1, lambda: prepare(self._context, self._backend)))
                self._run_pools()
            with self._stopping_on_error():
                self._context.store.runs.finish(self.run_id, *self._stopped or ())
            if self._context.plan.request.repository or self._context.plan.request.clis:
                self._backend.remove_image(run_image_tag(self.run_id))

    def _run_pools(self) -> None:
        spec = self._context.plan.spec
        size = min(spec.concurrency, spec.attempt_count)
        judges = self._threads(min(size, _MAX_JUDGES) if spec.judges else 0, self._judge_attempts)
        self._join(self._threads(size, self._run_attempts))
        for _ in judges:
            self._to_judge.put(None)
        for judge in judges:
            # A cancelled run does not wait for a model; the evidence is stored.
            while judge.is_alive() and not self._cancel.is_set():
                judge.join(0.1)

    def _run_attempts(self) -> None:
        context = self._context
        agents = context.plan.agents
        while not self._stopped and (claimed := context.store.attempts.claim(self.run_id)):
            position, result = claimed
            Attempt(context, agents[position % len(agents)], result).run()
            if result.status == "running":
                context.listener.attempt_entered(result, "judge")
                self._to_judge.put(result.id)
                continue
            if result.error and result.error.code in STOPS_THE_RUN:
                self._stopped = self._stopped or ("cancelled", result.error)
            context.listener.attempt_ended(result)

    def _judge_attempts(self) -> None:
        from lightsage.runner.judge_step import judge_attempt  # It brings httpx with it.

        while (result_id := self._to_judge.get()) and not self._cancel.is_set():
            self._context.listener.attempt_ended(judge_attempt(self._context, result_id))

    def _threads(self, count: int, work: Callable[[], None]) -> list[threading.Thread]:
        # Daemons, since one that is stuck in a call to Docker or a model must not block exit.
        guarded = self._stopping_on_error()(work)
        threads = [threading.Thread(target=guarded, daemon=True) for _ in range(count)]
        for thread in threads:
            thread.start()
        return threads

    def _join(self, threads: list[threading.Thread]) -> None:
        for thread in threads:
            while thread.is_alive() and time.monotonic() < self._give_up_at:
                thread.join(0.1)
        if left := [thread for thread in threads if thread.is_alive()]:
            self._backend.close()
            deadline = time.monotonic() + LAST_CHANCE_SECONDS
            for thread in left:  # Each now sees its sandbox end, and saves what it has.
                thread.join(max(deadline - time.monotonic(), 0))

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
            failure = failure_of(error, self._cancel, self._context.plan.masker)
            self._stopped = self._stopped or ("failed", failure)


def _raise_descriptor_limit() -> None:
    """Each attempt holds a few, and macOS starts a process with 256."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 10_240 if hard == resource.RLIM_INFINITY else min(hard, 10_240)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
