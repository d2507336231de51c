"""The queue that workers share: whose turn it is, and what a worker owes each run."""

import time
from collections import Counter
from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import Connection, delete, func, insert, select, update

from lightsage.core.errors import LeaseLostError
from lightsage.models.result import ACTIVE, SHARED_STATE_LOST, Failure, Result, Status
from lightsage.models.team import Project
from lightsage.store.attempts import (
    CAPTURED,
    claim_next,
    each_result,
    end_running,
    overwrite,
    save_result,
)
from lightsage.store.database import Database, patient
from lightsage.store.endings import WORKER_DIED, end_if_idle, has
from lightsage.store.projects import read_project
from lightsage.store.spend import read_spend
from lightsage.store.tables import (
    attempts,
    events,
    projects,
    runs,
    shifts,
    suite_runs,
    tickets,
    workers,
)

_NOTICED_WITHIN = 5
HOST_LOST = (WORKER_DIED.code, SHARED_STATE_LOST)
_BUSY = select(func.coalesce(func.sum(shifts.c.busy), 0)).filter_by(run_id=runs.c.id)
_OF_THE_RUN = select(attempts.c.id).filter_by(run_id=runs.c.id)
_UNJUDGED = (attempts.c.status == "running") & attempts.c.worker_id.is_(None)
_OPEN = runs.c.stop.is_(None) & ~runs.c.cancel_requested
_WAITING = (
    select(
        *runs.c["id", "project", "concurrency"],
        projects.c.max_concurrency,
        suite_runs.c.target_id,
        _BUSY.scalar_subquery().label("busy"),
        (_OPEN & _OF_THE_RUN.filter_by(status="queued").exists()).label("queued"),
        (_OPEN & _OF_THE_RUN.where(_UNJUDGED).exists()).label("unjudged"),
    )
    .outerjoin(projects, projects.c.name == runs.c.project)
    .outerjoin(suite_runs, suite_runs.c.run_id == runs.c.id)
    .where(runs.c.status.in_(ACTIVE), runs.c.home_id.is_(None))
    .order_by("busy", runs.c.served_at, runs.c.created_at)
)


class Claim(NamedTuple):
    run_id: str
    project: str
    result_id: str
    attempt: tuple[int, Result] | None
    """None for one that needs only its judge."""
    is_suite: bool = False
    """Then the claim is of the whole run."""


class Standing(NamedTuple):
    cancelled: bool
    stopped: bool
    host_lost: bool
    has_work: bool
    others_busy: bool
    spent: float
    project: Project


class Prepared(NamedTuple):
    """What the workers that came before have left for the next."""

    handed_on: str | None
    image_id: str | None
    versions: dict[str, str]
    commit: str | None


def _next_run(connection: Connection, but: Collection[str]) -> Any:
    """The one with the least under way, so that a small run does not wait behind a large one."""
    waiting = connection.execute(_WAITING).all()
    by_project: Counter[str] = Counter()
    for run in waiting:
        by_project[run.project] += run.busy
    # An application takes one run at a time.
    occupied = {run.target_id for run in waiting if run.busy} - {None}
    for run in waiting:
        full = run.max_concurrency is not None and by_project[run.project] >= run.max_concurrency
        if (
            (run.queued or run.unjudged)
            and run.busy < run.concurrency
            and not (full or run.target_id in occupied)
            and run.id not in but
        ):
            return run
    return None


class Queue:
    """As one worker sees it."""

    def __init__(self, database: Database, worker_id: str) -> None:
        self._database = database
        self._id = worker_id

    @patient
    def join(self, slots: int, lease_seconds: int) -> None:
        row = {"id": self._id, "beat": 0, "slots": slots, "lease_seconds": lease_seconds}
        with self._database.write() as connection:
            connection.execute(insert(workers), row)
        self._database.lease = self._id

    def beat(self) -> None:
        count = update(workers).filter_by(id=self._id).values(beat=workers.c.beat + 1)
        with self._database.out_of_turn() as connection:
            if not connection.execute(count).rowcount:
                raise LeaseLostError

    @patient
    def resign(self) -> None:
        with self._database.write() as connection:
            give_up(connection, self._id)

    @patient
    def claim(self, but: Collection[str]) -> Claim | None:
        with self._database.read() as connection:
            if not _next_run(connection, but):
                return None
        with self._database.write() as connection:
            return self._take(connection, run) if (run := _next_run(connection, but)) else None

    def _take(self, connection: Connection, run: Any) -> Claim:
        if not self._change_shift(connection, run.id, busy=shifts.c.busy + 1):
            shift = {"busy": 1, "preparing": False, "hosting": False}
            connection.execute(insert(shifts), shift | {"run_id": run.id, "worker_id": self._id})
        serve = update(runs).filter_by(id=run.id).values(status="running", served_at=time.time())
        connection.execute(serve)
        if run.target_id:
            # Nobody may take it again, and this is how it ends unless we end it ourselves.
            _stop(connection, run.id, "interrupted", WORKER_DIED)
            return Claim(run.id, run.project, "", None, is_suite=True)
        if run.unjudged:
            first = select(attempts.c.id).filter_by(run_id=run.id).where(_UNJUDGED).limit(1)
            result_id = connection.execute(first).scalar_one()
            connection.execute(update(attempts).filter_by(id=result_id), {"worker_id": self._id})
            return Claim(run.id, run.project, result_id, None)
        attempt = claim_next(connection, run.id, self._id)
        assert attempt
        return Claim(run.id, run.project, attempt[1].id, attempt)

    def _change_shift(self, connection: Connection, run_id: str, **values: object) -> bool:
        ours = update(shifts).filter_by(run_id=run_id, worker_id=self._id)
        return bool(connection.execute(ours.values(**values)).rowcount)

    @patient
    def release(self, run_id: str, unbegun: str | None) -> None:
        """Frees a slot. An attempt that was `unbegun` goes back into the queue."""
        with self._database.write() as connection:
            self._change_shift(connection, run_id, busy=shifts.c.busy - 1)
            if unbegun:
                back = update(attempts).filter_by(id=unbegun, status="running")
                connection.execute(back, {"status": "queued", "worker_id": None, "detail": None})

    @patient
    def stop(self, run_id: str, status: Status, error: Failure) -> None:
        with self._database.write() as connection:
            _stop(connection, run_id, status, error)

    @patient
    def put_back(self, run_id: str) -> None:
        """A suite's run of which nothing has been sent."""
        with self._database.write() as connection:
            connection.execute(update(runs).filter_by(id=run_id), {"stop": None})

    @patient
    def leave(self, run_id: str) -> None:
        with self._database.write() as connection:
            _end_shift(connection, run_id, self._id)

    @patient
    def standing(self, run_id: str) -> Standing:
        query = select(*runs.c["project", "cancel_requested", "stop"]).filter_by(id=run_id)
        others = select(shifts.c.run_id).filter_by(run_id=run_id).where(shifts.c.busy > 0)
        with self._database.read() as connection:
            if not (run := connection.execute(query).first()):
                raise LeaseLostError  # Or our shift would have kept it from being deleted.
            return Standing(
                run.cancel_requested,
                stopped=run.stop is not None,
                host_lost=bool(run.stop) and run.stop["error"]["code"] in HOST_LOST,
                has_work=has(connection, run_id, "queued"),
                others_busy=connection.scalar(others.limit(1)) is not None,
                spent=sum(read_spend(connection, run_id).dollars.values()),
                project=read_project(connection, run.project),
            )

    @patient
    def colleagues(self) -> set[str]:
        with self._database.read() as connection:
            return set(connection.scalars(select(workers.c.id).where(workers.c.id != self._id)))

    @patient
    def launch(self, run_id: str) -> str:
        with self._database.read() as connection:
            return str(connection.scalar(select(tickets.c.launch).filter_by(run_id=run_id)))

    @patient
    def begin_preparing(self, run_id: str) -> Prepared | None:
        """One at a time, so that each can use the last one's work. None while another is at it."""
        with self._database.write() as connection:
            if connection.scalar(select(shifts.c.run_id).filter_by(run_id=run_id, preparing=True)):
                return None
            self._change_shift(connection, run_id, preparing=True)
            left = select(tickets.c.handed_on, *runs.c["image_id", "versions", "repository_commit"])
            left = left.join_from(tickets, runs).where(runs.c.id == run_id)
            return Prepared._make(connection.execute(left).one())

    @patient
    def host(self, run_id: str) -> None:
        with self._database.write() as connection:
            self._change_shift(connection, run_id, hosting=True)

    @patient
    def end_preparing(self, run_id: str, left: Prepared) -> None:
        with self._database.write() as connection:
            self._change_shift(connection, run_id, preparing=False)
            values = {"image_id": left.image_id, "versions": left.versions}
            connection.execute(update(runs).filter_by(id=run_id), values)
            ticket = update(tickets).filter_by(run_id=run_id)
            connection.execute(ticket, {"handed_on": left.handed_on})


def _stop(connection: Connection, run_id: str, status: Status, error: Failure) -> None:
    """No more attempts start. The first cause stands, unless a later one must end the rest too."""
    may = ~runs.c.cancel_requested if error.code in HOST_LOST else _OPEN
    first = update(runs).filter_by(id=run_id).where(may, runs.c.status.in_(ACTIVE))
    connection.execute(first, {"stop": {"status": status, "error": error.model_dump()}})


def _end_shift(connection: Connection, run_id: str, worker_id: str) -> None:
    """What it had begun is interrupted. What only lacks a verdict is left to another worker."""
    its = attempts.c.worker_id == worker_id
    end_running(connection, run_id, its & ~CAPTURED, "interrupted", WORKER_DIED)
    unjudged = update(attempts).filter_by(run_id=run_id, status="running").where(its)
    connection.execute(unjudged, {"worker_id": None})
    connection.execute(delete(shifts).filter_by(run_id=run_id, worker_id=worker_id))
    end_if_idle(connection, run_id)


def give_up(connection: Connection, worker_id: str) -> None:
    gone = delete(workers).filter_by(id=worker_id).returning(workers.c.lease_seconds)
    lease = connection.scalar(gone) or 0
    for shift in connection.execute(select(shifts).filter_by(worker_id=worker_id)).all():
        if shift.hosting:
            _stop(connection, shift.run_id, "interrupted", WORKER_DIED)
            _disown(connection, shift.run_id, time.time() - lease - _NOTICED_WITHIN)
        _end_shift(connection, shift.run_id, worker_id)


def _disown(connection: Connection, run_id: str, since: float) -> None:
    """A dead host's sandbox has cleared what attempts share, so none since then was fair."""
    late = select(events.c.attempt_id).filter_by(run_id=run_id, type="phase")
    late = late.where(events.c.time > since, events.c.message.not_in([b"judge", b"done"]))
    for result in each_result(connection, run_id, attempts.c.id.in_(late)):
        was, result.captured = result.status, False
        result.end("interrupted", WORKER_DIED)
        if was == "running":
            save_result(connection, run_id, result)
        else:
            overwrite(connection, result, was)
