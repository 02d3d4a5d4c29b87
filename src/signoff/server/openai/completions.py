"""OpenAI's chat API."""

import asyncio
import json
import logging
import threading
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import BaseRoute, Route
from starlette.types import Receive, Scope, Send

from signoff.domain.contracts import Json
from signoff.domain.errors import Busy, SignoffError, Unwritable
from signoff.domain.records import Caller
from signoff.domain.settings import MAX_RUNS, limit
from signoff.graphs.api import Runner
from signoff.graphs.boundary import Order
from signoff.runs.services import Services
from signoff.server import admission, visitors
from signoff.server.openai import chat_tasks, chat_threads, chat_wire
from signoff.server.openai.chat_turn import Exchange
from signoff.server.openai.chat_wire import MODEL, Asked, Envelope, Reply
from signoff.server.refusals import Refused

log = logging.getLogger(__name__)
KEEP_ALIVE = 5.0
"""Seconds between signs of life in a stream."""
CHAT_ID_HEADERS = ("x-openwebui-chat-id", "x-conversation-id")
_NO_CHAT_ID = ("new", "null", "undefined", "local", "00000000-0000-0000-0000-000000000000")
_TEMPORARY = ("temporary:", "local:")
"""Open WebUI names a temporary chat after its browser tab's socket, which all of that tab's chats share."""
_CARD = {"id": MODEL, "object": "model", "created": 0, "owned_by": "signoff"}
# A reply holds a thread while models think, and none while it queues.
_threads = ThreadPoolExecutor(limit(MAX_RUNS), "signoff-chat")


async def models(request: Request) -> Response:
    return JSONResponse({"object": "list", "data": [_CARD]})


async def model(request: Request) -> Response:
    try:
        chat_wire.require_model(request.path_params["model"])
    except Refused as refusal:
        return refusal.response(request.scope["path"])
    return JSONResponse(_CARD)


async def unknown(request: Request) -> Response:
    """The guard does not screen `/v1`, so nothing under it may fall through to the LangGraph server's routes."""
    path, offered = request.scope["path"], "Use POST /v1/chat/completions or GET /v1/models."
    return Refused(404, f"There is no {request.method} {path[:100]} here. {offered}").response(path)


async def complete(request: Request) -> Response:
    runner, caller = visitors.runner(request), visitors.visitor(request).caller
    order, body = Order(caller, key=request.headers.get("idempotency-key", "")), await request.body()
    loop, pieces = asyncio.get_running_loop(), asyncio.Queue[str | None]()
    say = runner.services.phrases(caller.context)

    def show(piece: str) -> None:
        loop.call_soon_threadsafe(pieces.put_nowait, piece)

    def prepare() -> Response:
        asked, hung_up = chat_wire.read(body, say), threading.Event()
        work: Callable[[], Reply]
        if chat_tasks.is_task(asked, request.headers):
            work = partial(chat_tasks.answer, runner.services, order, *asked.prompt)
        else:
            chat, order.attached, order.carried = asked.chat, chat_wire.attached(asked, say), not asked.attaches
            chat_wire.require_short(chat[-1][1], say)
            place = chat_threads.place(runner.services, caller, asked.history, _chat_id(request), order.key)
            work = Exchange(runner, order, chat, place, hung_up, show if asked.stream else None).answer
        return _Answer(asked, work, runner, order, hung_up, pieces)

    try:
        return await asyncio.to_thread(prepare)
    except Exception as error:
        return _refusal(error, runner.services, caller).response(request.scope["path"])


def _chat_id(request: Request) -> str:
    given = (request.headers.get(name, "") for name in CHAT_ID_HEADERS)
    named = (one for one in given if one and one not in _NO_CHAT_ID and "{{" not in one)
    return next((one for one in named if not one.startswith(_TEMPORARY)), "")


def _refusal(error: BaseException, services: Services, caller: Caller) -> Refused:
    say = services.phrases(caller.context)
    if isinstance(error, Refused):
        return error
    if isinstance(error, Unwritable):
        log.error("%s", error)
        return admission.unwritable(services, error, caller)
    if isinstance(error, Busy):
        return Refused(409, say("busy"), code="thread_busy")
    if isinstance(error, SignoffError):
        return Refused(400, str(error))
    log.error("A chat completion failed.", exc_info=error)
    return Refused(500, say("went_wrong"))


class _Answer(Response):
    """Works while the client listens, and cancels the run when it stops listening."""

    def __init__(
        self,
        asked: Asked,
        work: Callable[[], Reply],
        runner: Runner,
        order: Order,
        hung_up: threading.Event,
        pieces: asyncio.Queue[str | None],
    ) -> None:
        super().__init__()
        self._asked, self._runner, self._order, self._hung_up = asked, runner, order, hung_up
        self._pieces, self._job = pieces, _threads.submit(work)
        self._say = runner.services.phrases(order.caller.context)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        tasks = [asyncio.create_task(self._send(scope, receive, send)), asyncio.create_task(_hang_up(receive))]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
        except OSError:
            log.debug("The client hung up.")
        finally:
            for task in tasks:
                task.cancel()
            if not (self._job.cancel() or self._job.done()):
                self._hung_up.set()
                threading.Thread(target=self._cancel, name="signoff-chat-cancel").start()

    def _cancel(self) -> None:
        while not (self._order.run or self._job.done()):  # there is no run to stop until it has its thread
            time.sleep(0.02)
        if not self._job.done():  # a run that was left waiting may be an approver's by now
            self._runner.cancel(self._order)

    async def _reply(self) -> Reply | Refused:
        try:
            return await asyncio.wrap_future(self._job)
        except Exception as error:
            return _refusal(error, self._runner.services, self._order.caller)

    async def _send(self, scope: Scope, receive: Receive, send: Send) -> None:
        envelope = Envelope(self._asked)
        if self._asked.stream:
            headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
            stream = StreamingResponse(self._events(envelope), headers=headers, media_type="text/event-stream")
            await stream.stream_response(send)
        elif isinstance(reply := await self._reply(), Refused):
            await reply.response(scope["path"])(scope, receive, send)
        else:
            await JSONResponse(envelope.whole(reply))(scope, receive, send)

    async def _events(self, envelope: Envelope) -> AsyncIterator[str]:
        """Only text whose review comes after its release is sent as it is written. All else comes in one piece."""
        waited, shown = asyncio.create_task(self._reply()), False
        waited.add_done_callback(lambda _: self._pieces.put_nowait(None))
        yield _event(envelope.chunk({"role": "assistant", "content": ""}))
        while (piece := await self._piece()) is not None:
            shown = shown or bool(piece)
            yield _event(envelope.chunk({"content": piece})) if piece else ": keep-alive\n\n"
        reply = waited.result()
        if shown and isinstance(reply, Refused):
            yield _event(envelope.chunk({"content": f"\n\n{self._say('draft')}"}))
        chunks = [reply.for_openai()] if isinstance(reply, Refused) else envelope.chunks(reply)
        yield "".join(map(_event, chunks)) + "data: [DONE]\n\n"

    async def _piece(self) -> str | None:
        """Empty when it is time for a sign of life, and None at the end."""
        try:
            async with asyncio.timeout(KEEP_ALIVE):
                return await self._pieces.get()
        except TimeoutError:
            return ""


def _event(data: Json) -> str:
    return f"data: {json.dumps(data)}\n\n"


async def _hang_up(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        await asyncio.sleep(0)


ROUTES: list[BaseRoute] = [
    Route("/v1/chat/completions", complete, methods=["POST"]),
    Route("/v1/models", models),
    Route("/v1/models/{model:path}", model),
    Route("/v1/{rest:path}", unknown, methods=["GET", "POST", "PUT", "PATCH", "DELETE"], include_in_schema=False),
]
