"""An answer's sources as they are looked up, and how far code can read the answer against them."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Literal

from signoff.domain.contracts import Source
from signoff.policies.grounding.facts import Facts, facts
from signoff.policies.grounding.statements import Statement
from signoff.policies.language.index import Index, indexed
from signoff.policies.language.sentences import content, is_english, is_foreign, is_small_talk, words

_SPELT_AMOUNT = re.compile(r"\b(?:an? (?:hour|day|week|month|year|third|quarter)|half|fortnight|overnight|decade)\b")
_FEW_WORDS = 3
_ENGLISH_ENDINGS = ("ed", "ly", "ness", "ings")
_SHORTEST_PASSAGE = 40
"""In letters. A shorter result is a message, such as "Error: user not found"."""


class Material:
    def __init__(self, sources: Sequence[Source], parts: Sequence[Statement]) -> None:
        self.sources = sources
        # An answer may name its sources, but a page or line number in a ref supports no figure.
        refs = " ".join(word for source in sources for word in re.findall(r"\w*[^\W\d]\w*", source.ref[:200]))
        self.known = [indexed(refs), *(indexed(source.text) for source in sources)]
        self.asked = [indexed(source.text) for source in sources if source.kind == "user"]
        results = [source.text for source in sources if source.kind == "tool"]
        found = [indexed(text) for text in results] or self.known
        in_records = sum(len(text) for text in results if facts(text).is_record)
        self.kind: Literal["prose", "records"] = "records" if 2 * in_records > sum(map(len, results)) else "prose"
        passages = [source for source in found if source.english and len(source.letters) >= _SHORTEST_PASSAGE]
        self.has_passages = self.kind == "prose" and bool(results) and bool(passages)

        said = [word for part in parts for word in part.words]
        self.comparable = _comparable(said, found)
        """False for an answer in another language than its sources, whose words cannot be looked up in them."""
        self.readable = self.comparable or (is_english(said) and all(source.is_data for source in found))
        """Any wording may describe a table, but the names and quotations in it must still be the table's."""
        self.weighable = self.readable and 2 * sum(word >= "\u0e00" for word in said) <= len(said)
        """In a script without spaces the words are single characters, and any long source has most of them."""
        asked = self.asked[-1].text[:500] if self.asked else ""
        shown = [part.foreign for part in parts if part.foreign is not None]
        self._is_english = not (2 * sum(shown) > len(shown) if shown else is_foreign(asked, words(asked)))
        """The language of a sentence that does not show its own: that of the others, or else the user's."""

    @cached_property
    def facts(self) -> list[Facts]:
        return [facts(source.text) for source in self.sources]

    @cached_property
    def told(self) -> list[Facts]:
        """What an answer could contradict. It may well contradict the user."""
        return [facts(source.text) for source in self.sources if source.kind != "user"]

    @cached_property
    def spells_amounts(self) -> bool:
        """Whether it has the like of "a week", which supports "7 days" with no figure."""
        return any(_SPELT_AMOUNT.search(source.text) for source in self.sources)

    @cached_property
    def _in_english(self) -> list[Index]:
        return [source for source in self.known if source.english or source.is_data]

    def novel(self, stems: set[str]) -> set[str]:
        return novel(stems, self.known)

    def is_read(self, part: Statement) -> bool:
        """Whether the sentence is English, the one language whose negations and manners code knows."""
        if part.foreign is not None:
            return not part.foreign
        plain = [word for word in re.findall(r"[^\W\d_]+", part.said) if word.islower()]
        if not plain:  # names and figures
            return True
        if not self._is_english:
            return False
        stems = content(part.words)
        if is_english(part.words) or is_small_talk(part.said) or any(word.endswith(_ENGLISH_ENDINGS) for word in plain):
            return True
        if len(part.words) == 1 or (len(plain) < _FEW_WORDS and self.has_passages):  # a question's bare answer
            return True
        return 3 * len(novel(stems, self._in_english)) <= 2 * len(stems)

    def shares_words(self, part: Statement) -> bool:
        """Whether a word's absence from the sources means anything: the sentence is English, or in their language."""
        stems = content(part.words)
        return self.is_read(part) or 2 * len(self.novel(stems)) <= len(stems)

    def repeats(self, part: Statement) -> bool:
        """Whether it is a whole sentence of a source. A part of one may have lost its "not"."""
        return any(tuple(part.words) in source.said for source in self.told)


def novel(stems: set[str], known: Sequence[Index]) -> set[str]:
    for source in known:
        stems = stems - source.stems
    return stems


def _comparable(found: Sequence[str], material: Sequence[Index]) -> bool:
    if len(found) <= _FEW_WORDS:
        return all(word.isascii() for word in found) or not all(source.letters.isascii() for source in material)
    if is_english(found) and any(source.english for source in material):
        return True
    stems = content(found)
    return len(novel(stems, material)) <= len(stems) / 2
