"""What the calling program lends to a team's own code for one call. None of it is ever stored."""

import asyncio
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import Context, ContextVar, copy_context
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Lent:
    variables: Context
    deps: object = None
    loop: asyncio.AbstractEventLoop | None = None
    turn: threading.Lock = field(default_factory=threading.Lock)
    """Held by code that has the deps: a database session serves one at a time."""
    overdue: list[threading.Thread] = field(default_factory=list)
    """Code that has timed out with the deps in its hands."""
    over: threading.Event = field(default_factory=threading.Event)
    """The call was cancelled, and its caller may have closed the deps."""
    inside: bool = False
    """This is the team's own code. Another team that it calls gets only what is lent to that one."""


lent: ContextVar[Lent | None] = ContextVar("lent", default=None)
awaiting: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("awaiting", default=None)
"""The loop of a caller who awaits this call."""


@contextmanager
def awaited_on(loop: asyncio.AbstractEventLoop | None) -> Iterator[None]:
    before = awaiting.set(loop)
    try:
        yield
    finally:
        awaiting.reset(before)


@contextmanager
def lending(deps: object = None) -> Iterator[None]:
    variables = Context()
    for variable, value in copy_context().items():
        if variable is not awaiting and not _listens(variable.name, value):
            variables.run(variable.set, value)
    before = lent.set(Lent(variables, deps, awaiting.get()))
    try:
        yield
    finally:
        lent.reset(before)


def _listens(name: str, value: object) -> bool:
    """Through these, LangChain would report a draft to the caller's callbacks, stream or tracer."""
    callbacks = sys.modules.get("langchain_core.callbacks.base")
    is_handler = callbacks is not None and isinstance(value, callbacks.BaseCallbackHandler)
    return is_handler or name in ("child_runnable_config", "_PARENT_RUN_TREE", "_PARENT_RUN_TREE_REF")


def context() -> Context:
    """For one piece of the team's code. What it sets there, nobody else sees."""
    if (now := lent.get()) is None:
        return Context()
    variables = now.variables.copy()
    variables.run(lent.set, replace(now, inside=True))
    return variables


def take_back(now: Lent | None) -> None:
    """Waits for the code that has the deps, and lets no more start with them."""
    if now:
        now.over.set()
        with now.turn:
            pass


def is_lent() -> bool:
    """To the team that is being called now."""
    return (now := lent.get()) is not None and not now.inside


def deps() -> object:
    return now.deps if (now := lent.get()) else None
