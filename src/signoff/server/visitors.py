"""Who is at the other end of an HTTP request. The guard finds out, and every route asks here."""

from dataclasses import dataclass

from starlette.requests import HTTPConnection

from signoff.domain.records import Caller
from signoff.graphs.api import Runner
from signoff.ledger.keys import Role

SCOPE_KEY = "signoff.visitor"


@dataclass(frozen=True)
class Visitor:
    caller: Caller
    """For a frontend's key, the user that it vouches for."""
    role: Role


def visitor(request: HTTPConnection) -> Visitor:
    found: Visitor = request.scope[SCOPE_KEY]
    return found


def runner(request: HTTPConnection) -> Runner:
    found: Runner = request.app.state.runner
    return found
