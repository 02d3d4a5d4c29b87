"""The ledger in PostgreSQL, for several processes. Its tables are in a schema of their own, beside a server's."""

import hashlib
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from typing import Any, TypeVar

import psycopg
import sqlalchemy as sa

from signoff.domain.errors import SignoffError, Unwritable
from signoff.ledger.pool import Pool

T = TypeVar("T")
SCHEMA = "signoff"
CONNECTIONS = 16
OUTAGE = 30.0
"""Seconds for which a database that is away is waited for."""
_SESSION = {
    "search_path": SCHEMA,
    # A process that freezes in a transaction must not hold its run for ever.
    "idle_in_transaction_session_timeout": "60s",
    # Times are hashed and compared, so they must come back to the last digit.
    "extra_float_digits": "3",
    # A transaction must see what was committed while it waited for its lock.
    "default_transaction_isolation": r"read\ committed",
}
"""What the ledger relies on, whatever the server's own defaults are."""
_FLUSHED = "SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off';"
_HAS_SCHEMA = f"SELECT 1 FROM pg_namespace WHERE nspname = '{SCHEMA}'"
_IDLE = psycopg.pq.TransactionStatus.IDLE
_FIXES = {
    "53100": "Free some space on the database's disk",
    "58030": "Check the database's disk and its quota",
    "25006": "Point SIGNOFF_DATABASE_URL at the primary, or turn `default_transaction_read_only` off",
    "42501": "Let the role write to the ledger's tables",
}
"""By the SQLSTATE of a write that was refused."""
_PARAMETER = re.compile(r"'[^']*'|(?<!:):(\w+)")


class Postgres:
    dialect = "postgresql"
    conflict: type[Exception] = psycopg.errors.UniqueViolation
    broken: type[Exception] = psycopg.Error
    unlocked_among = "= ANY (ARRAY(SELECT json_array_elements_text(CAST(:ids AS json)))) FOR UPDATE SKIP LOCKED"
    has_table = "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = :name"

    def __init__(self, url: str) -> None:
        try:
            self._url = sa.make_url(url)
        except (sa.exc.ArgumentError, ValueError):
            self._url = sa.URL.create("")
        if not self._url.drivername.startswith("postgres"):
            raise SignoffError("The database's URL must look like postgresql://user:password@host/name.")
        self.name = str(self._url.set(query={}))
        options = [*self._url.normalized_query.get("options", ()), *(f"-c {k}={v}" for k, v in _SESSION.items())]
        self._address = self._url.set(drivername="postgresql+psycopg")
        self._settings: dict[str, Any] = {
            "connect_timeout": self._url.query.get("connect_timeout", 5),
            "client_encoding": "utf8",
            "options": " ".join(options),
        }
        given = {**self.engine.dialect.create_connect_args(self._address)[1], **self._settings}
        self.pool = Pool(partial(psycopg.connect, autocommit=True, **given), CONNECTIONS, more=False)

    @property
    def engine(self) -> sa.Engine:
        return sa.create_engine(
            self._address,
            isolation_level="AUTOCOMMIT",
            poolclass=sa.NullPool,
            hide_parameters=True,
            connect_args=self._settings,
        )

    @staticmethod
    @lru_cache(maxsize=512)
    def statement(sql: str) -> str:
        return _PARAMETER.sub(lambda found: f"%({found[1]})s" if found[1] else found[0], sql.replace("%", "%%"))

    def alone(self, work: Callable[[Any], list[Any]]) -> list[Any]:
        connection, rows = self._connected(work)
        self.pool.give(connection)
        return rows

    @contextmanager
    def transaction(self, scope: str, durable: bool, on: Any = None) -> Iterator[Any]:
        """What is cut off by an outage is not tried again: its caller fails."""
        begin = f"BEGIN; {_FLUSHED if durable else ''} SELECT pg_advisory_xact_lock({_number(scope)})"
        connection = (
            on.execute(begin).connection if on else self._connected(lambda new: new.execute(begin, prepare=False))[0]
        )
        sound = True
        try:
            yield connection
            connection.commit()
        except psycopg.Error as error:
            if not (fix := _FIXES.get(error.sqlstate or "")):
                raise
            sound = False
            self.pool.clear()  # A session may stay read-only when its database no longer is.
            cause = str(error).partition("\n")[0]
            raise Unwritable(f"The ledger {self.name} cannot be written: {cause}. {fix}.") from None
        finally:
            if connection.pgconn.transaction_status != _IDLE:
                with suppress(psycopg.Error):
                    connection.rollback()
            if not on:
                self.pool.give(connection, sound=sound and connection.pgconn.transaction_status == _IDLE)

    def lock(self, connection: Any, scope: str) -> None:
        connection.execute("SELECT pg_advisory_xact_lock(%s)", (_number(scope),))

    @contextmanager
    def opening(self) -> Iterator[None]:
        try:
            self.pool.give(first := self.pool.take())  # a wrong address is said at once, and not waited for
            if (encoding := first.info.parameter_status("server_encoding")) != "UTF8":
                raise SignoffError(
                    f"The database {self.name} is in {encoding}, and the ledger needs UTF8. "
                    "Make one with `createdb --encoding UTF8 --template template0 NAME`."
                )
            if not self.alone(lambda connection: connection.execute(_HAS_SCHEMA).fetchall()):
                with self.transaction("migrations", durable=True) as connection:
                    connection.execute(f"CREATE SCHEMA IF NOT EXISTS {SCHEMA}")
            yield
        except (psycopg.Error, sa.exc.DBAPIError) as error:
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            raise SignoffError(f"Cannot open the ledger {self.name}: {cause}. Check SIGNOFF_DATABASE_URL.") from None

    def _connected(self, first: Callable[[Any], T]) -> tuple[Any, T]:
        """A connection on which `first` has worked. That writes nothing, so it is tried again after an outage."""
        until = time.monotonic() + OUTAGE
        while True:
            connection = None
            try:
                connection = self.pool.take()
                return connection, first(connection)
            except BaseException as error:
                lost = connection.closed if connection else isinstance(error, psycopg.OperationalError)
                if connection:
                    self.pool.give(connection, sound=False)
                if not lost or time.monotonic() > until:
                    raise
                time.sleep(0 if connection else 0.25)


def _number(scope: str) -> int:
    return int.from_bytes(hashlib.sha256(f"{SCHEMA} {scope}".encode()).digest()[:7])
