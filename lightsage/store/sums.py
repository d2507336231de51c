"""A run's attempts, added up."""

from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, case, func, select

from lightsage.models.request import Prompt
from lightsage.models.run import Group
from lightsage.models.statistics import Scorecard
from lightsage.store.attempts import LABELLED, stored_prompt
from lightsage.store.database import Database
from lightsage.store.tables import attempts, prompts, runs

MEASURES = ("latency_ms", "tool_calls", "input_tokens", "output_tokens", "cost_usd")


class CellSums(NamedTuple):
    """Of one prompt and agent."""

    prompt_index: int
    agent: str
    planned: int
    passed: int
    graded: int
    errors: int
    completed: int
    split: int
    labelled: int
    # Over the completed attempts, and None unless it is known of them all.
    latency_ms: float | None
    tool_calls: float | None
    input_tokens: float | None
    output_tokens: float | None
    cost_usd: float | None


def _count(where: ColumnElement[bool]) -> ColumnElement[int]:
    return func.count().filter(where)


def _total(name: str) -> ColumnElement[Any]:
    done = attempts.c.status == "completed"
    whole = _count(done & attempts.c[name].is_(None)) == 0
    return case((whole, func.sum(attempts.c[name]).filter(done)))


class Sums:
    def __init__(self, database: Database) -> None:
        self._database = database

    def cells(self, run_id: str) -> list[CellSums]:
        keys = attempts.c["prompt_index", "agent"]
        counts = (
            func.count(),
            _count(attempts.c.passed),
            func.count(attempts.c.passed),
            *(_count(attempts.c.status == status) for status in ("failed", "completed")),
            *map(_count, attempts.c["split", "labelled"]),
        )
        query = select(*keys, *counts, *map(_total, MEASURES)).filter_by(run_id=run_id, try_of=None)
        query = query.group_by(*keys).order_by(
            attempts.c.prompt_index, func.min(attempts.c.position)
        )
        with self._database.read() as connection:
            return list(map(CellSums._make, connection.execute(query).all()))

    def prompts(self, run_id: str, most: int) -> list[Prompt]:
        query = select(prompts.c.prompt).filter_by(run_id=run_id).order_by(prompts.c.prompt_index)
        with self._database.read() as connection:
            return list(map(stored_prompt, connection.scalars(query.limit(most))))

    def versions(self, run_id: str) -> dict[str, str]:
        """By agent."""
        query = select(*attempts.c["agent", "agent_version"]).filter_by(run_id=run_id).distinct()
        with self._database.read() as connection:
            return {row[0]: row[1] for row in connection.execute(query) if row[1]}

    def labelled_runs(self) -> list[str]:
        with self._database.read() as connection:
            return list(connection.scalars(select(attempts.c.run_id).where(LABELLED).distinct()))

    def baseline(self, run_id: str) -> Scorecard:
        with self._database.read() as connection:
            stored = connection.scalar(select(runs.c.baseline).filter_by(id=run_id))
        return Scorecard.model_validate(stored)

    def troubles(self, run_id: str) -> list[Group]:
        keys = attempts.c["prompt_index", "agent", "status", "passed", "reason", "cleanup_fault"]
        query = (
            select(*keys, func.count().label("count"), func.min(attempts.c.id).label("result_id"))
            .filter_by(run_id=run_id, try_of=None)
            .where(attempts.c.reason.is_not(None) | attempts.c.cleanup_fault.is_not(None))
            .group_by(*keys)
            .order_by(attempts.c.prompt_index, func.min(attempts.c.position))
        )
        with self._database.read() as connection:
            return [Group(**row) for row in connection.execute(query).mappings()]
