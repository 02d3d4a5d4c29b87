"""Threads for model calls. ThreadPoolExecutor would keep the process from ending until an abandoned call did."""

import threading
from collections.abc import Callable
from queue import SimpleQueue

from signoff.domain import forks

MOST_IDLE = 8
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


def _serve(inbox: SimpleQueue[Callable[[], None]]) -> None:
    while True:
        inbox.get()()
        if len(_idle) >= MOST_IDLE:
            return
        _idle.append(inbox)
