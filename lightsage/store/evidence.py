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
_PAGE = 100
_EVENTS = (
    select(events)
    .where(events.c.attempt_id == bindparam("attempt"), events.c.type.in_(TRACE_TYPES))
    .where(events.c.id > bindparam("after"))
    .order_by(events.c.id)
    .limit(_PAGE)
)
Chunk = tuple[int, int, bytes]
"""Position in the attempt, index into its changed files, content."""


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
        row = judgement.model_dump(include=_COLUMNS) | {"attempt_id": result.id}
        row["exchange"] = judgement.model_dump(exclude=_COLUMNS)
        with journal.write() as connection:
            connection.execute(insert(judgements), row)
            save_result(connection, journal.run_id, result)

    def events(self, attempt_id: str) -> Iterator[tuple[int, Event]]:
        after = 0
        while page := self._events_after(attempt_id, after):
            yield from page
            if len(page) < _PAGE:
                return
            after = page[-1][0]

    @patient
    def _events_after(self, attempt_id: str, after: int) -> list[tuple[int, Event]]:
        with self._database.read() as connection:
            rows = connection.execute(_EVENTS, {"attempt": attempt_id, "after": after})
            return [(r.id, Event(**r.body, type=r.type, message=r.message.decode())) for r in rows]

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
