"""What every view of the console shares: who may call it, how its input is read, and what an error looks like."""

import asyncio
import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from signoff.domain.contracts import Json
from signoff.domain.errors import Busy, SignoffError, Unwritable
from signoff.domain.records import Caller, Run
from signoff.graphs.api import Runner
from signoff.graphs.boundary import for_caller
from signoff.ledger import Ledger
from signoff.prompts.phrases import Phrases
from signoff.runs import lifecycle
from signoff.runs.approvals import NotAllowed
from signoff.server import visitors

HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
# A decision holds its thread for as long as the run takes, which would starve the server's own small pool.
threads = ThreadPoolExecutor(256, "signoff-console")


class Missing(SignoffError):
    """There is no such thing, or it is another team's."""


class Stale(SignoffError):
    """What the person was shown is no longer so."""


class Form(BaseModel):
    model_config = ConfigDict(extra="forbid")


F = TypeVar("F", bound=Form)
_STATUSES: dict[type[SignoffError], int] = {NotAllowed: 403, Missing: 404, Stale: 409, Busy: 409}


@dataclass(frozen=True)
class ConsoleRequest:
    runner: Runner
    visitor: visitors.Visitor
    request: Request
    body: bytes

    @property
    def ledger(self) -> Ledger:
        return self.runner.services.ledger

    @property
    def caller(self) -> Caller:
        return self.visitor.caller

    @property
    def phrases(self) -> Phrases:
        return self.runner.services.phrases(self.caller.context)

    @property
    def team(self) -> str:
        return str(self.runner.services.team.path)

    def read(self, form: type[F]) -> F:
        try:
            if self.request.method == "POST":
                return form.model_validate_json(self.body)
            return form.model_validate(dict(self.request.query_params))
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, one['loc'])) or 'the body'}: {one['msg']}" for one in error.errors())
            raise SignoffError(f"The request cannot be used. {'; '.join(faults)}.") from None

    def run(self, run_id: str) -> Run:
        with suppress(SignoffError):
            if (run := self.ledger.runs.get(run_id)).team == self.team:
                return run
        raise Missing(f"This team has no run {run_id!r}.")

    def own(self, run: Run) -> bool:
        """Whoever asked for a run may not read what review held back from them, whatever their role."""
        return self.caller.keyed and run.requester == self.caller.name

    def withheld(self, run_id: str) -> set[str]:
        """Review's alerts on one's own run. They are findings, which may quote a draft or a rule's condition."""
        alerts = self.ledger.entries.of_run(run_id, "alert") if self.own(self.run(run_id)) else []
        return {alert.body["text"] for alert in alerts if alert.agent == "review"}


def route(method: str, path: str, view: Callable[..., Json | Response], *, for_users: bool = False) -> Route:
    """`view` blocks. It takes a ConsoleRequest and the path's parameters."""

    def answer(console: ConsoleRequest) -> Response:
        try:
            if console.visitor.role == "user" and not for_users:
                raise NotAllowed("This needs an approver's or an admin's key.")
            # No page of another site can send this type without the browser asking first.
            if method == "POST" and not console.request.headers.get("content-type", "").startswith("application/json"):
                raise SignoffError("Send the body as JSON, with `Content-Type: application/json`.")
            lifecycle.recover(console.ledger)
            found = view(console, **console.request.path_params)
        except Unwritable as error:
            return _json({"detail": str(for_caller(console.runner.services, error, console.caller))}, 503)
        except SignoffError as error:
            return _json({"detail": str(error)}, _STATUSES.get(type(error), 400))
        return found if isinstance(found, Response) else _json(found, 200)

    async def endpoint(request: Request) -> Response:
        console = ConsoleRequest(visitors.runner(request), visitors.visitor(request), request, await request.body())
        return await asyncio.wrap_future(threads.submit(answer, console))

    return Route(f"/console/api/{path}", endpoint, methods=[method], include_in_schema=False)


def _json(body: Json, status: int) -> Response:
    """In ASCII, because a model's text may hold half a surrogate pair, which UTF-8 cannot carry."""
    return Response(json.dumps(body), status, HEADERS, "application/json")
