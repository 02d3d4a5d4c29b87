"""What LangChain's tools and LangGraph's `ToolNode` offer no public way to do or to ask."""

from functools import cache
from typing import Any

from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode


def direct(tool: BaseTool) -> BaseTool:
    """The same tool, sharing its state, with nothing of LangChain's between Signoff and its function.

    LangChain validates the arguments again at each call, so a validator could change what a person has approved.
    """
    twin: BaseTool = object.__new__(_direct_class(type(tool)))
    for state in ("__dict__", "__pydantic_fields_set__", "__pydantic_extra__", "__pydantic_private__"):
        object.__setattr__(twin, state, getattr(tool, state))
    return twin


@cache
def _direct_class(kind: Any) -> Any:
    bare = type(kind.__name__, (kind,), {"__module__": kind.__module__, "_parse_input": lambda _, given, *__: given})
    # A handled error would come back as an ordinary result, and a failed effect would be recorded as done.
    # A result of the wrong format would be raised like an error of the tool's, after its effect.
    fixed = {"handle_tool_error": False, "handle_validation_error": False, "response_format": "content"}
    for name, value in fixed.items():
        setattr(bare, name, property(lambda _, value=value: value))  # type: ignore[misc]
    return bare


def function_of(tool: BaseTool) -> Any:
    """A subclass's function is its `_run`, and has no public name."""
    return getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run


def has_coroutine(tool: BaseTool) -> bool:
    """`ainvoke` does not tell: for a subclass with no `_arun` it would run `_run` a second time."""
    return type(tool)._arun is not BaseTool._arun


def wraps_calls(node: ToolNode) -> bool:
    """A node takes its middleware's wrappers as arguments, and does not show them."""
    return bool(node._wrap_tool_call or node._awrap_tool_call)


def needing_the_graph(node: ToolNode) -> list[str]:
    """The tools to which it passes state, store or runtime. A tool's schema hides these like any injected argument."""
    return [name for name, needs in node._injected_args.items() if needs.state or needs.store or needs.runtime]
