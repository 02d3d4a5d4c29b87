"""Labelled requests, and how they are read from a CSV file as people save one."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from signoff.domain.errors import SignoffError

_HEADER_WITHIN = 50


class Example(NamedTuple):
    text: str
    worker: str
    """Empty for a request that is out of scope."""


def distinct(examples: Iterable[Example]) -> list[Example]:
    """Requests that differ only in case, punctuation or figures are one piece of evidence. The last label wins."""
    keyed = ((tuple(re.findall(r"\w+", re.sub(r"\d+", "0", one.text.casefold()))), one) for one in examples)
    return list({key: one for key, one in keyed if key}.values())


def read_csv(path: Path, workers: Collection[str] | None = None) -> list[Example]:
    """The columns `text` and `worker`. Names are spelled as in `workers`, or without those in lower case."""
    lines = io.StringIO(_decoded(path), newline="").readlines()
    start, delimiter, header = _header(path, lines)
    names = {_plain(name): name for name in workers or ()} | {"": ""}
    reader, examples = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True), []
    line = start + 1
    try:
        for row in reader:
            cells = dict(zip(header, row, strict=False))
            text, worker = cells.get("text", "").strip(), _plain(cells.get("worker", ""))
            if any(cell.strip() for cell in row[len(header) :]):
                raise csv.Error(f"it has more cells than the header, so put quotes around a text with {delimiter!r}")
            if "worker" not in cells and "\n" in text:
                raise csv.Error("a quote opens here and is never closed, so close or remove it")
            if text and "worker" in cells and (text.casefold(), worker) != ("text", "worker"):
                if workers is not None and worker not in names:
                    raise csv.Error(f"the team has no worker {worker!r}, so use one of {', '.join(workers)}, or none")
                examples.append(Example(text, names.get(worker, worker)))
            elif text and "worker" not in cells:
                raise csv.Error(f"it has no worker, so add one, or end it with {delimiter!r} if it is out of scope")
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise SignoffError(f"{path}, line {line}: {error}.") from None
    if not examples:
        raise SignoffError(f"{path} has no requests: add rows under its header.")
    return examples


def _plain(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


def _decoded(path: Path) -> str:
    from signoff.tools.tables.table_text import encoding_of  # slow to import

    try:
        text = path.read_text(encoding=encoding_of(path, "Save it as UTF-8."), errors="replace")
    except OSError as error:
        raise SignoffError(f"{path} cannot be read ({error.strerror}): check the path.") from None
    text = unicodedata.normalize("NFC", text).translate({0: None, 0xFEFF: None, 0xA0: " "})
    return text.rstrip("\x1a\n").removesuffix("\n```")


def _header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """The first line that names both columns: its number, the delimiter that it uses, and its names."""
    for number, line in enumerate(lines[:_HEADER_WITHIN], 1):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line[:9999]], delimiter=delimiter, skipinitialspace=True), [])
            names = [_plain(name) for name in cells]
            if names.count("text") == names.count("worker") == 1:
                return number, delimiter, names
    raise SignoffError(f"{path} has no header with the columns text and worker: save it as CSV that starts text,worker")
