"""A conversation stays with its worker, who can hand a request back. It is no tier unless the team lists it."""

from signoff.domain.contracts import Routing
from signoff.routing import classifier
from signoff.routing.tiers import Unrouted


def tier(request: Unrouted) -> Routing | None:
    if not (worker := request.previous) or request.route or not _can_hand_back(request, worker):
        return None
    if _seems_for_another(request, worker) or not _worked_alone(request):
        return None
    return request.to(worker, f"{worker} answered the last turn")


def _can_hand_back(request: Unrouted, name: str) -> bool:
    """Only such a worker is offered `report`. One with branches would have them all try first."""
    team, services = request.team, request.node.services
    worker = team.workers[name]
    small = team.model(worker.model or "cheap").small
    return not (
        small or name in services.loaded.agents or worker.branches or (worker.output and not services.tools(name))
    )


def _seems_for_another(request: Unrouted, worker: str) -> bool:
    """With enough examples, the classifier's best guess counts. With fewer, only a clear one does."""
    if not (reading := request.reading):
        return False
    taught = (reader := classifier.load(request.team)) and reader.well_known and not reading.out_of_scope
    return bool(reading.parts or (reading.worker != worker and (reading.clear or taught)))


def _worked_alone(request: Unrouted) -> bool:
    """The last worker of a flow or a plan may be able to do nothing without the others."""
    parts = request.node.services.ledger.handoffs.parts(request.last.id) if request.last else []
    tried = [part.handoff for part in parts if part.progress.status != "declined"]
    return len(tried) == 1 and not tried[0].step
