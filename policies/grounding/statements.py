"""Splits an answer into the sentences that are judged, whether it is prose, JSON or both."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from signoff.policies.grounding.examples import is_specimen
from signoff.policies.language.sentences import is_foreign, is_statement, sentences, words
from signoff.policies.language.tables import parsed

_EMBEDDED = re.compile(r"```(?:json)?\s*([\[{][^`]*)```|^(\{\s*\"[^`]*\})[ \t]*\Z", re.MULTILINE)
_ID = re.compile(r"\d{3}|@")


class Statement(NamedTuple):
    text: str
    said: str
    """What it states. In JSON that is the value, since the writer chooses the keys."""
    words: list[str]
    asserts: bool
    """It does not read as a courtesy, a question or a lead-in. Only faults heed this, and doubt does not."""
    is_value: bool
    foreign: bool | None
    """It is not English. None if its grammar does not show."""


def statements(answer: str) -> list[Statement]:
    found = []
    for piece in filter(None, _EMBEDDED.split(answer.strip()) if parsed(answer) is None else [answer]):
        data = parsed(piece)
        # Citations such as [1] are JSON too, and are read as before.
        for key, said in _values(data) if data else (("", one) for one in sentences(piece)):
            text = f"{key}: {said}" if key else said
            stated = text if _ID.search(key) else said
            its = words(stated)
            asserts = is_statement(stated, its) and not is_specimen(stated)
            found.append(Statement(text, stated, its, asserts, bool(data), is_foreign(stated, its)))
    return found


def _values(data: object) -> Iterator[tuple[str, str]]:
    """Each value under its nearest key. A loop, since JSON may nest deeper than Python recurses."""
    stack = [("", data)]
    while stack:
        key, value = stack.pop()
        if isinstance(value, dict):
            stack += [(f"{key} {name}" if _ID.search(key) else name, item) for name, item in reversed(value.items())]
        elif isinstance(value, list):
            stack += [(key, item) for item in reversed(value)]
        else:
            yield from ((key, one) for one in sentences(value if isinstance(value, str) else json.dumps(value)))
