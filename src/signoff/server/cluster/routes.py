"""Tells Aegra who is calling, and answers as LangGraph's server does where clients depend on it."""

import asyncio
import json
import re
from contextvars import ContextVar
from functools import partial
from typing import Annotated, Any

from aegra_api.api import threads
from aegra_api.core import orm
from aegra_api.core.auth_deps import require_auth
from aegra_api.models import ThreadSearchRequest, User
from aegra_api.utils.assistants import resolve_assistant_id
from fastapi import Depends, FastAPI
from langgraph_sdk import Auth
from sqlalchemy import exc, select
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from signoff.compat import aegra_jobs
from signoff.domain.contracts import Json
from signoff.domain.errors import Unwritable
from signoff.graphs.entry import services
from signoff.ledger import vitals
from signoff.server import admission
from signoff.server.auth import admins_only, user_of
from signoff.server.graph_requests import ID
from signoff.server.visitors import SCOPE_KEY, visitor

READS = re.compile(f"(?:GET|DELETE) /threads/({ID})(?:/.*)?|POST /threads/({ID})/(?:history|state/checkpoint)")
RUNS = re.compile(f"POST (/threads/{ID})?/runs(/(stream|wait))?")
ASSISTANT = re.compile("/assistants/signoff(|/.*)")
_user: ContextVar[Json] = ContextVar("user")
auth, app = Auth(), FastAPI()
auth.on(admins_only)


def vouching(aegra: ASGIApp) -> ASGIApp:
    """Aegra's hook gets only a request's headers, so the guard's visitor reaches it in the context."""

    async def vouch(scope: Scope, receive: Receive, send: Send) -> None:
        route = f"{scope['method']} {scope['path']}"
        if who := scope.get(SCOPE_KEY):
            user = user_of(who)
            # An admin may read and delete any thread, and Aegra shows one only to its owner.
            if who.role == "admin" and (read := READS.fullmatch(route)):
                user["identity"] = await _owner(read[1] or read[2]) or user["identity"]
            _user.set(user)
        if named := ASSISTANT.fullmatch(scope["path"]):  # Aegra takes a graph's name only in a run's body.
            scope["path"] = f"/assistants/{resolve_assistant_id('signoff', {'signoff': ''})}{named[1]}"
        await aegra(scope, partial(_fitted_run, receive) if RUNS.fullmatch(route) else receive, send)

    return vouch


async def _fitted_run(receive: Receive) -> Message:
    """The guard has read the body, and gives it in one piece."""
    if not (message := await receive()).get("body"):
        return message
    run = json.loads(message["body"])
    run.pop("metadata", None)  # Aegra refuses any that is nested, and would only pass it to its own tracer.
    if not run.keys() & {"input", "command", "checkpoint", "checkpoint_id"}:
        run["checkpoint"] = {"checkpoint_ns": ""}  # Aegra's way to say "go on".
    # PostgreSQL's JSON cannot hold a NUL. An escaped backslash is matched so that it is passed over whole.
    return {**message, "body": re.sub(r"(\\\\)|\\u0000", r"\1", json.dumps(run)).encode()}


async def _owner(thread: str) -> str | None:
    async with orm.get_session_maker()() as session:
        owner: str | None = await session.scalar(select(orm.Thread.user_id).where(orm.Thread.thread_id == thread))
    return owner


@auth.authenticate
async def authenticate(headers: dict[str, str]) -> Json:
    return _user.get()


@auth.on.threads
async def own_threads(ctx: Auth.types.AuthContext, value: Any) -> None:
    """Aegra keeps each thread to whoever made it, with no filter from here."""


async def ok() -> Json:
    return {"ok": True}


async def search(request: ThreadSearchRequest, user: Annotated[User, Depends(require_auth)]) -> list[Json]:
    """Agent Chat UI names each thread after the first message in its `values`, which Aegra leaves out."""
    async with orm.get_session_maker()() as session:
        found = await threads.search_threads(request, user, session)
    return [
        thread.model_dump() | {"values": (await threads.get_thread_state(thread.thread_id, False, None, user)).values}
        for thread in found
    ]


async def delete(thread_id: str, user: Annotated[User, Depends(require_auth)]) -> Json:
    """Aegra leaves the streams in Redis, and does not wait for a job, which could write to the id's next owner."""
    own = select(orm.Run.run_id).where(orm.Run.thread_id == thread_id, orm.Run.user_id == user.identity)
    async with orm.get_session_maker()() as session:
        found = list(await session.scalars(own))
    await aegra_jobs.end(found)
    async with orm.get_session_maker()() as session:
        deleted: Json = await threads.delete_thread(thread_id, user, session)
    await aegra_jobs.forget_streams(found)
    return deleted


async def database_refused(request: Request, error: Exception) -> Response:
    """Aegra's tables are in the ledger's database, and it would only say that something unexpected occurred."""
    try:
        await asyncio.to_thread(vitals.ping, services.ledger.db)
    except Unwritable as cause:
        return admission.unwritable(services, cause, visitor(request).caller).response(request.scope["path"])
    raise error


app.add_exception_handler(exc.DBAPIError, database_refused)
app.add_api_route("/ok", ok)
app.add_api_route("/threads/{thread_id}", delete, methods=["DELETE"])
app.add_api_route("/threads/search", search, methods=["POST"])
