"""What the stand-ins share: a loopback server, a script that is the same for all of them, and a prompt cache."""

import base64
import json
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import accumulate
from typing import Literal, NamedTuple

KEY = "sk-standin-0123456789"
SHORTEST_CACHED = 1024


@dataclass(frozen=True)
class Say:
    """What the model does. `delivery` is what then becomes of the bytes."""

    text: str = ""
    calls: tuple[tuple[str, dict], ...] = ()
    ending: Literal["done", "limit", "refused"] = "done"
    delivery: Literal["whole", "cut", "ends early", "error inside", "trickle"] = "whole"


@dataclass(frozen=True)
class Fault:
    status: int
    message: str = "No"
    wait: int = 0


class Usage(NamedTuple):
    """`input` includes what was `read` from the cache and `written` to it, and `output` includes `reasoning`."""

    input: int = 0
    read: int = 0
    written: int = 0
    output: int = 0
    reasoning: int = 0

    @property
    def fresh(self):
        return self.input - self.read - self.written


@dataclass
class Exchange:
    path: str
    headers: dict = field(repr=False)
    body: dict
    number: int
    say: Say | None = None
    usage: Usage = field(default_factory=Usage)
    thought: str = ""
    """The model's reasoning in this reply, if it reasoned."""

    @property
    def text(self):
        return json.dumps(self.body)

    @property
    def seal(self):
        """What stands for that reasoning when it comes back: a signature, or its encrypted form."""
        return base64.b64encode(f"the seal of reply {self.number:03}".encode()).decode()

    @property
    def calls(self):
        return [(f"{self.number}x{place}", name, args) for place, (name, args) in enumerate(self.say.calls)]


class Invalid(Exception):
    """The provider answers HTTP 400."""


def require(holds, message):
    if not holds:
        raise Invalid(message)


def pieces(text):
    return [text[start : start + 8] for start in range(0, len(text), 8)]


def sse(data, name=None):
    return (f"event: {name}\n" * bool(name) + f"data: {json.dumps(data)}\n\n").encode()


def objects(schema):
    """Every object in a JSON schema."""
    if isinstance(schema, dict) and schema.get("type") == "object":
        yield schema
    for part in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        yield from objects(part)


class StandIn(ThreadingHTTPServer):
    """Plays its script in order. A wire format gives `check`, `prompt`, `whole`, `events`, `broken` and `error`."""

    entry: dict
    """The model in a team file, but for its address and key."""
    reasoning: dict = {}
    """The `params` that make it reason."""
    seller = None
    """Its id in genai-prices, where the model's name does not tell."""
    root = ""
    stream_type = "text/event-stream"
    reports_writes = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}{self.root}"
        self.script, self.exchanges, self.rejected, self._cache = [], [], [], set()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A client that hangs up is no error."""

    def play(self, *lines):
        self.script += [Say(line) if isinstance(line, str) else line for line in lines]

    def streams(self, sent):
        return sent.body.get("stream", False)

    def reasons(self, sent):
        return True

    def source(self, name, args):
        """The reply in which the model made this call, if it did."""
        return next((one for one in reversed(self.exchanges) if one.say and (name, args) in one.say.calls), None)

    def respond(self, path, headers, body):
        """A status, headers, and a body that is JSON or comes in pieces."""
        self.exchanges.append(sent := Exchange(path, headers, body, len(self.exchanges)))
        try:
            require(any(KEY in value for value in headers.values()), "The key is missing.")
            self.check(sent)
            require(self.script, "The script has run out.")
        except (Invalid, LookupError, TypeError, AttributeError, ValueError) as error:
            self.rejected.append(repr(error))
            return self.error(Fault(400, str(error)))
        if isinstance(line := self.script.pop(0), Fault):
            return self.error(line)
        sent.say, sent.thought = line, f"Private thought {sent.number}." * self.reasons(sent)
        sent.usage = self._count(sent)
        if self.streams(sent):
            return 200, {"Content-Type": self.stream_type}, self._deliver(sent, list(self.events(sent)))
        whole = json.dumps(self.whole(sent)).encode()
        return 200, {}, self._deliver(sent, [whole[:20], whole[20:]])

    def _deliver(self, sent, parts):
        delivery = sent.say.delivery
        if delivery == "whole":
            yield from parts
        elif delivery == "trickle":  # never a pause that a time-out for one read would notice
            for byte in b"".join(parts):
                time.sleep(0.05)
                yield bytes([byte])
        else:
            last = next((place for place, part in enumerate(parts) if pieces(sent.say.text)[1].encode() in part), 1)
            yield from parts[: last + 1] if self.streams(sent) else parts[:1]
            if delivery == "error inside":
                yield self.broken(sent)
            if delivery == "cut":
                raise ConnectionError

    def _count(self, sent):
        """`prompt` gives the blocks in order, each with whether the prefix that ends in it is to be cached."""
        blocks = list(self.prompt(sent))
        prefixes = list(accumulate(json.dumps(block, sort_keys=True) for block, _ in blocks))
        marked = [prefix for prefix, (_, mark) in zip(prefixes, blocks, strict=True) if mark]
        marked = [prefix for prefix in marked if len(prefix) // 4 >= SHORTEST_CACHED]
        reach = max(map(len, marked), default=0)
        read = max((len(prefix) for prefix in prefixes if prefix in self._cache and len(prefix) <= reach), default=0)
        self._cache.update(marked)
        written, thought = (reach // 4 - read // 4) * self.reports_writes, 31 * bool(sent.thought)
        return Usage(len(prefixes[-1]) // 4 + 3, read // 4, written, len(repr(sent.say)) // 4 + thought, thought)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        sent = {name.lower(): value for name, value in self.headers.items()}
        status, headers, reply = self.server.respond(self.path, sent, body)
        self.send_response(status)
        for name, value in ({"Content-Type": "application/json", "Transfer-Encoding": "chunked"} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        for part in [json.dumps(reply).encode()] if isinstance(reply, dict) else reply:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(part), part))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *args):
        pass
