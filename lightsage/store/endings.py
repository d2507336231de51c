"""How a run ends."""

from sqlalchemy import Connection, delete, insert, select, update

from lightsage.core.ids import now
from lightsage.models.event import Event
from lightsage.models.result import ACTIVE, CANCELLED, Failure, Status
from lightsage.store import verdicts
from lightsage.store.attempts import end_active
from lightsage.store.journal import event_row
from lightsage.store.runs import count_attempts, is_active, read_overview
from lightsage.store.tables import attempts, events, runs, shifts, tickets

WORKER_DIED = Failure(
    phase="runner", code="runner_died", message="A worker stopped answering before it was done."
)


def end_run(connection: Connection, run_id: str, rest: Status, error: Failure | None) -> None:
    """With an `error`, the attempts that have not ended become `rest`."""
    if not is_active(connection, run_id):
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
    values = {"status": status, "error": kept, "completed_at": now(), "tally": tally}
    connection.execute(update(runs).filter_by(id=run_id), values | {"stop": None})
    connection.execute(delete(tickets).filter_by(run_id=run_id))
    data = read_overview(connection, run_id).model_dump(mode="json")
    event = Event(type="run_ended", message=status, data=data)
    connection.execute(insert(events), event_row(run_id, None, event))


def end_if_idle(connection: Connection, run_id: str) -> None:
    """A queued run ends once no worker has a part in it, and none is going to."""
    query = select(*runs.c["stop", "cancel_requested", "undo"]).filter_by(id=run_id, home_id=None)
    run = connection.execute(query).first()
    if not run or connection.scalar(select(shifts.c.run_id).filter_by(run_id=run_id).limit(1)):
        return
    if run.stop:
        end_run(connection, run_id, run.stop["status"], Failure(**run.stop["error"]))
    elif run.cancel_requested:
        end_run(connection, run_id, "cancelled", CANCELLED)
    elif not has(connection, run_id, *ACTIVE):
        lost = not run.undo and has(connection, run_id, "interrupted")
        end_run(connection, run_id, "interrupted", WORKER_DIED if lost else None)


def has(connection: Connection, run_id: str, *statuses: Status) -> bool:
    query = select(attempts.c.id).filter_by(run_id=run_id, try_of=None).limit(1)
    return connection.scalar(query.where(attempts.c.status.in_(statuses))) is not None
