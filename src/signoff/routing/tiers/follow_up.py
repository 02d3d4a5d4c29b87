"""A message that means nothing without the turn before goes to the worker of that turn."""

from signoff.domain.contracts import Routing
from signoff.policies.language.text import clip
from signoff.policies.routing import decisions
from signoff.policies.work import branches
from signoff.routing.tiers import Unrouted
from signoff.runs.node import NodeRuntime


def tier(request: Unrouted) -> Routing | None:
    worker, reading = request.previous, request.reading
    if worker and _awaited(request, worker) and not (reading and reading.settled):
        return request.to(worker, f"{worker} had used no tool yet, and this is a bare value")
    if (worker := request.follows) and request.team.model("cheap").small and not (reading and reading.clear):
        goal = _with_subject(request.node, worker, request.text)
        return decisions.to(request.team, worker, goal, "it follows up on the last turn")
    return None


def _awaited(request: Unrouted, worker: str) -> bool:
    """A worker that replied without trying any of its tools lacked something, however it worded that."""
    services = request.node.services
    if not (request.last and decisions.bare_value(request.text) and services.tools(worker)):
        return False
    return not any(entry.body.get("calls") for entry in services.ledger.entries.of_run(request.last.id, "message"))


def _with_subject(node: NodeRuntime, worker: str, follow_up: str) -> str:
    """A small model is not shown its earlier work, and its first search is made of the goal's words."""
    if branches.acts(node.services.team.workers[worker], node.services.effects(worker)):
        return follow_up  # it would be told to do the earlier thing again
    turns = node.services.ledger.runs.of_thread(node.run.thread, before=node.run.entry, most=10)
    subject = next((turn.request for turn in reversed(turns) if not decisions.follows_up(turn.request)), "")
    return f"{clip(subject, 100)} {follow_up}".strip()
