"""A worker that takes attempts from the queue, for as long as it holds its lease."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from lightsage.core.errors import LeaseLostError, LightsageError, StoreError
from lightsage.core.ids import new_id
from lightsage.core.limits import raise_descriptor_limit
from lightsage.core.logging import log_exception, logger
from lightsage.core.settings import Settings
from lightsage.runner.cluster import connect
from lightsage.runner.duty import FLUSH_SECONDS
from lightsage.runner.shift import Shift
from lightsage.runner.suite_shift import SuiteShift
from lightsage.store import Store
from lightsage.store.database import Database
from lightsage.store.leases import LeaseWatch
from lightsage.store.queue import Queue
lazy from lightsage.backends.kubernetes.sweeping import sweep

_LOOK_SECONDS = 0.2
_SHUNNED_SECONDS = 60


class QueueWorker:
    def __init__(self, settings: Settings, slots: int) -> None:
        self.stops = 0
        """At 1 it drains. At 2 it gives up what it is doing."""
        self.database: Database | None = None
        self.pulse: Path | None = None
        """Touched while it turns, for a liveness probe."""
        self._settings = settings
        self._slots = slots

    def stop(self) -> None:
        """Safe in a signal handler."""
        self.stops += 1
        if self.stops > 1 and self.database:
            self.database.patience = 0

    def run(self) -> None:
        raise_descriptor_limit()
        while not self.stops:
            try:
                _Term(self, replace(self._settings, shared={}), self._slots).serve()
            except StoreError as error:
                logger().warning("lease_ended", cause=error.message)
                time.sleep(1)


class _Term:
    """The time under one lease. It has connections of its own, which write only under that."""

    def __init__(self, worker: QueueWorker, settings: Settings, slots: int) -> None:
        self._id = new_id("worker")
        self._worker = worker
        self._settings = settings
        self._database = worker.database = Store(settings).database
        self._queue = Queue(self._database, self._id)
        self._queue.join(slots, settings.lease_seconds)
        self._free = threading.Semaphore(slots)
        self._shifts: dict[str, Shift | SuiteShift] = {}
        self._closing: dict[str, tuple[Shift | SuiteShift, threading.Thread]] = {}
        self._shunned: dict[str, float] = {}
        self._changed = threading.Event()
        self._ended = threading.Event()
        logger().info("worker_started", worker=self._id, slots=slots)

    def serve(self) -> None:
        for duty in (self._keep_lease, self._watch_others, self._sweep_pods):
            threading.Thread(target=duty, daemon=True).start()
        try:
            self._work()
        finally:
            self._ended.set()
            with suppress(StoreError):
                self._queue.resign()
            self._abandon()
            self._database.close()
        logger().info("worker_stopped", worker=self._id)

    def _work(self) -> None:
        looked = 0.0
        while (self._shifts or self._closing or not self._worker.stops) and self._worker.stops < 2:
            if self._ended.is_set():
                raise LeaseLostError
            for shift in self._shifts.values():
                shift.flush()
            if self._changed.is_set() or time.monotonic() - looked > _LOOK_SECONDS:
                self._changed.clear()
                looked = time.monotonic()
                if self._worker.pulse:
                    self._worker.pulse.touch()
                self._take_work()
                self._close_shifts()
            self._changed.wait(FLUSH_SECONDS)

    def _keep_lease(self) -> None:
        while not self._ended.wait(min(self._settings.lease_seconds / 4, 1)):
            with surviving():  # Nobody counts an outage against us.
                try:
                    self._queue.beat()
                except LeaseLostError:
                    self._ended.set()

    def _watch_others(self) -> None:
        watch = LeaseWatch(self._database)
        while not self._ended.wait(1):
            watch_leases(watch)

    def _sweep_pods(self) -> None:
        """A worker that was killed with its whole machine leaves pods that have ended."""
        cluster = None
        while self._settings.backend == "kubernetes":
            with surviving():
                sweep(cluster := cluster or connect(self._settings))
            if self._ended.wait(self._settings.lease_seconds):
                return

    def _take_work(self) -> None:
        while not self._worker.stops and self._free.acquire(blocking=False):
            spent = (run_id for run_id, shift in self._shifts.items() if shift.takes_no_more)
            if not (claim := self._queue.claim({*self._closing, *self._shunned, *spent})):
                self._free.release()
                return
            if claim.run_id not in self._shifts:
                settings = self._settings.for_project(claim.project)
                kind = SuiteShift if claim.is_suite else Shift
                self._shifts[claim.run_id] = kind(claim.run_id, settings, self._queue)
            self._shifts[claim.run_id].start(claim, self._note_change)

    def _note_change(self, slot_is_free: bool) -> None:
        if slot_is_free:
            self._free.release()
        self._changed.set()

    def _close_shifts(self) -> None:
        now = time.monotonic()
        self._shunned = {run_id: end for run_id, end in self._shunned.items() if end > now}
        for run_id in [run_id for run_id, pair in self._closing.items() if not pair[1].is_alive()]:
            shift, _ = self._closing.pop(run_id)
            if not shift.has_left:  # Only the end of the lease can free its run now.
                raise shift.store_error or LeaseLostError()
            if shift.unfit:
                self._shunned[run_id] = now + _SHUNNED_SECONDS
        for run_id, shift in list(self._shifts.items()):
            if shift.is_over(draining=bool(self._worker.stops)):
                self._closing[run_id] = shift, threading.Thread(target=shift.close, daemon=True)
                self._closing[run_id][1].start()
                del self._shifts[run_id]

    def _abandon(self) -> None:
        """Its attempts count as interrupted from here, so their agents must not go on."""
        if self._worker.stops >= 2:
            return  # The process ends, and each container then cleans up by itself.
        for shift in self._shifts.values():
            shift.abandon()
        for shift in self._shifts.values():
            while shift.is_busy:
                time.sleep(FLUSH_SECONDS)
            shift.close()


@contextmanager
def surviving() -> Iterator[None]:
    """For one turn of a thread that nobody would start again."""
    try:
        yield
    except LightsageError:
        pass
    except Exception:
        log_exception("internal_error", str)


def watch_leases(watch: LeaseWatch) -> None:
    with surviving():
        for worker_id in watch.look():
            logger().warning("worker_given_up", worker=worker_id)
