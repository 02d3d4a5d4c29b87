"""Looks inside a compiled graph: which tools Signoff can run in its place, and which models it calls."""

import inspect
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables.base import RunnableBindingBase, RunnableSequence
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel

from signoff.compat.langchain_tools import needing_the_graph, wraps_calls
from signoff.domain import inputs
from signoff.domain.errors import TeamError
from signoff.team.schema import Model, Python, Worker
from signoff.tools.base import Tool
from signoff.tools.imports import parts, resolve
from signoff.tools.python import tool as python
from signoff.tools.toolbox import RESERVED

_LIMITS = ("max_tokens", "max_output_tokens", "num_predict")
_OR_ADMIT = "Give it its tools in a `ToolNode`, or set `unsupervised_effects: true` if it may act unchecked."


@dataclass(frozen=True)
class Agent:
    graph: Any
    stops: tuple[str, ...]
    """The nodes whose work Signoff does. With `unsupervised_effects` there are none."""
    unsupervised: bool
    asynchronous: bool


def adopt(worker: Worker, declared: dict[str, Tool], base: Path) -> tuple[Agent, dict[str, Tool]]:
    """The agent and its tools. One that is `declared` under `tools` replaces the agent's own of that name."""
    assert worker.agent
    reference, reads = worker.agent.python, worker.agent.reads
    if worker.review.questions:
        raise TeamError("An `agent` cannot be questioned: another model would answer. Remove `review.questions`.")
    if worker.review.checkpoint_every and worker.unsupervised_effects:
        raise TeamError("With `unsupervised_effects` the agent never stops. Remove `review.checkpoint_every`.")
    graph = resolve(reference, base)
    if not isinstance(graph, Pregel) or "messages" not in graph.channels:
        raise TeamError(f"`{reference}` is not a compiled graph with `messages`. Name what `create_agent` returned.")
    nodes = {name: node.bound for name, node in graph.nodes.items() if not name.startswith("__")}
    runners = {name: node for name, node in nodes.items() if isinstance(node, ToolNode)}
    inputs.watch(partial(_makeup, graph))
    inside = list(_reachable(list(nodes.values()), set()))
    for model in (found for found in inside if isinstance(found, BaseChatModel)):
        for name in (name for name in _LIMITS if getattr(model, name, 0) is None):
            setattr(model, name, Model.model_fields["max_tokens"].default)
    asynchronous = any(getattr(node, "func", True) is None for node in nodes.values())
    graph = graph.copy({"checkpointer": None})
    if worker.unsupervised_effects:
        if declared or reads:
            raise TeamError("With `unsupervised_effects` the agent runs its own tools. Remove `tools` and `reads`.")
        return Agent(graph, (), True, asynchronous), {}

    if obstacle := _obstacle(graph, list(runners.values()), inside):
        raise TeamError(f"Signoff cannot put the effects of `{reference}` under permits: {obstacle}. {_OR_ADMIT}")
    own = {name: tool for runner in runners.values() for name, tool in runner.tools_by_name.items()}
    for name in (*reads, *declared):
        if name not in own:
            raise TeamError(f"`{reference}` has no tool `{name}`. It has: {', '.join(own) or 'none'}.")
    if taken := own.keys() & set(RESERVED):
        raise TeamError(f"Signoff gives workers its own tool called `{taken.pop()}`. Rename the agent's.")
    tools = {
        name: declared.get(name)
        or python.from_object(tool, Python(python=reference, effect="read" if name in reads else "irreversible"), base)
        for name, tool in own.items()
    }
    return Agent(graph, tuple(runners), False, asynchronous), tools


def _makeup(graph: Any) -> inputs.Identical:
    nodes = [node.bound for node in graph.nodes.values()]
    tools = (tool for node in nodes if isinstance(node, ToolNode) for tool in node.tools_by_name.values())
    return inputs.Identical([*nodes, *_reachable(nodes, set()), *(part for tool in tools for part in parts(tool))])


def _obstacle(graph: Any, runners: list[ToolNode], inside: list[object]) -> str:
    made_by_langchain = (graph.config or {}).get("metadata", {}).get("ls_integration") == "langchain_create_agent"
    if not runners and not made_by_langchain:
        return "it has no `ToolNode`, so what its nodes do is out of reach"
    if any(isinstance(found, Pregel) for found in inside):
        return "it has a subgraph"
    for runner in runners:
        if wraps_calls(runner):
            return "its middleware wraps tool calls, and would be skipped"
        if needy := needing_the_graph(runner):
            return f"`{needy[0]}` needs the graph's state or runtime"
    return ""


def _reachable(things: list[Any], seen: set[int], depth: int = 0) -> Iterator[object]:
    """What the nodes' functions refer to, by closure or as a global, but for what is inside tools."""
    for thing in things if depth < 8 else ():
        if id(thing) in seen or isinstance(thing, ToolNode | BaseTool):
            continue
        seen.add(id(thing))
        yield thing
        inner: list[Any] = []
        if isinstance(thing, RunnableBindingBase):
            inner = [thing.bound]
        elif isinstance(thing, RunnableSequence):
            inner = list(thing.steps)
        elif inspect.ismethod(thing):
            inner = list(getattr(thing.__self__, "__dict__", {}).values())
        elif inspect.isfunction(thing):
            with suppress(ValueError):  # a variable that is not assigned yet
                found = inspect.getclosurevars(thing)
                inner = [*found.nonlocals.values(), *found.globals.values()]
        elif hasattr(thing, "afunc"):
            inner = [getattr(thing, "func", None), thing.afunc]
        yield from _reachable(inner, seen, depth + 1)
