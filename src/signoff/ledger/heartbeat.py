"""Knows the runs that this process is working on, and keeps their leases."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from signoff.ledger import runs

log = logging.getLogger(__name__)
LONGEST_STALL = 300
Held = dict[str, runs.Runs]
"""Runs, each with the store that has its lease."""
_holders: dict[int, Held] = {}
_starting, _renewing = threading.Lock(), threading.Lock()
_beater = threading.Thread()


@contextmanager
def holding(held: Held) -> Iterator[Held]:
    """More runs may be added to `held` meanwhile."""
    global _beater
    with _starting:
        if not _beater.is_alive():  # not yet started, or left behind by a fork
            _beater = threading.Thread(target=_beat, name="signoff-heartbeat", daemon=True)
            _beater.start()
    _holders[id(held)] = held
    try:
        yield held
    finally:
        del _holders[id(held)]


def own() -> Held:
    """These are alive, whatever their leases say."""
    return {run: store for held in _holders.copy().values() for run, store in held.copy().items()}


def _beat() -> None:
    while True:
        time.sleep(runs.LEASE / 5)
        with _renewing:
            _renew()


def _renew(extra: float = 0) -> None:
    """One transaction for all: with one for each, a busy ledger's queue would outlast the leases."""
    held = own()
    for store in set(held.values()):
        try:
            store.renew_all([run for run in held if held[run] is store], extra)
        except Exception as error:
            log.info("Could not renew the leases: %s", error)


@contextmanager
def stalled() -> Iterator[None]:
    """Around native code that keeps the GIL, and so stops every beat: this process's leases are made to outlast it."""
    with _renewing:  # or a beat could shorten them again
        _renew(LONGEST_STALL)
        yield
