"""What each call of a synthesis reads, and what is put back into what it wrote."""

from collections.abc import Sequence
from typing import NamedTuple

from signoff.domain.records import Part
from signoff.policies.language import exact
from signoff.policies.language.text import head, tokens

TOKENS = 3000
"""The most that one call reads of the results."""
LABEL = 8
"""Tokens for the line that names a result."""
LEAST = 17
"""Tokens that are read of a result with no figure, however many results there are."""
HEADING = 20
"""A line of at most so many tokens may say what the figures below it are."""
GAP = " [...]"


class Result(NamedTuple):
    worker: str
    text: str


def fits(texts: Sequence[str], size: int = TOKENS) -> bool:
    """One call can read them whole."""
    return sum(tokens(text) + LABEL for text in texts) <= size


def stage_size(most_output: int) -> int:
    """A stage writes about as much as it reads, and digits take more tokens than letters."""
    return min(max(most_output // 2, 2 * exact.LONGEST), TOKENS)


def batches(parts: Sequence[Part], size: int) -> list[list[Result]]:
    """One for each call. Between them they have every sentence with a figure, and something of every result."""
    shown = _excerpts(parts)
    if fits([one.text for one in shown]):
        return [shown]
    packed, room = list[list[Result]](), 0
    for worker, text in shown:
        whole, begun = tokens(text) + LABEL <= size, False
        for piece in [text] if whole else exact.pieces(text):
            if tokens(piece) + LABEL > room:
                packed.append([])
                room, begun = size, False
            room -= tokens(piece) + (0 if begun else LABEL)
            packed[-1].append(Result(worker, packed[-1].pop().text + piece if begun else piece))
            begun = True
    return packed


def _excerpts(parts: Sequence[Part]) -> list[Result]:
    """The figures, and an equal share of what is left. A result that a later one builds on uses a quarter of it."""
    if fits([part.answer for part in parts]):
        return [Result(part.handoff.worker, part.answer) for part in parts]
    read = {one for part in parts for one in part.handoff.inputs}
    drafts = [_Excerpt(part.answer) for part in parts]
    room = TOKENS - sum(draft.needed + LABEL + tokens(GAP) for draft in drafts)
    room, shown = TOKENS if room < 0 else room, {}
    for done, place in enumerate(sorted(range(len(parts)), key=lambda place: drafts[place].spare)):
        draft, share = drafts[place], room // (len(parts) - done)
        room -= min(share, draft.spare)
        built_on = draft.spare > share and parts[place].handoff.id in read
        shown[place] = draft.text(share // 4 if built_on else share)
    return [Result(part.handoff.worker, shown[place]) for place, part in enumerate(parts)]


class _Excerpt:
    def __init__(self, answer: str) -> None:
        self._answer, self._pieces = answer, exact.pieces(exact.unnumbered(answer))
        self._sizes = [tokens(piece) for piece in self._pieces]
        self._kept: set[int] = set()
        heading = None
        for place, piece in enumerate(self._pieces):
            if exact.has_figure(piece):
                self._kept |= {place} if heading is None else {place, heading}
            elif self._sizes[place] <= HEADING and "\n" in piece and (not place or "\n" in self._pieces[place - 1]):
                heading = place
        self.needed = sum(self._sizes[place] for place in self._kept) or min(LEAST, sum(self._sizes))
        self.spare = sum(self._sizes) - self.needed

    def text(self, share: int) -> str:
        """With `share` tokens of the other sentences: the first, the last, and then from the start."""
        if share >= self.spare:
            return "".join(self._pieces)
        kept, left, last = set(self._kept), share + (0 if self._kept else self.needed), len(self._pieces) - 1
        for place in (0, last, *range(1, last)):
            if place not in kept and self._sizes[place] <= left:
                kept.add(place)
                left -= self._sizes[place]
        return ("".join(self._pieces[place] for place in sorted(kept)).rstrip() or head(self._answer, left)) + GAP


def plain(results: Sequence[Result]) -> str:
    """What stands for a call that could not be made."""
    return "\n\n".join(one.text.strip() for one in results)


def mended(text: str, results: Sequence[Result]) -> str:
    """The text, and then each sentence of the results with a figure that it lacks, word for word."""
    stated, owed = exact.Stated(exact.unnumbered(text)), []
    for result in results:
        own = [piece for piece in exact.pieces(result.text.removesuffix(GAP)) if stated.lacks(piece)]
        owed += ["".join(own).strip()] if own else []
    return "\n\n".join([text, *dict.fromkeys(owed)])


def lost(text: str, results: Sequence[Result], request: str) -> list[str]:
    """The results' figures that the text lacks, but for those that the user gave."""
    stated = exact.Stated(f"{exact.unnumbered(text)}\n{request}")
    return stated.lacks("\n".join(exact.unnumbered(one.text) for one in results))
