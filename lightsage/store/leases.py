"""Gives up the workers that have gone silent."""

import time
from typing import NamedTuple

from sqlalchemy import func, select

from lightsage.models.result import ACTIVE
from lightsage.store.database import Database
from lightsage.store.queue import give_up
from lightsage.store.tables import attempts, runs, workers

_LONGEST_STEP = 2


class Load(NamedTuple):
    workers: int
    slots: int
    attempts: dict[str, int]
    """Those of the active runs, by status."""


class LeaseWatch:
    """It counts only the silence that it has itself seen, and compares no clocks.

    So neither an outage of the database nor a laptop's sleep costs any worker its lease.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._silences: dict[tuple[str, int], float] = {}
        self._looked = time.monotonic()

    def look(self) -> list[str]:
        """Call it about once a second. Returns the workers that it gave up."""
        before, self._looked = self._looked, time.monotonic()
        step, known = min(self._looked - before, _LONGEST_STEP), self._silences
        self._silences = {}
        # On SQLite a long write holds up heartbeats, and so must hold up the count too.
        database = self._database
        with database.read() if database.is_shared else database.out_of_turn() as connection:
            rows = connection.execute(select(workers)).all()
        silences = {(row.id, row.beat): known.get((row.id, row.beat), -step) + step for row in rows}
        late = [row for row in rows if silences[row.id, row.beat] > row.lease_seconds]
        gone = [row.id for row in late if self._give_up(row.id, row.beat)]
        self._silences = silences  # Not after an error, which starts every count anew.
        return gone

    def _give_up(self, worker_id: str, beat: int) -> bool:
        self._database.evict(worker_id)
        with self._database.write() as connection:
            if silent := connection.scalar(select(workers.c.id).filter_by(id=worker_id, beat=beat)):
                give_up(connection, worker_id)
        return bool(silent)


def read_load(database: Database) -> Load:
    capacity = select(func.count(), func.coalesce(func.sum(workers.c.slots), 0))
    active = select(runs.c.id).where(runs.c.status.in_(ACTIVE))
    counts = select(attempts.c.status, func.count()).group_by(attempts.c.status)
    counts = counts.where(attempts.c.run_id.in_(active), attempts.c.status.in_(ACTIVE))
    with database.read() as connection:
        found = {row[0]: row[1] for row in connection.execute(counts)}
        count, slots = connection.execute(capacity).one()
    return Load(count, slots, dict.fromkeys(ACTIVE, 0) | found)
