"""What a suite's run keeps beside its run and attempts: the record in its own protocol."""

from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, delete, insert, select, true, update

from lightsage.core.errors import LightsageError
from lightsage.core.ids import now, stamp
from lightsage.core.text import one_line
from lightsage.models.event import TRACE_TYPES, Event
from lightsage.models.result import ACTIVE, CANCELLED, Failure, Result
from lightsage.models.suite_runs import RunStatus, SuiteRun, SuiteRunSummary
from lightsage.models.suites import Json, RunResult
from lightsage.models.team import Project
from lightsage.models.verdict import Judgement
from lightsage.store.attempts import each_result, in_order, overwrite, read_results, save_result
from lightsage.store.database import Database, patient, storable
from lightsage.store.endings import WORKER_DIED, end_run
from lightsage.store.evidence import judgement_row
from lightsage.store.journal import Journal, event_row
from lightsage.store.projects import read_project
from lightsage.store.runs import is_active
from lightsage.store.tables import attempts, events, judgements, runs, suite_events, suite_runs

_HISTORY = 100
_LARGE = ("suite", "result", "detail")
_SUMMARY = select(
    *(column for column in suite_runs.c if column.name not in _LARGE),
    *runs.c["status", "error", "created_at", "completed_at"],
).join_from(runs, suite_runs)
_TRACE = insert(events).returning(events.c.id, sort_by_parameter_order=True)


class Ending(NamedTuple):
    result: RunResult | None
    error: Failure | None = None
    detail: str | None = None
    void: bool = False
    """No verdict of this run can be believed."""


class SuiteRuns:
    def __init__(self, database: Database, project: str) -> None:
        self._database = database
        self._project = project

    def history(self) -> list[SuiteRunSummary]:
        query = _SUMMARY.where(runs.c.project == self._project).order_by(runs.c.created_at.desc())
        with self._database.read() as connection:
            return [_summary(row) for row in connection.execute(query.limit(_HISTORY))]

    def summary(self, run_id: str) -> SuiteRunSummary:
        with self._database.read() as connection:
            return _summary(self._find(connection, run_id))

    def get(self, run_id: str) -> SuiteRun:
        with self._database.read() as connection:
            row = self._find(connection, run_id, *_LARGE)
            its = select(*suite_events.c["id", "event"]).filter_by(run_id=row.run_id)
            found = [
                dict(e) for e in connection.execute(its.order_by(suite_events.c.id)).mappings()
            ]
        return {
            **_summary(row),
            "errorDetail": row.detail,
            "request": row.request,
            "suite": row.suite,
            "result": row.result,
            "events": found,
        }

    def _find(self, connection: Connection, run_id: str, *more: str) -> Row[*tuple[Any, ...]]:
        query = _SUMMARY.add_columns(*(suite_runs.c[name] for name in more))
        query = query.where(runs.c.project == self._project).order_by(runs.c.created_at.desc())
        if run_id != "latest":
            query = query.where(runs.c.id == storable(run_id).lower())
        if not (row := connection.execute(query.limit(1)).first()):
            message = f"There is no suite run {one_line(run_id)!r}."
            raise LightsageError("not_found", message, "See `lightsage studio evals runs list`.")
        return row

    @patient
    def standing(self, run_id: str) -> tuple[bool, Project]:
        """Whether it is to stop, and what its project may spend."""
        with self._database.read() as connection:
            return not _is_wanted(connection, run_id), read_project(connection, self._project)

    @patient
    def begin(self, run_id: str) -> list[Result]:
        """Its attempts in order, or none if it was cancelled first."""
        with self._database.write() as connection:
            if not _is_wanted(connection, run_id):
                return []
            connection.execute(update(suite_runs).filter_by(run_id=run_id), {"started_at": now()})
            return read_results(connection, in_order(run_id, 0, 2**20))

    @patient
    def note(self, journal: Journal, progress: list[Json], begun: list[str]) -> None:
        with journal.write() as connection:
            if progress:
                rows = [{"run_id": journal.run_id, "event": event} for event in progress]
                connection.execute(insert(suite_events), rows)
            waiting = update(attempts).where(attempts.c.id.in_(begun)).filter_by(status="queued")
            values = {"status": "running", "detail": {"started_at": now().isoformat()}}
            connection.execute(waiting, values)

    @patient
    def save_case(
        self, journal: Journal, made: Result, trace: list[Event], heard: list[Judgement]
    ) -> None:
        """It replaces an earlier account of the case. Citations become the ids of its events."""
        run_id, result = journal.run_id, made.model_copy(deep=True)
        with journal.write() as connection:
            if not is_active(connection, run_id):
                return
            old = delete(events).filter_by(attempt_id=result.id)
            connection.execute(old.where(events.c.type.in_(TRACE_TYPES)))
            rows = [event_row(run_id, result.id, event) for event in trace]
            ids = dict(enumerate(connection.scalars(_TRACE, rows) if rows else (), 1))
            for judge in result.grader_results:
                cited = [each for verdict in judge.criteria_verdicts for each in verdict.citations]
                for each in cited:
                    each.event_id = ids.get(each.event_id or 0)
                if judge.blocker:
                    judge.blocker.event_id = ids.get(judge.blocker.event_id or 0)
            for judgement in heard:
                connection.execute(insert(judgements), judgement_row(result.id, judgement))
            connection.execute(update(attempts).filter_by(id=result.id), {"status": "running"})
            save_result(connection, run_id, result)

    @patient
    def finish(self, journal: Journal, ending: Ending) -> None:
        """A cancellation that was asked for first beats any result."""
        run_id = journal.run_id
        with journal.write() as connection:
            if ending.void and ending.error:
                for result in each_result(connection, run_id, true()):
                    if (was := result.status) == "completed":
                        result.grader_results = []
                        result.end("failed", ending.error)
                        overwrite(connection, result, was)
            values: Json = {"outcome": "error", "detail": ending.detail}
            if not _is_wanted(connection, run_id):
                values, ending = {"outcome": "cancelled"}, Ending(None, CANCELLED)
            elif final := ending.result:
                values = {"outcome": final["status"], "counts": final["counts"], "result": final}
            connection.execute(update(suite_runs).filter_by(run_id=run_id, outcome=None), values)
            cancelled = values["outcome"] == "cancelled"
            end_run(connection, run_id, "cancelled" if cancelled else "failed", ending.error)


def _is_wanted(connection: Connection, run_id: str) -> bool:
    query = select(runs.c.id).filter_by(id=run_id, cancel_requested=False)
    return connection.scalar(query.where(runs.c.status.in_(ACTIVE))) is not None


def note_cancel(connection: Connection, run_id: str) -> None:
    """One that has not begun ends at once."""
    active = select(runs.c.id).filter_by(id=run_id).where(runs.c.status.in_(ACTIVE))
    its = update(suite_runs).where(suite_runs.c.run_id.in_(active))
    connection.execute(its.filter_by(cancel_requested_at=None), {"cancel_requested_at": now()})
    if connection.execute(its.filter_by(started_at=None), {"outcome": "cancelled"}).rowcount:
        end_run(connection, run_id, "cancelled", CANCELLED)


def _summary(row: Row[*tuple[Any, ...]]) -> SuiteRunSummary:
    status: RunStatus = row.outcome or "error"
    error = row.error if row.outcome else row.error or WORKER_DIED.model_dump()
    if row.status in ACTIVE:
        status = "running" if row.started_at else "queued"
    return {
        "id": row.run_id,
        "targetId": row.target_id,
        "targetName": row.target_name,
        "environment": row.environment,
        "suiteId": row.request["suiteId"],
        "suiteName": row.suite_name,
        "suiteRevision": row.request["suiteRevision"],
        "status": status,
        "createdAt": stamp(row.created_at),
        "startedAt": row.started_at and stamp(row.started_at),
        "endedAt": row.completed_at and stamp(row.completed_at),
        "error": error["message"] if error and status == "error" else None,
        "errorCode": error["code"] if error and status == "error" else None,
        "cancelRequestedAt": row.cancel_requested_at and stamp(row.cancel_requested_at),
        "counts": row.counts,
        "judge": row.request["judge"] | {"location": row.request["grading"]},
    }
