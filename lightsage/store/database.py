"""What SQLite and PostgreSQL have in common: a current schema, and transactions.

On both, writers take turns. So event ids rise in the order of commits, and what a transaction has
read stays true until it ends.
"""

import json
import threading
import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial, wraps
from pathlib import Path
from typing import Any, Concatenate, Protocol

from sqlalchemy import (
    URL,
    Column,
    Connection,
    MetaData,
    String,
    Table,
    bindparam,
    create_engine,
    insert,
    select,
)
lazy from alembic import command
lazy from alembic.config import Config
lazy from alembic.util import CommandError

from lightsage.core.errors import LeaseLostError, OutageError, StoreError
from lightsage.store.tables import REVISION, metadata, workers

_VERSION = Table("alembic_version", MetaData(), Column("version_num", String(32), primary_key=True))
_LEASE = select(workers.c.id).filter_by(id=bindparam("worker"))


class Database(ABC):
    place: str
    """Where it is, in words that hold no password."""
    is_shared: bool
    """Other machines may use it too."""
    lease: str | None = None
    """A worker's id. Nothing is written once that worker has been given up."""
    patience = 0.0
    """How long an outage is waited out."""

    def __init__(self, home: Path, url: URL, **options: Any) -> None:
        self.home = home
        self._engine = create_engine(
            url,
            json_serializer=partial(json.dumps, ensure_ascii=False, separators=(",", ":")),
            hide_parameters=True,
            max_overflow=-1,  # A reader may need a second one before it gives back its first.
            **options,
        )
        weakref.finalize(self, self._engine.dispose)  # At exit too, which tidies SQLite's log.
        # The database's own queue would cost each waiting thread a connection, or poll.
        self._writing = threading.Lock()

    @abstractmethod
    def read(self) -> AbstractContextManager[Connection]:
        """A view of one moment."""

    @abstractmethod
    def _turn(self) -> AbstractContextManager[Connection]:
        """A transaction during which nobody else writes."""

    @contextmanager
    def write(self) -> Iterator[Connection]:
        with self._writing, self._turn() as connection:
            if self.lease and not connection.scalar(_LEASE, {"worker": self.lease}):
                raise LeaseLostError
            yield connection

    def out_of_turn(self) -> AbstractContextManager[Connection]:
        """For a heartbeat, which must not wait behind a long write."""
        return self._turn()

    def evict(self, worker_id: str) -> None:
        """End the turn of a worker that has frozen in it, where the database can."""
        return

    def shrink(self) -> None:
        """Give the space of deleted rows back to the disk."""
        return

    def close(self) -> None:
        self._engine.dispose()

    def _is_current(self) -> bool:
        with self.read() as connection:
            known = self._engine.dialect.has_table(connection, _VERSION.name)
            return known and connection.scalar(select(_VERSION)) == REVISION

    def _migrate(self) -> None:
        with self.write() as connection:
            if self._engine.dialect.has_table(connection, _VERSION.name):
                upgrade(connection, self.place)
            else:  # Alembic takes a quarter of a second to import, which a new store is spared.
                metadata.create_all(connection, checkfirst=False)
                _VERSION.create(connection)
                connection.execute(insert(_VERSION), {"version_num": REVISION})


def upgrade(connection: Connection, place: str, revision: str = "head") -> None:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "lightsage.store:migrations")
    try:
        command.upgrade(config, revision)
    except CommandError:
        message = f"{place} was written by a newer Lightsage."
        raise StoreError("store_too_new", message, "Upgrade it, or use another store.") from None


class _Part(Protocol):
    @property
    def _database(self) -> Database: ...


def patient[S: _Part, **P, T](
    method: Callable[Concatenate[S, P], T],
) -> Callable[Concatenate[S, P], T]:
    """Calls it again after an outage, so that a database's restart costs no attempt."""

    @wraps(method)
    def call(self: S, /, *arguments: P.args, **named: P.kwargs) -> T:
        began = time.monotonic()
        while True:
            try:
                return method(self, *arguments, **named)
            except OutageError:
                if time.monotonic() - began >= self._database.patience:
                    raise
                time.sleep(0.25)

    return call


def storable(text: str) -> str:
    """An id or name as it was typed, fit for a query."""
    return text.strip().encode(errors="replace").decode()
