"""Stands before every route: finds out who is calling, applies the limits, and screens what is sent to the graph."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from signoff.domain import settings
from signoff.runs.services import Services
from signoff.server import graph_requests, limits
from signoff.server.identity import ANYBODY, identify, require_local
from signoff.server.refusals import Refused
from signoff.server.visitors import SCOPE_KEY, Visitor

PUBLIC = re.compile(r"(GET|HEAD) /(ok|console/?|console/static(/\w[\w.-]*)+)")
OWN_ROUTES = ("/v1/", "/console/")
# LangGraph copies other headers into a run's saved settings, so a key or a forwarded claim must not reach it.
GRAPH_HEADERS = (b"host", b"accept", b"accept-encoding", b"content-type", b"last-event-id", b"origin", b"prefer")
# Threads of its own, because the shared pools can be full of runs that wait for models.
_lookups = ThreadPoolExecutor(4, "signoff-guard")
# A PDF may take seconds to read, and must not hold up the lookups.
_screenings = ThreadPoolExecutor(32, "signoff-screen")


class Guard:
    def __init__(self, app: ASGIApp, services: Services) -> None:
        self._app, self._keys, self._phrases = app, services.ledger.keys, services.phrases
        self._origins = settings.allowed_origins()
        self._max_body = settings.limit(settings.MAX_BODY)
        self._rate = limits.Rate(settings.limit(settings.RATE))
        # Any origin that gets this far is welcome. There are no cookies, so a page without a key can do nothing.
        self._cors = CORSMiddleware(
            self._admit,
            allow_origins=["*"],
            allow_methods=["*"],
            allow_headers=["*"],
            allow_private_network=True,
            expose_headers=["content-location", "location", "retry-after", "x-pagination-total", "x-pagination-next"],
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # "/noauth" marks LangGraph's client inside this process. No request can set it.
        if scope["type"] == "lifespan" or scope.get("root_path") == "/noauth":
            return await self._app(scope, receive, send)
        if scope["type"] != "http":
            return await WebSocketClose(1008)(scope, receive, send)
        if not await asyncio.wrap_future(_lookups.submit(self._keys.required)):
            try:
                require_local(Request(scope), self._origins)
            except Refused as refusal:
                return await refusal.response(scope["path"])(scope, receive, send)
            scope[SCOPE_KEY] = ANYBODY
        return await self._cors(scope, receive, send)

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        if PUBLIC.fullmatch(f"{scope['method']} {scope['path']}"):
            return await self._app(scope, receive, send)
        try:
            scope[SCOPE_KEY] = who = await self._visitor(scope)
            phrases = self._phrases(who.caller.context)
            say = phrases if who.role == "user" else None
            self._rate.take(who.caller.name, say)
            body = await limits.read_body(Request(scope, receive), self._max_body, say)
            if not scope["path"].startswith(OWN_ROUTES):
                asked = (scope["method"], scope["path"], body, who.role == "admin", phrases)
                body = await asyncio.wrap_future(_screenings.submit(graph_requests.screen, *asked))
                kept = [header for header in scope["headers"] if header[0] in GRAPH_HEADERS]
                scope["headers"] = [*kept, (b"content-length", b"%d" % len(body))]
        except Refused as refusal:
            return await refusal.response(scope["path"])(scope, receive, send)
        except ClientDisconnect:
            return None
        return await self._app(scope, _replaying(body, receive), send)

    async def _visitor(self, scope: Scope) -> Visitor:
        if isinstance(known := scope.get(SCOPE_KEY), Visitor):
            return known
        found: Visitor = await asyncio.wrap_future(_lookups.submit(identify, self._keys, Headers(scope=scope)))
        return found


def _replaying(body: bytes, receive: Receive) -> Receive:
    """Gives the body that was read, and then the client's disconnect."""
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay
