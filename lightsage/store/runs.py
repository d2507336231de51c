"""Runs: creating, ending and reading them."""

from collections import Counter
from datetime import UTC
from itertools import product
from typing import Any

from sqlalchemy import Connection, Row, func, insert, select, update

from lightsage.core.errors import LightsageError
from lightsage.core.ids import new_id, now
from lightsage.core.text import one_line
from lightsage.models.base import Page
from lightsage.models.request import EvalSpec
from lightsage.models.result import ACTIVE, CommandResult, Failure, Status
from lightsage.models.run import Group, Matrix, Progress, Run, RunOverview, Summary
from lightsage.store.attempts import end_active, in_order, read_results
from lightsage.store.database import Database
from lightsage.store.liveness import RunLock
from lightsage.store.tables import attempts, evals, prompts, runs

_RUNNER_DIED = Failure(
    phase="runner", code="runner_died", message="The runner's process ended before the run did."
)


class Runs:
    def __init__(self, database: Database) -> None:
        self._database = database

    def create(self, run_id: str, spec: EvalSpec, env_names: list[str]) -> None:
        eval_id, created = new_id("eval"), now()
        document = spec.model_dump(mode="json")
        # Repeat by repeat with agents interleaved, so an early stop hits every agent alike.
        order = product(range(spec.runs), range(len(spec.prompts)), spec.agent)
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
        with self._database.write() as connection:
            connection.execute(
                insert(evals).values(id=eval_id, name=spec.name, spec=document, created_at=created)
            )
            connection.execute(
                insert(runs).values(
                    id=run_id,
                    eval_id=eval_id,
                    status="running",
                    spec={**document, "prompts": []},
                    env_names=env_names,
                    install_output=[],
                    created_at=created,
                )
            )
            connection.execute(
                insert(prompts).values(run_id=run_id),
                [{"prompt_index": index, "text": text} for index, text in enumerate(spec.prompts)],
            )
            connection.execute(insert(attempts).values(run_id=run_id, status="queued"), planned)

    def record_installs(self, run_id: str, results: list[CommandResult]) -> None:
        output = [result.model_dump() for result in results]
        with self._database.write() as connection:
            connection.execute(update(runs).filter_by(id=run_id).values(install_output=output))

    def finish(self, run_id: str, rest: Status = "cancelled", error: Failure | None = None) -> None:
        """End the run. With an `error`, the attempts that have not ended become `rest`."""
        with self._database.write() as connection:
            if connection.scalar(select(runs.c.status).filter_by(id=run_id)) not in ACTIVE:
                return
            if error:
                end_active(connection, run_id, rest, error)
            tally = _tally(connection, run_id)[0]
            status: Status = "completed" if tally["completed"] else "failed"
            if error and (tally[rest] or rest == "interrupted") and rest != "failed":
                status = rest
            connection.execute(
                update(runs)
                .filter_by(id=run_id)
                .values(
                    status=status,
                    error=error.model_dump() if error and status != "completed" else None,
                    completed_at=now(),
                )
            )

    def notice_dead_runners(self) -> None:
        with self._database.read() as connection:
            active = connection.scalars(select(runs.c.id).where(runs.c.status.in_(ACTIVE))).all()
        for run_id in active:
            if not (lock := RunLock(self._database.home, run_id)).is_held():
                self.finish(run_id, "interrupted", _RUNNER_DIED)
                lock.discard()

    def resolve(self, run_id: str) -> str:
        query = select(runs.c.id).order_by(runs.c.created_at.desc()).limit(1)
        if run_id != "latest":
            query = query.filter_by(id=one_line(run_id.encode(errors="replace").decode()))
        with self._database.read() as connection:
            found: str | None = connection.scalar(query)
        if found is None:
            missing = "There are no runs" if run_id == "latest" else f"There is no run {run_id!r}"
            raise LightsageError(
                "not_found",
                f"{missing} in {self._database.home}.",
                "`lightsage eval-runs list` shows the runs that there are.",
            )
        return found

    def page(self, offset: int, limit: int) -> Page[RunOverview]:
        columns = [column for column in runs.c if column.name != "install_output"]
        query = select(*columns).order_by(runs.c.created_at.desc()).offset(offset).limit(limit + 1)
        with self._database.read() as connection:
            rows = connection.execute(query).all()
            data = [RunOverview(**_overview(connection, row)) for row in rows[:limit]]
        return Page[RunOverview](data=data, has_more=len(rows) > limit)

    def get(self, run_id: str, offset: int, limit: int) -> Run:
        with self._database.read() as connection:
            row = connection.execute(select(runs).filter_by(id=run_id)).one()
            overview = _overview(connection, row)
            results = read_results(connection, in_order(run_id, offset, limit))
        return Run(
            **overview,
            install_output=row.install_output,
            results=results,
            results_truncated=offset + len(results) < overview["attempt_count"],
        )

    def matrix(self, run_id: str) -> Matrix:
        keys = attempts.c["prompt_index", "agent", "status", "passed", "reason", "cleanup_fault"]
        groups = (
            select(*keys, func.count().label("count"), func.min(attempts.c.id).label("result_id"))
            .filter_by(run_id=run_id)
            .group_by(*keys)
            .order_by(attempts.c.prompt_index, func.min(attempts.c.position))
        )
        texts = select(prompts.c.text).filter_by(run_id=run_id).order_by(prompts.c.prompt_index)
        with self._database.read() as connection:
            return Matrix(
                prompts=[one_line(text, 200) for text in connection.scalars(texts)],
                groups=[Group(**row) for row in connection.execute(groups).mappings()],
            )


def _tally(connection: Connection, run_id: str) -> tuple[Counter[str], Counter[bool | None]]:
    keys = attempts.c["status", "passed"]
    statuses: Counter[str] = Counter()
    verdicts: Counter[bool | None] = Counter()
    query = select(*keys, func.count().label("attempts")).filter_by(run_id=run_id).group_by(*keys)
    for row in connection.execute(query):
        statuses[row.status] += row.attempts
        verdicts[row.passed] += row.attempts
    return statuses, verdicts


def _overview(connection: Connection, row: Row[*tuple[Any, ...]]) -> dict[str, Any]:
    spec = EvalSpec.model_construct(**row.spec)
    statuses, verdicts = _tally(connection, row.id)
    total = statuses.total()
    ended = total - statuses["queued"] - statuses["running"]
    percent = min(1000 * ended // total / 10, 99.9) if row.status in ACTIVE else 100
    graded = verdicts[True] + verdicts[False]
    shown = ("agent", "persona", "judges", "judge_model", "checks", "tags", "vars", "runs")
    return {
        **{name: getattr(spec, name) for name in shown},
        **{name: getattr(row, name) for name in ("id", "eval_id", "status", "error", "env_names")},
        "eval_name": spec.name,
        "prompt_count": total // (len(spec.agent) * spec.runs),
        "attempt_count": total,
        "min_pass_rate": spec.gate,
        "created_at": row.created_at.replace(tzinfo=UTC),
        "completed_at": row.completed_at and row.completed_at.replace(tzinfo=UTC),
        "progress": Progress(total=total, percent=percent, **statuses),
        "summary": Summary(
            passed=verdicts[True],
            graded=graded,
            planned=total,
            pass_rate=verdicts[True] / graded if graded else None,
        ),
    }
