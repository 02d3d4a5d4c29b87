"""The ledger in one file, for one machine."""

import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from filelock import FileLock

from signoff.domain.errors import SignoffError, Unwritable

_NO_ROOM = "Free some space on its disk, or raise the limit on its size"
_FIXES = {
    "SQLITE_FULL": _NO_ROOM,
    # A quota or a limit on a file's size is reported as one of these.
    **{f"SQLITE_IOERR_{step}": _NO_ROOM for step in ("WRITE", "FSYNC", "TRUNCATE", "SHMOPEN", "SHMSIZE")},
    "SQLITE_READONLY": "Let this user write to the file and its folder",
    "SQLITE_BUSY": "Stop the program that holds its write lock",
}
"""By how the name of SQLite's error begins."""


class SQLite:
    conflict: type[Exception] = sqlite3.IntegrityError
    broken: type[Exception] = sqlite3.DatabaseError
    unlocked_among = "IN (SELECT value FROM json_each(:ids))"

    def __init__(self, path: Path) -> None:
        self._path, self.name = path, str(path)
        # SQLite makes a second writer poll, so the threads of one process queue here instead.
        self._writing = threading.Lock()
        self.engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(path)),
            isolation_level="AUTOCOMMIT",
            max_overflow=-1,
            hide_parameters=True,
            connect_args={"timeout": 60},
        )
        sa.event.listen(self.engine, "connect", lambda raw, _: raw.execute("PRAGMA synchronous = NORMAL"))

    def statement(self, sql: str) -> str:
        return sql

    def alone(self, work: Callable[[Any], list[Any]]) -> list[Any]:
        with closing(self.engine.raw_connection()) as pooled:
            return work(pooled)

    @contextmanager
    def transaction(self, scope: str, durable: bool) -> Iterator[sa.Connection]:
        with self._writing, self._explained(), self.engine.connect() as connection:
            raw: Any = connection.connection.driver_connection
            if durable:
                raw.execute("PRAGMA synchronous = FULL")
            try:
                raw.execute("BEGIN IMMEDIATE")
                yield connection
                raw.commit()
            finally:
                raw.rollback()
                if durable:
                    raw.execute("PRAGMA synchronous = NORMAL")

    def lock(self, connection: Any, scope: str) -> None:
        """An open transaction holds the whole file already."""

    @contextmanager
    def opening(self) -> Iterator[None]:
        path = self._path
        try:
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            with FileLock(f"{path}.lock"), self._explained():
                if not path.exists():  # The folder may be open to all. SQLite gives its log the same mode.
                    path.touch(0o600)
                self.alone(lambda pooled: pooled.execute("PRAGMA journal_mode = WAL").fetchall())
                yield
        except (OSError, sqlite3.DatabaseError, sa.exc.DatabaseError) as error:
            cause = getattr(error, "orig", error)
            raise SignoffError(f"Cannot open the ledger {path}: {cause}. Set SIGNOFF_HOME to another folder.") from None

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, sa.exc.DBAPIError) as error:
            cause = getattr(error, "orig", error)
            for name, fix in _FIXES.items():
                if getattr(cause, "sqlite_errorname", "").startswith(name):
                    if name == "SQLITE_READONLY":
                        self.engine.dispose()  # A connection stays read-only when its file no longer is.
                    raise Unwritable(f"The ledger {self.name} cannot be written: {cause}. {fix}.") from None
            raise
