"""`signoff.Team`: a team inside the caller's own program."""

import asyncio
import functools
import os
import queue
import threading
import traceback
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar, Unpack, cast

import anyio

from signoff.domain import calling
from signoff.domain.contracts import Json
from signoff.domain.errors import SignoffError
from signoff.domain.records import Action, Approval, Caller, Conversation, Cost, Handover, Result, Run
from signoff.graphs.api import Runner, Watcher, order_for
from signoff.graphs.boundary import Order, submit
from signoff.graphs.specs import Event, Finished, History, Keys, RuleKeys, Sections, Text, Waiting, WorkerKeys
from signoff.ledger import open_ledger
from signoff.runs import admission, handover, interventions, lifecycle
from signoff.runs.approvals import NotAllowed
from signoff.runs.services import Services
from signoff.team import loader
from signoff.work.uploads import Attachment

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

P = ParamSpec("P")
R = TypeVar("R")


async def _ended(job: "asyncio.Future[Any]") -> None:
    """The caller is about to close its deps. A web framework would cancel this wait too, as it did the call."""
    with anyio.CancelScope(shield=True):
        await asyncio.wait([job])


def _twin(method: Callable[Concatenate["Team", P], R]) -> Callable[Concatenate["Team", P], Coroutine[Any, Any, R]]:
    @functools.wraps(method)
    async def twin(self: "Team", /, *args: P.args, **keywords: P.kwargs) -> R:
        with calling.awaited_on(asyncio.get_running_loop()):
            job = submit(functools.partial(method, self, *args, **keywords))
        try:
            return cast(R, await asyncio.wrap_future(job))
        except asyncio.CancelledError:
            if keywords.get("deps") is not None:  # A decision is not taken back, so its run goes on with them.
                await _ended(asyncio.wrap_future(job))
            raise

    twin.__name__, twin.__doc__ = f"a{method.__name__}", f"As `{method.__name__}`, to be awaited."
    return twin


class Team:
    """A team from objects, with the [keys of a team file](team-file.md). It is safe to share between threads and tasks.

    In the ledger it is known by the file that makes it, or by its `name`. `deps` stands in where a call gives none.
    Each method has a twin to be awaited, such as `aapprove`.
    """

    def __init__(
        self,
        *,
        workers: Mapping[str, WorkerKeys | Keys],
        models: "Mapping[str, BaseChatModel | Keys | str] | None" = None,
        rules: Sequence[RuleKeys | Keys] | None = None,
        name: str = "",
        deps: object = None,
        **sections: Unpack[Sections],
    ) -> None:
        made_in = Path(os.path.normpath(traceback.extract_stack(limit=2)[0].filename))
        self._hold(
            loader.from_objects({"models": models, "workers": workers, "rules": rules, **sections}, made_in, name, deps)
        )

    @classmethod
    def load(cls, path: str | PathLike[str] | None = None, *, deps: object = None) -> Self:
        """From a team file or its folder, which is read once."""
        team = cls.__new__(cls)
        team._hold(loader.load(loader.find(path), deps))  # noqa: SLF001
        return team

    def _hold(self, loaded: loader.Loaded) -> None:
        self._loaded, self._lock, self._closed = loaded, threading.Lock(), False
        self._made: Runner | None = None
        self.warnings: list[str] = loaded.warnings
        """What `signoff check` would warn of as it loads the team."""

    @property
    def _runner(self) -> Runner:
        """Made at the first call, so that a server may import the team and then fork."""
        with self._lock:
            if self._closed:
                raise SignoffError("This team was closed. Make a new one.")
            if (ledger := open_ledger()) is not (self._made and self._made.services.ledger) or not self._made:
                self._made = Runner(Services.of(self._loaded, ledger))
            return self._made

    def run(
        self,
        request: str,
        *,
        thread: str | None = None,
        worker: str | None = None,
        context: Json | None = None,
        deps: object = None,
        history: History = (),
        attach: Attachment | Sequence[Attachment] = (),
        idempotency_key: str | None = None,
    ) -> Result:
        """As `signoff.run`."""
        with admission.place(), self._loaded.lending(deps):
            return self._runner.run(request, order_for(worker, context, idempotency_key, attach, history), thread)

    async def arun(
        self,
        request: str,
        *,
        thread: str | None = None,
        worker: str | None = None,
        context: Json | None = None,
        deps: object = None,
        history: History = (),
        attach: Attachment | Sequence[Attachment] = (),
        idempotency_key: str | None = None,
    ) -> Result:
        """As `run`, to be awaited. Cancelling it stops the run."""
        order = await asyncio.to_thread(order_for, worker, context, idempotency_key, attach, history)
        return await self._arun(request, thread, order, deps, None)

    async def _arun(
        self, request: str, thread: str | None, order: Order, deps: object, watch: Watcher | None
    ) -> Result:
        with admission.place(), calling.awaited_on(asyncio.get_running_loop()), self._loaded.lending(deps):
            runner = await asyncio.wrap_future(submit(lambda: self._runner))
            try:
                result: Result = await runner.arun(request, order, thread, watch)
            except asyncio.CancelledError:
                await _ended(asyncio.wrap_future(submit(calling.take_back, calling.lent.get())))
                raise
            return result

    def stream(
        self,
        request: str,
        *,
        thread: str | None = None,
        worker: str | None = None,
        context: Json | None = None,
        deps: object = None,
        history: History = (),
        attach: Attachment | Sequence[Attachment] = (),
        idempotency_key: str | None = None,
    ) -> Generator[Event, None, None]:
        """As `run`, as [events](embedding.md#streaming). Closing it early stops the run."""
        runner, order = (
            self._runner,
            replace(order_for(worker, context, idempotency_key, attach, history), patient=True),
        )
        events: queue.SimpleQueue[Json | None] = queue.SimpleQueue()

        def work() -> Result:
            with admission.place():
                return runner.run(request, order, thread, events.put)

        with self._loaded.lending(deps):
            job, lent = submit(work), calling.lent.get()
        job.add_done_callback(lambda _: events.put(None))
        try:
            yield from (cast(Event, event) for event in iter(events.get, None))
        except BaseException:
            runner.cancel(order)
            calling.take_back(lent)
            raise
        yield from _ending(job.result())

    async def astream(
        self,
        request: str,
        *,
        thread: str | None = None,
        worker: str | None = None,
        context: Json | None = None,
        deps: object = None,
        history: History = (),
        attach: Attachment | Sequence[Attachment] = (),
        idempotency_key: str | None = None,
    ) -> AsyncGenerator[Event, None]:
        """As `stream`, for `async for`."""
        order = await asyncio.to_thread(order_for, worker, context, idempotency_key, attach, history)
        order.patient, events = True, asyncio.Queue[Json | None]()
        job = asyncio.create_task(self._arun(request, thread, order, deps, events.put_nowait))
        job.add_done_callback(lambda _: events.put_nowait(None))
        try:
            while event := await events.get():
                yield cast(Event, event)
        finally:
            if job.cancel():
                await _ended(job)
        for last in _ending(job.result()):
            yield last

    def approvals(self) -> list[Approval]:
        """What waits for a person in this team's runs, oldest first, with its evidence."""
        services = self._runner.services
        lifecycle.sweep(services)
        waiting = services.ledger.actions.approvals(team=str(services.team.path))
        return [one for one in waiting if self._loaded.may_have(one["worker"])]

    def approve(
        self, approval: str, *, by: str, args: Json | None = None, digest: str = "", deps: object = None
    ) -> Result:
        """Runs the action once, in this process, and goes on with its run. `args` edits it.

        An edit that breaks a rule or a check raises SignoffError, and the action still waits. For a held answer,
        `args={"answer": ...}` releases those words in its place.

        With the `digest` that was shown, an action that has changed since is left waiting.
        """
        return self._decide(self._action(approval), by, True, deps, args=args, shown=digest)

    def deny(
        self, approval: str, *, by: str, note: str = "", tell: str = "", again: bool = False, deps: object = None
    ) -> Result:
        """Refuses the action, and goes on with its run. `note` is for the worker, and `tell` for the requester.

        With `again` the requester may ask for it again, and a withheld answer is written anew.
        """
        return self._decide(self._action(approval), by, False, deps, note=note, tell=tell, again=again)

    def pause(self, run: str, *, by: str, note: str = "") -> None:
        """Holds a run at its next model call or effect."""
        interventions.hold(self._runner.services.ledger, self._own(run), _staff(by).name, note)

    def resume(self, run: str, *, by: str, deps: object = None) -> Result:
        """Lets a paused run go on. Its actions still need their approvals."""
        return self._decide(interventions.require_held(self._runner.services.ledger, self._own(run)), by, True, deps)

    def terminate(self, run: str, *, by: str, worker: str = "", note: str = "", deps: object = None) -> Result:
        """Stops a run, or one of its workers. What it has done stands, and what waits is refused."""
        with self._loaded.lending(deps):
            return self._runner.stop(self._own(run), _staff(by), worker, note)

    def rollback(self, run: str, *, by: str, worker: str = "", note: str = "", deps: object = None) -> Result:
        """As `terminate`, and undoes what can be undone, even after the run's end."""
        with self._loaded.lending(deps):
            return self._runner.stop(self._own(run), _staff(by), worker, note, undo=True)

    def handovers(self) -> list[Handover]:
        """The conversations that [wait for staff](handover.md), and then those that staff hold, oldest first."""
        services = self._runner.services
        lifecycle.sweep(services)
        return services.ledger.handovers.listed(team=str(services.team.path))

    def take(self, thread: str, *, by: str, context: Json | None = None, force: bool = False) -> Conversation:
        """Holds a conversation until it is handed back. With `force`, it is taken from whoever holds it.

        `thread` is its name, with its `context`, or its `id`. Its holder may call this again, to read on.
        """
        return self._as_staff(functools.partial(handover.take, force=force), thread, by, context)

    def reply(self, thread: str, text: str, *, by: str, context: Json | None = None) -> Conversation:
        """Answers the user in a conversation that `by` holds, or takes one from the queue by answering."""
        return self._as_staff(functools.partial(handover.reply, text=text), thread, by, context)

    def hand_back(self, thread: str, *, by: str, context: Json | None = None) -> Conversation:
        """Returns a conversation to the workers, who are told what was said meanwhile."""
        return self._as_staff(handover.give_back, thread, by, context)

    def costs(self, *, run: str | None = None, thread: str | None = None, since: datetime | None = None) -> list[Cost]:
        """What this team has spent, by agent and model."""
        services, start = self._runner.services, since.timestamp() if since else 0
        which = self._own(run) if run else None
        return services.ledger.calls.costs(run=which, thread=thread, since=start, team=str(services.team.path))

    def close(self) -> None:
        """Ends the MCP servers that it started, and sends what is left of its traces. `with` calls it."""
        with self._lock:
            self._closed, self._made = True, None
        self._loaded.close()

    aapprovals = _twin(approvals)
    aapprove = _twin(approve)
    adeny = _twin(deny)
    apause = _twin(pause)
    aresume = _twin(resume)
    aterminate = _twin(terminate)
    arollback = _twin(rollback)
    ahandovers = _twin(handovers)
    atake = _twin(take)
    areply = _twin(reply)
    ahand_back = _twin(hand_back)
    acosts = _twin(costs)
    aclose = _twin(close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _own(self, run: str, worker: str = "") -> str:
        services = self._runner.services
        lifecycle.recover(services.ledger)
        whose = services.ledger.runs.get(run).team
        if whose != str(services.team.path) or not self._loaded.may_have(worker):
            raise NotAllowed(f"Run {run} is another team's, so nothing was changed. {loader.who_decides(whose)}")
        return run

    def _as_staff(
        self, step: Callable[[Services, Run, Caller], None], thread: str, by: str, context: Json | None
    ) -> Conversation:
        if not isinstance(thread, str):
            raise SignoffError(f'`thread` is a {type(thread).__name__}. Pass its name, or `handover["id"]`.')
        services = self._runner.services
        run = handover.find(services.ledger, thread, order_for(None, context).caller.context)
        self._own(run.id)
        step(services, run, _staff(by))
        return handover.conversation(services.ledger, run)

    def _action(self, approval: str) -> Action:
        if not isinstance(approval, str):
            raise SignoffError(f'`approval` is a {type(approval).__name__}. Pass its id: `approval["id"]`.')
        action = self._runner.services.ledger.actions.get(approval)
        self._own(action.run, action.worker)
        return action

    def _decide(self, action: Action, by: str, yes: bool, deps: object, **how: Any) -> Result:
        with self._loaded.lending(deps):
            return self._runner.decide(action.id, _staff(by), yes, **how)


def _staff(by: str) -> Caller:
    """As with an approver's key: nobody approves their own request, and an `owner` decides what is theirs."""
    if not isinstance(by, str) or not by.strip():
        raise SignoffError("`by` must be the name of whoever decides, as text. The ledger keeps it.")
    return Caller(name=by, keyed=True)


def _ending(result: Result) -> Iterator[Event]:
    if result["answer"]:
        yield Text(type="text", text=result["answer"])
    yield from (Waiting(type="waiting", approval=one) for one in result["approvals"])
    yield Finished(type="result", result=result)
