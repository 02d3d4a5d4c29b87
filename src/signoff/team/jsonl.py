"""Reads JSON Lines as people save them."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from signoff.domain.errors import SignoffError
from signoff.team.reading import read_text

MAX_BYTES = 500_000_000
# Files that were joined with `cat` have a byte order mark in the middle, and DOS ends one with ^Z.
_BETWEEN = re.compile(r"[\s,\ufeff\x1a]*")
_DECODER = json.JSONDecoder()


def read(path: Path) -> Iterator[tuple[int, Any]]:
    """Each value, with the line on which it starts. A value may span lines, and a JSON array stands for its items."""
    text = read_text(path, MAX_BYTES, "Split it.")
    at, line, counted, opened = 0, 1, 0, 0
    while (at := _past_gap(text, at)) < len(text):
        line, counted = line + text.count("\n", counted, at), at
        if text[at] == ("]" if opened else "["):
            at, opened = at + 1, 0 if opened else line
            continue
        try:
            value, at = _DECODER.raw_decode(text, at)
        except (ValueError, RecursionError) as error:
            cause = _cause(error, line)
            raise SignoffError(f"Line {line} of {path} is not JSON: {cause}. Write one JSON object a line.") from None
        yield line, value
    if opened:
        raise SignoffError(f"The array on line {opened} of {path} is never closed. Check that the file is whole.")


def _past_gap(text: str, at: int) -> int:
    gap = _BETWEEN.match(text, at)
    return gap.end() if gap else at


def _cause(error: Exception, line: int) -> str:
    if not isinstance(error, json.JSONDecodeError):
        return "it is nested too deeply, or a number in it is too long"
    if error.doc.startswith("```", error.pos):
        return "it has a Markdown code fence"
    if error.doc.startswith(("#", "//", "/*"), error.pos):
        return "JSON has no comments"
    before, after = error.doc[: error.pos + 1], error.doc[error.pos :]
    if before.rstrip("]}").rstrip().endswith(",") and after.lstrip(", ")[:1] in "]}":
        return f"there is a comma with nothing after it at line {error.lineno}, column {error.colno}"
    where = f"column {error.colno}" if error.lineno == line else f"line {error.lineno}, column {error.colno}"
    return f"{error.msg[0].lower()}{error.msg[1:].removesuffix(' at')} at {where}"
