"""Searches the passages of some folders by their words and their meaning together."""

import logging
import sqlite3
import threading
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from signoff.domain import encoders
from signoff.domain.contracts import Rank, Source, digest
from signoff.domain.errors import SignoffError, ToolError
from signoff.domain.home import home
from signoff.models import encoder
from signoff.tools import files
from signoff.tools.documents import keywords, letters
from signoff.tools.documents.passage_store import FORMAT, PassageStore

MEANING = 0.6
"""The share of a score that is cosine similarity, as chosen by benchmarks/search.py. The rest is BM25."""
LETTERS, FOREIGN_MEANING = 0.85, 0.25
"""In other languages: the share of BM25 that is over runs of letters, and what the English encoder still counts."""
RELATED = 0.25
"""The least similarity of a passage that has none of the query's words."""

_log = logging.getLogger(__name__)
# Read-only is what SQLite says of a file that was deleted while it was open.
_SPOILT = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_READONLY)


@dataclass(frozen=True)
class Hit:
    source: Source
    score: float
    """Positive, and higher is better. Comparable only within one search."""


@dataclass(frozen=True)
class Found:
    hits: list[Hit]
    unreadable: dict[str, str]
    """The files that were not searched, or not all through, each with the reason."""


class PassageIndex:
    """Nothing is read before the first search. Threads may share one index, and processes its file."""

    def __init__(self, roots: Mapping[Path, Rank], source: encoders.Source = encoders.ENGLISH) -> None:
        self._source = source
        self._roots = {root.absolute(): rank for root, rank in roots.items()}
        key = digest([FORMAT, encoder.name_of(source), sorted(map(str, self._roots))])
        self._path = home() / "documents" / f"{key[:16]}.sqlite"
        self._store: PassageStore | None = None
        self._lock = threading.Lock()

    def search(self, query: str, limit: int, meaning: float = MEANING) -> Found:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._lock, FileLock(f"{self._path}.lock"):
                try:
                    return self._search(query, limit, meaning)
                except sqlite3.DatabaseError as error:
                    if error.sqlite_errorcode & 0xFF not in _SPOILT:
                        raise
                    self._discard()
                    return self._search(query, limit, meaning)
        except (OSError, sqlite3.OperationalError) as error:
            raise ToolError(
                f"The index of documents cannot be kept in {self._path.parent} ({error}): "
                "make room there, or set SIGNOFF_HOME to a writable folder."
            ) from error

    def vectors(self) -> encoder.Vectors:
        """Of all passages, as the files are now."""
        self.search("", 0)
        found = self._store.vectors if self._store else None
        return np.empty((0, self._encoder.dimensions if self._encoder else 0), np.float32) if found is None else found

    def _search(self, query: str, limit: int, meaning: float) -> Found:
        if self._store is None:
            self._store = PassageStore(self._path)
            weakref.finalize(self, self._store.db.close)
        store, paths = self._store, files.locate(self._roots)
        store.refresh(paths, self._encoder)
        scores = _scaled(store.rows, keywords.scores(store.db, query, len(store.rows)))
        if runs := letters.scores(store.db, query, mostly_foreign=store.mostly_foreign):
            scores = (1 - LETTERS) * scores + LETTERS * _scaled(store.rows, runs)
            meaning *= FOREIGN_MEANING if self._source == encoders.ENGLISH else 1
        if self._encoder and store.vectors is not None and any(map(str.isalnum, query)):
            # einsum stays on one core, where a matrix product would wake a pool of threads for a millisecond's work.
            similar = np.einsum("ij,j->i", store.vectors, self._encoder.encode([query])[0]).clip(0)
            scores = np.where((scores > 0) | (similar >= RELATED), (1 - meaning) * scores + meaning * similar, 0)
        hits = []
        for at in np.argsort(-scores, kind="stable")[: min(limit, np.count_nonzero(scores))]:
            [(name, ref, text)] = store.db.execute(
                "SELECT file, ref, text FROM passage WHERE id = ?", (store.rows[at],)
            )
            rank = files.rank(Path(paths[name]), self._roots)
            hits.append(Hit(Source(ref=ref, text=text, rank=rank), float(scores[at])))
        lost = {name: "; ".join(note.text for note in notes if note.lost) for name, notes in store.notes.items()}
        return Found(hits, {name: reason for name, reason in lost.items() if reason})

    def _discard(self) -> None:
        """An index holds nothing that the files do not, so a damaged one is built again."""
        if self._store:
            self._store.db.close()
        self._store = None
        self._path.unlink(missing_ok=True)

    @cached_property
    def _encoder(self) -> encoder.Encoder | None:
        try:
            return encoder.load(self._source)
        except SignoffError as error:
            _warn_once(f"Documents are searched by keyword only. {error}")
            return None


def _scaled(rows: list[int], found: dict[int, float]) -> NDArray[np.float64]:
    """One for each row, and 1 for the best."""
    scores = np.zeros(len(rows))
    scores[np.searchsorted(rows, list(found))] = list(found.values())
    return scores / scores.max() if found else scores


@cache
def _warn_once(message: str) -> None:
    _log.warning(message)
