"""Waits for code that is not Signoff's own, for a limited time."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import nullcontext
from contextvars import ContextVar
from typing import TypeVar

from signoff.domain import calling

T = TypeVar("T")
awaited = ContextVar("awaited", default=False)
"""Somebody waits for this work, so a run that it starts must not queue behind theirs."""


def within(seconds: float, work: Callable[[], T], *, with_deps: bool = False) -> T:
    """Python cannot kill a thread: after a time-out the work may go on, which is why its outcome is unknown."""
    outcome: Future[T] = Future()

    def run() -> None:
        awaited.set(True)
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error if isinstance(error, Exception) else RuntimeError(repr(error)))

    thread = threading.Thread(target=calling.context().run, args=(run,), name="signoff-tool", daemon=True)
    with lent.turn if with_deps and (lent := calling.lent.get()) else nullcontext():
        thread.start()
        thread.join(seconds)
    if not outcome.done():
        raise TimeoutError(f"no answer in {seconds:g} s")
    return outcome.result()
