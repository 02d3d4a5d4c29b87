"""The team's `routes`, and what needs no choice."""

from signoff.domain.contracts import Routing
from signoff.policies.routing import decisions
from signoff.routing.tiers import Unrouted


def tier(request: Unrouted) -> Routing | None:
    def guess(text: str) -> str | None:
        return reading.worker if (reading := request.read(text)) else None

    if (route := request.route) and not decisions.swallows(request.team, route, request.text, guess):
        return request.to(route.to, f"the route {route.match}")
    if len(request.team.workers) == 1:
        return request.to(next(iter(request.workers)), "a team of one")
    return Routing(tier=0, why="a greeting or thanks") if decisions.courtesy(request.text) else None
