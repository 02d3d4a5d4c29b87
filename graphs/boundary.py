"""Between LangGraph and the nodes: who is calling, which run they may touch, and what an error or a cancel does."""

import asyncio
import contextvars
import getpass
import logging
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

from langchain_core.messages import AnyMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.errors import GraphBubbleUp
from langgraph.runtime import Runtime, get_runtime

from signoff.domain import calling, forks
from signoff.domain.contracts import Json, digest
from signoff.domain.errors import Busy, Halted, SignoffError, Unwritable
from signoff.domain.records import Caller, Ending, Run
from signoff.domain.settings import MAX_RUNS, limit
from signoff.graphs.execution import caller_of, keep_alive
from signoff.runs import lifecycle
from signoff.runs.history import Turn
from signoff.runs.node import NodeRuntime
from signoff.runs.services import Services

log = logging.getLogger(__name__)
CANCELLED = Ending(status="stopped", reason="The caller cancelled it.")
CUT_SHORT = Ending(status="stopped", reason="The server was shut down before it ended.")
out_of_time = threading.Event()
"""Set by a server that has drained for as long as it may, and now cancels what is left."""
# Nodes mostly wait for models. asyncio's own pool would let only a handful do so at once.
_threads = cache(partial(ThreadPoolExecutor, max(512, 4 * limit(MAX_RUNS)), "signoff-node"))
forks.in_child(_threads.cache_clear)


@dataclass
class Order:
    """What a caller in this process vouches for. No client can send one, because it is not JSON."""

    caller: Caller
    worker: str = ""
    key: str = ""
    """An idempotency key."""
    wake: str = ""
    """A waiting run to go on with, in place of a new request."""
    seen: bool = True
    """False if the chat that the requester is replying to does not show the confirmation that waits."""
    attached: Sequence[Json] = field(default=(), repr=False)
    """The request's files and pictures, as blocks of a message. From here they reach no graph state."""
    carried: bool = False
    """The files are those that a frontend sends along with every message, so a yes beside them is still only a yes."""
    patient: bool = False
    """The caller takes only text that has been signed off."""
    history: tuple[Turn, ...] = field(default=(), repr=False)
    """What was said elsewhere before. It is read only if the thread is new."""
    run: str = ""
    """Filled in as soon as the run is known, so that whoever gave the order can cancel it."""


def local_caller(context: Json | None = None) -> Caller:
    try:
        login = getpass.getuser()
    except (KeyError, OSError):
        login = "local"
    return Caller(name=str((context or {}).get("user", login)), context=context or {})


def order_of(config: RunnableConfig) -> Order:
    settings = config.get("configurable", {})
    order = settings.get("signoff")
    return order if isinstance(order, Order) else Order(caller_of(config, lambda: _caller(settings)))


def _caller(settings: Json) -> Caller:
    runtime: Runtime[Any] = get_runtime()
    if runtime.server_info is None:
        return local_caller(runtime.context)
    # On a server, `context` and `configurable` are the client's, except for the `langgraph_auth_*` keys, which it
    # strips from requests and then sets. Where nobody was authenticated it may still supply a user, with no identity.
    user = runtime.server_info.user
    if user is None or not user.identity or user.identity != settings.get("langgraph_auth_user_id"):
        return Caller(name="anonymous")
    if vouched := getattr(user, "signoff", None):
        return Caller.model_validate_json(vouched)
    return Caller(name=user.identity, context={"user": user.identity}, approver=False, keyed=True)


def _own_run(services: Services, state: Json, config: RunnableConfig, caller: Caller) -> Run:
    """The run that the state names. A client can write any id there."""
    run = services.ledger.runs.get(str(state.get("run")))
    thread = config.get("configurable", {}).get("thread_id", run.thread_name)
    if str(thread) != run.thread_name or not (caller.approver or caller.name == run.requester):
        raise SignoffError("That run does not belong to this thread.")
    return run


def guarded(services: Services, body: Callable[[NodeRuntime, Json], Any], on_error: Any = None) -> Runnable[Any, Any]:
    """Whatever goes wrong in `body` ends the run with a reason. The node then returns `on_error`."""

    def run_node(state: Json, config: RunnableConfig) -> Any:
        order = order_of(config)
        run = _own_run(services, state, config, order.caller)
        here = NodeRuntime(services, run, order.caller, get_runtime().stream_writer, order.patient)
        keep_alive(services.ledger, run.id, config)
        try:
            with services.ledger.holding(run.id):  # a node may outlast a call that was cancelled
                return body(here, state)
        except (GraphBubbleUp, Busy):
            raise
        except Exception as error:
            log.debug("Run %s failed", run.id, exc_info=True)
            reason = str(error) if isinstance(error, SignoffError) else f"{type(error).__name__}: {error}"
            cause = Ending(status="stopped" if isinstance(error, Halted) else "failed", reason=reason)
            lifecycle.finish(services, run, cause, told=here.by_requester)
            return on_error

    return Threaded(services, run_node)


def claim_message(services: Services, state: Json, config: RunnableConfig) -> bool:
    """False if another of the server's jobs has brought this message before: a replay, or a client's retry."""
    settings = config.get("configurable", {})
    if get_runtime().server_info is None or not state.get("messages") or not (said := state["messages"][-1]).id:
        return True
    name = _message_name(said, config)
    return services.ledger.repeats.claim(name, str(settings.get("run_id")), str(settings.get("thread_id")))


def was_claimed(services: Services, said: AnyMessage, config: RunnableConfig) -> bool:
    """This caller has sent this very message to this thread before."""
    return services.ledger.repeats.known(_message_name(said, config))


def _message_name(said: AnyMessage, config: RunnableConfig) -> str:
    thread = str(config.get("configurable", {}).get("thread_id"))
    return digest([thread, order_of(config).caller.name, said.id, said.content])


class Threaded(Runnable[Json, Any]):
    """Blocking work as a node for `invoke` and `ainvoke`. A cancelled run stops at its next model or tool call.

    A RunnableLambda would do, but it reports every node to the callbacks a second time.
    """

    def __init__(self, services: Services, work: Callable[[Json, RunnableConfig], Any]) -> None:
        self._services, self._work = services, work

    def invoke(self, input: Json, config: RunnableConfig | None = None, **_: Any) -> Any:
        # Who calls the graph itself has lent nothing yet.
        with nullcontext() if calling.is_lent() else self._services.loaded.lending():
            return self._work(input, config or {})

    async def ainvoke(self, input: Json, config: RunnableConfig | None = None, **_: Any) -> Any:
        job = submit(self.invoke, input, config)
        try:
            return await asyncio.wrap_future(job)
        except Unwritable as error:
            raise for_caller(self._services, error, order_of(config or {}).caller) from None
        except asyncio.CancelledError:
            submit(self._cancel, job, input, config or {})
            raise

    def _cancel(self, job: Future[Any], state: Json, config: RunnableConfig) -> None:
        # Intake has no run until it returns. If it raises, there is none to stop.
        named = state if "run" in state else job.result()
        cancel(self._services, _own_run(self._services, named, config, order_of(config).caller).id)


def for_caller(services: Services, error: Unwritable, caller: Caller) -> Unwritable:
    """Where the ledger is, and how to mend it, is not for a user's key."""
    customer = caller.keyed and not caller.approver
    return Unwritable(services.phrases(caller.context)("unavailable")) if customer else error


def submit(work: Callable[..., Any], *args: Any) -> Future[Any]:
    return _threads().submit(contextvars.copy_context().run, work, *args)


def cancel(services: Services, run_id: str) -> None:
    """Stops a run that is under way. One that waits for a person goes on waiting."""
    if run_id and (run := services.ledger.runs.get(run_id)).status == "running":
        lifecycle.finish(services, run, CUT_SHORT if out_of_time.is_set() else CANCELLED, gone=True)
