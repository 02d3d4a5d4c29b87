"""A team's Python objects in the form of a team file's data, so that one schema and one loader serve both."""

import functools
import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from signoff.domain.contracts import Json
from signoff.team.problems import Place, Problems
from signoff.team.schema.base import Given

_PLAIN = (str, int, float, bool, dict, list, type(None))


@dataclass
class ArgumentProblems(Problems):
    """Each is led by the argument that it is about, in place of a file's line."""

    typed: bool = False
    _places: list[Place] = field(default_factory=list)

    def _line(self, where: Place | int) -> int:
        self._places += [] if isinstance(where, int) or where in self._places else [where]
        return 0 if isinstance(where, int) else self._places.index(where) + 1

    def _at(self, line: int) -> str:
        argument, *keys = (self._places[line - 1] if line else ()) or ("",)
        return f"signoff.Team({argument}{''.join(f'[{key!r}]' for key in keys)})"


def named(thing: object, name: str = "") -> Given:
    """Under a name that another process gives the same object, as a frozen check needs."""
    inner = thing.func if isinstance(thing, functools.partial) else thing
    own = getattr(inner, "__name__", None) or getattr(inner, "name", None)
    return Given(f"{name or (own if isinstance(own, str) else type(inner).__name__)}", thing)


def as_data(sections: Mapping[str, Any]) -> Json:
    """What is malformed is left as it is, for the schema to report."""
    data: Json = _value({key: value for key, value in sections.items() if value is not None}, (), Counter())
    return data


def _value(value: Any, place: Place, seen: Counter[str]) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return {key: _value(item, (*place, key), seen) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_value(item, (*place, at), seen) for at, item in enumerate(value)]
    if isinstance(value, _PLAIN):
        return value
    match place:
        case ("workers", _, "tools", int()) | ("workers", _, "agent") | ("workers", _, "tools", *_, "describe"):
            return {"python": named(value)}
        case ("workers", _, "checks", int()):
            return {"python": _check(value, seen), "name": str(named(value)).strip("<>")}
        case ("workers", _, "checks", int(), "python"):
            return _check(value, seen)
        case ("workers", _, "output") | ("workers", *_, "python" | "undo") | ("router", "tiers", int()):
            return named(value)
    return value


def _check(function: object, seen: Counter[str]) -> Given:
    """Review finds it again by its name, which two lambdas would share."""
    seen[name := str(named(function))] += 1
    return named(function, name if seen[name] == 1 else f"{name}#{seen[name]}")
