"""Turns new work away while the server is full, stops or cannot write its ledger, and answers what a stop cuts."""

import asyncio
import json
import re
from contextlib import nullcontext

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from signoff.domain.errors import Overloaded, Unwritable
from signoff.domain.records import Caller
from signoff.graphs.boundary import for_caller, local_caller
from signoff.ledger import vitals
from signoff.runs import admission
from signoff.runs.services import Services
from signoff.server.draining import Drain
from signoff.server.graph_requests import ID, THREAD
from signoff.server.refusals import Refused
from signoff.server.visitors import SCOPE_KEY

ASKS = re.compile(
    f"POST (({THREAD})?/runs(/(stream|wait))?|{THREAD}/commands|/v1/chat/completions|/console/api/chat/[^/]*)"
)
NEW_WORK = re.compile(f"{ASKS.pattern}|POST /console/api/.*")
JOINS = re.compile(f"GET {THREAD}/runs/{ID}/(join|stream)")


class Admission:
    """Stands behind the guard, so it knows the caller's language."""

    def __init__(self, app: ASGIApp, services: Services, drain: Drain) -> None:
        self._app, self._services, self._drain = app, services, drain

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route = f"{scope.get('method')} {scope.get('path')}"
        new = bool(NEW_WORK.fullmatch(route))
        if self._drain.begun and (new or route == "GET /ok"):
            return await self._stopping(scope, "unavailable").response(scope["path"])(scope, receive, send)
        if not (new or JOINS.fullmatch(route)):
            return await self._app(scope, receive, send)
        reply, cut = _Reply(send), asyncio.timeout(None)
        try:
            async with cut:
                with self._drain.awaiting(cut), admission.place() if ASKS.fullmatch(route) else nullcontext():
                    if new and self._services.ledger.db.unwritable:
                        await asyncio.to_thread(vitals.ping, self._services.ledger.db)
                    await self._app(scope, receive, reply.send)
        except Overloaded as error:
            who = _caller(scope)
            reason = self._services.phrases(who.context)("busy") if who.keyed else str(error)
            await reply.fail(Refused(429, reason, headers={"Retry-After": "5"}), scope, receive)
        except Unwritable as error:
            await reply.fail(unwritable(self._services, error, _caller(scope)), scope, receive)
        except TimeoutError:
            if not cut.expired():
                raise
            await reply.fail(self._stopping(scope, "shut_down"), scope, receive)
        return None

    def _stopping(self, scope: Scope, phrase: str) -> Refused:
        return Refused(503, self._services.phrases(_caller(scope).context)(phrase), code="server_shutdown")


def unwritable(services: Services, error: Unwritable, caller: Caller) -> Refused:
    return Refused(503, str(for_caller(services, error, caller)), code="ledger_unwritable")


def _caller(scope: Scope) -> Caller:
    return who.caller if (who := scope.get(SCOPE_KEY)) else local_caller()


class _Reply:
    """Knows how far a response has got, and so how its client can still be told of an error."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self._kind: str | None = None
        self._ended = self._has_content = False

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self._kind = Headers(raw=message["headers"]).get("content-type", "")
        else:
            self._ended = not message.get("more_body")
            self._has_content = self._has_content or bool(message.get("body", b"").strip())
        await self._send(message)

    async def fail(self, refusal: Refused, scope: Scope, receive: Receive) -> None:
        if self._kind is None:
            await refusal.response(scope["path"])(scope, receive, self._send)
        elif not self._ended:
            last = self._last_words(refusal, scope["path"], streamed="event-stream" in self._kind)
            await self._send({"type": "http.response.body", "body": last.encode()})

    def _last_words(self, refusal: Refused, path: str, streamed: bool) -> str:
        if path.startswith("/v1/"):
            return f"data: {json.dumps(refusal.for_openai())}\n\ndata: [DONE]\n\n"
        if path.startswith("/console/"):
            return json.dumps({"type": "error", "message": str(refusal)}) + "\n"
        error = {"error": "ServiceUnavailable", "message": str(refusal)}
        if streamed:
            return f"event: error\ndata: {json.dumps(error)}\n\n"
        # A wait sends its headers at once, and blanks until it has a result.
        return "" if self._has_content else json.dumps({"__error__": error})
