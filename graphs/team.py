"""The wiring.

intake -> router -+-> workers (parallel) -> review ----------> router
                  +-> act (runs permitted actions) ----------> router
                  +-> summarizer (only when over budget) ----> router
                  +-> ask (only when nothing else can run) --> router
                  +-> reply
"""

from functools import partial
from itertools import takewhile
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.graph import END, START, StateGraph
from langgraph.runtime import get_runtime
from langgraph.types import Checkpointer, Command

from signoff.domain.contracts import Json, Picture, digest, new_id
from signoff.domain.errors import SignoffError, Unwritable
from signoff.graphs.boundary import Threaded, claim_message, guarded, order_of, was_claimed
from signoff.graphs.execution import Graph, keep_alive
from signoff.graphs.state import Input, State
from signoff.ledger.repeats import Repeated
from signoff.ledger.runs import thread_key
from signoff.nodes.act import act
from signoff.nodes.ask import ask, waiting
from signoff.nodes.intake import intake, note, request_text
from signoff.nodes.reply import reply
from signoff.nodes.review import review, review_branch
from signoff.nodes.router import router
from signoff.nodes.summarizer import summarizer
from signoff.nodes.worker import worker
from signoff.policies.routing.plans import SYNTHESIS
from signoff.runs import history, lifecycle
from signoff.runs.node import NodeRuntime
from signoff.runs.services import Services
from signoff.work import uploads


def wire(services: Services, checkpointer: Checkpointer = None) -> Graph:
    workers = (*services.team.workers, SYNTHESIS)
    graph = StateGraph(State, input_schema=Input)

    begin: Runnable[Any, Any] = Threaded(services, partial(_begin, services))  # not guarded: it has no run yet
    graph.add_node("intake", begin, input_schema=Input, destinations=("router", END))
    graph.add_node(
        "router",
        guarded(services, _route, on_error=Command(goto="reply")),
        destinations=(*workers, "review", "act", "summarizer", "ask", "reply"),
    )
    for name in workers:
        graph.add_node(name, guarded(services, partial(_work, name)))
    graph.add_node("review", guarded(services, lambda node, _: review(node)))
    graph.add_node("act", guarded(services, lambda node, _: act(node)))
    graph.add_node("summarizer", guarded(services, lambda node, _: summarizer(node)))
    graph.add_node("ask", guarded(services, lambda node, sent: _said(ask(node, sent["shown"]))))
    graph.add_node("reply", guarded(services, lambda node, _: {"messages": [reply(node)]}))

    graph.add_edge(START, "intake")
    for name in workers:
        graph.add_edge(name, "review")
    for name in ("review", "act", "summarizer", "ask"):
        graph.add_edge(name, "router")
    graph.add_edge("reply", END)
    return Graph(**vars(graph.compile(checkpointer, name="signoff")))  # as LangGraph copies a graph


def _begin(services: Services, state: Json, config: RunnableConfig) -> Command[str]:
    order = order_of(config)
    if order.wake:
        lifecycle.resume(services, order.wake, order.caller.name)
        if order.caller.name == "anonymous":
            # With no keys everybody has this name. Taken for the requester, they would keep the result from the chat.
            order.caller = order.caller.model_copy(update={"name": "anonymous approver"})
    settings, messages = config.get("configurable", {}), state["messages"]
    thread = str(settings.get("thread_id") or new_id())
    served = settings.get("signoff") is not order and get_runtime().server_info is not None
    # A message that is sent again takes the place of its first copy, so Signoff's replies to it may follow it.
    # What they follow may be another message than the one that was sent, and that must not begin a second run.
    asked = messages[: len(messages) - _own_replies(messages)] if served else messages
    if answered := 0 < len(asked) < len(messages) and was_claimed(services, asked[-1], config):
        messages = asked
    # A replayed checkpoint, or a job that the server retries after a crash, brings the same message again.
    key = digest([thread, messages[-1].id, messages[-1].content]) if served and messages else order.key
    first_job = claim_message(services, {"messages": messages}, config)
    # A program's graph may be handed a chat that began elsewhere. A server's client is not believed.
    new = len(messages) > 1 and not services.ledger.runs.of_thread(thread_key(thread, order.caller.context), most=1)
    try:
        text, blocks = request_text(messages), uploads.blocks_of(messages)
        files = uploads.attached([*blocks, *order.attached], services.phrases(order.caller.context))
        past = order.history or (history.turns(messages[:-1]) if get_runtime().server_info is None and new else ())
        how = order.worker, key, files, order.seen, past, order.carried
        order.run = order.wake or intake(services, thread, order.caller, text, *how)
    except Repeated as first:
        if not served:
            raise
        if not (first_job or answered):
            # The server hides the text of an error whose type it does not know.
            again = "To ask again, send it as a new message."
            raise ValueError(f"This message was taken in already, as run {first.run}. {again}") from None
        order.run = lifecycle.await_result(services, first.run)["run"]
    except SignoffError as error:
        if not served or isinstance(error, Unwritable):
            raise
        refusal = AIMessage(str(error), id=f"signoff-{new_id()}", response_metadata={"outcome": "refused"})
        return Command(update=_said([refusal]), goto=END)
    keep_alive(services.ledger, order.run, config)
    return Command(update={"run": order.run, **_without_pictures(messages, blocks, files)}, goto="router")


def _own_replies(messages: list[AnyMessage]) -> int:
    """How many of Signoff's messages the chat ends with."""
    own = takewhile(lambda one: isinstance(one, AIMessage) and str(one.id).startswith("signoff-"), reversed(messages))
    return len(list(own))


def _without_pictures(messages: list[AnyMessage], blocks: list[Json], files: list[uploads.Upload]) -> Json:
    """The ledger has them now. Left in the state, they would be saved and streamed again at every step."""
    pictures = [block for block, file in zip(blocks, files, strict=False) if isinstance(file, Picture)]
    if not pictures:
        return {}
    kept = [block for block in messages[-1].content if block not in pictures]
    noted = {"type": "text", "text": note(len(pictures))}
    return {"messages": [messages[-1].model_copy(update={"content": [*kept, noted]})]}


def _route(node: NodeRuntime, _: Json) -> Command[str]:
    goto = router(node)
    asks = [send for send in goto if send.node == "ask"] if isinstance(goto, list) else []
    return Command(goto=goto, update=_said([waiting(node, send.arg["shown"]) for send in asks]))


def _said(messages: list[AIMessage]) -> Json | None:
    return {"messages": messages} if messages else None


def _work(name: str, node: NodeRuntime, sent: Json) -> None:
    if name != SYNTHESIS:
        uploads.hand_over(node, name, sent["handoff"])
    worker(node, name, sent["handoff"])
    if sent.get("forked"):
        review_branch(node, sent["handoff"])
