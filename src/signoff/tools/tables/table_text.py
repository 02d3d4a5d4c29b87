"""The rows of a CSV or TSV file, in whichever encoding and dialect it was saved."""

import codecs
import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from signoff.domain.errors import SignoffError
from signoff.tools.tables.table_layout import Leader
from signoff.tools.tables.table_stretches import MARGIN, Stretches

CELL_CHARS = 2**20
BLOCK_CHARS = 2**22
_HEAD_LINES = 100
# What another alphabet, a Mac's encoding or a stretch of UTF-8 looks like when it is read as Windows-1252.
_NOT_WESTERN = re.compile(
    r"\ufffd|[^\x00-\x7f\xa0]{4}|[\xc2\xc3][\x80-\xbf]|[a-z]\u2018|[a-z][\u0178\u017d\u0160]|[A-Z][\u0178\u017d][a-z]"
    r"|[A-Za-z][\xa1-\xac\xaf\xb1\xb3\xb6\xb8\xb9\xbc-\xbf\u0192\u201a\u2020\u2021\u02c6\u2030][a-z]"
)


def encoding_of(path: Path, fix: str) -> str:
    """Unicode, else Windows-1252 if the text is plausible in it. Other code pages cannot be told apart."""
    with path.open("rb") as file:
        start = file.read(4096)
        if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
            return "utf-32"
        if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return "utf-16"
        if start.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
            raise SignoffError(f"{path} is a workbook or an archive, not text: correct its name, or save it as CSV.")
        if b"\0" in start[:2]:
            return "utf-16-le" if start[0] else "utf-16-be"
    with suppress(UnicodeDecodeError), path.open(encoding="utf-8") as text:
        while text.read(2**20):
            pass
        return "utf-8-sig"
    with path.open(encoding="cp1252", errors="replace") as text:
        for number, line in enumerate(text, 1):
            if not line.isascii() and _NOT_WESTERN.search(line):
                raise SignoffError(f"{path}, line {number}: the text is neither UTF-8 nor Windows-1252. {fix}")
    return "cp1252"


class _Lines:
    """The reader may look ahead in `text`, which holds whole lines, and move `at`."""

    def __init__(self, path: Path, encoding: str, size: int) -> None:
        self._path, self._encoding, self._size = path, encoding, size
        self.text, self.at, self.composed = "", 0, True

    def __iter__(self) -> Iterator[str]:
        with self._path.open(encoding=self._encoding) as file:
            while text := file.read(self._size) + file.readline():
                self.text, self.at = text.replace("\0", "").replace("\ufeff", "").rstrip("\x1a"), 0
                self.composed = unicodedata.is_normalized("NFC", self.text)
                while (start := self.at) < len(self.text):
                    self.at = self.text.find("\n", start) + 1 or len(self.text)
                    yield self.text[start : self.at]


def dialect_of(path: Path, encoding: str) -> tuple[str, bool]:
    """The delimiter that splits most lines alike, and whether quotes enclose cells."""
    head = list(islice(_Lines(path, encoding, 1), _HEAD_LINES))

    def evenness(delimiter: str) -> tuple[int, int]:
        rows = list(csv.reader((line[:9999] for line in head), delimiter=delimiter, skipinitialspace=True))
        widths = Counter(len(row) for row in rows if len(row) > 1)
        # Under a header that is not split, the commas of a single column are text or decimal marks.
        first = next((row for row in rows if len(row) > 1), [])
        if rows and len(rows[0]) == 1 and (sum(widths.values()) < 2 or all(re.search(r"\d", one) for one in first)):
            return 0, 0
        return max(widths.values(), default=0), -rows.index(first) if first else 0

    csv.field_size_limit(max(csv.field_size_limit(), CELL_CHARS))
    scores = {delimiter: evenness(delimiter) for delimiter in "\t;,|"}
    delimiter = max(scores, key=scores.__getitem__)
    if not scores[delimiter][0]:
        return "\x1f", True
    # Programs that write tabs often do not quote, and then a cell may begin with a quotation.
    return delimiter, delimiter != "\t" or not any(re.search(r'(^|\t)"[^"\t]+"[^"\t\n]', line) for line in head)


def rows(path: Path, encoding: str, delimiter: str, quotes: bool, stretches: Stretches) -> Iterator[list[str]]:
    lines, quote = _Lines(path, encoding, BLOCK_CHARS), '"' if quotes else None
    reader = csv.reader(lines, delimiter=delimiter, quotechar=quote, skipinitialspace=True, strict=True)
    line = skipped = end = more = due = 0
    try:
        for number, row in enumerate(reader, 1):
            if more:
                row = leader = Leader(row)
                leader.more, leader.text, lines.at = more - 1, lines.text[lines.at : end], end
                skipped += leader.text.count("\n")
            line = reader.line_num + skipped
            yield row
            due = number + MARGIN if more else due
            end, more = 0, 0
            # What follows a gap or a title may begin a second table.
            if number >= due and lines.composed and (len(row) == 1 or sum(map(bool, row)) > 1):
                (end, more), due = stretches.find(lines.text, lines.at), number + MARGIN
    except csv.Error as error:
        raise SignoffError(
            f"{path}, line {line + 1}: a quote is not closed at the end of its cell, or a cell has over"
            f" {CELL_CHARS:,} characters ({error}). Close the quote, and double any quote inside a cell."
        ) from error
