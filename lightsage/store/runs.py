"""Reading runs."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, Row, func, select

from lightsage.core.errors import LightsageError
from lightsage.models.base import Page
from lightsage.models.result import ACTIVE, Status
from lightsage.models.run import (
    Progress,
    Run,
    RunFilter,
    RunOverview,
    Spend,
    Summary,
)
from lightsage.models.saved import Kind
from lightsage.models.suite_runs import SUITE_PREFIX
from lightsage.store.attempts import in_order, read_results
from lightsage.store.database import Database, patient, storable
from lightsage.store.spend import read_spend
from lightsage.store.tables import attempts, prompts, run_tags, runs, saved

_DETAILS = ["install_output", "before_run_output", "after_run_output"]
_DETAILS += ["image_rebuilt", "repository_commit"]
_SHOWN = ["id", "eval_id", "configuration_id", "baseline_id", "status", "setup_only"]
_SHOWN += ["error", "rejudge_error", "created_at", "completed_at"]
_OVERVIEW = select(*runs.c[(*_SHOWN, "spec", "spend", "tally", "gate")])
_WHOLE = _OVERVIEW.add_columns(*runs.c[(*_DETAILS, "figures", "lenders")])
Tally = list[tuple[Status, bool | None, int]]


@dataclass
class RunRecord:
    """What a run keeps of its launch. It holds no secret."""

    spec: dict[str, Any]
    gate: float | None = None
    configuration_id: str | None = None
    setup_only: bool = False
    lenders: dict[str, list[str]] = field(default_factory=dict)
    """For a placeholder that a saved entry can fill: that entry's id, and its own name for it."""
    digests: dict[str, str] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    own_judge: bool = False
    """Its `openai:` judge is the user's own server."""
    confined: bool = False
    """A remote user started it."""


class Runs:
    def __init__(self, database: Database, project: str, place: str) -> None:
        self._database = database
        self._project = project
        self._place = place

    def resolve(self, run_id: str) -> str:
        query = select(runs.c.id).filter_by(project=self._project)
        query = query.order_by(runs.c.created_at.desc()).limit(1)
        if run_id != "latest":
            query = query.filter_by(id=storable(run_id))
        with self._database.read() as connection:
            found: str | None = connection.scalar(query)
        if found is None:
            raise _no_such_run(run_id, f" in {self._place}")
        return found

    def last_graded(self, eval_id: str | None, but: str) -> str:
        """The newest that has ended with some verdict, by preference of this eval."""
        graded = select(attempts.c.id).filter_by(run_id=runs.c.id, status="completed")
        graded = graded.where(attempts.c.passed.is_not(None))
        query = select(runs.c.id).where(runs.c.id != but, runs.c.completed_at.is_not(None))
        query = query.where(graded.exists(), runs.c.project == self._project)
        query = query.order_by(runs.c.created_at.desc()).limit(1)
        is_suite = (eval_id or "").startswith(SUITE_PREFIX)
        others = query.where(~runs.c.eval_id.startswith(SUITE_PREFIX))
        with self._database.read() as connection:
            found = connection.scalar(query.where(runs.c.eval_id == eval_id))
            if not found and not is_suite:
                found = connection.scalar(others)
        if found:
            return str(found)
        message = "--baseline latest: no earlier run has a verdict."
        remedy = "Run it once with " + ("no --baseline." if is_suite else "--without baseline.")
        raise LightsageError("not_found", message, remedy)

    def page(self, wanted: RunFilter, offset: int, limit: int) -> Page[RunOverview]:
        query = _OVERVIEW.order_by(runs.c.created_at.desc()).offset(offset).limit(limit + 1)
        query = query.where(runs.c.project == self._project)
        if wanted.eval_id:
            given = storable(wanted.eval_id)
            named = select(saved.c.id).filter_by(kind=Kind.EVAL.prefix, name=given)
            query = query.where((runs.c.eval_id == given) | runs.c.eval_id.in_(named))
        if wanted.statuses:
            query = query.where(runs.c.status.in_(wanted.statuses))
        for tag in wanted.tags:
            tagged = select(run_tags.c.run_id).filter_by(tag=storable(tag))
            query = query.where(runs.c.id.in_(tagged))
        with self._database.read() as connection:
            rows = connection.execute(query).all()
            data = [RunOverview(**_overview(connection, row)) for row in rows[:limit]]
        return Page[RunOverview](data=data, has_more=len(rows) > limit)

    def by_request(self, key: str) -> tuple[str, str] | None:
        """The run that this idempotency key started, and a digest of its request."""
        query = select(*runs.c["id", "request_digest"])
        with self._database.read() as connection:
            row = connection.execute(
                query.filter_by(project=self._project, idempotency_key=key)
            ).first()
        return (row.id, row.request_digest) if row else None

    @patient
    def find(self, run_id: str) -> RunOverview | None:
        """In any project."""
        with self._database.read() as connection:
            row = connection.execute(_OVERVIEW.filter_by(id=run_id)).first()
            return RunOverview(**_overview(connection, row)) if row else None

    @patient
    def get(self, run_id: str, offset: int, limit: int) -> Run:
        with self._database.read() as connection:
            if not (row := connection.execute(_WHOLE.filter_by(id=run_id)).first()):
                raise _no_such_run(run_id)
            overview = _overview(connection, row)
            results = read_results(connection, in_order(run_id, offset, limit))
        return Run(
            **overview,
            **{name: getattr(row, name) for name in _DETAILS},
            **{name: kept for name, kept in (row.figures or {}).items() if name != "findings"},
            placeholders=[n for n in row.spec["placeholders"] if n not in row.lenders],
            analysis=[],
            results=results,
            results_truncated=offset + len(results) < overview["attempt_count"],
        )

    @patient
    def spent(self, run_id: str) -> float:
        with self._database.read() as connection:
            return sum(read_spend(connection, run_id).dollars.values())

    @patient
    def record(self, run_id: str) -> RunRecord:
        columns = runs.c[tuple(RunRecord.__dataclass_fields__)]
        tasks = select(prompts.c.prompt).filter_by(run_id=run_id).order_by(prompts.c.prompt_index)
        with self._database.read() as connection:
            row = connection.execute(select(*columns).where(runs.c.id == run_id)).mappings().one()
            record = RunRecord(**row)
            record.spec["prompts"] = list(connection.scalars(tasks))
        return record


def _no_such_run(run_id: str, where: str = "") -> LightsageError:
    missing = "There are no runs" if run_id == "latest" else f"There is no run {run_id!r}"
    remedy = "`lightsage eval-runs list` shows the runs that there are."
    return LightsageError("not_found", f"{missing}{where}.", remedy)


def is_active(connection: Connection, run_id: str) -> bool:
    return connection.scalar(select(runs.c.status).filter_by(id=run_id)) in ACTIVE


def count_attempts(connection: Connection, run_id: str) -> Tally:
    keys = attempts.c["status", "passed"]
    query = select(*keys, func.count()).filter_by(run_id=run_id).group_by(*keys)
    rows = connection.execute(query.where(attempts.c.position.is_not(None)))
    return [(row[0], row[1], row[2]) for row in rows]


def read_overview(connection: Connection, run_id: str) -> RunOverview:
    if not (row := connection.execute(_OVERVIEW.filter_by(id=run_id)).first()):
        raise _no_such_run(run_id)
    return RunOverview(**_overview(connection, row))


def _overview(connection: Connection, row: Row[*tuple[Any, ...]]) -> dict[str, Any]:
    spec, spend = row.spec, Spend(**row.spend)
    statuses: Counter[str] = Counter()
    verdicts: Counter[bool | None] = Counter()
    for status, passed, count in row.tally or count_attempts(connection, row.id):
        statuses[status] += count
        verdicts[passed] += count
    total = statuses.total()
    ended = total - statuses["queued"] - statuses["running"]
    percent = min(1000 * ended // total / 10, 99.9) if row.status in ACTIVE else 100
    graded = verdicts[True] + verdicts[False]
    shown = (
        "agent",
        "persona",
        "judges",
        "judge_model",
        "checks",
        "tags",
        "vars",
        "runs",
        "environment",
    )
    return {
        **{name: spec[name] for name in shown},
        **{name: getattr(row, name) for name in _SHOWN},
        "stage": row.status,
        "eval_name": spec["name"],
        "max_cost": spec["max_cost"],
        "env_names": spec["env"] + spec["setup_env"],
        "prompt_count": total // (len(spec["agent"]) * spec["runs"]),
        "attempt_count": total,
        "min_pass_rate": row.gate,
        "progress": Progress(total=total, percent=percent, **statuses),
        "summary": Summary(
            passed=verdicts[True],
            graded=graded,
            planned=total,
            pass_rate=verdicts[True] / graded if graded else None,
            cost_usd=spend.cost("agent", "judge"),
            agent_cost_usd=spend.cost("agent"),
            judge_cost_usd=spend.cost("judge"),
        ),
    }
