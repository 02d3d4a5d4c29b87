"""The console: a static shell, and the JSON that its views read. Each view has a module here and one in static/."""

from starlette.routing import BaseRoute, Route

from signoff.server.console import chat, costs, handover, inbox, pictures, pulse, runs, scorecard, shell
from signoff.server.console.endpoints import route

ROUTES: list[BaseRoute] = [
    Route("/console", shell.asset),
    Route("/console/", shell.without_slash),
    Route("/console/static/{name}", shell.asset),
    route("GET", "session", inbox.session, for_users=True),
    route("GET", "pulse", pulse.pulse),
    route("GET", "approvals", inbox.listed),
    route("GET", "approvals/{approval}", inbox.one),
    route("POST", "approvals/{approval}", inbox.decide),
    route("GET", "handover", handover.listed),
    route("GET", "handover/{conversation}", handover.whole),
    route("POST", "handover/{conversation}", handover.step),
    route("GET", "runs", runs.listed),
    route("GET", "runs/{run}", runs.timeline),
    route("GET", "runs/{run}/pictures/{picture}", pictures.picture, for_users=True),
    route("POST", "runs/{run}", runs.intervene),
    route("GET", "costs", costs.over_time),
    route("GET", "scorecard", scorecard.card),
    route("GET", "chat/{chat}", chat.turns, for_users=True),
    route("POST", "chat/{chat}", chat.send, for_users=True),
    route("GET", "chats", chat.listed, for_users=True),
    route("GET", "chat/{chat}/changes", chat.changes, for_users=True),
    route("POST", "chat/{chat}/{run}/withdraw", chat.withdraw, for_users=True),
]
