"""The pictures of a thread, for its owner and for the staff who see its cards."""

import base64
from contextlib import suppress

from starlette.responses import Response

from signoff.ledger.runs import thread_key
from signoff.server.console.endpoints import HEADERS, ConsoleRequest, Missing

_HEADERS = HEADERS | {"Content-Security-Policy": "default-src 'none'; sandbox"}


def picture(console: ConsoleRequest, run: str, picture: str) -> Response:
    """Another user's is missing just as one that does not exist."""
    with suppress(Missing):
        found, caller = console.run(run), console.caller
        own = (found.requester, found.thread) == (caller.name, thread_key(found.thread_name, caller.context))
        if (own or console.visitor.role != "user") and (whole := console.ledger.pictures.whole(found.thread, picture)):
            return Response(base64.b64decode(whole.data), headers=_HEADERS, media_type="image/jpeg")
    raise Missing("There is no such picture.")
