"""The store on a PostgreSQL server."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

from sqlalchemy import Connection, make_url, text
from sqlalchemy.exc import ArgumentError, DataError, DBAPIError, IntegrityError, OperationalError

from lightsage.core.errors import OutageError, StoreError
from lightsage.core.text import one_line
from lightsage.store.database import Database, patient

_PATIENCE = 600
# A process that freezes in its turn holds up all others for this long.
_TAKE_TURN = text(
    "SELECT pg_advisory_xact_lock(7213456), pg_current_xact_id()::text,"
    " set_config('idle_in_transaction_session_timeout', '10s', true),"
    " set_config('application_name', :holder, true)"
)
# One that froze in the middle of a statement is not idle, and would keep its turn for ever.
_EVICT = text(
    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = :holder"
)
_FATE = text("SELECT pg_xact_status(CAST(:id AS xid8))")
_REMEDY = "Check LIGHTSAGE_DATABASE_URL, and that the server is up."


class Postgres(Database):
    is_shared = True

    def __init__(self, home: Path, given: str) -> None:
        try:
            url = make_url(given)
        except ArgumentError, ValueError:
            url = None
        if not url or url.get_backend_name() not in ("postgres", "postgresql"):
            message = "LIGHTSAGE_DATABASE_URL is not a PostgreSQL URL."
            raise StoreError(
                "invalid_setting", message, "Write postgresql://USER:PASSWORD@HOST/NAME."
            )
        if not find_spec("psycopg"):
            remedy = "Install it: pip install 'lightsage[postgres]'."
            raise StoreError("missing_extra", "PostgreSQL needs the `postgres` extra.", remedy)
        self.place = f"the database {url.database}"
        self._database = self
        # Without these, a connection to a machine that has gone would hang for minutes.
        arguments = {"connect_timeout": 10, "keepalives_idle": 10, "tcp_user_timeout": 30_000}
        super().__init__(
            home,
            url.set(drivername="postgresql+psycopg"),
            connect_args=arguments | {"options": "-c timezone=UTC", "client_encoding": "utf8"},
            pool_size=10,
            pool_pre_ping=True,
        )
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self._is_current():
            self._migrate()
        self.patience = _PATIENCE

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self._explained(), self._engine.connect() as connection:
            yield connection.execution_options(isolation_level="REPEATABLE READ")

    @contextmanager
    def _turn(self) -> Iterator[Connection]:
        with self._explained(), self._engine.connect() as connection:
            transaction = connection.execute(
                _TAKE_TURN, {"holder": self.lease or "lightsage"}
            ).one()[1]
            yield connection
            try:
                connection.commit()
            except DBAPIError as error:
                # The commit may have gone through. To write it again would double it.
                if not error.connection_invalidated or not self._was_committed(transaction):
                    raise

    @patient
    def _was_committed(self, transaction: str) -> bool:
        # After a crash the server may never have heard of it, and calls it one of the future.
        with self.read() as connection, suppress(DataError):
            while (fate := connection.scalar(_FATE, {"id": transaction})) == "in progress":
                connection.rollback()
                time.sleep(0.1)
            return bool(fate == "committed")
        return False

    @contextmanager
    def out_of_turn(self) -> Iterator[Connection]:
        with self._explained(), self._engine.connect() as connection:
            yield connection.execution_options(isolation_level="AUTOCOMMIT")

    def evict(self, worker_id: str) -> None:
        with self.out_of_turn() as connection:
            connection.execute(_EVICT, {"holder": worker_id})

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except IntegrityError:
            raise
        except DBAPIError as error:
            # With no state, it could not connect. Class 57 is a shutdown or a start.
            state = getattr(error.orig, "sqlstate", None) or "57"
            away = isinstance(error, OperationalError) and state.startswith(("57", "08", "53300"))
            kind = OutageError if away or error.connection_invalidated else StoreError
            message = f"Could not use {self.place}: {one_line(str(error.orig), 300)}."
            raise kind("store_unavailable", message, _REMEDY) from None
