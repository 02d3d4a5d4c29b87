"""Signoff and its peers, each as a compiled graph over `messages`."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import workload
from endpoint import CHEAP, STRONG, Router
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.tools import BaseTool, tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.pregel import Pregel
from langgraph.types import Checkpointer
from langgraph_supervisor import create_supervisor

import signoff
from signoff.graphs.state import State
from signoff.models.backends.protocol import AGENT_HEADER


@dataclass(frozen=True)
class Setting:
    url: str
    hops: int
    folder: Path
    checkpointer: Checkpointer


@dataclass(frozen=True)
class System:
    name: str
    build: Callable[[Setting], Pregel]
    router: Router = "plans"


def _model(at: Setting, agent: str, model: str) -> ChatOpenAI:
    headers = {AGENT_HEADER: agent}
    return ChatOpenAI(model=model, base_url=at.url, api_key="none", default_headers=headers, use_responses_api=False)


def _worker(at: Setting, name: str) -> Pregel:
    """Without checkpoints of its own, which would only add to a peer's bytes and CPU."""
    return create_agent(_model(at, name, CHEAP), system_prompt=workload.does(name), name=name, checkpointer=False)


def supervisor(at: Setting, model: str = STRONG, lean: bool = True) -> Pregel:
    """A lean one leaves out the two messages that the library adds when a worker hands back."""
    return create_supervisor(
        [_worker(at, name) for name in workload.WORKERS],
        model=_model(at, "supervisor", model),
        prompt=workload.routing_prompt(),
        output_mode="last_message",
        add_handoff_back_messages=not lean,
    ).compile(at.checkpointer)


def _as_tool(at: Setting, name: str) -> BaseTool:
    agent = _worker(at, name)

    @tool(name, description=f"Hands a task to {name}.")
    def delegate(task: str) -> str:
        return agent.invoke({"messages": [("user", task)]})["messages"][-1].text

    return delegate


def tools(at: Setting, model: str = STRONG, summarizer: str = "") -> Pregel:
    # Summarize early, keep only the last hop, and show the summarizer everything, so that it loses no fact.
    early = {"trigger": ("tokens", 3000), "keep": ("messages", 2), "trim_tokens_to_summarize": None}
    return create_agent(
        _model(at, "supervisor", model),
        [_as_tool(at, name) for name in workload.WORKERS],
        system_prompt=workload.routing_prompt(),
        middleware=[SummarizationMiddleware(_model(at, "summarizer", summarizer), **early)] if summarizer else [],
        checkpointer=at.checkpointer,
    )


def fixed_edges(at: Setting) -> Pregel:
    """No model routes, and nothing else is saved: the strong model reads the whole log once, to answer."""
    graph, last = StateGraph(MessagesState), START
    steps = [_worker(at, workload.worker(hop)) for hop in range(at.hops)]
    for place, step in enumerate([*steps, create_agent(_model(at, "synthesis", STRONG))]):
        graph.add_node(str(place), step).add_edge(last, str(place))
        last = str(place)
    return graph.compile(at.checkpointer)


def bare_chat(at: Setting) -> Pregel:
    """One node, with Signoff's state. Its model sees only the last message, so all growth is LangGraph's."""
    model = _model(at, workload.WORKERS[0], CHEAP)
    graph = StateGraph(State).add_node("answer", lambda state: {"messages": [model.invoke(state["messages"][-1:])]})
    return graph.add_edge(START, "answer").compile(at.checkpointer)


def team(at: Setting, supervising: str = CHEAP, flow: bool = False, rubric: str = "", **more: object) -> Pregel:
    """Signoff with its defaults, but for the limits. `more` are further sections of the team file."""
    workers = {name: {"does": workload.does(name), "review": {"rubric": rubric}} for name in workload.WORKERS}
    if flow:
        steps = [
            {"name": f"s{hop}", "worker": workload.worker(hop), "goal": workload.goal(hop)} for hop in range(at.hops)
        ]
        workers["writer"] = {"does": "Writes the answer"}
        more["flows"] = {"audit": {"steps": [*steps, {"worker": "writer", "after": [step["name"] for step in steps]}]}}
        more["routes"] = [{"match": "^Audit", "to": "audit"}]
    roles = {"cheap": supervising, "strong": STRONG} | ({"reviewer": "gpt-5-nano"} if rubric else {})
    sections = {
        "models": {role: {"model": model, "base_url": at.url} for role, model in roles.items()},
        "workers": workers,
        "limits": {"hops": at.hops + 1, "tokens": 10**9},
    }
    path = at.folder / "team.yaml"
    path.write_text(json.dumps(sections | more))
    os.environ["SIGNOFF_HOME"] = str(at.folder)
    return signoff.build_graph(path, checkpointer=at.checkpointer)


BASELINE = System("langgraph-supervisor, gpt-5", supervisor)
DEFAULTS = System("langgraph-supervisor with its defaults, gpt-5", partial(supervisor, lean=False))
TOOLS = System("workers as tools, gpt-5", tools)
SUMMARIES = System("workers as tools with summaries, gpt-5", partial(tools, summarizer=CHEAP))
PEERS = (BASELINE, TOOLS, SUMMARIES)
CHEAP_PEERS = (
    System("langgraph-supervisor, gpt-5-mini", partial(supervisor, model=CHEAP)),
    System("workers as tools, gpt-5-mini", partial(tools, model=CHEAP)),
    System("workers as tools with summaries, gpt-5-mini", partial(tools, model=CHEAP, summarizer=CHEAP)),
)
PLAN = System("Signoff, the cheap model's plan holds", team)
EVERY_HOP = System("Signoff, a model decides every hop", team, "every hop")
SIGNOFF = (
    System("Signoff, a declared flow", partial(team, flow=True)),
    PLAN,
    System("Signoff, the strong model must plan", team, "unsure"),
    EVERY_HOP,
    System("Signoff, a plan with every step model-reviewed", partial(team, rubric="The report meets its goal.")),
)
TURNS = System("Signoff, one hop a turn", team, "one hop")
BARE_CHAT = System("a bare graph of one node", bare_chat, "one hop")
LEVERS = (
    System("cheap model", partial(supervisor, model=CHEAP)),
    System("summaries", partial(tools, summarizer=STRONG)),
    System("structured handoffs", partial(team, supervising=STRONG, without=["planner", "summarizer"]), "every hop"),
    System("no-model routing", fixed_edges),
)
