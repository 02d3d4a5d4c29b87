"""A team of AI workers under cheap supervision that signs off every answer and effect."""

from typing import TYPE_CHECKING, Any

from signoff.domain.errors import SignoffError

if TYPE_CHECKING:
    from signoff import testing
    from signoff.graphs.api import arun, build_graph, run

__all__ = ["SignoffError", "arun", "build_graph", "run", "testing"]


def __getattr__(name: str) -> Any:
    """LangGraph takes a second to import, which `signoff --help` should not wait for."""
    from importlib import import_module

    if name not in __all__:
        raise AttributeError(f"module 'signoff' has no attribute {name!r}")
    return import_module("signoff.testing") if name == "testing" else getattr(import_module("signoff.graphs.api"), name)
