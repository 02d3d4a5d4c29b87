"""Reads plain text and Markdown."""

import codecs
import re
from collections.abc import Generator, Iterator
from contextlib import suppress

from signoff.tools.documents.sections import HEADING_CHARS, Note, Passage, Unreadable, clean, outline

_HEADING = re.compile(r" {0,3}(#{1,6})[ \t]+(\S.*)")
_UNDERLINE = re.compile(r" {0,3}(={3,}|-{3,})\s*")
_FENCE = re.compile(r"\s*(`{3,}(?=[^`]*$)|~{3,})")
_MARKS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
    "utf-8": (codecs.BOM_UTF8,),
}
# Read as Windows-1252, other scripts give runs of accented letters, and damaged UTF-8 gives pairs such as "Ã©".
_NOT_WESTERN = re.compile(rb"[\xa1-\xff]{4}|[\xc2\xc3][\x80-\xbf]|\xe2\x80|[a-z][\xb3\xb9\xbf][a-z]")


def text(content: bytes) -> Iterator[Passage | Note]:
    yield Passage((), (yield from decode(content)))


def markdown(content: bytes) -> Iterator[Passage | Note]:
    lines: list[tuple[int, str]] = []
    fence = ""
    for line in (yield from decode(content)).split("\n"):
        level = 0
        if fence:
            fence = "" if line.strip().startswith(fence) else fence
        elif opened := _FENCE.match(line):
            fence = opened[1]
        elif (marked := _HEADING.fullmatch(line)) and len(marked[2]) <= HEADING_CHARS:
            level, line = len(marked[1]), re.sub(r"\s#+$", "", marked[2])
        elif _UNDERLINE.fullmatch(line) and _stands_alone(lines[-2:]):
            level, line = (1 if "=" in line else 2), lines.pop()[1]
        lines.append((level, line))
    yield from outline(lines)


def _stands_alone(last: list[tuple[int, str]]) -> bool:
    """Whether the last line is short, and a paragraph of its own."""
    *before, line = ["", *("" if level else text.strip() for level, text in last)]
    return 0 < len(line) <= HEADING_CHARS and not any(before)


def decode(content: bytes, declared: str | None = None) -> Generator[Note, None, str]:
    """Returns the text, and yields a note if its encoding was a guess."""
    marked = [name for name, marks in _MARKS.items() if content.startswith(marks)]
    for encoding in marked[:1] or filter(None, ["utf-8", declared]):
        with suppress(UnicodeError, LookupError):
            return _checked(content.decode(encoding))
    if not marked and not _NOT_WESTERN.search(content):
        with suppress(UnicodeError):
            guess = _checked(content.decode("cp1252"))
            yield Note("not UTF-8, so read as Windows-1252; if that is wrong, save it as UTF-8", lost=False)
            return guess
    raise Unreadable("unknown encoding; save it as UTF-8")


def _checked(text: str) -> str:
    # Exports leave a NUL, or a run of them, after a field. Binary files and unmarked UTF-16 have them throughout.
    if len(re.findall("\0+", text[:100_000])) > max(1, min(len(text), 100_000) // 20):
        raise Unreadable("binary content; save it as UTF-8 text")
    return clean(text)
