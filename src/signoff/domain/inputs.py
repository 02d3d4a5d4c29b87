"""What loading a team has looked at, so that it can be told cheaply whether a new load would give the same."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")


class Inputs:
    def __init__(self) -> None:
        self.found: dict[tuple[Callable[..., object], tuple[Hashable, ...]], object] = {}
        self.complete = True

    def unchanged(self) -> bool:
        try:
            return self.complete and all(look(*args) == found for (look, args), found in self.found.items())
        except Exception:  # a new load will say what is wrong
            return False


_current: ContextVar[Inputs | None] = ContextVar("inputs", default=None)


@contextmanager
def recording() -> Iterator[Inputs]:
    token = _current.set(inputs := Inputs())
    try:
        yield inputs
    finally:
        _current.reset(token)


def read(look: Callable[..., T], *args: Any) -> T:
    """`look(*args)`. A team that is being loaded is used again only while that gives the same."""
    found = look(*args)
    if inputs := _current.get():
        inputs.found.setdefault((look, args), found)
    return found


def watch(look: Callable[..., object], *args: Any) -> None:
    """As `read`, where the load itself has no use for the value. Call it before reading what it stands for."""
    if inputs := _current.get():
        try:
            read(look, *args)
        except Exception:
            inputs.complete = False


def unknowable() -> None:
    """The team that is being loaded rests on something that cannot be watched, so it is loaded for each call."""
    if inputs := _current.get():
        inputs.complete = False


class Identical:
    """Equal if it holds the very same objects. A user's own `==` may do anything."""

    def __init__(self, things: Iterable[object]) -> None:
        self._things = list(things)  # held, so that no other object gets one of their ids

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identical) and list(map(id, self._things)) == list(map(id, other._things))

    def __hash__(self) -> int:
        return hash(tuple(map(id, self._things)))
