"""An OpenAI-compatible endpoint on a free loopback port, which says whatever it is told to."""

import json
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from signoff.domain.contracts import Json
from signoff.models.backends.protocol import AGENT_HEADER
from signoff.models.pictures import taken_out
from signoff.policies.language.text import tokens

PICTURE_TOKENS = 1000


@dataclass(frozen=True)
class Request:
    """What a model was sent."""

    agent: str
    body: Json
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    """By their names in lower case."""
    path: str = ""

    @property
    def text(self) -> str:
        """The content of all its messages, joined by newlines. A picture is `[picture]`."""
        contents = (message.get("content") or "" for message in taken_out(self.body["messages"])[0])
        return "\n".join(
            one if isinstance(one, str) else "\n".join(part.get("text", "") for part in one) for one in contents
        )


@dataclass(frozen=True)
class Response:
    """An HTTP response as it is, to script a provider's fault."""

    status: int = 200
    body: Json | str | Iterator[str] = ""
    """An iterator is sent piece by piece. If it raises, the connection is cut there."""
    headers: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Calls:
    calls: tuple[tuple[str, Json], ...]
    words: str = ""

    def __add__(self, other: "Calls") -> "Calls":
        return Calls(self.calls + other.calls, self.words + other.words)

    def __radd__(self, words: str) -> "Calls":
        return Calls(self.calls, words + self.words)


Reply = str | Json | Calls | Response


def events(whole: Json) -> Iterator[str]:
    [choice] = whole["choices"]
    text, calls = choice["message"]["content"] or "", choice["message"].get("tool_calls", ())
    deltas: list[Json] = [{"content": text[start : start + 8]} for start in range(0, len(text), 8)]
    deltas += [{"tool_calls": [{"index": index, **one}]} for index, one in enumerate(calls)]
    chunks: list[Json] = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    chunks += [{"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}]
    chunks += [{"choices": [], "usage": whole["usage"]}]
    return (f"data: {data}\n\n" for data in (*map(json.dumps, chunks), "[DONE]"))


def completion(request: Request, reply: str | Json | Calls) -> Json:
    if not isinstance(reply, Calls):
        message: Json = {"content": reply if isinstance(reply, str) else json.dumps(reply)}
    elif "tools" in request.body:
        functions = [{"name": name, "arguments": json.dumps(args)} for name, args in reply.calls]
        calls = [{"id": f"call_{place}", "type": "function", "function": f} for place, f in enumerate(functions)]
        message = {"content": reply.words or None, "tool_calls": calls}
    else:
        message = {"content": json.dumps({"tool": reply.calls[0][0], "args": reply.calls[0][1]})}
    messages, pictures = taken_out(request.body["messages"])
    read = tokens(json.dumps(request.body | {"messages": messages}, ensure_ascii=False)) + pictures * PICTURE_TOKENS
    wrote = tokens(json.dumps(message, ensure_ascii=False))
    finish = "tool_calls" if "tool_calls" in message else "stop"
    return {
        "id": "scripted",
        "object": "chat.completion",
        "created": 0,
        "model": request.body["model"],
        "choices": [{"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}],
        "usage": {"prompt_tokens": read, "completion_tokens": wrote, "total_tokens": read + wrote},
    }


def framed(request: Request, whole: Json) -> Response:
    if request.body.get("stream"):
        return Response(200, events(whole), {"Content-Type": "text/event-stream"})
    return Response(body=whole)


def _chunked(pieces: Iterable[str]) -> Iterator[bytes]:
    for piece in filter(None, map(str.encode, pieces)):
        yield b"%x\r\n%b\r\n" % (len(piece), piece)
    yield b"0\r\n\r\n"


class Endpoint(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, reply: Callable[[Request], Reply]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self._reply = reply
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def respond(self, request: Request) -> Response:
        reply = self._reply(request)
        return reply if isinstance(reply, Response) else framed(request, completion(request, reply))

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A client that hangs up, as after a scripted stall, is no error."""


class _Handler(BaseHTTPRequestHandler):
    server: Endpoint
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        sent = {name.lower(): value for name, value in self.headers.items()}
        response = self.server.respond(Request(self.headers.get(AGENT_HEADER, ""), body, sent, self.path))
        if isinstance(response.body, Iterator):
            framing, pieces = {"Transfer-Encoding": "chunked"}, _chunked(response.body)
        else:
            content = (response.body if isinstance(response.body, str) else json.dumps(response.body)).encode()
            framing, pieces = {"Content-Length": str(len(content))}, iter([content])
        self.send_response(response.status)
        for name, value in ({"Content-Type": "application/json"} | framing | response.headers).items():
            self.send_header(name, value)
        self.end_headers()
        for piece in pieces:
            self.wfile.write(piece)

    def log_message(self, format: str, *args: Any) -> None:
        """Tests print enough."""
