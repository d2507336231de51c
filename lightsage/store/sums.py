"""A run's attempts, added up."""

from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Float, case, cast, func, select, update

from lightsage.models.analysis import Findings
from lightsage.models.request import Prompt
from lightsage.models.run import Group, Outline, Run
from lightsage.models.statistics import Scorecard
from lightsage.store.attempts import LABELLED, stored_prompt
from lightsage.store.database import Database
from lightsage.store.runs import read_overview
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
    return case((whole, cast(func.sum(attempts.c[name]).filter(done), Float)))


class Sums:
    def __init__(self, database: Database, project: str) -> None:
        self._database = database
        self._project = project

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
        query = select(runs.c.id).filter_by(project=self._project).join(attempts).where(LABELLED)
        with self._database.read() as connection:
            return list(connection.scalars(query.distinct()))

    def baseline(self, run_id: str) -> Scorecard:
        with self._database.read() as connection:
            stored = connection.scalar(select(runs.c.baseline).filter_by(id=run_id))
        return Scorecard.model_validate(stored)

    def findings(self, run_id: str) -> Findings | None:
        """If they were kept."""
        with self._database.read() as connection:
            kept = connection.scalar(select(runs.c.figures).filter_by(id=run_id)) or {}
        return Findings(**kept["findings"]) if "findings" in kept else None

    def keep(self, run: Run, findings: Findings | None = None) -> None:
        """Its figures, unless a verdict has changed since `run` was read."""
        figures = run.model_dump(mode="json", include={"statistics", "comparison"})
        figures |= {"findings": findings.model_dump(mode="json")} if findings else {}
        with self._database.write() as connection:
            current = read_overview(connection, run.id)
            if (current.completed_at, current.summary) == (run.completed_at, run.summary):
                connection.execute(update(runs).filter_by(id=run.id), {"figures": figures})

    def outlines(self, run_id: str, cell: tuple[int, str] | None, most: int) -> list[Outline]:
        """Those that went wrong come first."""
        query = select(*attempts.c[tuple(Outline.model_fields)]).filter_by(
            run_id=run_id, try_of=None
        )
        query = query.filter_by(prompt_index=cell[0], agent=cell[1]) if cell else query
        order = attempts.c.status != "running", attempts.c.reason.is_(None), attempts.c.position
        with self._database.read() as connection:
            rows = connection.execute(query.order_by(*order).limit(most)).mappings()
            return [Outline(**row) for row in rows]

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
