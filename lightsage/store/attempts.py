"""Attempts: the queue that workers claim from, and their results."""

from typing import Any

from sqlalchemy import ColumnElement, Connection, and_, bindparam, select, update

from lightsage.core.errors import LightsageError
from lightsage.core.ids import now
from lightsage.core.text import one_line
from lightsage.models.result import ACTIVE, Failure, Result, Status
from lightsage.store.database import Database
from lightsage.store.tables import attempts, prompts

_FIXED = ("id", "agent", "prompt_index", "repeat_index")
_NEXT = (
    select(attempts.c.id)
    .filter_by(run_id=bindparam("run"), status="queued", passed=None)
    .order_by(attempts.c.position)
    .limit(1)
)
_CLAIM = (
    update(attempts)
    .filter_by(id=_NEXT.scalar_subquery())
    .values(status="running")
    .returning(*attempts.c[_FIXED], attempts.c.position)
)
# A result that the run's end has settled is not written over by a thread that was too late.
_SAVE = update(attempts).where(
    attempts.c.id == bindparam("attempt"),
    (attempts.c.status == "running") | (attempts.c.status == bindparam("same")),
)


class Attempts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def claim(self, run_id: str) -> tuple[int, Result] | None:
        """Take the next queued attempt. Returns its position, and it without its prompt."""
        with self._database.write() as connection:
            row = connection.execute(_CLAIM, {"run": run_id}).first()
        if row is None:
            return None
        fixed = {name: getattr(row, name) for name in _FIXED}
        return row.position, Result(**fixed, prompt="", status="running", started_at=now())

    def get(self, result_id: str, run_id: str | None) -> Result:
        """One attempt, which must be of `run_id` if that is given."""
        where = attempts.c.id == one_line(result_id.encode(errors="replace").decode())
        if run_id:
            where &= attempts.c.run_id == run_id
        with self._database.read() as connection:
            found = read_results(connection, where)
        if not found:
            raise LightsageError(
                "not_found",
                f"There is no attempt {result_id!r} in {run_id or self._database.home}.",
                "`lightsage eval-runs retrieve --run-id ID --json` shows a run's attempts.",
            )
        return found[0]


def save_result(connection: Connection, result: Result) -> None:
    faults = [c for c in result.cleanup_output if c.status != "succeeded"]
    connection.execute(
        _SAVE,
        {
            "attempt": result.id,
            "same": result.status,
            "status": result.status,
            "passed": result.passed,
            "reason": next(iter(result.failure_reasons), None),
            "cleanup_fault": next((f"`{one_line(c.command)}` {c.ending}" for c in faults), None),
            "detail": result.model_dump(mode="json", exclude={*_FIXED, "prompt", "status"}),
        },
    )


def end_active(connection: Connection, run_id: str, status: Status, error: Failure) -> None:
    """Settle the attempts that have not ended, keeping whatever each has saved."""
    active = and_(attempts.c.run_id == run_id, attempts.c.status.in_(ACTIVE))
    for result in read_results(connection, active & attempts.c.detail.is_not(None)):
        result.end(status, error)
        save_result(connection, result)
    detail = {"error": error.model_dump(), "failure_reasons": [error.message]}
    connection.execute(
        update(attempts).where(active).values(status=status, reason=error.message, detail=detail)
    )


def in_order(run_id: str, offset: int, limit: int) -> ColumnElement[bool]:
    """A page of a run's attempts. Positions have no gaps, so no row is read to be skipped."""
    return and_(
        attempts.c.run_id == run_id, attempts.c.position.between(offset, offset + limit - 1)
    )


def read_results(connection: Connection, where: ColumnElement[bool]) -> list[Result]:
    rows = connection.execute(select(attempts).where(where).order_by(attempts.c.position)).all()
    if not rows:
        return []
    texts = read_prompts(connection, rows[0].run_id, {row.prompt_index for row in rows})
    results = []
    for row in rows:
        fields: dict[str, Any] = {name: getattr(row, name) for name in (*_FIXED, "status")}
        results.append(Result(**fields, **(row.detail or {}), prompt=texts[row.prompt_index]))
    return results


def read_prompts(connection: Connection, run_id: str, indexes: set[int]) -> dict[int, str]:
    """Read apart from their attempts, so that a long prompt is in memory once."""
    query = select(prompts.c.prompt_index, prompts.c.text).where(
        prompts.c.run_id == run_id, prompts.c.prompt_index.in_(indexes)
    )
    return {row.prompt_index: row.text for row in connection.execute(query)}
