"""What attempts leave behind: trace events, changed files and the judge's work."""

from collections.abc import Iterator

from sqlalchemy import insert, select

from lightsage.models.event import Event, TraceEvent, TracePage
from lightsage.models.result import Result
from lightsage.models.verdict import Judgement
from lightsage.store.attempts import read_prompts, save_result
from lightsage.store.database import Database
from lightsage.store.tables import attempts, events, file_chunks, judgements

_EXCHANGE = {"input", "replies"}


class Batch:
    """Evidence of one attempt, gathered so that it costs one transaction."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.chunks: list[tuple[int, int, bytes]] = []
        """Position in the attempt, index into its changed files, content."""
        self.judgement: Judgement | None = None


class Evidence:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, run_id: str, attempt_id: str, batch: Batch, result: Result | None) -> None:
        owner = {"attempt_id": attempt_id}
        with self._database.write() as connection:
            if batch.events:
                rows = [
                    {
                        **owner,
                        "run_id": run_id,
                        "message": event.message.encode(),
                        "body": event.model_dump(mode="json", exclude={"message"}),
                    }
                    for event in batch.events
                ]
                connection.execute(insert(events), rows)
            if batch.chunks:
                chunks = [
                    {**owner, "position": position, "file_index": index, "content": content}
                    for position, index, content in batch.chunks
                ]
                connection.execute(insert(file_chunks), chunks)
            if judgement := batch.judgement:
                connection.execute(
                    insert(judgements).values(
                        **owner,
                        summary=judgement.model_dump(exclude=_EXCHANGE),
                        exchange=judgement.model_dump(include=_EXCHANGE),
                    )
                )
            if result:
                save_result(connection, result)

    def events(self, attempt_id: str) -> Iterator[tuple[int, Event]]:
        query = select(events).filter_by(attempt_id=attempt_id).order_by(events.c.id)
        with self._database.read() as connection:
            for row in connection.execute(query):
                yield row.id, Event(**row.body, message=row.message.decode())

    def trace(self, run_id: str | None, result_id: str | None, after: int, limit: int) -> TracePage:
        where = events.c.attempt_id == result_id if result_id else events.c.run_id == run_id
        query = (
            select(events, *attempts.c["agent", "prompt_index", "repeat_index"])
            .join(attempts, attempts.c.id == events.c.attempt_id)
            .where(where, events.c.id > after)
            .order_by(events.c.id)
            .limit(limit + 1)
        )
        with self._database.read() as connection:
            rows = connection.execute(query).all()
            indexes = {row.prompt_index for row in rows}
            texts = read_prompts(connection, rows[0].run_id, indexes) if rows else {}
        data = [
            TraceEvent(
                **row.body,
                message=row.message.decode(),
                event_id=row.id,
                child_job_id=row.attempt_id,
                agent=row.agent,
                prompt=texts[row.prompt_index],
                prompt_index=row.prompt_index,
                repeat_index=row.repeat_index,
            )
            for row in rows[:limit]
        ]
        last = data[-1].event_id if data else after
        return TracePage(data=data, has_more=len(rows) > limit, next_after_id=last)

    def file(self, attempt_id: str, file_index: int) -> Iterator[bytes]:
        query = (
            select(file_chunks.c.content)
            .filter_by(attempt_id=attempt_id, file_index=file_index)
            .order_by(file_chunks.c.position)
        )
        with self._database.read() as connection:
            yield from connection.scalars(query)

    def judgements(self, attempt_ids: list[str], *, whole: bool) -> dict[str, Judgement]:
        """The newest of each attempt. Only a `whole` one has its input and replies."""
        columns = judgements.c["summary", "exchange"] if whole else judgements.c["summary",]
        query = (
            select(judgements.c.attempt_id, *columns)
            .where(judgements.c.attempt_id.in_(attempt_ids))
            .order_by(judgements.c.id)
        )
        with self._database.read() as connection:
            return {
                row.attempt_id: Judgement(**row.summary, **(row.exchange if whole else {}))
                for row in connection.execute(query)
            }
