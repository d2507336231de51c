"""Every change of a run's status. Its lock changes in the same transaction, so the two agree."""

from collections.abc import Callable
from itertools import product
from typing import Any, Literal, NamedTuple

from sqlalchemy import Connection, delete, insert, select, update

from lightsage.core.errors import LightsageError
from lightsage.core.ids import new_id, now
from lightsage.core.settings import Settings
from lightsage.core.text import plural
from lightsage.models.event import Event
from lightsage.models.result import ACTIVE, CommandResult, Failure, Result, Status
from lightsage.models.statistics import Scorecard
from lightsage.store import endings, verdicts
from lightsage.store.attempts import overwrite, read_results, requeue
from lightsage.store.database import Database, patient
from lightsage.store.journal import event_row
from lightsage.store.liveness import RunLock
from lightsage.store.runs import RunRecord, count_attempts, is_active, read_overview
from lightsage.store.saved import Draft, put
from lightsage.store.suite_runs import note_cancel
from lightsage.store.tables import attempts, events, prompts, run_tags, runs, suite_runs, tickets

Output = Literal["install_output", "before_run_output", "after_run_output"]
_RUNNER_DIED = Failure(
    phase="runner", code="runner_died", message="The runner's process ended before the run did."
)


class Ticket(NamedTuple):
    """With one, a run goes into the queue, and the caller is not its runner."""

    launch: str
    concurrency: int
    idempotency_key: str | None = None
    request_digest: str | None = None


class Lifecycle:
    """What starts a run returns the descriptor that shows its runner to be alive, if any."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._settings = settings

    def _lock(self, run_id: str) -> RunLock:
        return RunLock(self._database.home, run_id)

    def create(
        self,
        run_id: str,
        record: RunRecord,
        its_eval: str | Draft,
        baseline: Scorecard | None = None,
        ticket: Ticket | None = None,
        suite_run: dict[str, Any] | None = None,
    ) -> int | None:
        spec, project = dict(record.spec), self._settings.project
        tasks = [{"prompt_index": i, "prompt": p} for i, p in enumerate(spec.pop("prompts"))]
        # Repeat by repeat with agents interleaved, so an early stop hits every agent alike.
        order = product(range(spec["runs"]), range(len(tasks)), spec["agent"])
        planned = [
            {
                "id": new_id("result"),
                "position": position,
                "repeat_index": repeat,
                "prompt_index": prompt,
                "agent": agent,
            }
            for position, (repeat, prompt, agent) in enumerate(order)
        ]
        row = vars(record) | {"id": run_id, "spec": spec}
        row |= (
            {"baseline_id": baseline.run_id, "baseline": baseline.model_dump()} if baseline else {}
        )
        row |= {"status": "running", "cancel_requested": False, "image_rebuilt": False}
        row |= {"project": project, "concurrency": spec["concurrency"], "served_at": 0}
        if ticket:
            row |= {
                "idempotency_key": ticket.idempotency_key,
                "request_digest": ticket.request_digest,
            }
        row |= {"install_output": [], "before_run_output": [], "after_run_output": [], "spend": {}}
        key = ticket and ticket.idempotency_key
        twin = select(runs.c.id).filter_by(project=project, idempotency_key=key)
        with self._database.write() as connection:
            if key and connection.scalar(twin):
                return None
            eval_id = (
                its_eval if isinstance(its_eval, str) else put(connection, project, its_eval).id
            )
            connection.execute(insert(runs), row | {"eval_id": eval_id, "created_at": now()})
            connection.execute(insert(prompts).values(run_id=run_id), tasks)
            connection.execute(insert(attempts).values(run_id=run_id, status="queued"), planned)
            if suite_run:
                connection.execute(insert(suite_runs).values(run_id=run_id), suite_run)
            for tag in set(spec["tags"]):
                connection.execute(insert(run_tags), {"run_id": run_id, "tag": tag})
            return self._start(connection, run_id, "Started", ticket)

    def reopen(
        self,
        run_id: str,
        statuses: list[Status],
        max_cost: float | None,
        ticket: Ticket | None = None,
    ) -> int | None:
        """Queue the attempts with these statuses again, for a new runner."""
        with self._database.write() as connection:
            _must_have_ended(connection, run_id)
            requeue(connection, run_id, statuses)
            spec = connection.execute(select(runs.c.spec).filter_by(id=run_id)).scalar_one()
            _set(connection, run_id, spec=spec | {"max_cost": max_cost})
            return self._restart(connection, run_id, "Resumed", ticket)

    def reopen_for_judge(
        self, run_id: str, fields: dict[str, Any], ticket: Ticket | None, **columns: Any
    ) -> int | None:
        with self._database.write() as connection:
            _must_have_ended(connection, run_id)
            verdicts.set_aside(connection, run_id, fields, **columns)
            return self._restart(connection, run_id, "Judging", ticket)

    def amend(self, run_id: str, result_id: str, change: Callable[[Result], None]) -> Result:
        """Change the verdict of an attempt whose run has ended."""
        with self._database.write() as connection:
            _must_have_ended(connection, run_id)
            (result,) = read_results(connection, attempts.c.id == result_id)
            change(result)
            overwrite(connection, result, result.status)
            _set(connection, run_id, tally=count_attempts(connection, run_id), figures=None)
        return result

    def _restart(
        self, connection: Connection, run_id: str, verb: str, ticket: Ticket | None
    ) -> int | None:
        blank = dict.fromkeys(("error", "rejudge_error", "completed_at", "tally", "figures"))
        _set(connection, run_id, status="running", cancel_requested=False, **blank)
        return self._start(connection, run_id, verb, ticket)

    def _start(
        self, connection: Connection, run_id: str, verb: str, ticket: Ticket | None
    ) -> int | None:
        run = read_overview(connection, run_id)
        progress = run.progress
        left = progress.queued + progress.running
        rest = f", {progress.total - left:,} done before" if left < progress.total else ""
        event = Event(
            type="run_started",
            message=f"{verb} {run_id}: {plural(left, 'attempt')}{rest}.",
            data=run.model_dump(include={"progress", "summary"}),
        )
        connection.execute(insert(events), event_row(run_id, None, event))
        if ticket:
            connection.execute(insert(tickets), {"run_id": run_id, "launch": ticket.launch})
            _set(connection, run_id, status="queued", home_id=None, concurrency=ticket.concurrency)
            connection.execute(
                update(attempts).filter_by(run_id=run_id, status="running"), {"worker_id": None}
            )
            return None
        _set(connection, run_id, home_id=self._settings.home_id)
        return self._lock(run_id).acquire()

    @patient
    def record_output(self, run_id: str, which: Output, results: list[CommandResult]) -> None:
        with self._database.write() as connection:
            _set(connection, run_id, **{which: [result.model_dump() for result in results]})

    @patient
    def record_rebuild(self, run_id: str) -> None:
        with self._database.write() as connection:
            _set(connection, run_id, image_rebuilt=True)

    @patient
    def record_commit(self, run_id: str, commit: str) -> None:
        with self._database.write() as connection:
            _set(connection, run_id, repository_commit=commit)

    def request_cancel(self, run_id: str) -> None:
        with self._database.write() as connection:
            _set(connection, run_id, cancel_requested=True)  # A resume clears it.
            note_cancel(connection, run_id)
            endings.end_if_idle(connection, run_id)

    @patient
    def cancel_requested(self, run_id: str) -> bool:
        with self._database.read() as connection:
            return bool(connection.scalar(select(runs.c.cancel_requested).filter_by(id=run_id)))

    @patient
    def finish(self, run_id: str, rest: Status = "cancelled", error: Failure | None = None) -> None:
        """End the run. With an `error`, the attempts that have not ended become `rest`."""
        with self._database.write() as connection:
            self._finish(connection, run_id, rest, error)

    def _finish(
        self, connection: Connection, run_id: str, rest: Status, error: Failure | None
    ) -> None:
        endings.end_run(connection, run_id, rest, error)
        self._lock(run_id).discard()

    def active(self) -> list[str]:
        """The project's runs that have not ended, oldest first."""
        query = select(runs.c.id).where(runs.c.status.in_(ACTIVE)).order_by(runs.c.created_at)
        self.end_orphans()
        with self._database.read() as connection:
            return list(connection.scalars(query.filter_by(project=self._settings.project)))

    def end_orphans(self) -> None:
        """The runs whose runner was on this machine, and has died."""
        home = runs.c.home_id
        ours = home == self._settings.home_id if self._database.is_shared else home.is_not(None)
        query = select(runs.c.id).where(runs.c.status.in_(ACTIVE), ours)
        with self._database.read() as connection:
            found = list(connection.scalars(query))
        for run_id in [run_id for run_id in found if not self._lock(run_id).is_held()]:
            with self._database.write() as connection:
                # It may have been resumed meanwhile.
                still = connection.scalar(query.filter_by(id=run_id))
                if still and not self._lock(run_id).is_held():
                    self._finish(connection, run_id, "interrupted", _RUNNER_DIED)

    @patient
    def in_queue(self) -> list[str]:
        """In any project: the active runs that workers serve."""
        query = select(runs.c.id).where(runs.c.status.in_(ACTIVE)).filter_by(home_id=None)
        with self._database.read() as connection:
            return list(connection.scalars(query))

    def delete(self, run_id: str) -> None:
        with self._database.write() as connection:
            _must_have_ended(connection, run_id)
            connection.execute(delete(runs).filter_by(id=run_id))
        self._database.shrink()


def _set(connection: Connection, run_id: str, **values: object) -> None:
    connection.execute(update(runs).filter_by(id=run_id), values)


def _must_have_ended(connection: Connection, run_id: str) -> None:
    if is_active(connection, run_id):
        raise still_running(run_id)


def still_running(run_id: str) -> LightsageError:
    remedy = f"Wait for it, or stop it with `lightsage eval-runs cancel --run-id {run_id}`."
    return LightsageError("run_active", f"{run_id} is still running.", remedy)
