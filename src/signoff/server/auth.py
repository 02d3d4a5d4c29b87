"""LangGraph's auth hooks. They hand the guard's caller to the graph, and keep each thread to its owner."""

from typing import Any

from langgraph_sdk import Auth

from signoff.domain.contracts import Json
from signoff.server.visitors import SCOPE_KEY, Visitor

OWNER = "signoff_owner"
auth = Auth()


@auth.authenticate
async def authenticate(scope: dict[str, Any]) -> Json:
    who: Visitor | None = scope.get(SCOPE_KEY)
    if who is None:
        raise Auth.exceptions.HTTPException(401, "The guard is not mounted: set http.app to signoff.server.entry:app.")
    return user_of(who)


def user_of(who: Visitor) -> Json:
    # As text, because the server turns a nested dict into an object of its own.
    return {"identity": who.caller.name, "permissions": [who.role], "signoff": who.caller.model_dump_json()}


@auth.on
async def admins_only(ctx: Auth.types.AuthContext, value: Any) -> bool:
    return "admin" in ctx.permissions or (ctx.resource == "assistants" and ctx.action in ("read", "search"))


@auth.on.threads
async def own_threads(ctx: Auth.types.AuthContext, value: Any) -> Any:
    """An admin may read and delete any thread. A write to one could speak for its owner, or take it over."""
    own = {OWNER: ctx.user.identity}
    if "admin" in ctx.permissions and ctx.action in ("read", "search", "delete"):
        return None
    if ctx.action in ("create", "create_run", "update"):
        if value.get("metadata") is None:
            value["metadata"] = {}
        value["metadata"].update(own)
    return own
