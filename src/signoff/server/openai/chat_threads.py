"""Finds a conversation's thread from its history. The history only ever points at a thread: no model reads it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from signoff.domain.contracts import digest, new_id
from signoff.domain.records import Action, Caller
from signoff.ledger import Ledger
from signoff.ledger.runs import thread_key
from signoff.ledger.turns import Turn
from signoff.runs.services import Services
from signoff.server.openai.chat_wire import Said
from signoff.server.refusals import Refused

RECENT = 86_400
"""Seconds for which words that caused an effect count as sent again, and not as another chat's."""
LOOK_BACK = 40
"""Messages, among which one has to be known."""


@dataclass(frozen=True)
class Place:
    turn: Turn
    key: str
    """The thread's key."""
    dropped: Sequence[Turn]
    """The thread's turns that the history has lost to an edit or a regeneration."""
    heard: float
    """When the last reply that the history shows was given."""


def extend(history: str, said: Said) -> str:
    """Frontends trim and rewrap what they store, so white space does not count."""
    return digest([history, said[0], said[1].split()])


def place(services: Services, caller: Caller, chat: Sequence[Said], chat_id: str, key: str) -> Place:
    ledger = services.ledger
    owner = digest([str(services.team.path), caller.name, thread_key("", caller.context)])
    named, once = (digest([owner, value]) if value else "" for value in (chat_id, key))
    *points, asked = list(accumulate(chat, extend, initial=owner))[1:]

    def find(column: str, value: str) -> list[Turn]:
        found = ledger.turns.matching(column, value, owner) if value else []
        # A frontend may have no id for a chat until its second message.
        return [turn for turn in found if turn.chat == named or (points and not turn.chat)]

    with ledger.atomic(owner):
        known: list[Turn] = []
        replied: list[Turn] = []
        for (role, text), point in list(zip(chat, points, strict=False))[::-1][:LOOK_BACK]:
            if role == "user":
                known = known or find("asked", point)
            # The reply alone finds a chat whose beginning the frontend has cut off or rewritten.
            elif replied := find("answered", point) or find("reply", extend(owner, (role, text))):
                known = known or replied
                break

        repeated = ledger.turns.matching("once", once, owner) if once else []
        if repeated and repeated[0].asked != asked:
            message = "This Idempotency-Key was used for another request. Give each request its own."
            raise Refused(400, message, code="idempotency_key_reused")
        since = time.time() - RECENT
        twins = (turn for turn in find("asked", asked) if turn.began > since and caused_by(ledger, caller, turn))
        likeliest = repeated or find("chat", named) or ([twin] if (twin := next(twins, None)) else known)
        thread = likeliest[0].thread if likeliest else f"chat-{new_id(16)}"
        turn = ledger.turns.begin(owner, named, thread, once, asked)

        parent = next((one for one in known if one.thread == thread and not repeated), turn)
        after = parent.id if points or repeated else 0
        heard = next((one.ended for one in replied if one.thread == thread and not repeated), parent.began)
        return Place(turn, thread_key(thread, caller.context), ledger.turns.between(thread, after, turn.id), heard)


def caused_by(ledger: Ledger, caller: Caller, turn: Turn) -> list[Action]:
    until = next((later.began for later in ledger.turns.between(turn.thread, turn.id, 2**62)), time.time())
    return effects(ledger, thread_key(turn.thread, caller.context), turn.began, until)


def effects(ledger: Ledger, thread: str, since: float, until: float) -> list[Action]:
    """What the user's messages of that time have caused or may yet cause, by asking for it or by confirming it."""
    return [
        action
        for run in map(ledger.runs.get, ledger.turns.moved_since(thread, since))
        if run.started < until
        for action in ledger.actions.of_run(run.id)
        if action.kind == "call" and action.effect != "read" and action.status not in ("denied", "failed", "undone")
        if (action.status != "waiting" if action.level == "confirm" else run.started >= since)
    ]
