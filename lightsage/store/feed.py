"""Reads a run's events in order. Ids rise in the order of commits, so a cursor misses none."""

from collections.abc import Collection
from typing import Any, get_args

from sqlalchemy import ColumnElement, Connection, Select, bindparam, case, func, select

from lightsage.models.event import (
    TRACE_TYPES,
    FeedPage,
    ProgressType,
    RunEvent,
    Snapshot,
    TraceEvent,
    TracePage,
)
from lightsage.models.result import ACTIVE
from lightsage.models.suite_runs import SUITE_AGENT
from lightsage.store.attempts import read_prompts
from lightsage.store.database import Database
from lightsage.store.runs import read_overview
from lightsage.store.spend import read_spend
from lightsage.store.tables import attempts, events, runs

_PAGE = 500
_PAGE_BYTES = 8 * 2**20
_RECENT_RESULTS = 100
_RECENT_EVENTS = 20_000
_TOOLS = ("tool_call", "tool_result")
_PROGRESS = get_args(ProgressType)
_COMMON = (
    *events.c["id", "run_id", "attempt_id", "type", "time"],
    *attempts.c["agent", "prompt_index", "repeat_index", "try_of"],
)
_JOINED = events.outerjoin(attempts, attempts.c.id == events.c.attempt_id)
_WHOLE = select(*_COMMON, events.c.message, events.c.body).select_from(_JOINED)
# For a view: the start of each message, and nothing of a tool's input, which may be megabytes.
_BRIEF = select(
    *_COMMON,
    func.substr(events.c.message, 1, 1000, type_=events.c.message.type).label("message"),
    case((events.c.type.not_in(_TOOLS), events.c.body)).label("body"),
).select_from(_JOINED)
_NEXT = events.c.run_id == bindparam("run"), events.c.id > bindparam("after")
_WHOLE_AFTER = _WHOLE.where(*_NEXT).order_by(events.c.id).limit(_PAGE)
_BRIEF_AFTER = _BRIEF.where(*_NEXT, events.c.type.in_(_PROGRESS + _TOOLS))
_BRIEF_AFTER = _BRIEF_AFTER.order_by(events.c.id).limit(_PAGE)
_STANDING = select(
    select(func.max(events.c.id)).filter_by(run_id=bindparam("run")).scalar_subquery(),
    select(runs.c.status).filter_by(id=bindparam("run")).scalar_subquery(),
)


class Feed:
    def __init__(self, database: Database, project: str) -> None:
        self._database = database
        self._project = project

    def trace(self, run_id: str | None, result_id: str | None, after: int, limit: int) -> TracePage:
        where = events.c.attempt_id == result_id if result_id else events.c.run_id == run_id
        query = _WHOLE.where(where, events.c.id > after, events.c.type.in_(TRACE_TYPES))
        with self._database.read() as connection:
            found = _read(
                connection, query.order_by(events.c.id).limit(limit + 1), prompts=True, by_try=True
            )
        data = [
            TraceEvent(**{name: getattr(event, name) for name in TraceEvent.model_fields})
            for event in found[:limit]
        ]
        last = data[-1].event_id if data else after
        return TracePage(data=data, has_more=len(found) > limit, next_after_id=last)

    def last_id(self) -> int:
        with self._database.read() as connection:
            return _last_id(connection)

    def after(self, run_id: str, after: int, *, brief: bool) -> FeedPage:
        query = _BRIEF_AFTER if brief else _WHOLE_AFTER
        with self._database.read() as connection:
            last, status = connection.execute(_STANDING, {"run": run_id}).one()
            if (last or 0) <= after:
                return FeedPage(events=[], cursor=after, more=False, ended=status not in ACTIVE)
            query = query.params(run=run_id, after=after)
            found = _read(connection, query, prompts=not brief, room=_PAGE_BYTES)
        more = len(found) == _PAGE or sum(len(event.message) for event in found) > _PAGE_BYTES
        cursor = found[-1].event_id if more else last
        return FeedPage(
            events=found, cursor=cursor, more=more, ended=not more and status not in ACTIVE
        )

    def started_after(self, after: int) -> dict[str, int]:
        """The runs that were started or resumed since, each with the id of that event."""
        query = select(*events.c["run_id", "id"]).filter_by(attempt_id=None, type="run_started")
        query = query.join(runs).where(runs.c.project == self._project)
        with self._database.read() as connection:
            rows = connection.execute(query.where(events.c.id > after).order_by(events.c.id.desc()))
            return {row.run_id: row.id for row in rows}

    def changed_after(self, after: int) -> dict[str, int]:
        """In any project: the runs that have newer events, each with its last."""
        query = select(*events.c["run_id", "id"]).where(events.c.id > after).order_by(events.c.id)
        with self._database.read() as connection:
            return {row.run_id: row.id for row in connection.execute(query.limit(10_000))}

    def snapshot(self, run_id: str) -> Snapshot:
        with self._database.read() as connection:
            run, after = read_overview(connection, run_id), _last_id(connection)
            found = self._recent(connection, run_id, after) if run.status in ACTIVE else []
            at_a_time = select(runs.c.concurrency).filter_by(id=run_id)
            concurrency = connection.execute(at_a_time).scalar_one()
            spend = read_spend(connection, run_id)
        found.sort(key=lambda event: event.event_id)
        return Snapshot(run=run, concurrency=concurrency, spend=spend, after_id=after, events=found)

    def _recent(self, connection: Connection, run_id: str, last: int) -> list[RunEvent]:
        def newest(count: int, *where: ColumnElement[bool]) -> list[RunEvent]:
            return _read(connection, _BRIEF.where(*where).order_by(events.c.id.desc()).limit(count))

        def of(types: Collection[str]) -> ColumnElement[bool]:
            return events.c.type.in_(types)

        # The concatenation keeps the planner off the index of this run's many events.
        of_the_run = events.c.attempt_id.is_(None), events.c.run_id.concat("") == run_id
        found = newest(1, *of_the_run, of(["run_started"]))
        since = events.c.id > found[0].event_id
        found += newest(1, *of_the_run, since, of(["step"]))
        recent = events.c.run_id == run_id, since, events.c.id > last - _RECENT_EVENTS
        found += newest(_RECENT_RESULTS, *recent, of(["result"]))
        running = select(attempts.c.id).filter_by(run_id=run_id, status="running")
        theirs = events.c.attempt_id.in_(running), since
        found += _read(connection, _BRIEF.where(*theirs, of(["phase"])))
        last_tools = select(func.max(events.c.id)).where(*theirs, of(_TOOLS))
        last_tools = last_tools.group_by(events.c.attempt_id).correlate(None)
        return found + _read(connection, _BRIEF.where(events.c.id.in_(last_tools)))


def _last_id(connection: Connection) -> int:
    return connection.scalar(select(func.max(events.c.id))) or 0


def _read(
    connection: Connection,
    query: Select[*tuple[Any, ...]],
    *,
    prompts: bool = False,
    by_try: bool = False,
    room: float = float("inf"),
) -> list[RunEvent]:
    found = []
    with connection.execute(query) as rows:
        for row in rows:
            message = (row.message or b"").decode(errors="replace")
            place = {name: getattr(row, name) for name in ("agent", "prompt_index", "repeat_index")}
            # A resume gives an earlier try its own id. What the monitor has said must not change.
            child = row.attempt_id if by_try else row.try_of or row.attempt_id
            ids = {"event_id": row.id, "run_id": row.run_id, "child_job_id": child}
            facts = {"type": row.type, "time": row.time, "message": message, "prompt": None}
            found.append(RunEvent(**ids, **place, **facts, **(row.body or {})))
            if (room := room - len(message)) < 0:
                break
    indexes = {event.prompt_index for event in found if event.prompt_index is not None}
    # A suite's attempt is named by its prompt.
    if indexes and (prompts or any((e.agent or "").startswith(SUITE_AGENT) for e in found)):
        tasks = read_prompts(connection, found[0].run_id, indexes)
        for event in found:
            event.prompt = None if event.prompt_index is None else tasks[event.prompt_index].text
    return found
