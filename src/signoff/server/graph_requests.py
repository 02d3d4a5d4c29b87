"""What a client may ask of the LangGraph server. Routes and fields are listed, so a new one starts out closed."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from uuid import uuid4

from signoff.domain.contracts import Json
from signoff.prompts.phrases import Phrases
from signoff.server import weighing
from signoff.server.refusals import Refused

STREAMS = ("values", "updates", "messages", "messages-tuple", "custom")
RUN = (
    "assistant_id",
    "metadata",
    "checkpoint_id",
    "stream_resumable",
    "on_disconnect",
    "on_completion",
    "multitask_strategy",
    "if_not_exists",
    "durability",
    "checkpoint_during",
)
COMMAND = ("assistant_id", "metadata", "multitaskStrategy", "interrupt_id", "namespace", "response", "responses")
DEBUGGING = ("stream_mode", "stream_subgraphs", "interrupt_before", "interrupt_after", "after_seconds")
ONLY_MESSAGES = "Only human messages and resumes can be sent to this graph."


def _run(body: Json, admin: bool) -> Json:
    """`config` and `context` are dropped: the graph takes no settings, and the key says who is calling."""
    if body.get("webhook"):
        raise Refused(403, "A request cannot name a webhook. Set one in the team file.")
    run = _only(body, *RUN, *(DEBUGGING if admin else ())) | _checkpoint(body)
    if not admin:
        asked = _listed(body.get("stream_mode"))
        run["stream_mode"] = [mode for mode in STREAMS if mode in asked] or ["values"]
    if body.get("input") not in (None, {}):
        run["input"] = _said(body["input"])
    if command := body.get("command"):
        # Going to the end is Agent Chat UI's "Mark as resolved". It hides the card and decides nothing.
        if not isinstance(command, dict) or command.get("update") or command.get("goto") not in (None, [], "__end__"):
            raise Refused(403, ONLY_MESSAGES)
        run["command"] = _only(command, "resume", "goto")
    return run


def _command(body: Json, admin: bool) -> Json:
    """The newer protocol's way to start or resume a run, held to what `_run` allows."""
    given = _section(body, "params")
    if body.get("method") not in ("run.start", "input.respond") or given.get("update") or given.get("goto"):
        raise Refused(403, ONLY_MESSAGES)
    params = _only(given, *COMMAND)
    if given.get("input") not in (None, {}):
        params["input"] = _said(given["input"])
    if named := _only(_section(_section(given, "config"), "configurable"), "checkpoint_id"):
        params["config"] = {"configurable": named}
    return _only(body, "id", "method") | {"params": params}


def _thread(body: Json, admin: bool) -> Json:
    if body.get("supersteps"):
        raise Refused(403, ONLY_MESSAGES)
    return _only(body, "thread_id", "metadata", "if_exists", *(("ttl",) if admin else ()))


def _fork(body: Json, admin: bool) -> Json:
    """Studio edits a message by writing it to the state."""
    values = _said(body["values"]) if body.get("values") else None
    return _only(body, "as_node", "checkpoint_id") | _checkpoint(body) | {"values": values}


def _history(body: Json, admin: bool) -> Json:
    return _only(body, "limit", "metadata", "before") | _checkpoint(body)


def _checkpoint(body: Json) -> Json:
    """The id binds a resume to the card that was shown. The server would copy any other key into `configurable`."""
    named = _only(_section(body, "checkpoint"), "checkpoint_id")
    return {"checkpoint": {"checkpoint_ns": "", **named}} if named else {}


def _said(given: Any) -> Json:
    """Some clients send their copy of the chat before the new message. The graph reads none of it, so it is dropped."""
    messages = _listed(given.get("messages")) if isinstance(given, dict) else []
    content: Any = None
    name = None
    match messages[-1:]:
        case [str(content) | ["user" | "human", content]]:
            pass
        case [dict(message)] if message.get("role", message.get("type")) in ("user", "human"):
            content, name = message.get("content"), message.get("id")
    # Anything else would fail in the reducer, after it was saved to the thread.
    if not (isinstance(content, str | list) and all(isinstance(part, str | dict) for part in _listed(content))):
        raise Refused(403, f'{ONLY_MESSAGES} Send {{"messages": [{{"role": "user", "content": "..."}}]}}.')
    # By its id the graph knows a message that a replayed checkpoint brings again.
    return {"messages": [{"type": "human", "content": content, "id": str(name or uuid4())}]}


def _only(body: Json, *names: str) -> Json:
    return {name: body[name] for name in names if body.get(name) is not None}


def _section(body: Json, name: str) -> Json:
    return section if isinstance(section := body.get(name), dict) else {}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


Rewrite = Callable[[Json, bool], Json] | None
ID = "[0-9a-fA-F-]{32,36}"
THREAD = f"/threads/{ID}"
EVERYBODY: dict[str, Rewrite] = {
    "GET /(info)?": None,
    "POST /assistants/(search|count)": None,
    r"GET /assistants/[\w-]+(/(graph|schemas))?": None,
    "POST /threads": _thread,
    "POST /threads/(search|count)": None,
    f"(GET|DELETE) {THREAD}": None,
    f"PATCH {THREAD}": _thread,
    f"GET {THREAD}/(state(/{ID})?|history)": None,
    f"POST {THREAD}/history": _history,
    f"POST {THREAD}/state/checkpoint": lambda body, _: _checkpoint(body),
    f"POST ({THREAD})?/runs(/(stream|wait))?": _run,
    f"GET {THREAD}/runs(/{ID}(/(join|stream))?)?": None,
    f"POST {THREAD}/runs/{ID}/cancel": None,
}
ADMINS: dict[str, Rewrite] = EVERYBODY | {
    "GET /(docs|openapi.json|metrics)": None,
    "(GET|POST|PUT|PATCH|DELETE) /(assistants|store)(/.*)?": None,
    f"POST {THREAD}/state": _fork,
    f"GET {THREAD}/(stream|storage)": None,
    # Its runs always stream tasks and subgraphs, which are not for users.
    f"POST {THREAD}/commands": _command,
    f"POST {THREAD}/stream/events": None,
    f"POST ({THREAD}/copy|/threads/prune|/runs/cancel|/runs/crons/(search|count))": None,
    f"DELETE {THREAD}/runs/{ID}": None,
}


def screen(method: str, path: str, body: bytes, admin: bool, say: Phrases | None = None) -> bytes:
    """The body to pass on. Blocks while it reads a message's files. Raises Refused."""
    asked = f"{method} {path}"
    route = next((route for route in ADMINS if re.fullmatch(route, asked)), None)
    if route is None:
        raise Refused(403, f"Signoff does not serve {asked[:200]}. Check the path: a thread's or a run's id is a UUID.")
    if not (admin or route in EVERYBODY):
        raise Refused(403, f"{asked[:200]} needs an admin's key.")
    if not (rewrite := ADMINS[route]):
        return body
    with suppress(ValueError, RecursionError):
        if isinstance(parsed := json.loads(body or b"{}"), dict):
            return json.dumps(weighing.lightened(rewrite(parsed, admin), say or Phrases())).encode()
    raise Refused(400, "The request's body must be a JSON object.")
