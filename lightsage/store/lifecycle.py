"""Every change of a run's status. Its lock changes in the same transaction, so the two agree."""

from collections.abc import Callable
from itertools import product
from typing import Any, Literal

from sqlalchemy import Connection, delete, insert, select, update

from lightsage.core.errors import LightsageError
from lightsage.core.ids import new_id, now
from lightsage.core.text import plural
from lightsage.models.event import Event
from lightsage.models.result import ACTIVE, CommandResult, Failure, Result, Status
from lightsage.models.statistics import Scorecard
from lightsage.store import verdicts
from lightsage.store.attempts import end_active, overwrite, read_results, requeue
from lightsage.store.database import Database
from lightsage.store.journal import event_row
from lightsage.store.liveness import RunLock
from lightsage.store.runs import RunRecord, count_attempts, read_overview
from lightsage.store.saved import Draft, put
from lightsage.store.tables import attempts, events, prompts, run_tags, runs

Output = Literal["install_output", "before_run_output", "after_run_output"]
_RUNNER_DIED = Failure(
    phase="runner", code="runner_died", message="The runner's process ended before the run did."
)


class Lifecycle:
    def __init__(self, database: Database) -> None:
        self._database = database

    def _lock(self, run_id: str) -> RunLock:
        return RunLock(self._database.home, run_id)

    def create(
        self,
        run_id: str,
        record: RunRecord,
        its_eval: str | Draft,
        baseline: Scorecard | None = None,
    ) -> int:
        """Returns the descriptor that shows its runner to be alive."""
        spec = dict(record.spec)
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
        row |= {"install_output": [], "before_run_output": [], "after_run_output": [], "spend": {}}
        with self._database.write() as connection:
            eval_id = its_eval if isinstance(its_eval, str) else put(connection, its_eval).id
            connection.execute(insert(runs), row | {"eval_id": eval_id, "created_at": now()})
            connection.execute(insert(prompts).values(run_id=run_id), tasks)
            connection.execute(insert(attempts).values(run_id=run_id, status="queued"), planned)
            for tag in set(spec["tags"]):
                connection.execute(insert(run_tags), {"run_id": run_id, "tag": tag})
            return self._start(connection, run_id, "Started")

    def reopen(self, run_id: str, statuses: list[Status], max_cost: float | None) -> int:
        """Queue the attempts with these statuses again, for a new runner."""
        with self._database.write() as connection:
            _must_have_ended(connection, run_id)
            requeue(connection, run_id, statuses)
            spec = connection.execute(select(runs.c.spec).filter_by(id=run_id)).scalar_one()
            _set(connection, run_id, spec=spec | {"max_cost": max_cost})
            return self._restart(connection, run_id, "Resumed")

    def reopen_for_judge(self, run_id: str, fields: dict[str, Any], **columns: Any) -> int:
        with self._database.write() as connection:
            _must_have_ended(connection, run_id)
            verdicts.set_aside(connection, run_id, fields, **columns)
            return self._restart(connection, run_id, "Judging")

    def amend(self, run_id: str, result_id: str, change: Callable[[Result], None]) -> Result:
        """Change the verdict of an attempt whose run has ended."""
        with self._database.write() as connection:
            _must_have_ended(connection, run_id)
            (result,) = read_results(connection, attempts.c.id == result_id)
            change(result)
            overwrite(connection, result, result.status)
            _set(connection, run_id, tally=count_attempts(connection, run_id))
        return result

    def _restart(self, connection: Connection, run_id: str, verb: str) -> int:
        blank = dict.fromkeys(("error", "rejudge_error", "completed_at", "tally"))
        _set(connection, run_id, status="running", cancel_requested=False, **blank)
        return self._start(connection, run_id, verb)

    def _start(self, connection: Connection, run_id: str, verb: str) -> int:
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
        return self._lock(run_id).acquire()

    def record_output(self, run_id: str, which: Output, results: list[CommandResult]) -> None:
        with self._database.write() as connection:
            _set(connection, run_id, **{which: [result.model_dump() for result in results]})

    def record_rebuild(self, run_id: str) -> None:
        with self._database.write() as connection:
            _set(connection, run_id, image_rebuilt=True)

    def record_commit(self, run_id: str, commit: str) -> None:
        with self._database.write() as connection:
            _set(connection, run_id, repository_commit=commit)

    def request_cancel(self, run_id: str) -> None:
        with self._database.write() as connection:
            _set(connection, run_id, cancel_requested=True)  # A resume clears it.

    def cancel_requested(self, run_id: str) -> bool:
        with self._database.read() as connection:
            return bool(connection.scalar(select(runs.c.cancel_requested).filter_by(id=run_id)))

    def finish(self, run_id: str, rest: Status = "cancelled", error: Failure | None = None) -> None:
        """End the run. With an `error`, the attempts that have not ended become `rest`."""
        with self._database.write() as connection:
            self._finish(connection, run_id, rest, error)

    def _finish(
        self, connection: Connection, run_id: str, rest: Status, error: Failure | None
    ) -> None:
        if _status(connection, run_id) not in ACTIVE:
            return
        rest, error = verdicts.settle(connection, run_id, (rest, error))
        if error:
            end_active(connection, run_id, rest, error)
        tally = count_attempts(connection, run_id)
        present = {status for status, _, _ in tally}
        status: Status = "completed" if "completed" in present else "failed"
        if error and rest in present and rest != "failed":
            status = rest
        kept = error.model_dump() if error and (status != "completed" or rest == "failed") else None
        _set(connection, run_id, status=status, error=kept, completed_at=now(), tally=tally)
        data = read_overview(connection, run_id).model_dump(mode="json")
        event = Event(type="run_ended", message=status, data=data)
        connection.execute(insert(events), event_row(run_id, None, event))
        self._lock(run_id).discard()

    def active(self) -> list[str]:
        """The runs that have a runner, oldest first. Any whose runner died is ended here."""
        query = select(runs.c.id).where(runs.c.status.in_(ACTIVE)).order_by(runs.c.created_at)
        with self._database.read() as connection:
            found = list(connection.scalars(query))
        for run_id in [run_id for run_id in found if not self._lock(run_id).is_held()]:
            with self._database.write() as connection:
                if not self._lock(run_id).is_held():  # It may have been resumed meanwhile.
                    self._finish(connection, run_id, "interrupted", _RUNNER_DIED)
                    found.remove(run_id)
        return found

    def delete(self, run_id: str) -> None:
        with self._database.write() as connection:
            _must_have_ended(connection, run_id)
            connection.execute(delete(runs).filter_by(id=run_id))
        self._database.shrink()


def _status(connection: Connection, run_id: str) -> Status | None:
    status: Status | None = connection.scalar(select(runs.c.status).filter_by(id=run_id))
    return status


def _set(connection: Connection, run_id: str, **values: object) -> None:
    connection.execute(update(runs).filter_by(id=run_id), values)


def _must_have_ended(connection: Connection, run_id: str) -> None:
    if _status(connection, run_id) in ACTIVE:
        raise still_running(run_id)


def still_running(run_id: str) -> LightsageError:
    remedy = f"Wait for it, or stop it with `lightsage eval-runs cancel --run-id {run_id}`."
    return LightsageError("run_active", f"{run_id} is still running.", remedy)
