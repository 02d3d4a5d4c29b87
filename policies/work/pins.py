"""The user's own words, which are passed on verbatim and never through a summary. No language is assumed."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from signoff.policies.language.text import head, tokens

BUDGET = 400
"""Tokens of standing instructions, and of the words that a handoff is reviewed by."""
_LONGEST = 60
"""Tokens. A longer sentence is taken in several pieces."""
_MOST = 2000
"""So many of the oldest pieces, and of the newest, are weighed against each other."""
_RARE = 5
_END = re.compile(r"[.!?]\s+|[。！？]\s*|\n\s*|\Z")  # noqa: RUF001
_STEM = re.compile(r"(?=([\u0e00-\u0eff\u3040-\u9fff]{2}))|\b(\w{4,5})")  # scripts without spaces go by pairs


class Piece(NamedTuple):
    """A sentence of a message, with the white space after it. Pieces sort in the order that they were said."""

    entry: int
    start: int
    text: str
    standing: bool = False
    """The summarizer quoted it as still binding."""

    @property
    def plain(self) -> str:
        return _plain(self.text)


@lru_cache(maxsize=8192)
def _plain(text: str) -> str:
    return " ".join(text.casefold().split())


def worth_keeping(request: str) -> list[str]:
    """All of it, because only a model can tell what will bind later."""
    return [request] if request else []


def pieces(text: str, entry: int = 0, *, standing: bool = False) -> list[Piece]:
    found, start = [], 0
    for end in (match.end() for match in _END.finditer(text)):
        while start < end:
            part = head(text[start : min(end, start + _LONGEST * 4)], _LONGEST)
            if start + len(part) < end:
                part = part[: part.rfind(" ") + 1] or part
            found.append(Piece(entry, start, part, standing))
            start += len(part)
    return found


def passages(said: Iterable[Piece]) -> list[str]:
    """Pieces that stood side by side are joined again."""
    joined, after = [""], (0, -1)
    for piece in said:
        joined += [] if (piece.entry, piece.start) == after else [""]
        joined[-1] += piece.text
        after = piece.entry, piece.start + len(piece.text)
    return [text.strip() for text in joined if text.strip()]


def size(said: Iterable[Piece]) -> int:
    return sum(tokens(piece.text) + 1 for piece in said)


def distinct(said: Sequence[Piece]) -> list[Piece]:
    """A sentence counts where it was last said."""
    return sorted({piece.plain: piece for piece in said}.values())


def lacking(said: Sequence[Piece], prompt: Iterable[str]) -> list[Piece]:
    """By whole sentences: "Never email her." does not hold "Email her."."""
    had = {piece.plain for text in prompt for piece in pieces(text)}
    return [piece for piece in said if piece.plain not in had]


def fitting(said: Sequence[Piece], goal: str, budget: int) -> list[Piece]:
    """Standing instructions come first, but leave a third for newer words, which may lift them."""
    laid, rest = [one for one in said if one.standing], [one for one in said if not one.standing]
    laid = _chosen(laid, goal, budget - min(size(rest), budget // 3))
    return laid + _chosen(rest, goal, budget - size(laid))


def _chosen(said: Sequence[Piece], goal: str, budget: int) -> list[Piece]:
    """Code cannot tell what binds, so four orders share the budget: by the goal, newest, oldest, and most unusual."""
    if size(said) <= budget:
        return list(said)
    said = distinct(said)
    del said[_MOST:-_MOST]
    stems, about, places = [_stems_of_piece(piece.text) for piece in said], _stems(goal), range(len(said))
    where = defaultdict[str, list[int]](list)
    for place in places:
        for stem in stems[place]:
            where[stem].append(place)

    def rarity(shared: Set[str]) -> float:
        return sum(1 / len(where[stem]) for stem in sorted(shared))

    def with_sequel(place: int) -> set[int]:
        """The later sentence that is closest to it may be the one that lifts it."""
        later = {one for stem in stems[place] if len(where[stem]) <= _RARE for one in where[stem] if one > place}
        return {place, max(later, key=lambda one: (rarity(stems[one] & stems[place]), one), default=place)}

    bearing = (place for place in reversed(places) if stems[place] & about)
    orders: list[Iterator[int]] = [
        iter(sorted(bearing, key=lambda place: -rarity(stems[place] & about))),
        reversed(places),
        iter(places),
        iter(sorted(places, key=lambda place: -rarity(stems[place]) / (len(stems[place]) + 1))),
    ]
    spent, kept = dict.fromkeys(orders, 0), set[int]()
    while spent:
        order = min(spent, key=spent.__getitem__)
        if (taken := next(order, None)) is None:
            del spent[order]
        elif (cost := size(said[one] for one in with_sequel(taken) - kept)) <= budget:
            kept |= with_sequel(taken)
            spent[order] += cost
            budget -= cost
    return [said[place] for place in sorted(kept)]


def _stems(text: str) -> frozenset[str]:
    return frozenset(pair or start for pair, start in _STEM.findall(text.casefold()))


_stems_of_piece = lru_cache(maxsize=8192)(_stems)


def listed(said: Sequence[Piece], kept: Set[Piece], elsewhere: Set[Piece]) -> list[tuple[bool, str]]:
    """The passages that are `kept`, each with whether it is a standing instruction.

    An empty text stands for later words that the prompt has `elsewhere`, so that the order still shows.
    """
    lines: list[tuple[bool, str]] = []
    marked = (one for one in said if one in kept or one in elsewhere)
    for (shown, standing), group in groupby(marked, lambda one: (one in kept, one in kept and one.standing)):
        if shown:
            lines += [(standing, text) for text in passages(group)]
        elif lines:
            lines.append((lines[-1][0], ""))
    return lines


def quoted(quotations: Iterable[str], said: Sequence[Piece]) -> list[str]:
    """The user's whole sentences around each quotation that they hold, so that none is cut free of its "never"."""
    messages = [list(group) for _, group in groupby(said, lambda piece: piece.entry)]
    found = set[Piece]()
    for quotation in filter(None, map(_squeezed, quotations)):
        found.update(next(filter(None, (_around(quotation, message) for message in reversed(messages))), ()))
    return passages(_chosen(sorted(found), "", BUDGET))


def _around(quotation: str, message: Sequence[Piece]) -> list[Piece]:
    texts, holders = [_squeezed(piece.text) for piece in message], []
    if (at := "".join(texts).rfind(quotation)) < 0:
        return []
    for piece, text in zip(message, texts, strict=True):
        if -len(quotation) < at < len(text):
            holders.append(piece)
        at -= len(text)
    return holders


def _squeezed(text: str) -> str:
    return "".join(text.casefold().split())
