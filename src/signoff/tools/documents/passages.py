"""Reads a document as passages: a reader for its format finds the sections, and long ones are split."""

import math
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from signoff.tools.documents import read_html, read_pdf, read_slides, read_text, read_word
from signoff.tools.documents.sections import MAX_MEGABYTES, Note, Passage, Unreadable, clean

PASSAGE_CHARS = 1300
HEADER_CHARS = 200
ILLUSTRATED_MEGABYTES = 250
"""For PDF, Word and PowerPoint files, whose size is mostly pictures."""

READERS: dict[str, Callable[[bytes], Iterable[Passage | Note]]] = {
    **dict.fromkeys((".md", ".markdown", ".mdx"), read_text.markdown),
    **dict.fromkeys((".txt", ".text", ".rst", ""), read_text.text),
    **dict.fromkeys((".html", ".htm", ".xhtml"), read_html.read),
    **dict.fromkeys((".docx", ".docm"), read_word.read),
    **dict.fromkeys((".pptx", ".pptm"), read_slides.read),
    ".pdf": read_pdf.read,
}

# Between paragraphs, a table's rows, sentences, lines and words.
_BREAKS = [re.compile(pattern) for pattern in (r"\n\s*\n", r" \|[^|\n]*\n", r"[.!?][\"')]?\s|\u3002", r"\n", r"\s")]


def read(path: Path) -> tuple[list[Passage], list[Note]]:
    """The file's passages in order, and notes on it. A file with no passages always has a note that says why."""
    try:
        found = _sections(path)
    except Unreadable as error:
        return [], [Note(str(error))]
    sections = (each for each in found if isinstance(each, Passage))
    passages = [replace(section, body=part) for section in sections for part in _split(clean(section.body))]
    notes = [each for each in found if isinstance(each, Note)]
    return passages, notes if passages or any(note.lost for note in notes) else [Note("has no text")]


def _sections(path: Path) -> list[Passage | Note]:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise Unreadable("cannot be opened")
        if (reader := READERS.get(path.suffix.lower())) is None:
            raise Unreadable("not Markdown, text, HTML, PDF, .docx or .pptx")
        limit = ILLUSTRATED_MEGABYTES if reader in (read_pdf.read, read_word.read, read_slides.read) else MAX_MEGABYTES
        if status.st_size > limit * 2**20:
            raise Unreadable(f"over {limit} MB; split it")
        content = path.read_bytes()
    except OSError as error:
        raise Unreadable(error.strerror) from error
    try:
        return list(reader(content)) if content else []
    except (Unreadable, ImportError):
        raise
    except RecursionError as error:
        raise Unreadable("nested too deeply") from error
    except Exception as error:  # Parsers fail in many ways, and one bad file must not stop the rest.
        raise Unreadable(f"damaged, or not really {path.suffix.lower()}; save it again") from error


def _split(text: str) -> Iterator[str]:
    """Parts of about equal size, so that none is a scrap, each ending at the strongest break within reach."""
    text, start = text.strip(), 0
    header = ""
    while (left := len(text) - start) > PASSAGE_CHARS:
        even = left // math.ceil(left / PASSAGE_CHARS)
        window = text[start : start + PASSAGE_CHARS]
        breaks = ([found.end() for found in pattern.finditer(window, even // 2)] for pattern in _BREAKS)
        _, size = min((abs(end - even), end) for end in next(filter(None, breaks), [even]))
        if part := window[:size].strip():
            yield header + part
        start += size
        header = _header(header + part, text[start : start + PASSAGE_CHARS].lstrip(" "))
    if text:
        yield header + text[start:].strip()


def _header(before: str, after: str) -> str:
    """The first row of a table that a split falls in, without which the rest of its cells have no meaning."""
    rows = list(takewhile(lambda line: " | " in line or line.startswith("|"), reversed(before.split("\n"))))
    inside = len(rows) > 1 and " | " in after.partition("\n")[0]
    return f"{rows[-1]}\n" if inside and len(rows[-1]) <= HEADER_CHARS else ""
