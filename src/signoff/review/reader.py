"""The reader: the cheap model with no tools, asked what one bounded text says. Code decides what follows."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress

from signoff.domain.contracts import Finding, Json, Reading, ToolCall
from signoff.domain.errors import Halted, ModelError
from signoff.domain.records import Run, Taken
from signoff.models.gateway import Speaker
from signoff.policies.language.text import find_json, tokens
from signoff.policies.review import asking, consent, opinions, reading
from signoff.policies.work import pins
from signoff.prompts import render
from signoff.review.reviewer import quoting
from signoff.runs.services import Services
from signoff.tools.base import Tool
from signoff.work import memory

CONSENT_TOKENS = 2000


def draft(services: Services, run: Run, tools: Mapping[str, str], text: str, *, amiss: bool) -> Reading:
    """`tools`: the effects that the text could claim, with what each does. `amiss`: an action of the run went wrong.

    A small model reads no better than chance, so it is not asked, and code says what the turn changed.
    """
    listed = None if services.team.model("cheap").small else reading.listed(tools)
    return ask_about(services, run, listed, text, amiss=amiss) if listed else reading.UNSURE


def ask_about(
    services: Services, run: Run, listed: list[tuple[str, str]], text: str, *, amiss: bool = False
) -> Reading:
    if len(parts := opinions.parts(text)) > opinions.MOST_PARTS:
        return reading.UNSURE
    names, read = [name for name, _ in listed], []
    system, schema = render("reader_draft", tools=listed, amiss=amiss), reading.schema(names, amiss=amiss)
    for part in parts:
        read.append(reading.read(_ask(services, run, system, {"text": part}, schema), names))
        if not read[-1].sure:
            break
    return reading.joined(read)


def reply(services: Services, run: Run, shown: list[str], text: str) -> Taken:
    """A reply is read whole or not at all, since what is cut off may be its condition."""
    quoted = {"actions": shown, "reply": text}
    if tokens(json.dumps(quoted, ensure_ascii=False)) > CONSENT_TOKENS:
        return "other"
    with suppress(ValueError):
        said = find_json(_ask(services, run, render("reader_consent"), quoted, consent.SCHEMA))
        return next((one for one in consent.SAYS if isinstance(said, dict) and said.get("says") == one), "unsure")
    return "unsure"


def request(services: Services, run: Run, tool: Tool, call: ToolCall) -> list[Finding]:
    """Whether the user asked for a call. The tool's `describe` is not used, since it may look up what others wrote."""
    if not services.team.uses("reader"):
        return [asking.unread("`without` switches the reader off")]
    if services.team.model("cheap").small:
        return [asking.unread("a small model cannot tell")]
    if not (action := asking.action(call, tool.description, tool.bind)):
        return [asking.unread("its arguments are too long for the reader")]
    for said in _user_words(services, run):
        if words := asking.words(said, run.entry):
            quoted = {"user": words, "action": action}
            return asking.judge(_ask(services, run, render("reader_asked"), quoted, asking.SCHEMA), said)
    return [asking.unread("they have written too much for the reader")]


def _user_words(services: Services, run: Run) -> Iterator[list[pins.Piece]]:
    """All that the user typed in the thread. Failing that, the summarizer's quotations in place of the older part."""
    entries = services.ledger.entries
    # Each takes a token, so a thread that has more of them is too long either way.
    typed = entries.of_thread(run.thread, "pin", "intake", most=asking.WORDS_TOKENS)
    yield [piece for pin in typed for piece in pins.pieces(pin.body["text"], pin.id)]
    summaries = [memory.Summary(**one.body) for one in entries.of_thread(run.thread, "summary", memory.THREAD)]
    if summaries and all(asking.all_quoted(one.standing) for one in summaries):
        said, (until, _) = memory.user_words(services, run), summaries[-1].quoted_until or (0, 0)
        if {pin.id for pin in typed if pin.id > until} <= {piece.entry for piece in said}:
            yield said


def _ask(services: Services, run: Run, system: str, quoted: Json, schema: Json) -> str:
    """Nothing if the reader is down, or the run cannot pay for it."""
    try:
        return services.gateway.call(Speaker(run, services.team.reader), "cheap", quoting(system, quoted, schema)).text
    except (ModelError, Halted) as error:
        if isinstance(error, ModelError):
            services.ledger.entries.alert(run.id, services.team.reader, f"The reader gave no reading: {error}")
        return ""
