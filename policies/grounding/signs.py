"""What can be counted about each sentence of an answer that bears on whether it is supported."""

import re
from collections.abc import Sequence
from math import log1p
from statistics import fmean

from signoff.policies.grounding import conflicts
from signoff.policies.grounding.facts import closest, pairs, terms
from signoff.policies.grounding.faults import Fault, unknown_names
from signoff.policies.grounding.material import Material
from signoff.policies.grounding.statements import Statement
from signoff.policies.language.sentences import content, is_question, stem, words

Signs = dict[str, float]

# These words are not counted as new. The rest of their sentence is, so none of them can hide a claim.
_MANNERS = content(
    words(
        """please sorry apologies apologize unfortunately thank thanks welcome hello goodbye glad happy hope help helps
        assist assistance let know unable feel questions mention mentioned find context"""
    )
)
_BRIEF, _BRIEF_NEW_SHARE = 2, 0.3
_ASIDES = re.compile(r"(?:\(|such as|including|like|for example)([^.;)]{1,200})", re.IGNORECASE)


def signs(parts: Sequence[Statement], found: Sequence[Sequence[Fault]], material: Material) -> list[Signs]:
    """`found` has each sentence's faults."""
    own = [_own(part, its, material) for part, its in zip(parts, found, strict=True)]
    whole = {f"answer's {name}": fmean(one[name] for one in own) for name in ("new share", "new pairs") if own}
    for place, one in enumerate(own):
        # Invention comes in stretches, and mostly towards the end.
        beside = [*own[max(0, place - 1) : place], *own[place + 1 : place + 2]] or [one]
        one["neighbours' new share"] = fmean(other["new share"] for other in beside)
        one["place"] = (place + 0.5) / len(own)
        one["last"] = place == len(own) - 1
        one["sentences"] = log1p(min(len(own), 30))
        one |= whole
    return own


def is_alarming(one: Signs, sentences: int, kind: str) -> bool:
    """What the weights underrate, because they were fitted on long answers that mostly err by adding to a source."""
    if max(one["flipped"], one["swapped"]) == conflicts.PLAIN or one["denied"]:
        return True
    faint = any(one[name] for name in ("flipped", "swapped", "replaced", "misread", "left empty", "new name"))
    return sentences <= _BRIEF and (faint or (kind == "prose" and one["new share"] >= _BRIEF_NEW_SHARE))


def _own(part: Statement, found: Sequence[Fault], material: Material) -> Signs:
    stems = content(part.words) - _MANNERS
    new = material.novel(stems)
    near = closest(terms(part.words), material.told, 4)
    beyond = [stems.difference(*(fact.terms for fact in near[:count])) for count in (1, 3)]
    wording = unseen = pairs(part.words)
    for source in material.facts:
        unseen = unseen - source.pairs
    stretch = longest = 0
    for root in map(stem, part.words):
        stretch = stretch + 1 if root in new else 0 if root in stems else stretch
        longest = max(longest, stretch)
    flags = list(conflicts.flags(part.text, material.facts, near))
    standing = {fault.kind for fault in found if fault.stands}
    return {
        "words": log1p(min(len(stems), 40)),
        "new words": log1p(min(len(new), 20)),
        "new share": len(new) / (len(stems) + 1),
        "new in a row": log1p(min(longest, 10)),
        "beyond the closest fact": len(beyond[0]) / (len(stems) + 1),
        "beyond three facts": log1p(min(len(beyond[1]), 20)),
        "new pairs": len(unseen) / (len(wording) + 1),
        "new name": any(unknown_names(part, material)),
        "new figure": "figure" in standing,
        "new quotation": "quotation" in standing,
        "derived figure": any(fault.weight == "derived" for fault in found),
        "flipped": conflicts.flipped(part.said, stems, near),
        "swapped": conflicts.swapped(part.text, near),
        "replaced": conflicts.replaced(part.words, near),
        "denied": "denied" in flags or conflicts.mistaken(part.text, material.told),
        "left empty": "left empty" in flags,
        "misread": conflicts.misread(part.text, material.facts),
        "lead-in": is_question(part.said) or part.said.rstrip("*_ ").endswith(":"),
        "new examples": log1p(len(new & content(words(" ".join(_ASIDES.findall(part.said)))))),
    }
