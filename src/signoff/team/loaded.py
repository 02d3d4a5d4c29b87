"""A team that is ready to run: its settings, and the code that they name."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from signoff.domain import calling
from signoff.domain.contracts import Json
from signoff.domain.errors import SignoffError
from signoff.observe import tracing
from signoff.policies.routing.plans import SYNTHESIS
from signoff.review.probes import function
from signoff.team.schema import PythonCheck, Team
from signoff.tools.base import Tool

if TYPE_CHECKING:
    from signoff.work.agents.adoption import Agent

NAMED = Path(os.path.abspath("/<program>"))  # noqa: PTH100
"""Leads the name of a team that has one, which is then the same wherever its program lies."""


@dataclass(frozen=True)
class Loaded:
    team: Team
    """Its workers' `instructions` are text, and their `output` is a JSON Schema."""
    tools: dict[str, dict[str, Tool]]
    """By worker, then by name."""
    outputs: dict[str, Callable[[Any], Any]]
    """For each worker that has an `output`: returns a value as JSON, or raises ValueError with what to mend."""
    warnings: list[str]
    guessed: str | None
    """If the file names no models: which ones are used, and why."""
    agents: "dict[str, Agent]" = field(default_factory=dict)
    deps: object = None
    """For a call that gives none."""
    data: Json | None = None
    """What a team from objects was made of."""

    @property
    def functions(self) -> list[str]:
        """The references of its checks that are Python functions."""
        own = (check for worker in self.team.workers.values() for check in worker.checks)
        return [check.python for check in own if isinstance(check, PythonCheck)]

    @property
    def title(self) -> str:
        """For people: its `name`, or else its folder's."""
        path = self.team.path
        return path.name.rpartition(":")[2] if path.parent == NAMED else path.parent.name

    @cached_property
    def _needing_deps(self) -> list[str]:
        every = [tool for own in self.tools.values() for tool in own.values()]
        tools = [one.name for one in every if any((*one.deps, *(one.describe.deps.values() if one.describe else ())))]
        return tools + [one for one in self.functions if any(function.find(one, self.team.base).deps.values())]

    def lending(self, deps: object = None) -> AbstractContextManager[None]:
        return calling.lending(self.deps if deps is None else deps)

    def require_deps(self) -> None:
        """Before anything is changed. Afterwards an approved action would be lost for want of them."""
        if self._needing_deps and (not calling.is_lent() or calling.deps() is None) and self.deps is None:
            lack = f"`{self._needing_deps[0]}` takes deps, and none were given, so nothing was done."
            raise SignoffError(f"{lack} Pass `deps=` to this call in your program, or to `signoff.Team` for all calls.")

    def may_have(self, worker: str) -> bool:
        """Two teams with no `name` that one file makes are told apart only by their workers."""
        shared = self.data is not None and self.team.path.parent != NAMED
        return not shared or worker in ("", SYNTHESIS, *self.team.workers)

    def close(self) -> None:
        for close in {tool.close for own in self.tools.values() for tool in own.values() if tool.close}:
            close()
        tracing.flush()
