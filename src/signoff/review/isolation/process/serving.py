"""The reviewer's HTTP server. Without the token, it keeps and parses nothing of a request's body."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from pydantic import ValidationError

from signoff.domain.contracts import Finding
from signoff.domain.errors import SignoffError
from signoff.review.isolation.process.judging import judge
from signoff.review.isolation.process.session import Session
from signoff.review.isolation.signatures import Keys
from signoff.review.isolation.wire import Binding, Dossier, Reply, Ruling, Statement
from signoff.team.schema import Team

MOST_BYTES = 64 * 2**20


class Reviewer(ThreadingHTTPServer):
    """`team` may be replaced while it serves."""

    request_queue_size = 256

    def __init__(self, team: Team, keys: Keys, host: str = "127.0.0.1", port: int = 0) -> None:
        self.team, self.keys = team, keys
        self.sessions: dict[str, Session] = {}
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Handler)
        except OSError as error:
            raise SignoffError(f"Cannot listen on {host}:{port}: {error.strerror}. Change --host or --port.") from None
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self.server_port}"

    def hear(self, dossier: Dossier, about: Binding, send: Callable[[bytes], None]) -> None:
        team = self.team
        session = self.sessions[about.nonce] = Session(team, self.keys, dossier, about, send)
        threading.Thread(target=session.beat, name="signoff-reviewer-beat", daemon=True).start()
        try:
            ruling = judge(team, dossier, session)
        except Exception as error:
            ruling = Ruling(findings=(Finding(rule="check", level="pause", message=f"a check failed: {error!r}"),))
        try:
            session.say("verdict", ruling.model_dump(mode="json"))
        finally:
            session.over.set()
            self.sessions.pop(about.nonce, None)


class _Handler(BaseHTTPRequestHandler):
    server: Reviewer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 60

    def do_POST(self) -> None:
        with suppress(OSError):  # the graph hung up
            try:
                self._route()
            except ValidationError:
                self.send_error(400)

    def _route(self) -> None:
        server, length = self.server, self.headers.get("Content-Length", "")
        size = int(length) if length.isdecimal() and len(length) < 10 else 0
        admitted = server.keys.admits(self.headers.get("Authorization", "").removeprefix("Bearer "))
        if not admitted or size > MOST_BYTES:
            # To hang up on a sender would look to it like a reviewer that has died.
            while size and (piece := self.rfile.read(min(size, 2**16))):
                size -= len(piece)
            return self.send_error(413 if admitted else 401)
        sent = self.rfile.read(size)
        if self.path == "/review":
            dossier = Dossier.model_validate_json(sent)
            self._begin()
            server.hear(dossier, dossier.binding(sent), self._chunk)
        elif self.path == "/alive":
            about = Binding(nonce=Binding.model_validate_json(sent).nonce)
            self._begin()
            self._chunk(server.keys.sign(Statement(about=about, kind="alive")).model_dump_json().encode())
        elif self.path == "/reply" and (
            session := server.sessions.get((reply := Reply.model_validate_json(sent)).nonce)
        ):
            session.replies.put(reply.body)
            self._begin()
        else:
            return self.send_error(404)
        return self._chunk(b"")

    def _begin(self) -> None:
        """In chunks, so that a line which death cuts short is a broken connection and not a forgery."""
        self.send_response(200)
        self.send_header("Content-Type", "application/x-ndjson")
        self.send_header("Transfer-Encoding", "chunked")
        self.send_header("Connection", "close")
        self.end_headers()

    def _chunk(self, data: bytes) -> None:
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))

    def log_message(self, format: str, *args: Any) -> None:
        """The record is the graph's ledger."""
