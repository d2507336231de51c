"""What attempts leave behind: trace events, changed files and the judge's work."""

from collections.abc import Iterator

from sqlalchemy import bindparam, insert, select

from lightsage.models.event import TRACE_TYPES, Event
from lightsage.models.result import Result
from lightsage.models.verdict import Judgement
from lightsage.store.attempts import save_result
from lightsage.store.database import Database, patient
from lightsage.store.journal import Journal
from lightsage.store.tables import events, file_chunks, judgements

_COLUMNS = {"model", "answered"}
_PAGE = 200
_Events = list[tuple[int, Event]]
_EVENTS = (
    select(*events.c["id", "type", "message", "body"])
    .where(events.c.attempt_id == bindparam("attempt"), events.c.type.in_(TRACE_TYPES))
    .where(events.c.id > bindparam("after"))
    .order_by(events.c.id)
    .limit(_PAGE)
)
Chunk = tuple[int, int, bytes]
"""Position in the attempt, index into its changed files, content."""


def judgement_row(attempt_id: str, judgement: Judgement) -> dict[str, object]:
    row = judgement.model_dump(include=_COLUMNS) | {"attempt_id": attempt_id}
    return row | {"exchange": judgement.model_dump(exclude=_COLUMNS)}


class Evidence:
    def __init__(self, database: Database) -> None:
        self._database = database

    @patient
    def add(
        self, journal: Journal, attempt_id: str, chunks: list[Chunk], result: Result | None
    ) -> None:
        rows = [
            {"attempt_id": attempt_id, "position": position, "file_index": index, "content": data}
            for position, index, data in chunks
        ]
        with journal.write() as connection:
            if rows:
                connection.execute(insert(file_chunks), rows)
            if result:
                save_result(connection, journal.run_id, result)

    @patient
    def add_judgement(self, journal: Journal, result: Result, judgement: Judgement) -> None:
        with journal.write() as connection:
            connection.execute(insert(judgements), judgement_row(result.id, judgement))
            save_result(connection, journal.run_id, result)

    def events(self, attempt_id: str) -> Iterator[tuple[int, Event]]:
        after: int | None = 0
        while after is not None:
            page, after = self._events_after(attempt_id, after)
            yield from page

    @patient
    def _events_after(self, attempt_id: str, after: int) -> tuple[_Events, int | None]:
        """About a megabyte of them, and where to go on if there may be more."""
        page, room = [], 2**20
        values = {"attempt": attempt_id, "after": after}
        with self._database.read() as connection, connection.execute(_EVENTS, values) as rows:
            for event_id, kind, message, body in rows:
                page.append((event_id, Event(**body, type=kind, message=message.decode())))
                if (room := room - len(message)) < 0 or len(page) == _PAGE:
                    return page, event_id
        return page, None

    def file(self, attempt_id: str, file_index: int) -> Iterator[bytes]:
        query = (
            select(file_chunks.c.content)
            .filter_by(attempt_id=attempt_id, file_index=file_index)
            .order_by(file_chunks.c.position)
        )
        with self._database.read() as connection:
            yield from connection.scalars(query)

    def judgements(self, attempt_id: str) -> list[Judgement]:
        """Newest first."""
        query = select(judgements).filter_by(attempt_id=attempt_id).order_by(judgements.c.id.desc())
        with self._database.read() as connection:
            rows = connection.execute(query)
            return [Judgement(model=r.model, answered=r.answered, **r.exchange) for r in rows]
