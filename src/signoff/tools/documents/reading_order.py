"""Turns glyphs as they stand on a page into Arabic or Hebrew as it is read: Unicode's bidirectional rules, undone."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import NamedTuple

RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
_SHAPED = re.compile("[\ufb1d-\ufdff\ufe70-\ufefc]")
_GAP = "\t"
_WORD_GAP, _CELL_GAP, _LINE_GAP = 0.15, 1.0, 0.7
"""As shares of the font's size."""
# A line is matched as one letter a glyph: Left to right, Hebrew, Arabic, Digit, and what may stand inside a number.
_KINDS = {"L": "L", "R": "H", "AL": "A", "EN": "D", "AN": "D", "CS": ",", "ES": "-", "ET": "%", "S": _GAP}
_BRACKETS = str.maketrans("()[]{}«»", ")(][}{»«")


class Glyph(NamedTuple):
    text: str
    left: float
    right: float
    baseline: float
    size: float


def text(glyphs: Iterable[Glyph]) -> str:
    """Lines keep the order in which they were drawn, so that columns stay apart."""
    lines = [_as_seen(line) for line in _lines(glyphs)]
    leftward = _mostly_leftward("".join(map(_kinds, lines)))
    return "\n".join(" ".join(_as_read(line, leftward).split()) for line in lines)


def _lines(glyphs: Iterable[Glyph]) -> Iterator[list[Glyph]]:
    line: list[Glyph] = []
    for glyph in glyphs:
        # A letter and its joined shapes must be the same to a search.
        letters = _SHAPED.sub(lambda shaped: unicodedata.normalize("NFKC", shaped[0]).strip(), glyph.text)
        if not (letters := letters.replace("\0", "")):
            continue
        moved = line and abs(glyph.baseline - line[0].baseline) > _LINE_GAP * max(glyph.size, line[0].size)
        if moved and not unicodedata.combining(letters[0]):
            yield line
            line = []
        line.append(glyph._replace(text=letters))
    yield line


def _as_seen(line: list[Glyph]) -> list[str]:
    """From left to right, with vowel marks on their letters, and with the spaces that are only gaps."""
    letters = sorted((one for one in line if not unicodedata.combining(one.text[0])), key=lambda one: one.left)
    texts, lefts = [one.text for one in letters], [one.left for one in letters]
    for mark in (one for one in line if letters and unicodedata.combining(one.text[0])):
        texts[max(bisect_right(lefts, mark.left + _WORD_GAP * mark.size) - 1, 0)] += mark.text
    seen = texts[:1]
    for before, glyph, own in zip(letters, letters[1:], texts[1:], strict=False):
        if (gap := glyph.left - before.right) > _WORD_GAP * glyph.size:
            seen.append(_GAP if gap > _CELL_GAP * glyph.size else " ")
        seen.append(own)
    return seen


def _kinds(seen: list[str]) -> str:
    return "".join(_KINDS.get(unicodedata.bidirectional(one[0]), " ") for one in seen)


def _mostly_leftward(kinds: str) -> bool:
    return kinds.count("A") + kinds.count("H") > kinds.count("L")


def _as_read(seen: list[str], page_leftward: bool) -> str:
    kinds = _kinds(seen)
    if not re.search("[AH]", kinds):  # Such as a table's row of figures, whose cells follow those of its header.
        return " ".join("".join(seen).split(_GAP)[:: -1 if page_leftward else 1])
    ends = re.sub("[^AHL]", "", kinds)
    if _mostly_leftward(kinds) or (ends[-1] != "L" and (page_leftward or ends[0] != "L")):
        return _leftward(seen)
    parts = re.finditer("([AH](?:[^L]*[AH])?)|.", kinds)
    return "".join((_leftward if part[1] else "".join)(seen[part.start() : part.end()]) for part in parts)


def _leftward(seen: list[str]) -> str:
    """Numbers and Latin phrases keep their own direction. After Arabic letters, a hyphen parts two numbers."""
    kinds = _kinds(seen)
    number = "D+(?:,D+)*%*" if "A" in kinds else "%*D+(?:[-,]D+)*%*"
    parts = re.finditer(f"(?:{number})?L(?:[^AH{_GAP}]*[LD]%*)?|{number}|.", kinds)
    read = ["".join(seen[part.start() : part.end()]) for part in parts][::-1]
    # Some programs store the bracket that was typed, and others the mirrored one that is shown.
    brackets = [part for part in read if len(part) == 1 and ord(part) in _BRACKETS]
    if brackets and brackets[0] in ")]}»" and brackets[-1] in "([{«":
        read = [part.translate(_BRACKETS) if len(part) == 1 else part for part in read]
    return "".join(read)
