"""Opens the SQLite file, keeps its schema current, and hands out transactions."""

import fcntl
import json
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from sqlalchemy import URL, Connection, create_engine, event
from sqlalchemy.exc import DatabaseError, IntegrityError

from lightsage.core.errors import StoreError
from lightsage.store.tables import REVISION

FILE_NAME = "lightsage.db"
_BUSY_SECONDS = 120


class Database:
    def __init__(self, home: Path) -> None:
        self.home = home
        self.path = home / FILE_NAME
        self._engine = create_engine(
            URL.create("sqlite", database=str(self.path)),
            connect_args={"timeout": _BUSY_SECONDS, "isolation_level": None},
            json_serializer=partial(json.dumps, ensure_ascii=False, separators=(",", ":")),
            hide_parameters=True,
            pool_timeout=None,
        )
        event.listen(self._engine, "connect", _configure)
        # SQLite's own wait for a writer polls; this queues a process's threads at once.
        self._writing = threading.Lock()
        with self._explained():
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.touch(mode=0o600)
            if self._revision() != REVISION:
                self._migrate()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A view of one moment."""
        with self._explained(), self._engine.begin() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        with self._writing, self._explained(), self._engine.begin() as connection:
            # Taking the lock late would fail at once, where taking it first waits its turn.
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def shrink(self) -> None:
        """Give the space of deleted rows back to the disk."""
        with self._writing, self._explained(), self._engine.connect() as connection:
            # As a script, or the driver would stop after the first page. It waits for no reader.
            connection.connection.executescript(
                "PRAGMA incremental_vacuum; PRAGMA busy_timeout = 0;"
                f"PRAGMA wal_checkpoint(TRUNCATE); PRAGMA busy_timeout = {1000 * _BUSY_SECONDS}"
            )

    def _revision(self) -> str | None:
        with self.read() as connection:
            if not self._engine.dialect.has_table(connection, "alembic_version"):
                return None
            return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()

    def _migrate(self) -> None:
        # Alembic takes a quarter of a second to import, so only a schema change pays for it.
        from alembic import command
        from alembic.config import Config
        from alembic.util import CommandError

        config = Config()
        config.set_main_option("script_location", "lightsage.store:migrations")
        with (self.home / "migration.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            with self._engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA auto_vacuum = INCREMENTAL")
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            try:
                with self.write() as config.attributes["connection"]:
                    command.upgrade(config, "head")
            except CommandError:
                raise StoreError(
                    "store_too_new",
                    f"{self.path} was written by a newer Lightsage.",
                    "Upgrade Lightsage, or set LIGHTSAGE_HOME to another folder.",
                ) from None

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


def storable(text: str) -> str:
    """An id or name as it was typed, fit for a query."""
    return text.strip().encode(errors="replace").decode()
