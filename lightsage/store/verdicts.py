"""Sets a run's verdicts aside for new ones, and brings them back if none come."""

from typing import Any

from sqlalchemy import Connection, func, select, update

from lightsage.models.result import EarlierVerdict, Failure, Status, Usage
from lightsage.store.attempts import CAPTURED, each_result, overwrite
from lightsage.store.tables import attempts, judgements, runs

Ending = tuple[Status, Failure | None]


def set_aside(connection: Connection, run_id: str, fields: dict[str, Any], **more: Any) -> None:
    """`fields` go into the run's spec, and `more` into its columns."""
    query = select(*runs.c[("spec", "status", "error", *more)]).filter_by(id=run_id)
    undo = dict(connection.execute(query).mappings().one())
    undo["since"] = connection.scalar(select(func.max(judgements.c.id))) or 0
    values = {"spec": undo["spec"] | fields, "undo": undo, **more}
    connection.execute(update(runs).filter_by(id=run_id), values)
    for result in each_result(connection, run_id, CAPTURED):
        was = EarlierVerdict(**{n: getattr(result, n) for n in EarlierVerdict.model_fields})
        result.earlier_verdicts.append(was)
        result.grader_results, result.judge_usage = [], Usage()
        result.await_judge()
        overwrite(connection, result, was.status)


def settle(connection: Connection, run_id: str, ending: Ending) -> Ending:
    """For a run that is ending. One that was only judged again ends as it had before."""
    if not (undo := connection.scalar(select(runs.c.undo).filter_by(id=run_id))):
        return ending
    status, error, since = undo.pop("status"), undo.pop("error"), undo.pop("since")
    before: Ending = "failed" if status == "completed" else status, error and Failure(**error)
    heard = select(attempts.c.id).join(judgements).where(judgements.c.id > since)
    heard = heard.where(attempts.c.run_id == run_id, attempts.c.status == "completed")
    if connection.scalar(heard.limit(1)):
        connection.execute(update(runs).filter_by(id=run_id), {"undo": None})
        return ending if ending[1] else before
    cause = ending[1]
    for result in each_result(connection, run_id, CAPTURED):
        cause = cause or result.error
        earlier = result.earlier_verdicts.pop()
        overwrite(connection, result.model_copy(update=dict(earlier)), result.status)
    undo |= {"undo": None, "rejudge_error": cause and cause.model_dump()}
    connection.execute(update(runs).filter_by(id=run_id), undo)
    return before
