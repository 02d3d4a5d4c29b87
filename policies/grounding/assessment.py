"""What code can tell of each sentence of an answer, with no model: its faults, and how doubtful it is."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from signoff.domain.contracts import Source
from signoff.policies.grounding.doubt import Weights, chance, pooled, shipped
from signoff.policies.grounding.faults import Fault, faults, new_wording
from signoff.policies.grounding.material import Material
from signoff.policies.grounding.signs import Signs, is_alarming, signs
from signoff.policies.grounding.statements import statements

_SHORT, _LONG = 6, 12


class Sentence(NamedTuple):
    text: str
    doubt: float
    """The chance that it is unsupported."""
    faults: tuple[str, ...]
    """Messages for the worker, each naming what is in no source."""
    sure: bool
    """Code is certain of a fault, so no judge is asked about it."""


class Assessment(NamedTuple):
    sentences: tuple[Sentence, ...]
    doubt: float
    doubtful: bool
    """It goes to the judge under `judge: doubtful`."""


class Observed(NamedTuple):
    """All that is found in an answer before any weight is applied."""

    texts: list[str]
    signs: list[Signs]
    alarms: list[bool]
    faults: list[list[Fault]]
    wording: list[Fault]
    """These count only if the answer's doubt bears them out."""
    stretch: Literal["long", "short"] | None
    """How many new words those bring. Paraphrase brings a few, and so does conversation."""
    kind: Literal["prose", "records"]
    needs_judge: bool
    """Whatever the weights say."""


def assess(
    answer: str, sources: Sequence[Source], *, allow: Sequence[str] = (), empty_handed: bool = False
) -> Assessment:
    """`allow`: texts that count as sourced. `empty_handed`: no tool gave the worker a source for this answer."""
    allowed = [Source(ref="", text=text, kind="instructions") for text in allow]
    observed = observe(answer, [*allowed, *sources], empty_handed=empty_handed)
    return weigh(observed, shipped(observed.kind))


def faultless(answer: str, sources: Sequence[Source], *, empty_handed: bool = False) -> bool:
    """`assess` would find no fault, whatever its doubts, which cost most of its time."""
    parts = statements(answer)
    material = Material(sources, parts)
    standing = any(fault.stands for fault in faults(answer, parts, material, empty_handed=empty_handed))
    return not standing and new_wording(parts, material)[1] < _SHORT


def observe(answer: str, sources: Sequence[Source], *, empty_handed: bool = False) -> Observed:
    parts = statements(answer)
    material = Material(sources, parts)
    found: list[list[Fault]] = [[] for _ in parts]
    for fault in faults(answer, parts, material, empty_handed=empty_handed):
        found[fault.place].append(fault)
    counted = signs(parts, found, material)
    unsettled = any(fault.weight != "derived" for its in found for fault in its)
    needs_judge = unsettled or not material.weighable
    alarms = [
        is_alarming(one, len(parts), material.kind) or not (material.is_read(part) or material.repeats(part))
        for part, one in zip(parts, counted, strict=True)
    ]
    texts = [part.text for part in parts]
    wording, count = new_wording(parts, material)
    stretch: Literal["long", "short"] | None = (
        "long" if count >= _LONG else "short" if count >= _SHORT and material.has_passages else None
    )
    return Observed(texts, counted, alarms, found, wording, stretch, material.kind, needs_judge)


def weigh(observed: Observed, weights: Weights) -> Assessment:
    if not observed.texts:
        return Assessment((), 0.0, False)
    doubts = [chance(its, weights.sentence) for its in observed.signs]
    doubt = chance(pooled(doubts), weights.answer)
    doubts = [max(own, weights.alarm * alarm) for own, alarm in zip(doubts, observed.alarms, strict=True)]
    doubt = max(doubt, *doubts)
    standing = [[fault for fault in its if fault.stands] for its in observed.faults]
    for fault in observed.wording if observed.stretch and doubt >= weights.invented[observed.stretch] else ():
        standing[fault.place].append(fault)
    sentences = tuple(
        Sentence(text, own, tuple(dict.fromkeys(one.message for one in its)), any(one.weight == "sure" for one in its))
        for text, own, its in zip(observed.texts, doubts, standing, strict=True)
    )
    doubtful = observed.needs_judge or any(observed.alarms) or any(standing) or doubt >= weights.doubtful
    return Assessment(sentences, doubt, doubtful)
