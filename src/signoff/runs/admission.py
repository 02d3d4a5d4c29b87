"""How many runs this process works on at once. The next ones queue, and those after them are refused at once."""

import asyncio
import threading
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, contextmanager

from signoff.domain.deadline import awaited
from signoff.domain.errors import Overloaded
from signoff.domain.settings import MAX_QUEUE, MAX_RUNS, limit

_lock = threading.RLock()  # the garbage collector may close an abandoned stream on any thread, at any moment
_places: set[object] = set()
_queue: dict[Future[None], None] = {}
_live: set[Future[None]] = set()


@contextmanager
def ahead() -> Iterator[None]:
    """A run that goes on inside it skips the queue, as one must that a person has just decided on."""
    before = awaited.set(True)
    try:
        yield
    finally:
        awaited.reset(before)


@contextmanager
def place() -> Iterator[None]:
    """Held for a request from its arrival to its reply, by whoever can still refuse it with nothing done."""
    runs, queue, mine = limit(MAX_RUNS), limit(MAX_QUEUE), object()
    with _lock:
        if len(_places) >= runs + queue and not awaited.get():
            raise Overloaded(
                f"This process is working on {runs:,} requests and has {queue:,} more in its queue, so it did not "
                f"start this one. Send it again later, or raise {MAX_RUNS} or {MAX_QUEUE}."
            )
        _places.add(mine)
    try:
        yield
    finally:
        _places.remove(mine)


@contextmanager
def turn() -> Iterator[None]:
    with _queued() as given:
        given.result()
        yield


@asynccontextmanager
async def aturn() -> AsyncIterator[None]:
    with _queued() as given:
        if not given.done():
            await asyncio.wrap_future(given)
        yield


@contextmanager
def _queued() -> Iterator[Future[None]]:
    given, most = Future[None](), limit(MAX_RUNS)
    try:
        with _lock:
            if awaited.get():
                given.set_result(None)
            else:
                _queue[given] = None
                _call_next(most)
        yield given
    finally:
        with _lock:
            _queue.pop(given, None)
            _live.discard(given)
            _call_next(most)


def _call_next(most: int) -> None:
    while _queue and len(_live) < most:
        del _queue[first := next(iter(_queue))]
        if first.set_running_or_notify_cancel():
            _live.add(first)
            first.set_result(None)
