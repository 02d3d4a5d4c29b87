"""Finds the passages of the sources that bear on a sentence. It compares runs of letters, so it knows no language."""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby, islice
from typing import Any, NamedTuple

from signoff.domain.contracts import Json, Source
from signoff.policies.language.sentences import words
from signoff.policies.language.text import clip, head, storable, tokens

PIECE_TOKENS, WHOLE_TOKENS = 100, 500
_END = re.compile(r"(?<=[.!?\u061f\u0964])\s+|(?<=[\u3002\uff01\uff1f])|\n+")
_TABLE = re.compile(r"\|.*\n|[^\n.]*[,;\t][^\n.]*\n")
_ALL_TOKENS = 200
"""Sources this short are shown whole."""
_FOR_A_SENTENCE, _FOR_THE_REQUEST = 4, 2
_ADDS, _COVERED = 0.08, 0.5
"""Shares of a text's weight: what a further piece must add, and below what the wording tells too little."""
_CANDIDATES = 500
"""How many pieces one look-up weighs, so that a long answer on a long source does not take their product in time."""


class Piece(NamedTuple):
    """A sentence of prose, a row of a table or a small part of a record."""

    source: int
    text: str


def grams(text: str) -> set[str]:
    """Numbers whole, the rest as runs of four letters, and in a script without spaces as pairs of characters."""
    found: set[str] = set()
    before = ""
    for word in words(text):
        if word.isdigit():
            found.add(str(int(word[:100])) if word.isdecimal() else word)
        elif len(word) == 1:
            found.add(before + word)
        else:
            edged = f" {word} "
            found.update(edged[at : at + 4] for at in range(len(word) - 1))
        before = word if len(word) == 1 else ""
    return found


class Passages:
    """The sources of one answer. `about` are the texts that will be looked up in them."""

    def __init__(self, sources: Sequence[Source], request: str, about: Sequence[str]) -> None:
        self.sources = [one for one in dict.fromkeys(sources) if one.text.strip("{} ")]
        self.pieces = [Piece(at, text) for at, one in enumerate(self.sources) for text in _pieces(one.text)]
        self._request, self._asked = request, grams(clip(request, 200))
        wanted = self._asked.union(*map(grams, about))
        self._holders: defaultdict[str, dict[int, None]] = defaultdict(dict)
        for place, piece in enumerate(self.pieces):
            if not self._is_request(piece.source):
                for gram in grams(piece.text) & wanted:
                    self._holders[gram][place] = None

    def _is_request(self, source: int) -> bool:
        """It is shown anyway, and would match best what only repeats it."""
        return self.sources[source].kind == "user" and self.sources[source].text == self._request

    def _weight(self, gram: str) -> float:
        return math.log(1 + len(self.pieces) / max(len(self._holders.get(gram, ())), 1))

    def _scores(self, wanted: set[str]) -> Counter[int]:
        scores: Counter[int] = Counter()
        held = sorted(wanted & self._holders.keys())
        candidates = self._candidates(held)
        for gram in held:
            weight, holders = round(100 * self._weight(gram)), self._holders[gram]
            for place in holders if len(holders) <= _CANDIDATES else holders.keys() & candidates:
                scores[place] += weight
        return scores

    def _candidates(self, held: Sequence[str]) -> set[int]:
        """The pieces with the rarest of the wording, and among equals the newest."""
        found: set[int] = set()
        for gram in sorted(held, key=lambda one: len(self._holders[one])):
            if len(found) >= _CANDIDATES:
                break
            found.update(islice(reversed(self._holders[gram]), _CANDIDATES))
        return found

    @cached_property
    def _on_request(self) -> Counter[int]:
        return self._scores(self._asked)

    def bearing(self, text: str, most: int = _FOR_A_SENTENCE) -> list[int]:
        """The places of the fewest pieces that cover a text, the best first. The request decides among near equals."""
        left, asked, found = grams(text), self._on_request, list[int]()
        least = _ADDS * 100 * sum(self._weight(gram) for gram in left if gram in self._holders)
        while len(found) < most and (scores := self._scores(left)):
            lift = 0.3 * max(scores.values()) / max(asked.values(), default=1)
            best = max(scores, key=lambda place: (scores[place] + lift * asked[place], place))
            if scores[best] < least:
                break
            found.append(best)
            left -= grams(self.pieces[best].text)
        return found

    def shown(self, texts: Sequence[str], budget: int, *, fill: bool = False) -> list[Json]:
        """For a model, within `budget` tokens. Every text gets its best piece before any gets a second.

        With `fill`, or where the wording tells too little, what room is left goes to the likeliest of the rest.
        """
        each = [self.bearing(text) for text in texts]
        wanted = [its[turn] for turn in range(_FOR_A_SENTENCE) for its in each if turn < len(its)]
        wanted += [place for place, _ in self._on_request.most_common(_FOR_THE_REQUEST)]
        # What "it" or a cell stands for is often in the piece before.
        wanted += [its[0] - 1 for its in each if its and self._follows(its[0])]
        short = sum(tokens(one.text) for one in self.pieces[: _ALL_TOKENS + 1]) <= _ALL_TOKENS
        if fill or short or self._tells_little(" ".join(texts), wanted):
            near, scores = (
                {self.pieces[place].source for place in wanted},
                self._scores(self._asked.union(*map(grams, texts))),
            )
            rest = (place for place, piece in enumerate(self.pieces) if not self._is_request(piece.source))
            wanted += sorted(
                rest, key=lambda place: (*self._standing(place, near), scores[place], -place), reverse=True
            )
        kept, named = [], set[int]()
        for place in dict.fromkeys(wanted):
            source, text = self.pieces[place]
            size = tokens(json.dumps(text, ensure_ascii=False)) + 2 + (0 if source in named else 30)
            if size <= budget:
                kept.append(place)
                named.add(source)
                budget -= size
        by_source = groupby(sorted(kept), key=lambda place: self.pieces[place].source)
        return [{"from": clip(self.sources[at].ref, 20), "text": self._joined(list(its))} for at, its in by_source]

    def _standing(self, place: int, near: set[int]) -> tuple[bool, bool, int]:
        source = self.pieces[place].source
        return self.sources[source].kind == "tool", source in near, source

    def _follows(self, place: int) -> bool:
        return place > 0 and self.pieces[place - 1].source == self.pieces[place].source

    def _tells_little(self, text: str, places: Sequence[int]) -> bool:
        """A translation, or a figure that was computed: the pieces that it rests on need not look like it."""
        own, held = grams(text), self._asked.union(*(grams(self.pieces[place].text) for place in places))
        return any(map(str.isdigit, own - held)) or len(own & held) < _COVERED * len(own)

    def _joined(self, places: Sequence[int]) -> str:
        blank = "\n" if any("\n" in self.pieces[place].text for place in places) else " "  # a table keeps its rows
        gaps = (blank if place - 1 in places else f"{blank}[...]{blank}" for place in places[1:])
        return "".join(gap + self.pieces[place].text for gap, place in zip(("", *gaps), places, strict=True))

    def whole(self, place: int) -> str:
        """The source that a piece is in, or of a long one what lies around the piece."""
        source = self.pieces[place].source
        if tokens(self.sources[source].text) <= WHOLE_TOKENS:
            return self.sources[source].text
        around = sorted(range(max(place - 30, 0), min(place + 30, len(self.pieces))), key=lambda one: abs(one - place))
        kept, left = [], WHOLE_TOKENS
        for one in (one for one in around if self.pieces[one].source == source):
            if (left := left - tokens(self.pieces[one].text) - 1) < 0:
                break
            kept.append(one)
        return self._joined(sorted(kept))


def _pieces(text: str) -> Iterator[str]:
    try:
        parts = list(_of_record(storable(json.loads(text)))) if text.startswith(("{", "[")) else None
    except (ValueError, RecursionError):
        parts = None
    for part in parts or _of_text(text):
        while part := part.strip():
            piece = head(part, PIECE_TOKENS * 2) or part[0]
            cut = piece.rfind(" ") if len(piece) < len(part) else 0
            yield (piece := piece[:cut] if cut > len(piece) // 2 else piece)
            part = part[len(piece) :]


def _of_text(text: str) -> list[str]:
    """A row means nothing without its header, so a table is cut into runs of rows that each repeat it."""
    header, *rows = text.splitlines() or [""]
    marks = [mark for mark in "|,;\t" if mark in header]
    if not (_TABLE.match(text) and len(rows) > 1 and any(all(mark in row for row in rows[:3]) for mark in marks)):
        return _END.split(text)
    return ["\n".join([head(header, PIECE_TOKENS // 2), *run]) for run in _runs(rows)]


def _runs(texts: Sequence[str]) -> Iterator[list[str]]:
    run, left = list[str](), PIECE_TOKENS
    for text in texts:
        if run and tokens(text) > left:
            yield run
            run, left = [], PIECE_TOKENS
        run.append(text)
        left -= tokens(text) + 1
    yield from [run] if run else []


def _of_record(value: Any, path: str = "") -> Iterator[str]:
    """Small parts stay together, and each is led by the keys that it lies under."""
    lead, small = f"{head(path, 20)}: " if path else "", []
    if not isinstance(value, dict | list):
        yield from (lead + sentence for sentence in _END.split(str(value)) if sentence)
        return
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        text = json.dumps(item, ensure_ascii=False)
        if tokens(text) > PIECE_TOKENS:
            yield from _of_record(item, f"{path}.{key}".lstrip("."))
        else:
            small.append(f'"{key}": {text}' if isinstance(value, dict) else text)
    yield from (lead + ", ".join(run) for run in _runs(small))
