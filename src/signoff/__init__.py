"""A team of AI workers under cheap supervision that signs off every answer and effect."""

from typing import TYPE_CHECKING, Any

from signoff.domain.errors import SignoffError

if TYPE_CHECKING:
    from signoff import testing
    from signoff.domain.records import Approval, Result
    from signoff.graphs.api import arun, build_graph, run
    from signoff.graphs.embedding import Team
    from signoff.graphs.specs import Deps, Event, tool

__all__ = [
    "Approval",
    "Deps",
    "Event",
    "Result",
    "SignoffError",
    "Team",
    "arun",
    "build_graph",
    "run",
    "testing",
    "tool",
]
_HOMES = {
    "domain.records": ("Approval", "Result"),
    "graphs.api": ("arun", "build_graph", "run"),
    "graphs.embedding": ("Team",),
    "graphs.specs": ("Deps", "Event", "tool"),
}


if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> Any:
        """LangGraph takes a second to import, which `signoff --help` should not wait for."""
        from importlib import import_module

        if name == "testing":
            return import_module("signoff.testing")
        for home in (home for home, names in _HOMES.items() if name in names):
            return getattr(import_module(f"signoff.{home}"), name)
        raise AttributeError(f"module 'signoff' has no attribute {name!r}")
