"""The store as one file."""

import fcntl
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, event
from sqlalchemy.exc import DatabaseError, IntegrityError

from lightsage.core.errors import StoreError
from lightsage.store.database import Database

FILE_NAME = "lightsage.db"
_BUSY_SECONDS = 120


class Sqlite(Database):
    is_shared = False

    def __init__(self, home: Path) -> None:
        self.path = home / FILE_NAME
        self.place = str(self.path)
        arguments = {"timeout": _BUSY_SECONDS, "isolation_level": None}
        super().__init__(home, URL.create("sqlite", database=self.place), connect_args=arguments)
        event.listen(self._engine, "connect", _configure)
        with self._explained():
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.touch(mode=0o600)
            if not self._is_current():
                self._set_up()

    def _set_up(self) -> None:
        with (self.home / "migration.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            with self._engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA auto_vacuum = INCREMENTAL")
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            self._migrate()

    def read(self) -> AbstractContextManager[Connection]:
        return self._begin("BEGIN")

    def _turn(self) -> AbstractContextManager[Connection]:
        # Taking the lock late would fail at once, where taking it first waits its turn.
        return self._begin("BEGIN IMMEDIATE")

    @contextmanager
    def _begin(self, statement: str) -> Iterator[Connection]:
        with self._explained(), self._engine.begin() as connection:
            connection.exec_driver_sql(statement)
            yield connection

    def shrink(self) -> None:
        with self._writing, self._explained(), self._engine.connect() as connection:
            # As a script, or the driver would stop after the first page. It waits for no reader.
            connection.connection.executescript(
                "PRAGMA incremental_vacuum; PRAGMA busy_timeout = 0;"
                f"PRAGMA wal_checkpoint(TRUNCATE); PRAGMA busy_timeout = {1000 * _BUSY_SECONDS}"
            )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except IntegrityError:
            raise
        except (DatabaseError, sqlite3.DatabaseError, OSError) as error:
            cause = getattr(error, "orig", error)
            raise StoreError(
                "store_unavailable",
                f"Could not use the store at {self.path}: {cause}.",
                "Check that its disk has free space and that you may write there, "
                "or set LIGHTSAGE_HOME to another folder.",
            ) from None


def _configure(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA foreign_keys = ON")
