"""One call of the graph, from its first node to its last: it waits for its turn, and keeps its run alive."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langgraph.graph.state import CompiledStateGraph

from signoff.domain.records import Caller
from signoff.graphs.state import Input, State
from signoff.ledger import Ledger, heartbeat
from signoff.runs import admission

_CALL = "__signoff_call"  # without the underscores, a server would save it in each checkpoint


@dataclass
class _Call:
    held: heartbeat.Held
    caller: Caller | None = None


class Graph(CompiledStateGraph[State, Any, Input, State]):
    """Every way to call a graph ends in these two methods, and LangGraph has no hook that spans one call."""

    def stream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Iterator[Any]:
        with admission.turn(), heartbeat.holding({}) as held:
            yield from super().stream(input, _carrying(config or {}, held), **options)

    async def astream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> AsyncIterator[Any]:
        async with admission.aturn():
            with heartbeat.holding({}) as held:
                events = super().astream(input, _carrying(config or {}, held), **options)
                async with aclosing(cast(AsyncGenerator[Any, None], events)):
                    async for event in events:
                        yield event


def _carrying(config: RunnableConfig, held: heartbeat.Held) -> RunnableConfig:
    return {**config, "configurable": config.get("configurable", {}) | {_CALL: _Call(held)}}


def _call(config: RunnableConfig) -> _Call:
    call = config.get("configurable", {}).get(_CALL)
    return call if isinstance(call, _Call) else _Call({})


def keep_alive(ledger: Ledger, run: str, config: RunnableConfig) -> None:
    """Until this call of the graph ends, however long the next node waits to be scheduled."""
    _call(config).held[run] = ledger.runs


def caller_of(config: RunnableConfig, find: Callable[[], Caller]) -> Caller:
    """It is found once for all the nodes of one call."""
    call = _call(config)
    call.caller = call.caller or find()
    return call.caller
