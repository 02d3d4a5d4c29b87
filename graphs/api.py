"""Runs a team in this process. The CLI, the console and `signoff.run` all come through here."""

import asyncio
import json
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from langgraph.types import Checkpointer

from signoff.domain import calling
from signoff.domain.contracts import Finding, Json, Level, Verdict, new_id
from signoff.domain.errors import SignoffError
from signoff.domain.records import FOR_A_PERSON, Caller, Ending, Result
from signoff.graphs.boundary import Order, cancel, local_caller
from signoff.graphs.execution import Graph
from signoff.graphs.kept import Kept
from signoff.graphs.team import wire
from signoff.ledger.repeats import Repeated
from signoff.policies.review import grounds
from signoff.review import edits
from signoff.runs import admission, approvals, history, interventions, lifecycle, replies
from signoff.runs.services import Services
from signoff.work.uploads import Attachment, as_block

if TYPE_CHECKING:
    from signoff.graphs.embedding import Team
    from signoff.graphs.specs import History

Watcher = Callable[[Json], None]
"""Takes progress events, each with `run`, `agent` and `text`."""


class Runner:
    """The ledger holds all that a run needs to go on, so this graph has no checkpointer."""

    def __init__(self, services: Services) -> None:
        self.services = services
        self._graph = wire(services)

    def run(
        self,
        request: str,
        order: Order,
        thread: str | None = None,
        watch: Watcher | None = None,
        show: Watcher | None = None,
    ) -> Result:
        """`show` gets the pieces of an answer that is released before its review."""
        mode = "custom" if watch or show else "updates"
        if not order.wake:
            self.services.loaded.require_deps()
        try:
            for event in self._graph.stream(*_input(request, order, thread), stream_mode=mode):
                if listener := show if event.get("type") == "text" else watch:
                    listener(event)
        except Repeated as first:
            return lifecycle.await_result(self.services, first.run)
        except BaseException:
            self.cancel(order)
            raise
        return replies.result(self.services.ledger, order.run)

    async def arun(self, request: str, order: Order, thread: str | None = None, watch: Watcher | None = None) -> Result:
        self.services.loaded.require_deps()
        try:
            events = self._graph.astream(*_input(request, order, thread), stream_mode="custom")
            async with aclosing(cast(AsyncGenerator[Json, None], events)):
                async for event in events:
                    if watch and event.get("type") == "progress":
                        watch(event)
        except Repeated as first:
            return await asyncio.to_thread(lifecycle.await_result, self.services, first.run)
        except BaseException:
            await asyncio.to_thread(self.cancel, order)
            raise
        return await asyncio.to_thread(replies.result, self.services.ledger, order.run)

    def cancel(self, order: Order) -> None:
        cancel(self.services, order.run)

    def wake(self, order: Order, watch: Watcher | None = None) -> Result:
        """Goes on with the run `order.wake`. One that has ended only gives its result again."""
        with admission.ahead():
            return self.run("", order, self.services.ledger.runs.get(order.wake).thread_name, watch)

    def decide(self, approval: str, caller: Caller, approve: bool, watch: Watcher | None = None, **how: Any) -> Result:
        """Records a decision (`how` is as for `record`) and goes on with its run."""
        decided = self.record(approval, caller, approve, **how)
        action = self.services.ledger.actions.get(approval)
        result = self.wake(Order(caller, wake=action.run), watch)
        if not decided:
            changed = action.status in FOR_A_PERSON and how.get("shown", "") not in ("", action.question)
            why = "is no longer what was shown" if changed else f"was settled before ({action.status})"
            why += "" if changed else f": {grounds.fate(action).rstrip('.')}"
            result["notices"].append(f"Approval {approval} {why}. Nothing was changed.")
        return result

    def record(self, approval: str, caller: Caller, approve: bool, args: Json | None = None, **how: Any) -> bool:
        """As `approvals.decide`, with the edit `args`. Whoever gets True has to wake the run."""
        if approve:
            self.services.loaded.require_deps()
        lifecycle.recover(self.services.ledger)
        edit = edits.of(self.services, caller, args)
        return approvals.decide(self.services, approval, caller, approve, edit=edit, **how)

    def stop(self, run_id: str, caller: Caller, worker: str = "", note: str = "", *, undo: bool = False) -> Result:
        """Terminates a run or one of its workers for a person, and with `undo` rolls it back, even after its end."""
        ledger = self.services.ledger
        approvals.refuse_if_simulated(run := ledger.runs.get(run_id), caller)
        if undo:
            self.services.loaded.require_deps()
        if worker and worker not in (workers := {handoff.worker for handoff in ledger.handoffs.progress(run_id)}):
            raise SignoffError(
                f"Run {run_id} has no worker {worker!r}. It has: {', '.join(sorted(workers)) or 'none'}."
            )
        if not undo and run.status not in ("running", "waiting"):
            raise SignoffError(f"Run {run_id} has ended ({run.status}). `signoff rollback` undoes what it did.")
        did = f"{'rolled back' if undo else 'terminated'} {worker or 'the run'}"
        reason = f"{caller.name} {did}{f': {note}' if note else '.'}"
        decision: Level = "rollback" if undo else "terminate"
        found = Finding(rule="person", level=decision, message=reason)
        verdict = Verdict(decision=decision, findings=(found,), by=caller.name, policy=self.services.policy)
        ledger.entries.add(run_id, "verdict", "review", verdict.model_dump(mode="json"))
        with ledger.holding(run_id):
            # With nothing left to wait for and a lapsed lease, it would be taken for a run that was killed.
            ledger.runs.renew(run_id)
            interventions.retract_unjudged(self.services, run_id, worker)
            interventions.stop(ledger, run_id, worker, reason, undo=undo)
            interventions.unwind(self.services, run_id)
        if worker and run.status == "waiting":
            return self.wake(Order(caller, wake=run_id))
        if not worker:
            lifecycle.finish(self.services, run, Ending(status="stopped", reason=reason), told=run.status == "running")
        ledger.entries.seal(run_id)
        result = replies.result(ledger, run_id)
        result["notices"] += [f"Undone: {one.call}" for one in ledger.actions.of_run(run_id) if one.status == "undone"]
        return result


_runners = Kept(Runner)


def _input(request: str, order: Order, thread: str | None) -> tuple[Any, Any]:
    if isinstance(request, list) and any(not isinstance(one, str) and "type" not in one for one in request):
        raise SignoffError("`request` is a list of messages. Pass the last one's text, and the others as `history`.")
    config = {"configurable": {"thread_id": thread or new_id(), "signoff": order}, "max_concurrency": 64}
    return {"messages": [{"role": "user", "content": request}]}, config


def order_for(
    worker: str | None,
    context: Json | None,
    key: str | None = None,
    attach: Attachment | Sequence[Attachment] = (),
    past: "History" = (),
) -> Order:
    blocks = [as_block(one) for one in ([attach] if isinstance(attach, Attachment) else attach)]
    turns = history.turns(past or ())
    try:
        vouched = json.loads(json.dumps(dict(context or {}), allow_nan=False))
        return Order(local_caller(vouched), worker or "", key or "", attached=blocks, history=turns)
    except (TypeError, ValueError) as error:
        raise SignoffError(f"The context must be a dict of JSON values: {error}.") from None


def run(
    request: str,
    team: "str | Path | Team | None" = None,
    *,
    thread: str | None = None,
    worker: str | None = None,
    context: Json | None = None,
    idempotency_key: str | None = None,
    attach: Attachment | Sequence[Attachment] = (),
    deps: object = None,
    history: "History" = (),
) -> Result:
    """Has the team answer one request, and returns what `signoff run --json` prints.

    A run that fails is a result too. SignoffError means that none began, as with a bad team file, or that the
    ledger cannot be written. A request that is sent again with the same `idempotency_key` starts nothing, and gets
    the first run's result as it stands. `attach` takes pictures, text files and PDFs, each as a path or as bytes.
    [`deps` and `history`](embedding.md) are for a team inside an application.
    """
    with admission.place():
        runner = _runners.of(team)
        with runner.services.loaded.lending(deps):
            return runner.run(request, order_for(worker, context, idempotency_key, attach, history), thread)


async def arun(
    request: str,
    team: "str | Path | Team | None" = None,
    *,
    thread: str | None = None,
    worker: str | None = None,
    context: Json | None = None,
    idempotency_key: str | None = None,
    attach: Attachment | Sequence[Attachment] = (),
    deps: object = None,
    history: "History" = (),
) -> Result:
    """As `run`, without blocking the event loop. Cancelling it stops the run."""
    with admission.place():
        order = await asyncio.to_thread(order_for, worker, context, idempotency_key, attach, history)
        runner = await asyncio.to_thread(_runners.of, team)
        # A path's async tools stay on Signoff's own loop, to which a client in their module may be tied.
        with (
            calling.awaited_on(asyncio.get_running_loop() if hasattr(team, "arun") else None),
            runner.services.loaded.lending(deps),
        ):
            return await runner.arun(request, order, thread)


def build_graph(team: "str | Path | Team | None" = None, *, checkpointer: Checkpointer = None) -> Graph:
    """The team as a compiled graph over `messages`. To resume it with `Command(resume=...)`, give a checkpointer."""
    services = Services.open(team)
    services.loaded.require_deps()
    return wire(services, checkpointer)
