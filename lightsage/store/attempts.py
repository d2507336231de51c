"""Attempts: the queue that workers claim from, and their results."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    and_,
    bindparam,
    insert,
    literal,
    select,
    true,
    update,
)

from lightsage.core.errors import LightsageError
from lightsage.core.ids import new_id, now
from lightsage.core.text import one_line
from lightsage.models.event import Event
from lightsage.models.request import Prompt
from lightsage.models.result import EarlierTry, Failure, Result, Status, Usage
from lightsage.store.database import Database, patient, storable
from lightsage.store.journal import event_row
from lightsage.store.tables import attempts, events, file_chunks, judgements, prompts, runs

_FIXED = ("id", "agent", "prompt_index", "repeat_index")
_NOT_IN_DETAIL = {*_FIXED, "prompt", "prompt_id", "status", "output", "earlier_tries"}
_COPIED = ("passed", "captured", "agent_version", "latency_ms", "tool_calls")
_MEASURED = ("started_at", "completed_at", "usage", "judge_usage")
_BLANK = {"id": "", "agent": "", "prompt": "", "prompt_index": 0, "repeat_index": 0}
_BLANK["status"] = "completed"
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
CAPTURED = attempts.c.captured.is_(True)
UNSUCCESSFUL = attempts.c.passed.is_(False) | (attempts.c.status == "failed")
LABELLED = attempts.c.labelled.is_(True)
_BATCH = 50
_SAVE = update(attempts).filter_by(id=bindparam("attempt"), status=bindparam("was"))


class Attempts:
    def __init__(self, database: Database, project: str, place: str) -> None:
        self._database = database
        self._project = project
        self._place = place

    @patient
    def claim(self, run_id: str) -> tuple[int, Result] | None:
        """Take the next queued attempt. Returns its position, and it without its prompt."""
        with self._database.write() as connection:
            return claim_next(connection, run_id, None)

    @patient
    def fail_queued(self, run_id: str, agent: str, error: Failure) -> int:
        with self._database.write() as connection:
            return _end_queued(connection, run_id, attempts.c.agent == agent, "failed", error)

    def recent(self, eval_id: str, agent: str) -> list[Result]:
        """The last completed attempts of this agent on this eval, with their times and usage."""
        query = select(attempts.c.detail).join(runs, runs.c.id == attempts.c.run_id)
        query = query.where(runs.c.eval_id == eval_id, attempts.c.agent == agent)
        query = query.where(attempts.c.status == "completed").order_by(runs.c.created_at.desc())
        with self._database.read() as connection:
            measured = (
                {n: row[n] for n in _MEASURED} for row in connection.scalars(query.limit(200))
            )
            return [Result.model_validate(_BLANK | row) for row in measured]

    @patient
    def having(self, run_id: str, status: Status, limit: int | None = None) -> list[str]:
        query = select(attempts.c.id).filter_by(run_id=run_id, status=status).limit(limit)
        with self._database.read() as connection:
            return list(connection.scalars(query))

    @patient
    def any_captured(self, run_id: str) -> bool:
        query = select(attempts.c.id).filter_by(run_id=run_id, try_of=None).limit(1)
        with self._database.read() as connection:
            return connection.scalar(query.where(CAPTURED)) is not None

    def needs_a_sandbox(self, run_id: str, statuses: list[Status]) -> bool:
        """Whether one with such a status lacks more than its verdict."""
        query = select(attempts.c.id).filter_by(run_id=run_id, try_of=None).limit(1)
        with self._database.read() as connection:
            return bool(connection.scalar(query.where(attempts.c.status.in_(statuses), ~CAPTURED)))

    def all(self, run_id: str, which: ColumnElement[bool] | None = None) -> Iterator[Result]:
        """By prompt, agent and repeat. They are read a few at a time."""
        query = select(attempts.c.id).filter_by(run_id=run_id, try_of=None)
        query = query.where(true() if which is None else which)
        query = query.order_by(*attempts.c["prompt_index", "agent", "repeat_index"])
        with self._database.read() as connection:
            ids = connection.scalars(query).all()
            for start in range(0, len(ids), _BATCH):
                batch = ids[start : start + _BATCH]
                found = {r.id: r for r in read_results(connection, attempts.c.id.in_(batch))}
                yield from (found[result_id] for result_id in batch)

    def run_of(self, result_id: str) -> str:
        """Of one that `get` has found."""
        query = select(attempts.c.run_id).filter_by(id=result_id)
        with self._database.read() as connection:
            return str(connection.scalar(query))

    @patient
    def get(self, result_id: str, run_id: str | None) -> Result:
        """One attempt, which must be of `run_id` if that is given."""
        where = attempts.c.id == storable(result_id)
        where &= select(runs.c.id).filter_by(id=attempts.c.run_id, project=self._project).exists()
        if run_id:
            where &= attempts.c.run_id == run_id
        with self._database.read() as connection:
            found = read_results(connection, where)
        if not found:
            raise LightsageError(
                "not_found",
                f"There is no attempt {result_id!r} in {run_id or self._place}.",
                "`lightsage eval-runs retrieve --run-id ID --json` shows a run's attempts.",
            )
        return found[0]


def claim_next(
    connection: Connection, run_id: str, worker_id: str | None
) -> tuple[int, Result] | None:
    started = now()
    values = {"run": run_id, "worker_id": worker_id, "detail": {"started_at": started.isoformat()}}
    if not (row := connection.execute(_CLAIM, values).first()):
        return None
    fixed = {name: getattr(row, name) for name in _FIXED}
    return row.position, Result(**fixed, prompt="", status="running", started_at=started)


def save_result(connection: Connection, run_id: str, result: Result) -> None:
    """Its `result` event is written with its ending, so that there is exactly one."""
    if not overwrite(connection, result, "running"):
        # Cleanup adds to an ended result, but a late thread cannot change how it ended.
        overwrite(connection, result, result.status)
    elif result.status != "running":
        connection.execute(insert(events), event_row(run_id, result.id, _result_event(result)))


def overwrite(connection: Connection, result: Result, was: Status) -> bool:
    """Only if its stored status is `was`."""
    values = {"attempt": result.id, "was": was, "status": result.status, **_columns(result)}
    return bool(connection.execute(_SAVE, values).rowcount)


def _columns(result: Result) -> dict[str, Any]:
    faults = [c for c in result.cleanup_output if c.status != "succeeded"]
    return {
        **{n: getattr(result, n) for n in _COPIED},
        **{n: getattr(result.usage, n) for n in ("input_tokens", "output_tokens", "cost_usd")},
        "split": bool(result.disagreements),
        "labelled": result.label is not None,
        "reason": next(iter(result.failure_reasons), None),
        "cleanup_fault": next((f"`{one_line(c.command)}` {c.ending}" for c in faults), None),
        "detail": result.model_dump(mode="json", exclude=_NOT_IN_DETAIL),
        "output": None if result.output is None else result.output.encode(),
    }


def _result_event(result: Result) -> Event:
    data = result.model_dump(mode="json", include={"status", "passed", "score", "error"})
    began, ended = result.started_at, result.completed_at
    data["seconds"] = (ended - began).total_seconds() if began and ended else None
    return Event(type="result", message=next(iter(result.failure_reasons), ""), data=data)


def end_active(connection: Connection, run_id: str, status: Status, error: Failure) -> None:
    """Settle the attempts that have not ended."""
    end_running(connection, run_id, true(), status, error)
    _end_queued(connection, run_id, true(), status, error)


def end_running(
    connection: Connection, run_id: str, which: ColumnElement[bool], status: Status, error: Failure
) -> None:
    """Each keeps whatever it has saved."""
    for result in each_result(connection, run_id, which & (attempts.c.status == "running")):
        result.end(status, error)
        result.usage = _charged(connection, result.id)
        save_result(connection, run_id, result)


def _charged(connection: Connection, attempt_id: str) -> Usage:
    """What its agent had spent when its runner stopped."""
    query = select(events.c.body).filter_by(attempt_id=attempt_id, type="usage")
    charges = [body["data"] for body in connection.scalars(query)]
    return Usage.total([Usage(**c["usage"]) for c in charges if c["payer"] == "agent"])


def _end_queued(
    connection: Connection, run_id: str, which: ColumnElement[bool], status: Status, error: Failure
) -> int:
    unstarted = Result.model_validate(_BLANK)
    unstarted.end(status, error)
    active = and_(attempts.c.run_id == run_id, attempts.c.status == "queued", which)
    row = event_row(run_id, None, _result_event(unstarted))
    same = {name: literal(row[name], events.c[name].type) for name in row if name != "attempt_id"}
    rows = select(attempts.c.id, *same.values()).where(active).order_by(attempts.c.position)
    connection.execute(insert(events).from_select(["attempt_id", *same], rows))
    detail = unstarted.model_dump(mode="json", include={"error", "failure_reasons"})
    return connection.execute(
        update(attempts).where(active).values(status=status, reason=error.message, detail=detail)
    ).rowcount


def requeue(connection: Connection, run_id: str, statuses: list[Status]) -> None:
    """Queue these again. One whose evidence is whole is `running`: it needs only the judge."""
    chosen = attempts.c.status.in_(statuses) & attempts.c.position.is_not(None)
    for result in each_result(connection, run_id, chosen & attempts.c.captured.is_not(None)):
        if not result.captured or result.status == "failed":
            _keep_as_earlier_try(connection, result)
        if result.captured:
            was = result.status
            result.await_judge()
            overwrite(connection, result, was)
    blank = {"worker_id": None} | dict.fromkeys(_columns(Result.model_validate(_BLANK)))
    connection.execute(
        update(attempts).filter_by(run_id=run_id).where(chosen).values(status="queued", **blank)
    )


def _keep_as_earlier_try(connection: Connection, result: Result) -> None:
    row = connection.execute(select(attempts).filter_by(id=result.id)).mappings().one()
    copy = {**row, "id": new_id("result"), "position": None, "try_of": result.id}
    connection.execute(insert(attempts), copy)
    moved = update(judgements).where(~judgements.c.answered)  # A panel's other verdicts stay.
    for move in (moved,) if result.captured else (update(events), update(file_chunks)):
        connection.execute(move.filter_by(attempt_id=result.id).values(attempt_id=copy["id"]))


def each_result(
    connection: Connection, run_id: str, where: ColumnElement[bool]
) -> Iterator[Result]:
    """One at a time, since each may hold megabytes of output."""
    query = select(attempts.c.id).filter_by(run_id=run_id, try_of=None).where(where)
    for result_id in connection.scalars(query).all():
        yield from read_results(connection, attempts.c.id == result_id)


def in_order(run_id: str, offset: int, limit: int) -> ColumnElement[bool]:
    """A page of a run's attempts. Positions have no gaps, so no row is read to be skipped."""
    return and_(
        attempts.c.run_id == run_id, attempts.c.position.between(offset, offset + limit - 1)
    )


def read_results(connection: Connection, where: ColumnElement[bool]) -> list[Result]:
    rows = connection.execute(select(attempts).where(where).order_by(attempts.c.position)).all()
    if not rows:
        return []
    tasks = read_prompts(connection, rows[0].run_id, {row.prompt_index for row in rows})
    tries = _earlier_tries(connection, [row.id for row in rows])
    results = []
    for row in rows:
        fields: dict[str, Any] = {name: getattr(row, name) for name in (*_FIXED, "status")}
        task = tasks[row.prompt_index]
        fields |= {"prompt": task.text, "prompt_id": task.id, "earlier_tries": tries[row.id]}
        fields["output"] = None if row.output is None else row.output.decode()
        results.append(Result(**fields, **(row.detail or {})))
    return results


def _earlier_tries(connection: Connection, ids: list[str]) -> dict[str, list[EarlierTry]]:
    query = select(*attempts.c["try_of", "id", "status", "detail"]).where(
        attempts.c.try_of.in_(ids)
    )
    found = [
        (
            str(detail["started_at"]),
            str(detail["completed_at"]),
            try_of,
            own_id,
            status,
            {name: detail[name] for name in ("error", "usage")},
        )
        for try_of, own_id, status, detail in map(list, connection.execute(query))
    ]
    tries = defaultdict(list)
    for *_, try_of, own_id, status, rest in sorted(found):
        tries[try_of].append(EarlierTry(id=own_id, status=status, **rest))
    return tries


def read_prompts(connection: Connection, run_id: str, indexes: set[int]) -> dict[int, Prompt]:
    """Read apart from their attempts, so that a long prompt is in memory once."""
    query = select(prompts.c.prompt_index, prompts.c.prompt).where(
        prompts.c.run_id == run_id, prompts.c.prompt_index.in_(indexes)
    )
    return {row.prompt_index: stored_prompt(row.prompt) for row in connection.execute(query)}


def stored_prompt(stored: str | dict[str, Any]) -> Prompt:
    """Not checked again: masking may have taken it past a limit."""
    fields: dict[str, Any] = {"text": stored} if isinstance(stored, str) else stored
    return Prompt.model_construct(**fields)
