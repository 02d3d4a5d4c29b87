"""What an approver is told beside an action: the conversation, the records, like actions, and how it was decided."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from signoff.domain.contracts import Message
from signoff.domain.records import Action, Run
from signoff.policies.language.text import clip, excerpt

TURNS, RECORDS = 6, 5
"""How many of the latest go into the evidence that is text. The console's card can show more."""
USER, TEAM = "user", "team"


class Said(NamedTuple):
    who: str
    """USER, TEAM, or the name of a member of staff."""
    text: str


def conversation(turns: Iterable[Run]) -> Iterator[Said]:
    """That a turn waits is no news to an approver."""
    for turn in turns:
        if turn.request:
            yield Said(USER, turn.request)
        if turn.ending and turn.ending.answer and turn.status not in ("running", "waiting"):
            yield Said(turn.ending.staff or TEAM, turn.ending.answer)


def records(results: Iterable[Message]) -> list[Message]:
    """The latest result of each call that ran, oldest first."""
    latest = {str(told.answers): told for told in results if told.answers and told.ran}
    return sorted(latest.values(), key=lambda told: told.id)


def lines(earlier: Sequence[Run], request: str, results: Iterable[Message]) -> list[str]:
    """One line each, so that nothing in a message or a record can pass for another part of a card."""
    said = [
        f"Earlier, {'the ' * (who in (USER, TEAM))}{who} said: {clip(text, 100)}" for who, text in conversation(earlier)
    ]
    said.append(f"The user asked: {clip(request, 150)}")
    said += [f"{clip(str(told.answers), 100)} gave: {excerpt(told.text, 100)}" for told in records(results)[-RECORDS:]]
    return [" ".join(line.split()) for line in said]


def duplicate(action: Action, other: Action, thread: str, at: float) -> str:
    stands = {"waiting": "waits", "done": "was done"}.get(other.status, "may have been done")
    when = datetime.fromtimestamp(at).astimezone().strftime("%Y-%m-%d %H:%M %Z")
    same = "The same" if other.digest == action.digest else "Nearly the same"
    line = f"{same} action {stands} in this user's thread {thread} ({other.id}, {when}): {clip(str(other.call), 100)}"
    return " ".join(line.split())


def fate(action: Action) -> str:
    """For somebody whose decision came too late."""
    if action.status == "denied":
        return action.reason
    if not action.decided_by:
        return f"it is {action.status}"
    edit = " with an edit" if action.edited else ""
    return f"{action.decided_by} approved it{edit}, as {clip(str(action.call), 300)}"
