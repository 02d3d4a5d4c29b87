"""Scores passages by the runs of letters that they share with a query, which needs no stemmer and no dictionary.

Only passages that are not plain English are indexed so.
"""

import sqlite3
import unicodedata
from collections.abc import Iterator

import regex

from signoff.policies.language.sentences import is_english, words

MOST_RUNS = 400
WEAK = 0.1
"""Of the best score. Nearly every passage shares some run with a query."""
TABLE = "CREATE VIRTUAL TABLE IF NOT EXISTS runs USING fts5(title, body, tokenize=\"ascii tokenchars '_'\")"

_SYLLABLES = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\u30fc"
_WORD = regex.compile(rf"(?V1)([{_SYLLABLES}]+)|[[\p{{L}}\p{{M}}\p{{N}}]--[{_SYLLABLES}]]+")
_NOT_LATIN = regex.compile(r"(?V1)[\p{L}--\p{Latin}]")
# Accents, and the vowel signs that Arabic and Hebrew mostly leave out. Those of Hindi and Thai tell words apart.
_OPTIONAL = regex.compile(r"[\u0300-\u036f\u0591-\u05c7\u0640\u064b-\u065f\u0670\p{Cf}]")


def _runs(text: str) -> Iterator[str]:
    plain = unicodedata.normalize("NFC", _OPTIONAL.sub("", unicodedata.normalize("NFKD", text.casefold())))
    for found in _WORD.finditer(plain):
        word, sizes = (found[0], (1, 2)) if found[1] else (f"_{found[0]}_", (3, 4))
        yield from (word[at : at + size] for size in sizes for at in range(len(word) - size + 1))


def searchable(text: str) -> str:
    return " ".join(_runs(text))


def is_foreign(passage: str) -> bool:
    """A few words in plain ASCII tell nothing."""
    found = words(passage)
    return bool(_NOT_LATIN.search(passage)) or (not is_english(found) and (len(found) > 11 or not passage.isascii()))


def scores(db: sqlite3.Connection, query: str, *, mostly_foreign: bool) -> dict[int, float]:
    """BM25 by row. Empty for a query that is better searched as English."""
    if not (mostly_foreign or _NOT_LATIN.search(query)):
        return {}
    # They hold only letters, marks, digits and `_`, so in quotes none is FTS5 syntax.
    asked = " OR ".join(f'"{run}"' for run in list(dict.fromkeys(_runs(query)))[:MOST_RUNS])
    found = dict(db.execute("SELECT rowid, -bm25(runs, 2, 1) FROM runs(?)", (asked,))) if asked else {}
    least = WEAK * max(found.values(), default=0)
    return {row: score for row, score in found.items() if score >= least}
