"""Scores passages by the words that they share with a query."""

import math
import re
import sqlite3
import unicodedata
from collections import defaultdict
from itertools import pairwise

MAX_TERMS = 256
CLOSE_PAIR = 0.5
TABLE = (
    "CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(title, body, tokenize='porter unicode61 remove_diacritics 2')"
)

_FTS5_LEAST_IDF = 1e-6
# Documents seldom ask questions, so in a small folder BM25 would take these for rare and telling words.
_STOP_WORDS = re.compile(
    "a|about|am|an|and|any|are|as|at|be|been|but|by|can|could|did|do|does|for|from|get|had|has|have|how|i|if|in|is|it"
    "|its|many|me|much|my|of|on|or|our|please|s|should|t|tell|that|the|their|there|they|this|to|was|we|were|what|when"
    "|where|which|who|whom|why|will|with|would|you|your"
)
# Chinese and Japanese put no spaces between words, so each character is indexed as one.
_UNSPACED = re.compile("[\u3040-\u30ff\u3400-\u9fff]")


def scores(db: sqlite3.Connection, query: str, total: int) -> dict[int, float]:
    """BM25+ by row, and more for neighbours in the query that are close in the passage too.

    It has Lucene's IDF. FTS5's gives no weight to a word that half of the passages have, which in a small handbook is
    "days" or "order".
    """
    found: dict[int, float] = defaultdict(float)
    terms = [f'"{term}"' for term in _terms(query)]
    for term in terms:
        matches = db.execute("SELECT rowid, -bm25(words, 2, 1) FROM words(?)", (term,)).fetchall()
        odds = (total - len(matches) + 0.5) / (len(matches) + 0.5)
        idf, theirs = math.log1p(odds), max(math.log(odds), _FTS5_LEAST_IDF)
        for row, score in matches:
            found[row] += idf * (1 + score / theirs)
    for one, other in pairwise(terms):
        matches = db.execute("SELECT rowid FROM words(?)", (f"NEAR({one} {other}, 3)",)).fetchall()
        idf = math.log1p((total - len(matches) + 0.5) / (len(matches) + 0.5))
        for (row,) in matches:
            found[row] += CLOSE_PAIR * idf
    return found


def searchable(text: str) -> str:
    return _UNSPACED.sub(r" \g<0> ", unicodedata.normalize("NFKC", text))


def _terms(query: str) -> list[str]:
    """The query's telling words. They hold only letters and digits, so in quotes none is FTS5 syntax."""
    words = list(dict.fromkeys(re.findall(r"[^\W_]+", searchable(query))))
    terms = [word for word in words if not _STOP_WORDS.fullmatch(word.lower()) or _is_acronym(word, query)] or words
    return terms[:MAX_TERMS]


def _is_acronym(word: str, query: str) -> bool:
    """Such as IT or WHO."""
    return len(word) > 1 and word.isupper() and not query.isupper()
