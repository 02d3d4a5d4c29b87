"""Keeps a worker's transcript under a budget without a model: long texts become references, then old turns go."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from signoff.domain.contracts import Message, ToolCall
from signoff.policies.language.text import clip, first, head, identifiers, tokens

MOST_HANDOFFS = 20
"""Of a worker's earlier ones, in a transcript that does not fit unless it is masked."""
READ_ARTIFACT = "read_artifact"
READ_UPLOAD = "read_upload"
Turn = list[Message]
"""A message with the results of its calls. No cut falls inside one."""


@dataclass(frozen=True)
class Fitted:
    kept: list[Message]
    dropped: list[Turn]


def size(message: Message) -> int:
    return 4 + tokens(message.text) + (sum(8 + tokens(str(call)) for call in message.calls) if message.calls else 0)


def turns(messages: Sequence[Message]) -> list[Turn]:
    """Each call is followed by its result, also one that waits in another run. A result with no call is left out."""
    results = {message.answers.id: message for message in messages if message.answers}
    unanswered = "This action has not run: it waits for a decision, or the work was stopped."
    return [
        [
            message,
            *(results.get(call.id) or Message(role="tool", text=unanswered, answers=call) for call in message.calls),
        ]
        for message in messages
        if not message.answers
    ]


def page(text: str, artifact: int, offset: int, budget: int) -> str:
    """One budget's worth of a long text, and how to get the next."""
    shown = head(text[offset:], max(budget - 40, 20))
    if (end := offset + len(shown)) >= len(text):
        return shown
    return f"{shown}\n[{end} of {len(text)} characters. Read on with {READ_ARTIFACT}(id={artifact}, offset={end}).]"


def page_size(limit: int) -> int:
    return limit // 4


def paged(message: Message, limit: int) -> Message:
    if tokens(message.text) <= page_size(limit):
        return message
    return message.model_copy(update={"text": page(message.text, message.id, 0, page_size(limit))})


def masked(message: Message, limit: int) -> Message:
    """A reference in place of the body. The identifiers stay, because a later write may need one."""
    kept = " ".join(first(_names(message.text[: limit * 4]), limit // 30))
    text = f"[Set aside; {READ_ARTIFACT}(id={message.id}) has it. In it: {kept}]"
    if not message.calls and tokens(message.text) <= tokens(text):
        return message
    calls = tuple(_shortened(call, limit // 10) for call in message.calls)
    return message.model_copy(update={"text": min(message.text, text, key=tokens), "calls": calls})


def _shortened(call: ToolCall, budget: int) -> ToolCall:
    """Else a call with a whole file as its argument would go with its result, and the worker would make it again."""
    args = {name: clip(str(arg), budget) if tokens(str(arg)) > budget else arg for name, arg in call.args.items()}
    return call.model_copy(update={"args": args})


def _names(text: str) -> list[str]:
    """Identifiers with a letter come first: bare numbers are mostly amounts and dates."""
    return sorted(identifiers(text), key=lambda name: not any(map(str.isalpha, name)))


def fit(messages: Sequence[Message], limit: int, room: int, pinned: int = -1) -> Fitted:
    """At most `room` tokens, besides the message whose id is `pinned`. Pages and references are sized by `limit`."""
    whole = turns(messages)
    goal = next((place for place, turn in enumerate(whole) if turn[0].id == pinned), len(whole))
    shown = {place: [paged(message, limit) for message in turn] for place, turn in enumerate(whole) if place != goal}
    excess = sum(size(message) for turn in shown.values() for message in turn) - room
    # Room is made a quarter at a time, so that the prompt's prefix stays the same for several calls and caches hit.
    target = 0 if excess <= 0 else -(-excess % (room // 4))

    def mask(places: Sequence[int], until: int) -> None:
        nonlocal excess
        for role in ("tool", "assistant", "user"):
            for place in places:
                for spot, message in enumerate(shown[place]):
                    if excess > until and message.role == role:
                        shown[place][spot] = masked(whole[place][spot], limit)
                        excess -= size(message) - size(shown[place][spot])

    def drop(places: Sequence[int], until: int) -> None:
        nonlocal excess
        for place in places:
            if excess > until:
                excess -= sum(map(size, shown.pop(place)))

    # Earlier handoffs give way before this one, and the newest turn last of all.
    older = [place for place in shown if place < len(whole) - 1]
    newest = list(shown)[len(older) :]
    mask([place for place in older if place < goal], target)
    mask([place for place in older if place > goal], target)
    if excess > 0:
        drop(older, target)
        mask(newest, 0)
        drop(newest, 0)
    return Fitted(
        [message for place, turn in enumerate(whole) for message in (turn if place == goal else shown.get(place, ()))],
        [turn for place, turn in enumerate(whole) if place != goal and place not in shown],
    )


def to_fold(messages: Sequence[Message], limit: int) -> list[Turn]:
    """The oldest turns of a worker's earlier handoffs, once they take over two thirds of `limit`.

    Masking is tried first. But a hundred references tell a model less than a summary does, and cost more at every call.
    """
    if sum(map(size, messages)) <= limit * 2 // 3:
        return []
    if fit(messages, limit, limit * 2 // 3).dropped:
        return fit(messages, limit, limit // 3).dropped
    whole = turns(messages)
    handoffs = list(dict.fromkeys(turn[0].handoff for turn in whole))
    if len(handoffs) <= MOST_HANDOFFS:
        return []
    return list(takewhile(lambda turn: turn[0].handoff != handoffs[-MOST_HANDOFFS // 2], whole))


def remembered(known: Sequence[str], dropped: Sequence[Turn], budget: int) -> list[str]:
    """The identifiers of turns that are gone, as many as fit: the user's first, and then the newest."""
    gone = sorted((message for turn in reversed(dropped) for message in turn), key=lambda told: told.role != "user")
    found = [name for told in gone for name in _names(" ".join([told.text[:20_000], *map(str, told.calls)]))]
    return first(dict.fromkeys([*found, *known]), budget)
