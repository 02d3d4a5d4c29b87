"""Finds the figures, quotations and names of an answer that no source has."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Literal, NamedTuple

from signoff.domain.contracts import Source
from signoff.policies.grounding.examples import EXAMPLE, INVITES, is_example, is_form
from signoff.policies.grounding.material import Material, novel
from signoff.policies.grounding.statements import Statement
from signoff.policies.language.figures import Figure, figures
from signoff.policies.language.index import indexed
from signoff.policies.language.quantities import Unsourced, list_lengths, unsourced_figures
from signoff.policies.language.sentences import content, is_question, sentences, stem, words

_NEW_SHARE = 0.7
"""A sentence is made of new words when at least this share of its content words is in no source."""
_SHORT_ANSWER = 25
_QUOTATION = re.compile(r'(?<!\d)"([^"\n]{1,600})"|[“„«]([^“”«»\n]{1,600})[”“»]')
_OMISSION = re.compile(r"\.\.\.|…|\[[^\]]*\]")
_ATTRIBUTES = re.compile(
    r"\b(?:says|said|stat(?:es|ed|ing)|reads|writes|wrote|according|quot\w+|not(?:es|ed)|describ\w+|"
    r"laut|heißt es|steht)\b",
    re.IGNORECASE,
)
_NAME = re.compile(r"\b[A-ZÀ-Þ][a-zß-ÿ]{2,}\b(?![\w /]{0,20}\([A-Z]{2,4}\)| \d\d?\**:)")
_COMMON = re.compile(
    r"day$|^gr[ae]y$|^(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:r?uary|ch|il|e|y|ust|\w*ber)?$|^(?:fahrenheit|celsius)$"
)
_GERMAN = frozenset({"der", "das", "dem", "ein", "eine", "ist", "sind", "und", "von", "wird", "wurde", "sie"})
_OWN_FIELD = re.compile(r"(?:confidence|certainty|step|turn)\w{0,8}: ", re.IGNORECASE)
_YES_OR_NO = re.compile(r"(?:yes|no)[,.!]", re.IGNORECASE)


class Fault(NamedTuple):
    """Something in the statement at `place` that no source has. One that is `excused` only raises doubt."""

    place: int
    kind: Literal["figure", "quotation", "name", "wording"]
    message: str
    weight: Literal["derived", "excused", "likely", "sure"] = "likely"

    @property
    def stands(self) -> bool:
        return self.weight in ("likely", "sure")


def faults(answer: str, parts: Sequence[Statement], material: Material, *, empty_handed: bool) -> Iterator[Fault]:
    yield from _figures(answer, parts, material)
    if material.readable:
        yield from _quotations(parts, material)
        if sum(len(part.words) for part in parts) <= _SHORT_ANSWER:
            yield from _short_answer(parts, material)
    if material.comparable and empty_handed:
        yield from _bare_verdict(parts, material.sources)
    wording, count = new_wording(parts, material)
    if count >= max(5, 0.75 * sum(len(content(part.words)) for part in parts if part.asserts)):
        yield from wording


def new_wording(parts: Sequence[Statement], material: Material) -> tuple[list[Fault], int]:
    """The sentences that are made of new words, and how many of those they bring in all."""
    new = {}
    for place, part in enumerate(parts if material.comparable else ()):
        stems = content(part.words)
        if (
            part.asserts
            and material.is_read(part)
            and len(its := material.novel(stems)) >= max(3, _NEW_SHARE * len(stems))
        ):
            new[place] = its
    return [_unsupported(place, parts[place]) for place in new], len(set().union(*new.values()))


def _unsupported(place: int, part: Statement) -> Fault:
    return Fault(place, "wording", f'No source supports "{_clip(part.text)}".')


def _figures(answer: str, parts: Sequence[Statement], material: Material) -> Iterator[Fault]:
    # A key may say that its value is a total, but "address1" is no identifier.
    lines = [re.sub(r"\d", "", part.text.removesuffix(part.said)) + part.said for part in parts]
    text, starts = "\n".join(lines), [0, *accumulate(len(line) + 1 for line in lines)]
    for found in unsourced_figures(text, list_lengths(answer), material.known, material.asked):
        figure, place = found.figure, bisect_right(starts, found.figure.start) - 1
        if figure.numbers:
            unit = figure.numbers[0].unit
            shown = _clip(figure.text) + {"": "", "money": "", "%": "%"}.get(unit, f" ({unit}s)")
            message = f"The number {shown} is in no source; if you computed it, show from which figures."
        else:
            message = f"The {figure.kind} {_clip(figure.text)} is in no source."
        if found.derived:
            yield Fault(place, "figure", message, "derived")
        elif (
            is_form(figure, text)
            or is_example(figure, text, is_read=material.is_read(parts[place]))
            or _is_own(figure, parts[place])
        ):
            yield Fault(place, "figure", message, "excused")
        else:
            sure = material.readable and material.is_read(parts[place]) and parts[place].asserts
            sure = sure and _is_sure(found, text, material)
            yield Fault(place, "figure", message, "sure" if sure else "likely")


def _is_own(figure: Figure, part: Statement) -> bool:
    """Whether a JSON reply says something of itself with it."""
    return part.is_value and figure.text == part.said and _OWN_FIELD.match(part.text) is not None


def _is_sure(found: Unsourced, text: str, material: Material) -> bool:
    """No reading of a source gives a code. Hardly any of prose gives a price or duration that looks uncomputed."""
    figure = found.figure
    before = text[max(0, figure.start - 120) : figure.start].rpartition("\n")[2]
    if before.count("(") > before.count(")") or EXAMPLE.search(before):  # an aside may convert or illustrate
        return False
    if figure.kind == "identifier":
        return "@" in figure.text or sum(map(str.isdecimal, figure.text)) >= 3
    if figure.kind != "number" or found.looks_computed or any(source.is_record for source in material.facts):
        return False
    value, _, unit = figure.numbers[0]
    return bool(unit and value) and (unit == "money" or not material.spells_amounts)


def _quotations(parts: Sequence[Statement], material: Material) -> Iterator[Fault]:
    for place, part in enumerate(parts):
        for match in _QUOTATION.finditer(part.said):
            quotation = match[1] or match[2]
            if all(_quoted(words(piece), material) for piece in _OMISSION.split(quotation)):
                continue
            attributed = _ATTRIBUTES.search(part.said, max(0, match.start() - 240), match.start())
            is_label = not material.is_read(part) or _is_label(match, parts, place, material)
            claimed = part.asserts and material.shares_words(part) and (attributed or not is_label)
            message = f'The quotation "{_clip(quotation)}" is in no source word for word.'
            yield Fault(place, "quotation", message, "likely" if claimed else "excused")


def _quoted(found: Sequence[str], material: Material) -> bool:
    """Up to three words in quotes are a term or a label, and up to five may be inflected to fit the sentence."""
    if len(found) <= 3 or (len(found) <= 5 and not material.novel(set(map(stem, found)))):
        return True
    return any("".join(found) in source.letters for source in material.known)


def _is_label(match: re.Match[str], parts: Sequence[Statement], place: int, material: Material) -> bool:
    """Whether the marks set off a value of JSON, a choice that the user is offered, or a record's values in a row."""
    before, after = match.string[max(0, match.start() - 240) : match.start()], match.string[match.end() :][:40]
    if before.endswith(('": ', '":')) or after.startswith(":"):
        return True
    if not words(before + after):  # an item of a list, which its lead-in explains
        before = next((part.said for part in reversed(parts[max(0, place - 12) : place]) if not part.asserts), "")
    if INVITES.search(before):
        return True
    return material.kind == "records" and not material.novel(content(words(match[0])))


def _short_answer(parts: Sequence[Statement], material: Material) -> Iterator[Fault]:
    """In a few words a name is the answer itself, while in a long text it is as often harmless background."""
    alone = sum(part.asserts for part in parts) == 1
    for place, part in enumerate(parts):
        if not part.asserts or part.said.endswith("!") or not material.shares_words(part):
            continue
        stems = content(part.words)
        if name := next(unknown_names(part, material), None):
            yield Fault(place, "name", f"The name {_clip(name)} is in no source.")
        elif alone and stems and material.novel(stems) == stems and not any(figures(part.said)):
            chat = len(stems) < 3 and not material.has_passages and len(parts) > 1
            yield _unsupported(place, part)._replace(weight="excused" if chat or part.is_value else "likely")


def unknown_names(part: Statement, material: Material) -> Iterator[str]:
    names = [match for match in _NAME.finditer(part.said) if not _COMMON.search(match[0].lower())]
    starts = {match.start() for match in names}
    for match in names:
        # A sentence's first word has its capital anyway, and so has every German noun.
        is_name = match.end() + 1 in starts or (match.start() and _GERMAN.isdisjoint(part.words))
        if is_name and material.novel(content(words(match[0]))) and not _is_field(match, material):
            yield match[0]


def _is_field(name: re.Match[str], material: Material) -> bool:
    """Whether it is part of a heading for a record's field, as in "Tracking Number:", or spells out a value like TX."""
    heading, colon, _ = name.string[:60].partition(":")
    if material.kind == "records" and name.string.startswith((":", "**:"), name.end()):
        return True
    named = content(words(heading)) if colon and name.end() <= len(heading) else set()
    initials = "".join(re.findall(r"\b[A-Z]", name.string[max(0, name.start() - 12) : name.end() + 12]))
    for source in material.facts:
        if named and any(named & content(field.split()) for field in source.fields):
            return True
        for code in source.codes:
            if code[0] == name[0][0] and re.match(".*".join(code), name[0].upper()):
                return True
            if code[:2] in initials and name[0][0] in code[:2]:
                return True
    return False


def _bare_verdict(parts: Sequence[Statement], sources: Sequence[Source]) -> Iterator[Fault]:
    """The user's words are a source, but "Do you have parking?" does not support "Yes, we have parking"."""
    stated = [(place, part) for place, part in enumerate(parts) if part.asserts]
    if not stated or not _YES_OR_NO.match(stated[0][1].said):
        return
    if any(source.kind == "tool" and indexed(source.text).is_data for source in sources):
        return  # an earlier count or flag may settle it in none of its words
    told = [source.text for source in sources if source.kind != "user"]
    told += [said for one in sources if one.kind == "user" for said in sentences(one.text) if not is_question(said)]
    stems = content([word for _, part in stated for word in part.words])
    if stems and novel(stems, [indexed(text) for text in told]) == stems and not any(figures(stated[0][1].said)):
        yield _unsupported(*stated[0])


def _clip(text: str) -> str:
    return text.rstrip(".") if len(text) <= 120 else text[:119] + "…"
