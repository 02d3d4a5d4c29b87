"""What agents are told of a thread's past, under a budget. The full record stays in the ledger."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice, pairwise

from pydantic import BaseModel

from signoff.domain.contracts import Contract, Handoff, Json, Message
from signoff.domain.errors import ModelError
from signoff.domain.records import Run
from signoff.ledger import entries
from signoff.models.dialects import Prompt
from signoff.models.gateway import Speaker
from signoff.policies.language.text import clip, excerpt, find_json, first, identifiers, tokens
from signoff.policies.work import pins, transcript
from signoff.policies.work.pins import Piece
from signoff.prompts import render
from signoff.runs.services import Services

THREAD = "summarizer"
"""Under this name the thread's own summary is kept. A worker's is kept under the worker's name."""
SUMMARY_TOKENS = 250
FOLD_TOKENS = 3000
"""The most that one call to the summarizer reads of the entries."""
READ_TOKENS = 3300
"""And of these and the user's own words together."""
WORDS_TOKENS = 1000
"""The entries leave so much more to those words, once the summarizer has shown that it quotes."""
IDENTIFIER_TOKENS = 300
STAFF_TOKENS = 400
"""Of one message of staff's, which no worker has in its transcript."""
_GOALS = 20
"""Of the run's latest handoffs, so many say what a worker is at."""
_AS_STAFF = re.compile(r"(?<=\n)(?=[ \t]*staff[ \t]*:)", re.I)
VERBATIM_FROM = 200
"""A smaller budget is a small model's. It would take an earlier request for its task, and gets quotations only."""
_FOLDED: Json = {
    "type": "object",
    "properties": {"summary": {"type": "string"}, "standing": {"type": "array", "items": {"type": "string"}}},
    "required": ["summary", "standing"],
}


class Summary(Contract):
    text: str = ""
    until: int = 0
    """The last entry that it covers."""
    identifiers: tuple[str, ...] = ()
    standing: tuple[str, ...] = ()
    """The user's sentences that still bind, oldest first."""
    quoted_until: tuple[int, int] | None = None
    """The entry and the offset of the last sentence that `standing` replaces. A reply in prose replaces none."""


class _Folded(BaseModel):
    summary: str
    standing: list[str] | None = None


@dataclass(frozen=True)
class Log:
    services: Services
    run: Run
    summary: Summary
    turns: Sequence[Run]
    """The runs that the summary does not cover."""

    @cached_property
    def waiting(self) -> list[str]:
        """The actions of earlier runs that wait for a person, newest first."""
        actions = self.services.ledger.actions.for_a_person(self.run.thread) if self.turns else []
        return [str(action.call) for action in reversed(actions) if action.run != self.run.id]

    def told(self, budget: int, unknown_to: str = "", replies: Sequence[str] = ()) -> str:
        """The summary and the latest turns. A worker gets those that it missed, and the user's words on top.

        `replies` are the user's words in this run that follow the worker's brief in its transcript.
        """
        missed = [turn for turn in self.turns if not self._known(turn, unknown_to)]
        summary, share = clip(self.summary.text, budget // 3), budget // 5
        waiting = _listed("Not run, awaiting a decision:", [clip(call, share - 10) for call in self.waiting], share)
        given = _given(self.summary, missed)
        left = budget - tokens(summary) - tokens(waiting) - tokens(_listed("The user gave:", given, share)) - 3
        lines = first((clip(_line(turn), min(left - 1, budget // 2)) for turn in reversed(missed)), left)
        unseen = [name for name in given if not any(name in line for line in lines)]
        parts = [summary, _listed("The user gave:", unseen, share), *reversed(lines), waiting]
        told = clip("\n".join(filter(None, parts)), budget)
        return self._with_words(told, unknown_to, budget, replies) if unknown_to else told

    def _known(self, turn: Run, worker: str) -> bool:
        """The worker's transcript has the turn. That a confirmation lapsed is news only in the turn after."""
        if not (turn.ending and worker):
            return False
        if turn.ending.workers or not turn.ending.asker or turn is self.turns[-1]:
            return turn.ending.workers == (worker,)
        return {part.handoff.worker for part in self.services.ledger.handoffs.parts(turn.id)} == {worker}

    def _with_words(self, told: str, worker: str, budget: int, replies: Sequence[str]) -> str:
        """Adds what the user has said and the worker's prompt lacks: in its turn if `told` has that, or else before."""
        services, run, limit = self.services, self.run, self.run.limits.transcript_tokens
        verbatim = budget >= VERBATIM_FROM
        said = [one for one in user_words(services, run, self.summary) if verbatim or one.standing]
        if not (said := pins.lacking(said, [clip(run.request, limit // 4) if verbatim else "", *replies])):
            return told
        latest = islice(services.ledger.handoffs.newest_first(run.id, page=_GOALS), _GOALS)
        goals = [part.handoff.goal for part in latest if part.handoff.worker == worker][::-1]
        if not (said := pins.lacking(said, goals)):
            return told
        own = _unfolded(services, run, worker, _summary(services, run, worker)) if verbatim else []
        if services.team.uses("summarizer"):
            # The least room that the handoff, the summary and the identifiers leave to it.
            own = transcript.fit(own, limit, limit * 11 // 24).kept
        spans = [(turn, after.entry) for turn, after in pairwise([*self.turns, run]) if _line(turn) in told]
        prompt = [*(_asked(turn) for turn, _ in spans), *(one.text for one in own if one.role == "user")]
        missing = pins.lacking(said, prompt)
        added = set(pins.fitting(missing, " ".join(goals), _room(run, budget)))
        for turn, end in spans:
            within = [one for one in said if turn.entry < one.entry < end]
            if more := added.intersection(within):
                clipped = set(pins.lacking(within, [_asked(turn)]))
                whole = sorted([*more, *pins.distinct([one for one in within if one not in clipped])])
                told = told.replace(_line(turn), _line(turn, " [...] ".join(pins.passages(whole))), 1)
                added -= more
        before = render("user_words", lines=pins.listed(said, added, set(said).difference(missing)))
        return "\n\n".join(filter(None, [before, told]))

    def overflows(self, budget: int) -> bool:
        """The user's words alone are worth a call only to a summarizer that has shown that it quotes."""
        if len(self.turns) <= 2:
            return False
        if sum(tokens(_line(turn)) for turn in self.turns) > budget:
            return True
        unquoted = [one for one in self.old_words() if not one.standing] if self.summary.quoted_until else []
        return pins.size(unquoted) > _room(self.run, budget)

    def old_words(self) -> list[Piece]:
        """All but those of the last two turns."""
        old = [one for one in user_words(self.services, self.run, self.summary) if one.entry < self.turns[-2].entry]
        return [*(one for one in old if one.standing), *pins.distinct([one for one in old if not one.standing])]


def _room(run: Run, budget: int) -> int:
    """For the user's words in a worker's prompt."""
    return min(budget, run.limits.transcript_tokens // 4)


def user_words(services: Services, run: Run, summary: Summary | None = None) -> list[Piece]:
    """The standing instructions, and then all that the user has said since they were quoted."""
    summary = summary or _summary(services, run, THREAD)
    until, laid = summary.quoted_until or (0, 0), enumerate(summary.standing, -len(summary.standing))
    pinned = services.ledger.entries.pins(run.thread, since=until[0], most=2000)
    said = ((_short_pin if len(body) < 2000 else _pin)(entry, body) for entry, body in pinned)
    since = [one for pieces in said for one in pieces if one[:2] > until]
    return [*(one for place, text in laid for one in pins.pieces(text, place, standing=True)), *since]


def _pin(entry: int, body: str) -> Sequence[Piece]:
    return pins.pieces(json.loads(body)["text"], entry)


_short_pin = lru_cache(maxsize=4096)(_pin)


def _asked(turn: Run) -> str:
    return clip(turn.request, 100)


def _line(turn: Run, words: str = "") -> str:
    who, answer = (", ".join(turn.ending.workers), turn.ending.answer) if turn.ending else ("", "")
    if turn.ending and turn.ending.staff:
        return f"staff: {clip(answer, STAFF_TOKENS)}"
    asked = _AS_STAFF.sub("> ", words or _asked(turn))
    if turn.ending and turn.ending.for_staff and not who:
        return f"user, to staff: {asked}"
    return f"user: {asked}\n{clip(who, 20) or 'team'}: {clip(excerpt(answer, 100), 100)}"


def _listed(title: str, items: Sequence[str], budget: int) -> str:
    kept = first(items, budget - tokens(title) - 1)
    return " ".join([title, *kept]) if kept else ""


def _given(summary: Summary, turns: Sequence[Run]) -> list[str]:
    """The user's identifiers, newest first. One pasted list does not push out all the others."""
    found = (name for turn in reversed(turns) for name in identifiers(clip(turn.request, 2000))[:20])
    return first(dict.fromkeys([*found, *summary.identifiers]), IDENTIFIER_TOKENS)


def _summary(services: Services, run: Run, whose: str) -> Summary:
    latest = services.ledger.entries.of_thread(run.thread, "summary", whose, most=1)
    return Summary(**latest[0].body) if latest else Summary()


def log(services: Services, run: Run) -> Log:
    summary = _summary(services, run, THREAD)
    turns = services.ledger.runs.of_thread(run.thread, after=summary.until, before=run.entry)
    return Log(services, run, summary, turns)


def fold_log(services: Services, run: Run) -> None:
    """Folds all but the last two turns into the thread's summary."""
    past = log(services, run)
    if not (old := past.turns[:-2]):
        return
    summary = past.summary.model_copy(update={"identifiers": tuple(_given(past.summary, old))})
    # A small model would quote a request as if it were a rule, and have it done again.
    words = [] if services.team.model("cheap").small else past.old_words()
    _fold(services, run, THREAD, summary, {turn.entry: _line(turn) for turn in old}, words)


def history(services: Services, run: Run, handoff: Handoff, limit: int) -> tuple[Summary, list[Message]]:
    """A worker's transcript from the thread's other runs. What is too much even when masked is folded first."""
    summary = _summary(services, run, handoff.worker)
    messages = _unfolded(services, run, handoff.worker, summary)
    if services.team.uses("summarizer") and (old := transcript.to_fold(messages, limit)):
        known = tuple(transcript.remembered(summary.identifiers, old, limit // 8))
        # A turn counts from its call: the result of one that waited for approval is recorded after later turns.
        lines = {turn[0].id: clip("\n".join(map(_said, turn)), 300) for turn in old}
        summary = _fold(services, run, handoff.worker, summary.model_copy(update={"identifiers": known}), lines)
        messages = [message for message in messages if message.id > summary.until]
    # Parallel handoffs wrote in turns, and each has to be read in one piece.
    began = {message.handoff: message.id for message in reversed(messages)}
    return summary, sorted(messages, key=lambda message: began[message.handoff])


def _unfolded(services: Services, run: Run, worker: str, summary: Summary) -> list[Message]:
    said = services.ledger.entries.of_thread(run.thread, "message", worker, after=summary.until, most=2000, but=run.id)
    return [entries.message(entry) for entry in said if not entry.body.get("aside")]


def _said(message: Message) -> str:
    return excerpt(" ".join([f"{message.role}:", message.text, *map(str, message.calls)]), 100)


def _fold(
    services: Services, run: Run, whose: str, summary: Summary, lines: Mapping[int, str], words: Sequence[Piece] = ()
) -> Summary:
    """`lines` are by entry, oldest first. Those that the model does not fold, or fails to, wait for the next turn.

    So do the user's `words`, of which it is asked to quote what still binds.
    """
    taken = first(lines.values(), FOLD_TOKENS - (WORDS_TOKENS if summary.quoted_until else 0))
    new, until = "\n".join(taken), list(lines)[len(taken) - 1]
    # One list, so that both are measured as they are sent.
    words = words[: len(first([new, *(f"- {one.text} " for one in words)], READ_TOKENS)[1:])]
    shown = f"Summary so far:\n{summary.text or '(none)'}\n\nNew entries:\n{new}"
    if words:
        shown += "\n\nThe user's words, oldest first:" + "".join(f"\n- {text}" for text in pins.passages(words))
    system = render("summarizer", words=SUMMARY_TOKENS // 2, quoting=bool(words))
    messages = [Message(role="system", text=system), Message(role="user", text=shown)]
    try:
        prompt = Prompt(messages, schema=_FOLDED if words else None)
        folded = _read(services.gateway.call(Speaker(run, "summarizer"), "cheap", prompt).text)
        if folded.summary.strip():
            summary = summary.model_copy(update={"text": clip(folded.summary, SUMMARY_TOKENS), "until": until})
            if words and folded.standing is not None:
                last = max((words[-1].entry, words[-1].start), summary.quoted_until or (0, 0))
                standing = tuple(pins.quoted(folded.standing, words))
                summary = summary.model_copy(update={"standing": standing, "quoted_until": last})
    except ModelError as error:
        services.ledger.entries.alert(run.id, "summarizer", f"The summary was not updated: {error}")
    services.ledger.entries.add(run.id, "summary", whose, summary)
    return summary


def _read(reply: str) -> _Folded:
    try:
        return _Folded.model_validate(find_json(reply))
    except ValueError:
        return _Folded(summary=reply)
