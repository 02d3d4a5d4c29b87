"""Answers one message of a chat. Everything here blocks."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from signoff.domain.contracts import Json
from signoff.domain.errors import Halted
from signoff.domain.records import Result, Run
from signoff.graphs.api import Runner
from signoff.graphs.boundary import Order
from signoff.policies.language import describing
from signoff.policies.language.shown import Shown
from signoff.policies.lifecycle import outcome, receipts
from signoff.policies.review import consent
from signoff.runs import lifecycle, replies
from signoff.server.openai import chat_threads
from signoff.server.openai.chat_threads import RECENT, Place, extend
from signoff.server.openai.chat_wire import Reply, Said, usage


@dataclass
class Exchange:
    runner: Runner
    order: Order
    chat: list[Said]
    place: Place
    hung_up: threading.Event = field(default_factory=threading.Event)
    show: Callable[[str], None] | None = None
    """Appends to the client's stream, if it has one."""

    def __post_init__(self) -> None:
        self._say = self.runner.services.phrases(self.order.caller.context)
        self._shown = Shown(self._say)

    def answer(self) -> Reply:
        services, turn, dropped = self.runner.services, self.place.turn, self.place.dropped
        ledger = services.ledger
        if dropped:  # what they caused is not known until they have ended
            lifecycle.await_thread(services, self.place.key)
        if self.hung_up.is_set():
            raise Halted("The client hung up.")
        ledger.turns.retell(self.place.key, self.place.heard, (dropped[0] if dropped else turn).began)
        latest = next(iter(ledger.runs.of_thread(self.place.key, most=1)), None)
        if reply := self._in_place_of_a_repeat() or self._in_place_of_blind_consent(latest):
            turn = turn._replace(once="")  # no run is bound to the key, so a retry has to be judged afresh
        else:
            reply = self._run(latest)
        # The client will send back all that it was given, and the thread has to be found by that.
        reply = replace(reply, text=self._shown.rest(reply.text))
        said = ("assistant", self._shown.text + reply.text)
        ledger.turns.end(turn._replace(answered=extend(turn.asked, said), reply=extend(turn.owner, said)))
        return reply

    def _run(self, latest: Run | None) -> Reply:
        ledger, turn = self.runner.services.ledger, self.place.turn
        before = ledger.calls.costs(run=latest.id) if latest else []
        result = self.runner.run(self.chat[-1][1], self.order, turn.thread, show=self._stream)
        # With no chat id, an edited first message looks like a new chat. What it repeats is at least said.
        again = [
            self._say("done_twice", action=describing.of(action, self._say).text)
            for action in ledger.actions.of_run(result["run"])
            if action.status == "done" and action.effect != "read"
            if ledger.turns.done_elsewhere(turn.owner, self.place.key, action.digest, time.time() - RECENT)
        ]
        if not self.order.run:  # an idempotency key was used again, and nothing was spent
            before = result["costs"]
        elif not latest or latest.id != result["run"]:
            before = []
        return Reply("\n\n".join([self._text(result), *again]), usage(result["costs"], before), about(result))

    def _stream(self, event: Json) -> None:
        if self.show:
            self.show(self._shown.add(event["text"], event["first"]))

    def _in_place_of_a_repeat(self) -> Reply | None:
        ledger, turn, dropped = self.runner.services.ledger, self.place.turn, self.place.dropped
        caused = chat_threads.effects(ledger, self.place.key, dropped[0].began, turn.began) if dropped else []
        if not caused:
            return None
        result = replies.result(ledger, caused[0].run)
        twins = (one for one in dropped if one.asked == turn.asked)
        if any(chat_threads.caused_by(ledger, self.order.caller, twin) == caused for twin in twins):
            return self._unrun(result, self._text(result), self._say("sent_before"))
        stopped = result.copy()
        stopped.update({"outcome": "stopped", "sources": [], "claims": [], "data": None})
        return self._unrun(stopped, *receipts.sentences(caused, self._say), self._say("edit_changes_nothing"))

    def _in_place_of_blind_consent(self, latest: Run | None) -> Reply | None:
        """A yes is consent only to what the message before it shows."""
        ledger = self.runner.services.ledger
        asked = consent.asked(ledger.actions.of_run(latest.id)) if latest and latest.status == "waiting" else []
        if not latest or not asked:
            return None
        say = ledger.runs.phrases(latest.id)
        shown = "".join("".join(text.split()) for role, text in self.chat[-2:-1] if role == "assistant")
        self.order.seen = all("".join(describing.whole(action, say).split()) in shown for action in asked)
        if self.order.seen or consent.plain(self.chat[-1][1], self._say) != "yes":
            return None
        return self._unrun(replies.result(ledger, latest.id), outcome.waiting(say, asked).answer)

    def _unrun(self, result: Result, *texts: str) -> Reply:
        ledger = self.runner.services.ledger
        news = [
            line
            for run, text in replies.news(ledger, self.place.key, but=result["run"]).items()
            for line in (text, *replies.beside(ledger, replies.result(ledger, run)))
        ]
        return Reply(outcome.paragraphs(*news, *texts), usage([]), about(result))

    def _text(self, result: Result) -> str:
        return replies.for_chat(self.runner.services, result, keyed=self.order.caller.keyed)


def about(result: Result) -> dict[str, object]:
    shared = ("outcome", "run", "thread", "sources", "claims", "data", "actions")
    return {name: value for name, value in result.items() if name in shared}
