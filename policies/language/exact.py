"""Finds the figures of a text that a rewording of it has lost, in any script.

A figure is what is written in digits or other numerals. One that is spelt in letters is not followed.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache
from itertools import pairwise

from signoff.policies.language.figures import Figure, figures
from signoff.policies.language.text import head, tokens

LONGEST = 200
"""Tokens in a piece. Some scripts mark no end of a sentence."""
_END = re.compile(r"[.!?\n\u3002\uff01\uff1f\u0964\u061f\u06d4\u1362](?:(?<=[.!?])(?<!\d\.) +|(?<=\n)\s*|(?<![.!?]) *)")
_CUTS = [re.compile(rf".*{end}", re.DOTALL) for end in (r"(?:\D | (?=\D))", r"[^\dA-Za-z.,:/@-]", r"\D")]
"""The best places first: a space that groups no digits, outside a code, and at least outside a run of digits."""
_NUMBERING = re.compile(r"^[ \t#*]{0,12}(\d{1,3})[.)](?=[ *])", re.MULTILINE)
_DIGIT = re.compile(r"\d")
_MARKS = {0x66B: ".", 0x66C: ",", 0xFF0E: "."}
_ARTICLE = "\u4e00"
"""Alone, the Chinese "one" is "a", or half of a word."""


@cache
def _other_scripts() -> tuple[dict[int, str], re.Pattern[str]]:
    """Each digit's ASCII form, and a pattern for the numerals that are no digits, as in 三百 and ½."""
    numeric = [char for char in map(chr, range(128, 0x20000)) if char.isnumeric()]
    digits = {ord(char): str(unicodedata.decimal(char)) for char in numeric if char.isdecimal()}
    others = "".join(char for char in numeric if not char.isdecimal())
    return digits | _MARKS, re.compile(rf"(?<![\d{others}])(?!{_ARTICLE}(?![{others}]))[{others}]+")


def has_figure(text: str) -> bool:
    return bool(_DIGIT.search(text) or (not text.isascii() and _other_scripts()[1].search(text)))


def _read(text: str, *, spelt: bool) -> Iterator[tuple[str, set[object]]]:
    """Each figure as it is written, with what any spelling of it has in common."""
    plain = text if text.isascii() else text.translate(_other_scripts()[0])
    for figure in figures(plain):
        if spelt or figure.kind != "word":
            yield text[figure.start :][: len(figure.text)], {figure.text.lower(), *figure.keys, *_values(figure)}
    for numeral in () if text.isascii() else _other_scripts()[1].findall(text):
        yield numeral, {numeral}


def _values(figure: Figure) -> Iterator[float]:
    """Only the readings that use every digit: 7,25 is not kept by a 7."""
    digits = "".join(_DIGIT.findall(figure.text)).lstrip("0")
    for value, step, _ in figure.numbers:
        if figure.kind == "word" or f"{value / step:.0f}".lstrip("0") == digits:
            yield float(f"{value:.15g}")


def unnumbered(text: str) -> str:
    """With bullets for the numbers that only count off a list. The 12 of a line that opens "12. Mai" stays."""
    last = 0

    def bullet(item: re.Match[str]) -> str:
        nonlocal last
        if int(item[1]) not in (1, last + 1):
            return item[0]
        last = int(item[1])
        return "-"

    return _NUMBERING.sub(bullet, text)


def pieces(text: str) -> list[str]:
    """Its sentences and lines, none over `LONGEST` tokens, each with the space after it. No figure is cut in two."""
    ends, found = [0, *(end.end() for end in _END.finditer(text)), len(text)], []
    for start, end in pairwise(ends):
        while start < end:
            piece = text[start : min(end, start + 4 * LONGEST + 1)]
            if tokens(piece) > LONGEST:
                most = head(piece, LONGEST)
                piece = next((cut[0] for place in _CUTS if (cut := place.match(most))), most)
            found.append(piece)
            start += len(piece)
    return found


class Stated:
    """The figures of a text, to hold others against."""

    def __init__(self, text: str) -> None:
        self._keys: set[object] = set()
        self.add(text)

    def add(self, text: str) -> None:
        self._keys.update(*(keys for _, keys in _read(text, spelt=True)))

    def lacks(self, text: str) -> list[str]:
        """The figures of `text` that it has in no spelling. A rounded one is another figure."""
        found = _read(text, spelt=False) if has_figure(text) else ()
        return list(dict.fromkeys(written for written, keys in found if keys.isdisjoint(self._keys)))
