"""Keeps the passages of some folders on disk, with their words and vectors, and follows the files as they change."""

import hashlib
import json
import logging
import os
import sqlite3
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from signoff.models import encoder
from signoff.tools.documents import keywords, letters, passages
from signoff.tools.documents.sections import Note

FORMAT = 4
"""Raise it when the tables change, or a reader gives other passages, so that indexes are built afresh."""
STEP_SECONDS = 2.0

_log = logging.getLogger(__name__)
_SCHEMA = f"""
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS file (name TEXT PRIMARY KEY, stamp TEXT, notes TEXT);
CREATE TABLE IF NOT EXISTS passage (id INTEGER PRIMARY KEY, file TEXT, ref TEXT, text TEXT, gist TEXT, digest BLOB);
CREATE INDEX IF NOT EXISTS passage_file ON passage (file);
CREATE TABLE IF NOT EXISTS vector (digest BLOB PRIMARY KEY, value BLOB);
CREATE TABLE IF NOT EXISTS encoder (name TEXT PRIMARY KEY);
{keywords.TABLE};
{letters.TABLE};
"""
_Item = TypeVar("_Item")


class PassageStore:
    """The caller holds a lock against other threads and processes."""

    def __init__(self, path: Path) -> None:
        path.touch(0o600)  # It holds the text of files that other users may not be allowed to read.
        self.db = sqlite3.connect(path, check_same_thread=False)
        self.notes: dict[str, list[Note]] = {}
        self.rows: list[int] = []
        self.mostly_foreign = False
        self.vectors: encoder.Vectors | None = None
        """One for each of `rows`, or None without an encoder."""
        self._stamps: dict[str, str] = {}
        self._version: int | None = None

    def refresh(self, paths: Mapping[str, str], model: encoder.Encoder | None) -> None:
        """Brings the store in line with these files, by name."""
        [(version,)] = self.db.execute("PRAGMA data_version")
        stamps = {name: _stamp(path) for name, path in paths.items()}
        if version == self._version and stamps == self._stamps:
            return
        self._version = None
        self.db.executescript(_SCHEMA)
        kept = dict(self.db.execute("SELECT name, stamp FROM file"))
        with self.db:
            for name in kept.keys() - stamps.keys():
                self._forget(name)
            changed = [name for name in stamps if stamps[name] != kept.get(name)]
            for name in self._in_steps("Reading documents", changed):
                self._forget(name)
                self._add(name, Path(paths[name]), stamps[name])
            if kept != stamps:
                self.db.execute("DELETE FROM vector WHERE digest NOT IN (SELECT digest FROM passage)")
            if model:
                self._embed(model)
        self._load(model)
        self._stamps, self._version = stamps, version

    def _forget(self, name: str) -> None:
        for table in ("words", "runs"):
            self.db.execute(f"DELETE FROM {table} WHERE rowid IN (SELECT id FROM passage WHERE file = ?)", (name,))
        self.db.execute("DELETE FROM passage WHERE file = ?", (name,))
        self.db.execute("DELETE FROM file WHERE name = ?", (name,))

    def _add(self, name: str, path: Path, stamp: str) -> None:
        found, notes = passages.read(path)
        for passage in found:
            place = [passage.place] if passage.place else passage.headings[-1:]
            title = " ".join([name.removesuffix(path.suffix).replace("_", " "), *passage.headings])
            # "Fees" under "Returns" is not "Fees" under "Shipping", so the reader gets the whole trail.
            text = f"{' > '.join(passage.headings)}\n{passage.body}".strip()
            gist = f"{title}\n{passage.body}"
            row = self.db.execute(
                "INSERT INTO passage (file, ref, text, gist, digest) VALUES (?, ?, ?, ?, ?)",
                (name, ", ".join([name, *place]), text, gist, hashlib.sha256(gist.encode()).digest()[:16]),
            ).lastrowid
            self.db.execute(
                "INSERT INTO words (rowid, title, body) VALUES (?, ?, ?)",
                (row, keywords.searchable(title), keywords.searchable(passage.body)),
            )
            if letters.is_foreign(text):
                runs = row, letters.searchable(title), letters.searchable(passage.body)
                self.db.execute("INSERT INTO runs (rowid, title, body) VALUES (?, ?, ?)", runs)
        listed = json.dumps([(note.text, note.lost) for note in notes]) if notes else None
        self.db.execute("INSERT INTO file VALUES (?, ?, ?)", (name, stamp, listed))

    def _embed(self, model: encoder.Encoder) -> None:
        """Vectors are kept by their text, so an edit to a long file costs only the passages that it changed."""
        self.db.execute("INSERT OR IGNORE INTO encoder VALUES (?)", (model.name,))
        missing = "SELECT min(id) FROM passage WHERE digest NOT IN (SELECT digest FROM vector) GROUP BY digest"
        for (row,) in self._in_steps("Embedding passages", self.db.execute(missing).fetchall()):
            [(digest, gist)] = self.db.execute("SELECT digest, gist FROM passage WHERE id = ?", (row,))
            self.db.execute("INSERT INTO vector VALUES (?, ?)", (digest, model.encode([gist]).tobytes()))

    def _load(self, model: encoder.Encoder | None) -> None:
        rows = self.db.execute("SELECT id, value FROM passage LEFT JOIN vector USING (digest) ORDER BY id").fetchall()
        self.rows = [row for row, _ in rows]
        self.mostly_foreign = 2 * self.db.execute("SELECT COUNT(*) FROM runs").fetchone()[0] > len(rows)
        if model:
            packed = b"".join(value for _, value in rows)
            self.vectors = np.frombuffer(packed, np.float32).reshape(-1, model.dimensions)
        noted = self.db.execute("SELECT name, notes FROM file WHERE notes IS NOT NULL ORDER BY name")
        notes = {name: [Note(*note) for note in json.loads(listed)] for name, listed in noted}
        for name, each in notes.items():
            for note in each if each != self.notes.get(name) else ():
                _log.warning("Not searched: %s (%s)." if note.lost else "%s: %s.", name, note.text)
        self.notes = notes

    def _in_steps(self, doing: str, items: Sequence[_Item]) -> Iterator[_Item]:
        """Long work shows its progress, and is saved as it goes so that an interrupted index carries on."""
        started = last = time.monotonic()
        for done, item in enumerate(items, 1):
            yield item
            now = time.monotonic()
            if now - last >= STEP_SECONDS or (done == len(items) and last > started):
                self.db.commit()
                end = "\r" if done < len(items) and sys.stderr.isatty() else "\n"
                print(f"{doing}: {done:,} of {len(items):,}", end=end, file=sys.stderr, flush=True)
                last = now


def _stamp(path: str) -> str:
    try:
        status = os.stat(path)  # noqa: PTH116 - this runs for every file before every search, and Path is slow
    except OSError:
        return ""
    return f"{status.st_mtime_ns} {status.st_ctime_ns} {status.st_size} {status.st_ino}"
