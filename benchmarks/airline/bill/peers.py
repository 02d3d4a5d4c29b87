"""A conversation through a peer. Its workers have Signoff's workers' tools and policy, and remember their look-ups."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse, wrap_model_call
from langchain_core.messages import AnyMessage
from langchain_core.tools import BaseTool, StructuredTool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.pregel import Pregel
from langgraph.types import Checkpointer
from langgraph_supervisor import create_forward_message_tool, create_supervisor
from recorded_runs import called
from systems import Setting, _model
from wire import Wire

from signoff.domain.contracts import Json
from signoff.team import loader
from signoff.testing import Reply, Request, Script, call

PROMPT = (
    "You supervise an airline's support workers. Hand each of the customer's messages to the worker whose job it is, "
    "and never do the work yourself."
)


class Conversation:
    def __init__(self, record: Json, team: Path, worker: str, policy: str) -> None:
        self.told, self.worker, self.policy, self.wire = record["traj"], worker, policy, Wire()
        self.loaded = loader.opened(team)
        self.jobs = {name: one.does for name, one in self.loaded.team.workers.items()}
        self.due = deque[int]()
        self.said = self.result = self.answer = ""

    def play(self, build: Callable[["Conversation"], Pregel]) -> None:
        starts = [place for place, message in enumerate(self.told) if message["role"] == "user"]
        with Script(**self.wire.metered(**{self.worker: self._work}, supervisor=self._supervise)) as script:
            self.at = Setting(script.url, 0, Path(), InMemorySaver())
            graph, config = build(self), {"configurable": {"thread_id": "t"}, "recursion_limit": 200}
            for start, end in pairwise([*starts, len(self.told)]):
                self.due.extend(place for place in range(start, end) if self.told[place]["role"] == "assistant")
                if self.due:
                    self.wire.begin_turn()
                    self.said, self.answer = self.told[start]["content"], ""
                    state = graph.invoke({"messages": [("user", self.said)]}, config, durability="exit")
                    if self.due or state["messages"][-1].text != self.answer:
                        raise SystemExit(f"A turn did not end as its recording did: {state['messages'][-1].text}")

    def model(self, agent: str) -> object:
        return _model(self.at, agent, self.loaded.team.model("cheap").model)

    def agent(self, name: str, checkpointer: Checkpointer, middleware: Sequence[AgentMiddleware] = ()) -> Pregel:
        tools = [
            StructuredTool(name=one.name, description=one.description, args_schema=one.parameters, func=self._tool)
            for one in self.loaded.tools[name].values()
        ]
        return create_agent(
            self.model(name),
            tools,
            system_prompt=self.policy,
            name=name,
            checkpointer=checkpointer,
            middleware=middleware,
        )

    def _tool(self, **_: object) -> str:
        return self.result

    def _work(self, request: Request) -> Reply:
        if not self.due:
            self.answer = "Anything else?"
            return self.answer
        place = self.due.popleft()
        if lacks := [one for one in self.told[1:place] if (one["content"] or "") not in request.text]:
            raise LookupError(f"the worker was not shown what the recorded one had seen: {lacks[0]}")
        (name, args), words = called(self.told[place]), self.told[place]["content"] or ""
        if not name:
            self.answer = words
            return words
        self.result = self.told[place + 1]["content"]
        return words + call(name, **args)

    def _supervise(self, request: Request) -> Reply:
        offered = {one["function"]["name"] for one in request.body["tools"]}
        if self.answer:
            return call("forward_message", from_agent=self.worker) if "forward_message" in offered else self.answer
        return call(self.worker, message=self.said) if self.worker in offered else call(f"transfer_to_{self.worker}")


def bare(talk: Conversation) -> Pregel:
    return talk.agent(talk.worker, talk.at.checkpointer)


def _once(messages: Sequence[AnyMessage]) -> list[AnyMessage]:
    """Without the copies that forwarding leaves."""
    return [one for one in messages if one.name != "supervisor"]


@wrap_model_call
def _without_copies(request: ModelRequest, send: Callable[[ModelRequest], ModelResponse]) -> ModelResponse:
    return send(request.override(messages=_once(request.messages)))


def _spoken(state: Json) -> dict[str, list[AnyMessage]]:
    kept = [one for one in _once(state["messages"]) if one.type != "tool" and not getattr(one, "tool_calls", None)]
    return {"llm_input_messages": kept}


def supervisor(talk: Conversation, *, tuned: bool) -> Pregel:
    """With `last_message`, a worker would forget its look-ups between turns.

    A tuned supervisor is not shown them, and forwards the worker's answer instead of writing it again.
    """
    listed = "".join(f"\n- {name}: {does}" for name, does in talk.jobs.items())
    return create_supervisor(
        [talk.agent(name, False, [_without_copies] if tuned else []) for name in talk.jobs],
        model=talk.model("supervisor"),
        prompt=f"{PROMPT} Then {'forward' if tuned else 'repeat'} its answer.{listed}",
        output_mode="full_history",
        add_handoff_messages=False,
        tools=[create_forward_message_tool()] if tuned else None,
        pre_model_hook=_spoken if tuned else None,
    ).compile(talk.at.checkpointer)


def as_tools(talk: Conversation, *, tuned: bool) -> Pregel:
    """Each worker keeps a thread of its own. A tuned one's answer goes straight to the customer."""

    def as_tool(name: str, does: str) -> BaseTool:
        agent = talk.agent(name, True)

        @tool(name, description=does, return_direct=tuned)
        def delegate(message: str) -> str:
            return agent.invoke({"messages": [("user", message)]})["messages"][-1].text

        return delegate

    return create_agent(
        talk.model("supervisor"),
        [as_tool(name, does) for name, does in talk.jobs.items()],
        system_prompt=PROMPT if tuned else f"{PROMPT} Then repeat its answer.",
        checkpointer=talk.at.checkpointer,
    )


SUPERVISORS = {
    "langgraph-supervisor": partial(supervisor, tuned=False),
    "langgraph-supervisor, tuned": partial(supervisor, tuned=True),
    "workers as tools": partial(as_tools, tuned=False),
    "workers as tools, tuned": partial(as_tools, tuned=True),
}
