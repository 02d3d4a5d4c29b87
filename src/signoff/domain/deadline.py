"""Waits for code that is not Signoff's own, for a limited time."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext
from contextvars import Context, ContextVar
from typing import TypeVar

from signoff.domain import calling
from signoff.domain.errors import ToolError

T = TypeVar("T")
awaited = ContextVar("awaited", default=False)
"""Somebody waits for this work, so a run that it starts must not queue behind theirs."""


@contextmanager
def _turn(thread: threading.Thread, seconds: float) -> Iterator[None]:
    lent = calling.lent.get() or calling.Lent(Context())
    with lent.turn:
        if lent.over.is_set():
            raise ToolError("It was not started, because the call that lent it its deps was cancelled.")
        for earlier in lent.overdue:
            earlier.join(seconds)
            if earlier.is_alive():
                raise ToolError("It was not started, because an earlier call has timed out and still has the deps.")
        yield
        lent.overdue[:] = [thread] if thread.is_alive() else []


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
    with _turn(thread, seconds) if with_deps else nullcontext():
        thread.start()
        thread.join(seconds)
    if not outcome.done():
        raise TimeoutError(f"no answer in {seconds:g} s")
    return outcome.result()
