"""Keeps what `signoff.run` sets up for a team, for as long as setting it up again would give the same."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Generic, TypeVar
from weakref import WeakKeyDictionary

from signoff.domain import forks, inputs
from signoff.ledger import open_ledger
from signoff.models.backends import providers
from signoff.runs.services import Services
from signoff.team import loader
from signoff.team.schema import Team

T = TypeVar("T")
MOST_FILES = 16


@dataclass(frozen=True)
class _Made(Generic[T]):
    thing: T
    services: Services
    inputs: inputs.Inputs


@dataclass
class _Slot(Generic[T]):
    """It has no lock. Callers who come at once may each load the team, and none waits for another's."""

    made: _Made[T] | None = None


class Kept(Generic[T]):
    def __init__(self, make: Callable[[Services], T]) -> None:
        self._make = make
        self._forget()
        forks.in_child(self._forget)

    def _forget(self) -> None:
        self._files = lru_cache(MOST_FILES)(lambda _: _Slot[T]())
        self._objects = WeakKeyDictionary[object, _Slot[T]]()

    def of(self, team: object) -> T:
        if loader.held_by(team):
            slot = self._objects.setdefault(team, _Slot())
        else:
            slot = self._files((team := loader.find(team)).absolute())
        if (made := slot.made) and made.inputs.unchanged() and made.services.ledger is open_ledger():
            made.services.prepare()
            return made.thing
        slot.made = None
        with inputs.recording() as seen:
            before = inputs.read(_surroundings)
            services = Services.open(team)
            _watch_clients(services.team)
        thing = self._make(services)
        if seen.complete and _surroundings() == before:  # or else `.env` has set something, as it would have to again
            slot.made = _Made(thing, services, seen)
        return thing


def _surroundings() -> tuple[object, ...]:
    """Every variable, as tools and providers' libraries read their own."""
    try:
        folder = os.getcwd()  # noqa: PTH109
    except OSError:  # deleted, which a team at an absolute path does not mind
        folder = ""
    raw = getattr(os.environ, "_data", os.environ)  # to decode them all would take longer than the rest together
    return folder, dict(raw)


def _watch_clients(team: Team) -> None:
    for model in (one for one in team.models.values() if one.provider):
        provider = providers.listed(model)
        if model.chat is not None or provider.cloud or provider is providers.OTHER:
            inputs.unknowable()  # Its client is a copy of the user's object, or may sign in with the machine's files.
        inputs.watch(_imported, provider.module, provider.chat)


def _imported(module: str, name: str) -> object:
    return getattr(sys.modules.get(module), name, None)
