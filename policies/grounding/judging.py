"""What the judge is shown, and what code makes of its reply. A quotation counts only if a source holds it."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, get_args

from pydantic import BaseModel

from signoff.domain.contracts import Json, Mark, Source
from signoff.policies.grounding.assessment import Sentence
from signoff.policies.grounding.passages import Passages
from signoff.policies.language.figures import figures
from signoff.policies.language.sentences import words
from signoff.policies.language.text import clip, find_json, tokens

PART_TOKENS, PART_SENTENCES, PASSAGE_TOKENS = 1500, 40, 2500
Says = Literal["supported", "derived", "contradicted", "unsupported", "no_claim", "unsure"]
_FIELD = re.compile(r'"(\w+)": (?:"(?!(?:null|true|false)")([\w.:+@-]+)")?')
_GAP = re.compile(r"\.{3}|\u2026")


class _Verdict(BaseModel):
    n: int
    quotes: list[str] | None = None
    verdict: Says


class _Reply(BaseModel):
    sentences: list[_Verdict]


class Quoted(NamedTuple):
    source: Source
    text: str
    place: int
    """Of the piece in which it starts."""


class Ruled(NamedTuple):
    sentence: Sentence
    says: Says
    quoted: tuple[Quoted, ...]


def size(part: Sequence[Sentence]) -> int:
    return sum(tokens(sentence.text) + 6 for sentence in part)


def parts(sentences: Sequence[Sentence]) -> Iterator[list[Sentence]]:
    """One, unless the answer is very long."""
    part: list[Sentence] = []
    for sentence in sentences:
        if part and (len(part) == PART_SENTENCES or size([*part, sentence]) > PART_TOKENS):
            yield part
            part = []
        part.append(sentence)
    yield part


def shown(request: str, part: Sequence[Sentence], passages: Passages) -> Json:
    """A record's plain keys and values lose their quotation marks, which JSON would escape here and in each quote."""
    bearing = passages.shown([sentence.text for sentence in part], PASSAGE_TOKENS)
    return {
        "request": clip(request, 200),
        "passages": [one | {"text": _FIELD.sub(r"\1: \2", one["text"])} for one in bearing],
        "sentences": {str(number): sentence.text for number, sentence in enumerate(part, 1)},
    }


def schema(sentences: int) -> Json:
    fields = {
        "n": {"type": "integer"},
        "quotes": {"type": "array", "items": {"type": "string"}, "maxItems": 4},
        "verdict": {"type": "string", "enum": list(get_args(Says))},
    }
    verdict = {"type": "object", "properties": fields, "required": list(fields)}
    listed = {"type": "array", "items": verdict, "minItems": sentences, "maxItems": sentences}
    return {"type": "object", "properties": {"sentences": listed}, "required": ["sentences"]}


def read(reply: str, part: Sequence[Sentence], finder: "Finder") -> list[Ruled]:
    """Raises ValueError for a reply of another form. It is unsure of a sentence with no verdict, or with two."""
    verdicts, ruled = _Reply.model_validate(find_json(reply)).sentences, []
    for number, sentence in enumerate(part, 1):
        own = [one for one in verdicts if one.n == number]
        if len(own) != 1:
            ruled.append(Ruled(sentence, "unsure", ()))
            continue
        quotes = [piece for quote in (own[0].quotes or [])[:8] for piece in _GAP.split(quote) if words(piece)]
        found = tuple(filter(None, (finder.find(quote, sentence.text) for quote in quotes)))
        ruled.append(Ruled(sentence, _held(own[0].verdict, sentence, found, len(quotes)), found))
    return ruled


def _held(says: Says, sentence: Sentence, found: Sequence[Quoted], given: int) -> Says:
    """A computed figure stands in no source. Anything else that is passed needs its quotations, all of them true."""
    invented = given and not found and sentence.faults
    if says == "derived" and any(figures(sentence.text)) and not invented:
        return says
    # A stray word is in every source.
    telling = any(len(its := words(one.text)) > 1 or set(its) <= set(words(sentence.text)) for one in found)
    return "unsure" if says in ("supported", "derived") and not (telling and len(found) == given) else says


class Finder:
    """Case, accents, spacing and punctuation do not count. The order of the words does."""

    def __init__(self, passages: Passages) -> None:
        self._passages = passages
        self._starts: list[list[tuple[int, int]]] = [[] for _ in passages.sources]
        joined: list[list[str]] = [[" "] for _ in passages.sources]
        ends = [0] * len(passages.sources)
        for place, piece in enumerate(passages.pieces):
            plain = _plain(piece.text)[1:]
            self._starts[piece.source].append((ends[piece.source], place))
            joined[piece.source].append(plain)
            ends[piece.source] += len(plain)
        self._texts = list(map("".join, joined))

    def find(self, quote: str, sentence: str) -> Quoted | None:
        """Where several sources hold it: the one that bears on the sentence, else the newest from a tool."""
        passages, plain = self._passages, _plain(quote)
        holders = [at for at, text in enumerate(self._texts) if plain in text]
        if not holders:
            return None
        near = [passages.pieces[place].source for place in passages.bearing(sentence, 1)] if holders[1:] else []
        at = max(holders, key=lambda one: (passages.sources[one].kind == "tool", one in near, one))
        start = self._texts[at].index(plain)
        place = max(place for begins, place in self._starts[at] if begins <= start)
        return Quoted(passages.sources[at], quote.strip(), place)


def _plain(text: str) -> str:
    return " " + "".join(f"{word} " for word in words(text))


def mark(sentence: str, passages: Passages, quoted: Sequence[Quoted] = ()) -> Mark:
    """The sentence beside the passage that the judge quoted, or else beside the closest."""
    places = [one.place for one in quoted] or passages.bearing(sentence, 1)
    if not places:
        return Mark(sentence=sentence)
    piece = passages.pieces[places[0]]
    ref = passages.sources[piece.source].ref
    return Mark(sentence=sentence, source=ref, passage=passages.whole(places[0]), quote=piece.text)


def told(fault: str, marked: Mark, lead: str = "The closest passage") -> str:
    """What the worker gets back."""
    passage = f' {lead}, in {clip(marked.source, 20)}: "{clip(marked.quote, 100)}"' if marked.quote else ""
    return f"{fault} Use only what the sources say, or say that you could not find it.{passage}"
