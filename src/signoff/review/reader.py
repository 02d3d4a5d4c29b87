"""The reader: the cheap model with no tools, asked what one bounded text says. Code decides what follows."""

import json
from collections.abc import Mapping
from contextlib import suppress

from signoff.domain.contracts import Json, Reading
from signoff.domain.errors import Halted, ModelError
from signoff.domain.records import Run, Taken
from signoff.models.gateway import Speaker
from signoff.policies.language.text import find_json, tokens
from signoff.policies.review import consent, opinions, reading
from signoff.prompts import render
from signoff.review.reviewer import quoting
from signoff.runs.services import Services

CONSENT_TOKENS = 2000


def draft(services: Services, run: Run, tools: Mapping[str, str], text: str) -> Reading:
    """`tools` are the effects that the text could claim, each with what it does.

    A small model reads no better than chance, so it is not asked, and code says what the turn changed.
    """
    listed = None if services.team.model("cheap").small else reading.listed(tools)
    return ask_about(services, run, listed, text) if listed else reading.UNSURE


def ask_about(services: Services, run: Run, listed: list[tuple[str, str]], text: str) -> Reading:
    if len(parts := opinions.parts(text)) > opinions.MOST_PARTS:
        return reading.UNSURE
    system, names, read = render("reader_draft", tools=listed), [name for name, _ in listed], []
    for part in parts:
        read.append(reading.read(_ask(services, run, system, {"text": part}, reading.schema(names)), names))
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


def _ask(services: Services, run: Run, system: str, quoted: Json, schema: Json) -> str:
    """Nothing if the reader is down, or the run cannot pay for it."""
    try:
        return services.gateway.call(Speaker(run, services.team.reader), "cheap", quoting(system, quoted, schema)).text
    except (ModelError, Halted) as error:
        if isinstance(error, ModelError):
            services.ledger.entries.alert(run.id, services.team.reader, f"The reader gave no reading: {error}")
        return ""
