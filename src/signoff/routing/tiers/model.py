"""A model routes, with what the free tiers could not settle as a hint."""

from signoff.domain.contracts import Routing
from signoff.policies.routing import decisions
from signoff.routing.routing_model import Question, consult
from signoff.routing.tiers import Unrouted


def tier(request: Unrouted) -> Routing | None:
    reading, expected = request.reading, ""
    if request.route:
        note = f"The team sends one part of this request to {request.route.to}. Cover the other parts too."
    elif request.follows:
        note = f"This may follow up on what {request.follows} last answered."
    else:
        expected = reading.worker if reading and reading.clear else ""
        note = expected and f"A classifier, which is not sure, suggests {expected}."
    asked = Question("no free tier settled it", declined=request.declined, note=note, expected=expected)
    return decisions.verbatim(consult(request.node, asked), request.text)
