"""A chat with the team. Its history is read from the ledger, so a later decision shows in the turn that waited."""

import asyncio
import json
import logging
import re
from collections.abc import AsyncIterator, Collection
from concurrent.futures import ThreadPoolExecutor

from starlette.responses import Response, StreamingResponse

from signoff.domain.contracts import Json
from signoff.domain.errors import SignoffError, Unwritable
from signoff.domain.records import Ending, Run, total
from signoff.domain.settings import MAX_RUNS, limit
from signoff.graphs.boundary import Order, for_caller
from signoff.ledger.runs import ENDING, thread_key
from signoff.nodes.intake import note
from signoff.policies.language import describing
from signoff.policies.lifecycle import receipts
from signoff.policies.review import consent
from signoff.prompts.phrases import Phrases
from signoff.server.console.endpoints import HEADERS, ConsoleRequest, Form
from signoff.work.uploads import MOST_FILES

log = logging.getLogger(__name__)
KEEP_ALIVE = 10
# Of their own, so that chats which queue keep nobody from the approvals.
_threads = ThreadPoolExecutor(limit(MAX_RUNS), "signoff-console-chat")
_LABELS = ("chat_message", "chat_send", "chat_new", "chat_sign_out", "chat_unchecked", "chat_offline")
_ON_PICTURES = ("chat_attach", "chat_picture", "chat_remove", "unreadable_picture")


class Said(Form):
    text: str
    pictures: list[str] = []
    """As data URLs."""


def _thread(chat: str) -> str:
    if not re.fullmatch(r"[\w-]{1,64}", chat):
        raise SignoffError("A chat's id is up to 64 letters, digits and dashes.")
    return f"console-{chat}"


def words(say: Phrases) -> dict[str, str]:
    """The page has no sentence of its own for a requester."""
    said = {key: say(key) for key in (*_LABELS, *_ON_PICTURES, "working", "confirm", "offer")}
    said["many_files"] = say("many_files", most=MOST_FILES)
    return said | {key: say(key).capitalize() for key in ("yes", "no")}


def turns(console: ConsoleRequest, chat: str) -> Json:
    runs = console.ledger.runs.of_thread(thread_key(_thread(chat), console.caller.context))
    own = [run for run in runs if (run.team, run.requester) == (console.team, console.caller.name)]
    return {"turns": [_turn(console, run) for run in own]}


def _turn(console: ConsoleRequest, run: Run) -> Json:
    services, ledger = console.runner.services, console.ledger
    say, actions = ledger.runs.phrases(run.id), ledger.actions.of_run(run.id)
    cost, ending = total(ledger.calls.costs(run=run.id)), run.ending if run.status != "running" else None
    asked = consent.asked(actions) if run.status == "waiting" else []
    shown = [
        {"status": receipts.STATUS[action.status], "text": receipts.sentences(actions, say, [action])[0]}
        for action in receipts.effects(actions)
        if action not in asked
    ]
    # The reason may name an endpoint or a limit, which is the operator's business and not a customer's.
    explain = run.status in ("failed", "stopped") and not console.caller.keyed
    tools = {name for worker in services.team.workers for name in services.tools(worker)}
    cited = [ref for ref in (ending.sources if ending else ()) if ref.split("(")[0] not in tools]
    pictures = ledger.pictures.of_run(run.id)
    return {
        "run": run.id,
        "request": run.request.removesuffix(note(len(pictures))).strip(),
        "pictures": [picture.model_dump() for picture in pictures],
        "status": run.status,
        "answer": _prose(ending, say, {one["text"] for one in shown}, asks=bool(asked)) if ending else "",
        "receipts": shown,
        "confirm": [describing.whole(action, say) for action in asked],
        "reason": ending.reason if ending and explain else "",
        "sources": say("sources", sources=", ".join(cited)) if cited else "",
        "claims": [
            {"text": claim.text, "sources": named}
            for claim in (ending.claims if ending else ())
            if (named := [ref for ref in claim.sources if ref in cited])
        ],
        "usd": cost["usd"],
        "estimated": cost["estimated"],
    }


def _prose(ending: Ending, say: Phrases, shown: Collection[str], *, asks: bool) -> str:
    """The answer without what the page draws apart: the receipts that are `shown`, and the confirmation."""
    if not ending.answer and not asks:
        return say("needs_approval" if ending.status == "waiting" else "went_wrong")
    texts = [text for text in ending.answer.split("\n\n") if text not in shown]
    if asks and texts and texts[-1].startswith(f"{say('confirm')}\n"):
        texts.pop()
    return "\n\n".join(texts)


def send(console: ConsoleRequest, chat: str) -> Response:
    thread, said = _thread(chat), console.read(Said)
    order = Order(console.caller, attached=[{"type": "image_url", "image_url": url} for url in said.pictures])
    # The page shows each earlier outcome in its own turn, so the next reply opens only with a rollback.
    console.ledger.runs.tell(thread_key(thread, console.caller.context), what=ENDING)
    return StreamingResponse(
        _lines(console, thread, said.text, order),
        headers=HEADERS | {"X-Accel-Buffering": "no"},
        media_type="application/x-ndjson",
    )


async def _lines(console: ConsoleRequest, thread: str, text: str, order: Order) -> AsyncIterator[str]:
    """Streamed text, then `end` or `error`. The run goes on if the page is closed, and shows when it is back."""
    loop, events = asyncio.get_running_loop(), asyncio.Queue[Json]()

    def emit(event: Json) -> None:
        loop.call_soon_threadsafe(events.put_nowait, event)

    def work() -> None:
        try:
            emit({"type": "end", "run": console.runner.run(text, order, thread, show=emit)["run"]})
        except Unwritable as error:
            emit({"type": "error", "message": str(for_caller(console.runner.services, error, console.caller))})
        except SignoffError as error:
            emit({"type": "error", "message": str(error)})
        except Exception:
            log.exception("A chat in the console failed")
            emit({"type": "error", "message": console.phrases("went_wrong")})

    _threads.submit(work)
    event: Json = {}
    while event.get("type") not in ("end", "error"):
        try:
            event = await asyncio.wait_for(events.get(), KEEP_ALIVE)
        except TimeoutError:
            event = {"type": "alive"}
        yield json.dumps(event) + "\n"
