"""What every reader of a document format gives."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from signoff.domain.errors import SignoffError

HEADING_CHARS = 100
MAX_MEGABYTES = 50
_NAMED = 5

_UNSEEN = re.compile(r"\x1b\[[0-9;]*[mK]|[\x00-\x08\x0e-\x1b\x7f\xad\u200b\ufeff\ud800-\udfff]")
_SPACES = re.compile("[\xa0\u2007\u202f\u2061]")


class Unreadable(SignoffError):
    """A file that gives no passages. The message says why, in a few words."""


@dataclass(frozen=True)
class Passage:
    headings: tuple[str, ...]
    """Where in the file it is, outermost first."""
    body: str
    place: str = ""
    """What it is cited by in place of its heading, such as `page 3`."""


@dataclass(frozen=True)
class Note:
    """Something that the owner of a file should know about how it was read."""

    text: str
    lost: bool = True
    """Part of the file is not searched, so the worker is told too."""


def clean(text: str) -> str:
    """The same text however it was saved: one kind of line end, space and accent, and nothing invisible."""
    text = unicodedata.normalize("NFC", _SPACES.sub(" ", _UNSEEN.sub("", text)))
    return "\n".join(line.rstrip() for line in text.splitlines())


def some_of(unit: str, numbers: list[int], total: int) -> str:
    """How a note on some pages or slides begins. Empty if it is true of them all."""
    more = f" and {len(numbers) - _NAMED} more" if len(numbers) > _NAMED else ""
    which = f"{unit}{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers[:_NAMED]))}{more}: "
    return "" if len(numbers) == total else which


def span(stated: str | None) -> int:
    """How many rows or columns a table's cell covers."""
    return max(int(stated), 1) if stated and re.fullmatch("[0-9]{1,2}", stated) else 1


def repeated(cell: str) -> str:
    """What a cell that is merged down holds in its further rows: a label, but not a whole paragraph."""
    return cell if len(cell.strip()) <= HEADING_CHARS else ""


def outline(lines: Iterable[tuple[int, str]]) -> Iterator[Passage]:
    """Groups lines under their headings. Each comes with its level as a heading, which is 0 for body text."""
    trail: dict[int, str] = {}
    body: list[str] = []
    for level, line in lines:
        title = " ".join(clean(line).split()) if level else ""
        if not 0 < len(title) <= HEADING_CHARS:
            body.append(line)
            continue
        # A heading with nothing under it may itself be the fact, as in "## Closed on Sundays".
        yield _section(trail, body, keep_empty=bool(trail) and level <= max(trail))
        trail = {depth: text for depth, text in trail.items() if depth < level} | {level: title}
        body = []
    yield _section(trail, body, keep_empty=bool(trail))


def _section(trail: dict[int, str], body: list[str], *, keep_empty: bool) -> Passage:
    headings, text = tuple(trail.values()), "\n".join(body).strip()
    return Passage(headings[:-1], headings[-1]) if keep_empty and not text else Passage(headings, text)
