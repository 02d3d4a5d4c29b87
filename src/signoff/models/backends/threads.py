"""Threads for model calls. ThreadPoolExecutor would keep the process from ending until an abandoned call did."""

import threading
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import TypeVar

from signoff.domain import forks

T = TypeVar("T")
MOST_IDLE = 8
GLANCE = 1.0
"""The longest single wait, in seconds. A Ctrl-C that comes just as one begins is noticed only when it ends."""
_idle: list[SimpleQueue[Callable[[], None]]] = []
forks.in_child(_idle.clear)


def start(work: Callable[[], None]) -> None:
    """At once, on a thread that has done its last work, or else on a new one."""
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name="signoff-model", daemon=True).start()
    inbox.put(work)


def take(arrivals: SimpleQueue[T], deadline: float) -> T:
    """Raises Empty at the deadline, which is on the monotonic clock."""
    while True:
        try:
            return arrivals.get(timeout=min(max(deadline - time.monotonic(), 0), GLANCE))
        except Empty:
            if time.monotonic() >= deadline:
                raise


def _serve(inbox: SimpleQueue[Callable[[], None]]) -> None:
    while True:
        inbox.get()()
        if len(_idle) >= MOST_IDLE:
            return
        _idle.append(inbox)
