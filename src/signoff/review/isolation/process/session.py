"""The reviewer's end of one hearing. Whatever needs the ledger or the worker, it asks of the graph."""

import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from typing import Any

from signoff.domain.contracts import Json
from signoff.domain.errors import Halted
from signoff.ledger.calls import Usage
from signoff.models.budget import Settle, Speaker
from signoff.models.dialects import Prompt
from signoff.models.gateway import ModelGateway
from signoff.review.isolation.signatures import Keys
from signoff.review.isolation.wire import Binding, Dossier, Kind, Statement
from signoff.team.schema import Model, Team


class Session:
    """The books of its gateway, and the channel of its reviewer model."""

    def __init__(self, team: Team, keys: Keys, dossier: Dossier, about: Binding, send: Callable[[bytes], None]) -> None:
        self._keys, self._about, self._send, self._beat = keys, about, send, max(dossier.beat, 0.01)
        self._door, self._speaker = ModelGateway(team, self), Speaker(dossier.run, "reviewer", dossier.handoff.id)
        self._lock, self._said = threading.Lock(), 0
        self.over = threading.Event()
        self.replies: queue.SimpleQueue[Json] = queue.SimpleQueue()

    def say(self, kind: Kind, body: Json) -> None:
        with self._lock:
            signed = self._keys.sign(Statement(about=self._about, number=self._said, kind=kind, body=body))
            self._said += 1
            try:
                if not self.over.is_set():
                    self._send(signed.model_dump_json().encode() + b"\n")
            except OSError:
                self.over.set()

    def beat(self) -> None:
        while not self.over.wait(self._beat):
            self.say("alive", {})

    def _request(self, kind: Kind, body: Json) -> Json:
        self.say(kind, body)
        while True:
            self.check_live(self._speaker)
            with suppress(queue.Empty):
                if "error" in (reply := self.replies.get(timeout=self._beat)):
                    raise Halted(reply["error"])
                return reply

    @contextmanager
    def charge(self, speaker: Speaker, model: Model, request: Json) -> Iterator[tuple[Usage, Settle]]:
        def settle(used: Usage, output: Any, error: str) -> None:
            self.say("settle", {"used": asdict(used), "output": output, "error": error})

        priced = model.model_dump(mode="json", include={"model", "provider", "max_tokens", "price"}, exclude_none=True)
        yield Usage(**self._request("reserve", {"model": priced, "request": request})), settle

    def check_live(self, speaker: Speaker) -> None:
        if self.over.is_set():
            raise Halted("The graph no longer waits for this verdict.")

    def alert(self, speaker: Speaker, text: str) -> None:
        self.say("alert", {"text": text})

    def call(self, role: str, prompt: Prompt, author: str) -> str:
        return self._door.call(self._speaker, role, prompt, judging=author).text

    def record(self, exchange: Json) -> None:
        self.say("exchange", exchange)

    def ask(self, question: str, work: str) -> str:
        return str(self._request("question", {"question": question, "work": work})["answer"])
