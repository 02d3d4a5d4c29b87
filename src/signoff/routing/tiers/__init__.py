"""The router's tiers: an ordered list in which each may settle a request or pass it on."""

from collections.abc import Collection
from functools import cached_property, partial
from typing import Any, Protocol

from signoff.domain import registry
from signoff.domain.contracts import Routing
from signoff.domain.deadline import within
from signoff.domain.errors import SignoffError
from signoff.policies.routing import decisions
from signoff.routing.classifier import load
from signoff.routing.classifier.reader import Reading
from signoff.runs.node import NodeRuntime
from signoff.tools.imports import is_reference, resolve

SECONDS = 10
"""For a tier that is not Signoff's own."""


class Unrouted:
    """A request that no earlier tier has settled."""

    def __init__(self, node: NodeRuntime, declined: Collection[str] = ()) -> None:
        self.node, self.team, self.declined = node, node.services.team, declined
        earlier = node.services.ledger.runs.of_thread(node.run.thread, before=node.run.entry, most=1)
        self.last = last = next(iter(earlier), None)
        before = last.ending.workers if last and last.ending else ()
        self.text = node.run.request
        """The user's words. A reply to the router's question comes after the request that led to it."""
        if last and last.ending and last.status == "asked" and not (before or last.ending.for_staff):
            self.text = f"{last.request}\n\n(Asked: {last.ending.answer})\n{self.text}"
        self.context = dict(node.run.context)
        """What the calling program or the access key vouches for."""
        self.workers = {name: worker.does for name, worker in self.team.workers.items() if name not in declined}
        """What each worker does, but for those that have handed this request back."""
        self.previous = before[0] if len(before) == 1 and before[0] in self.workers else None
        """The worker that answered the last turn, if one did so alone."""
        self.follows = self.previous if decisions.follows_up(self.text) else None
        self.route = decisions.matching(self.team, self.text, declined)

    def to(self, worker: str, why: str, tier: int = 0) -> Routing:
        """Gives the whole request to a worker or a flow. `why` goes into the ledger."""
        return decisions.to(self.team, worker, self.text, why, tier)

    def read(self, text: str) -> Reading | None:
        reader = load(self.team) if self.team.uses("classifier") else None
        return reader.read(text) if reader else None

    @cached_property
    def reading(self) -> Reading | None:
        return None if self.declined else self.read(self.text)


class Tier(Protocol):
    def __call__(self, request: Unrouted, /) -> Routing | None:
        """Returns `request.to(...)`, or None to pass the request on."""


def route(request: Unrouted) -> Routing:
    if not request.workers and not request.route:
        return Routing(tier=0, why="every worker handed it back")
    for name in request.team.router.tiers:
        own = name in registry.names("tiers", built_in=True)
        if routing := registry.load("tiers", name)(request) if own else _guarded(name, request):
            return routing
    return decisions.which(request.node.phrases, request.workers.values(), "no tier settled it")


def _guarded(name: str, request: Unrouted) -> Routing | None:
    """A tier may be what keeps a request from a worker, so one that fails does not pass it on."""
    try:
        tier: Any = resolve(name, request.team.base) if is_reference(name) else registry.load("tiers", name)
        routing: Routing | None = within(SECONDS, partial(tier, request))
        if routing is not None and (strangers := {step.worker for step in routing.steps} - {*request.team.workers}):
            raise LookupError(f"the team has no worker {min(strangers)!r}")
        return None if routing and any(step.worker in request.declined for step in routing.steps) else routing
    except Exception as error:
        raise SignoffError(f"The router's tier `{name}` failed: {error!r}. Mend it, or take it out.") from error
