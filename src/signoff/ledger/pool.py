"""Idle connections of a driver's own. SQLAlchemy's pool costs more than most of the ledger's statements do."""

import threading
import weakref
from collections.abc import Callable
from typing import Any

from signoff.domain import forks
from signoff.domain.errors import Busy

PATIENCE = 120
"""Seconds for which a thread waits for a connection."""
_pools: "weakref.WeakSet[Pool]" = weakref.WeakSet()
_of_the_parent: list[Any] = []


class Pool:
    """The connection that came back last goes out first, because its caches are warm."""

    def __init__(self, connect: Callable[[], Any], keep: int, *, more: bool) -> None:
        """With `more`, a thread that finds none idle never waits, and what it opens may be closed afterwards."""
        self._connect, self._keep, self._more = connect, keep, more
        self._idle: list[Any] = []
        self._places = None if more else threading.Semaphore(keep)
        weakref.finalize(self, _close, self._idle)
        _pools.add(self)

    def take(self) -> Any:
        if self._places and not self._places.acquire(timeout=PATIENCE):
            raise Busy(f"No connection to the ledger came free in {PATIENCE} s. Try again.")
        try:
            try:
                return self._idle.pop()
            except IndexError:
                pass
            return self._connect()
        except BaseException:
            if self._places:
                self._places.release()
            raise

    def give(self, connection: Any, *, sound: bool = True) -> None:
        if sound and len(self._idle) < self._keep:
            self._idle.append(connection)
        else:
            connection.close()
        if self._places:
            self._places.release()

    def clear(self) -> None:
        _close(self._idle)

    def forked(self) -> None:
        """To close the parent's connections would end its sessions, or drop its locks."""
        _of_the_parent.extend(self._idle)
        self._idle.clear()
        self._places = None if self._more else threading.Semaphore(self._keep)


def _close(idle: list[Any]) -> None:
    while True:
        try:
            connection = idle.pop()
        except IndexError:
            return
        connection.close()


def _forked() -> None:
    for pool in _pools:
        pool.forked()


forks.in_child(_forked)
