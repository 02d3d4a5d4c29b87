"""A requester's chats. They are read from the ledger, so a later decision shows in the turn that waited."""

import asyncio
import json
import logging
import re
import time
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor

from pydantic import Field
from starlette.responses import Response, StreamingResponse

from signoff.domain.contracts import Json
from signoff.domain.errors import SignoffError, Unwritable
from signoff.domain.records import Run
from signoff.domain.settings import MAX_RUNS, limit
from signoff.graphs.boundary import Order, for_caller
from signoff.ledger import chats
from signoff.ledger.runs import ENDING, thread_key
from signoff.nodes.intake import note
from signoff.prompts.phrases import Phrases, catalogue
from signoff.runs import withdrawal
from signoff.server.console import markdown
from signoff.server.console.endpoints import HEADERS, ConsoleRequest, Form, Missing, Stale, threads
from signoff.server.console.turns import Turns, may_repeat, typed
from signoff.work.uploads import MOST_FILES

log = logging.getLogger(__name__)
KEEP_ALIVE, BETWEEN_DRAFTS = 10, 0.08
LONG_POLL, BETWEEN_LOOKS = 25, 0.6
"""Seconds. A proxy commonly gives up on a silent response after 30 or 60."""
PAGE = 20
PREFIX = "console-"
_ID = re.compile(r"[\w-]{1,64}")
# Of their own, so that chats which queue keep nobody from the approvals.
_threads = ThreadPoolExecutor(limit(MAX_RUNS), "signoff-console-chat")
_STREAMED = HEADERS | {"X-Accel-Buffering": "no"}
_SHARED = ("working", "confirm", "offer", "unreadable_picture", "went_wrong", "long_message", "busy", "unavailable")


class Said(Form):
    text: str = ""
    pictures: list[str] = []
    """As data URLs."""
    again: str = ""
    """A failed run, whose text and pictures are sent in place of these."""
    key: str = Field("", max_length=64)
    """A message that is sent twice with one key, as after a lost connection, is taken once."""


class OlderChats(Form):
    before: float = Field(1e12, allow_inf_nan=False)


class OlderTurns(Form):
    before: str = ""
    """A run."""


class Seen(Form):
    version: str


def words(say: Phrases) -> dict[str, str]:
    """The page has no sentence of its own for a requester."""
    said = {key: say(key) for key in catalogue(say.language) if key.startswith("chat_") or key in _SHARED}
    said["many_files"] = say("many_files", most=MOST_FILES)
    return said | {key: say(key).capitalize() for key in ("yes", "no")}


def _name(chat: str) -> str:
    if not _ID.fullmatch(chat):
        raise SignoffError("A chat's id is up to 64 letters, digits and dashes.")
    return PREFIX + chat


def _thread(console: ConsoleRequest, chat: str) -> str:
    """The key is scoped by who is calling, so no id names another user's chat."""
    return thread_key(_name(chat), console.caller.context)


def _own(console: ConsoleRequest, chat: str, run_id: str) -> Run:
    thread = _thread(console, chat)
    try:
        if (run := console.run(run_id)).thread == thread and run.requester == console.caller.name:
            return run
    except Missing:
        pass
    raise Missing("This chat has no such turn.")


def listed(console: ConsoleRequest) -> Json:
    caller, before = console.caller, console.read(OlderChats).before
    found = chats.of_requester(console.ledger.db, console.team, caller.name, PREFIX, before=before, most=PAGE + 1)
    rows = [
        {
            "id": chat,
            "title": one.opening.removesuffix(note(1)).removesuffix(note(2)).strip(),
            "at": one.last,
            "waiting": bool(one.waiting),
            "news": bool(one.untold & ENDING),
        }
        for one in found[:PAGE]
        if _ID.fullmatch(chat := one.name.removeprefix(PREFIX)) and one.thread == _thread(console, chat)
    ]
    return {"chats": rows, "before": found[PAGE - 1].last if found[PAGE:] else None}


def turns(console: ConsoleRequest, chat: str) -> Json:
    """The newest page, or the one `before` a run. `news` are the runs whose ending is shown for the first time."""
    ledger, thread, older = console.ledger, _thread(console, chat), console.read(OlderTurns).before
    # First, so that whatever happens while the rest is read brings the page back.
    version = chats.version(ledger.db, thread)
    until = {"before": _own(console, chat, older).entry} if older else {}
    news = [] if older else [run.id for run, _ in ledger.runs.tell(thread, what=ENDING)]
    runs, view = ledger.runs.of_thread(thread, most=PAGE + 1, **until), Turns(console, thread)
    own = [run for run in runs[-PAGE:] if (run.team, run.requester) == (console.team, console.caller.name)]
    hold = ledger.handovers.of(thread) if own else None
    return {
        "turns": [view.of(run) for run in own],
        "more": bool(own and runs[PAGE:]),
        "news": news,
        "staff": "" if not hold else "held" if hold.holder else "queued",
        "version": version,
    }


def changes(console: ConsoleRequest, chat: str) -> Response:
    """A long poll: it answers once the chat's version is another, or with the same one when its time is up."""
    thread, seen, drain = _thread(console, chat), console.read(Seen).version, console.request.app.state.drain

    async def waited() -> AsyncIterator[str]:
        until = time.monotonic() + LONG_POLL
        while (now := await asyncio.wrap_future(threads.submit(chats.version, console.ledger.db, thread))) == seen:
            if drain.begun or time.monotonic() > until:
                break
            await asyncio.sleep(BETWEEN_LOOKS)
        yield json.dumps({"version": now})

    # As a stream, it holds no thread, and ends when the page goes away.
    return StreamingResponse(waited(), headers=_STREAMED, media_type="application/json")


def withdraw(console: ConsoleRequest, chat: str, run: str) -> Json:
    console.read(Form)
    if not withdrawal.withdraw(console.runner.services, _own(console, chat, run).id):
        raise Stale(console.phrases("chat_too_late"))
    return {"run": run}


def send(console: ConsoleRequest, chat: str) -> Response:
    said = console.read(Said)
    text, urls = _again(console, _own(console, chat, said.again)) if said.again else (said.text, said.pictures)
    order = Order(console.caller, key=said.key, attached=[{"type": "image_url", "image_url": url} for url in urls])
    # The page shows each earlier outcome in its own turn, so the next reply opens only with a rollback.
    console.ledger.runs.tell(_thread(console, chat), what=ENDING)
    lines = _lines(console, _name(chat), text, order)
    return StreamingResponse(lines, headers=_STREAMED, media_type="application/x-ndjson")


def _again(console: ConsoleRequest, run: Run) -> tuple[str, list[str]]:
    ledger = console.ledger
    if not may_repeat(run, ledger.actions.of_run(run.id)):
        raise SignoffError("Only a turn that failed and changed nothing can be sent again.")
    pictures = [ledger.pictures.whole(run.thread, one.id) for one in ledger.pictures.of_run(run.id)]
    return typed(run, len(pictures)), [f"data:image/jpeg;base64,{one.data}" for one in pictures if one]


def _explained(console: ConsoleRequest, error: Exception) -> str:
    """Any sentence but the catalogue's was written for whoever runs the team, and may name a tool or a path."""
    if isinstance(error, Unwritable):
        return str(for_caller(console.runner.services, error, console.caller))
    if isinstance(error, SignoffError) and (console.visitor.role != "user" or console.phrases.says(str(error))):
        return str(error)
    log.error("A chat in the console failed", exc_info=error)
    return console.phrases("went_wrong")


async def _lines(console: ConsoleRequest, thread: str, text: str, order: Order) -> AsyncIterator[str]:
    """The draft so far, again and again, then `end` or `error`. The run goes on if the page is closed."""
    loop, stirred, draft = asyncio.get_running_loop(), asyncio.Event(), list[str]()

    def show(event: Json) -> None:
        if event["first"]:
            draft.clear()
        draft.append(event["text"])
        loop.call_soon_threadsafe(stirred.set)

    def work() -> Json:
        try:
            return {"type": "end", "run": console.runner.run(text, order, thread, show=show)["run"]}
        except Exception as error:
            return {"type": "error", "message": _explained(console, error)}

    job, shown = asyncio.wrap_future(_threads.submit(work)), ""
    job.add_done_callback(lambda _: stirred.set())
    while True:
        try:
            await asyncio.wait_for(stirred.wait(), KEEP_ALIVE)
        except TimeoutError:
            yield json.dumps({"type": "alive"}) + "\n"
        stirred.clear()
        done = job.done()
        if shown != (shown := "".join(draft)):
            blocks = await asyncio.wrap_future(threads.submit(markdown.blocks, shown))
            yield json.dumps({"type": "draft", "blocks": blocks}) + "\n"
            # Each is parsed and sent whole, so a long one is sent less often.
            await asyncio.wait([job], timeout=max(BETWEEN_DRAFTS, len(shown) / 20_000))
        if done:
            yield json.dumps(job.result()) + "\n"
            return
