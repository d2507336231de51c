"""A run's events on their way to the store. Those of all its attempts share a transaction."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Connection, insert

from lightsage.models.event import Event
from lightsage.models.result import Usage
from lightsage.models.run import Payer
from lightsage.store.database import Database, patient
from lightsage.store.spend import add_charges
from lightsage.store.tables import events

_INSERT = insert(events)


def event_row(run_id: str, attempt_id: str | None, event: Event) -> dict[str, Any]:
    return {
        "run_id": run_id,
        "attempt_id": attempt_id,
        "type": event.type,
        "time": time.time(),
        "message": event.message.encode(),
        "body": event.model_dump(mode="json", include={"tool_call_id", "data"}),
    }


class Journal:
    def __init__(self, database: Database, run_id: str) -> None:
        self.run_id = run_id
        self.closed = False
        """The run may be in other hands now, so a thread that is late may only charge it."""
        self._database = database
        self._pending: list[dict[str, Any]] = []
        self._writing = threading.Lock()

    def note(self, attempt_id: str | None, masked: Iterable[Event]) -> None:
        """Safe from any thread. They are stored, in order, by the next `write` or `flush`."""
        self._pending.extend([event_row(self.run_id, attempt_id, event) for event in masked])

    def charge(
        self, attempt_id: str, payer: Payer, model: str, usage: Usage, counted: float
    ) -> None:
        data = {"payer": payer, "usage": usage.model_dump(), "counted_usd": counted}
        self.note(attempt_id, [Event(type="usage", message=model, data=data)])

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """The events stay pending until they are committed."""
        with self._writing:
            with self._database.write() as connection:
                if rows := self._pending[:]:
                    connection.execute(_INSERT, rows)
                if charges := [row["body"]["data"] for row in rows if row["type"] == "usage"]:
                    add_charges(connection, self.run_id, charges)
                yield connection
            del self._pending[: len(rows)]

    @patient
    def flush(self) -> None:
        if self._pending:
            with self.write():
                pass
