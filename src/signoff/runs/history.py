"""Turns that no worker had: those of a conversation that began elsewhere, and what staff say. Each becomes a run.

So it is summarized, shown and erased like any other. It has no worker, which keeps what another assistant said from
being a source, and no action, to which a "yes" could consent.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from signoff.domain.errors import SignoffError
from signoff.domain.records import Caller, Ending
from signoff.ledger import Ledger
from signoff.policies.language.text import clean
from signoff.policies.work import pins
from signoff.team.schema import Limits

MOST_TURNS, MOST_CHARACTERS = 200, 400_000
REASON = "It was said elsewhere, and brought in as history."


class Turn(NamedTuple):
    request: str
    answer: str


def turns(messages: Sequence[Any]) -> tuple[Turn, ...]:
    """System and tool messages are left out: nobody here vouches for them."""
    from langchain_core.messages import AIMessage, HumanMessage, convert_to_messages  # slow to import

    try:
        said = convert_to_messages(messages) if not isinstance(messages, str | dict) else None
    except (TypeError, ValueError, KeyError, NotImplementedError):
        said = None
    if said is None:
        raise SignoffError('`history` must be a list of messages, such as `{"role": "user", "content": "Hello"}`.')
    found: list[Turn] = []
    for message in said:
        if (text := clean(message.text).strip()) and isinstance(message, HumanMessage):
            found.append(Turn(text, ""))
        elif text and isinstance(message, AIMessage):
            last = found.pop() if found else Turn("", "")
            found.append(Turn(last.request, f"{last.answer}\n\n{text}".lstrip()))
    if len(found) > MOST_TURNS or sum(map(len, (text for turn in found for text in turn))) > MOST_CHARACTERS:
        raise SignoffError(f"`history` has over {MOST_TURNS} turns or {MOST_CHARACTERS:,} characters. Pass the latest.")
    return tuple(found)


def bring_in(ledger: Ledger, thread: str, caller: Caller, past: Sequence[Turn]) -> None:
    """Inside the transaction that starts the thread's first run. They are no team's runs, so no figure counts them."""
    for turn in past:
        if run := ledger.runs.start(thread, caller, turn.request, "", Limits(), ""):
            for pin in pins.worth_keeping(turn.request) if turn.request else ():
                ledger.entries.add(run.id, "pin", "intake", {"text": pin})
            ledger.runs.release(run.id, Ending(status="done", reason=REASON, answer=turn.answer), told=True)


def interject(ledger: Ledger, thread: str, ending: Ending) -> bool:
    """Says something unasked, which opens the user's next reply. False while a run is at work in the thread."""
    with ledger.atomic(thread):
        [last] = ledger.runs.of_thread(thread, most=1)
        user, say = Caller(name=last.requester, context=last.context), ledger.runs.phrases(last.id)
        run = ledger.runs.start(last.thread_name, user, "", last.team, last.limits, "", say)
        return bool(run and ledger.runs.release(run.id, ending, told=False))
