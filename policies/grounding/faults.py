"""Finds the figures, quotations and names of an answer that no source has."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Literal, NamedTuple

from signoff.domain.contracts import Source
from signoff.policies.grounding.facts import facts
from signoff.policies.grounding.statements import Statement
from signoff.policies.language.figures import Figure, figures
from signoff.policies.language.index import Index, indexed
from signoff.policies.language.quantities import Unsourced, is_form, list_lengths, unsourced_figures
from signoff.policies.language.sentences import content, is_english, is_question, sentences, stem, words

_NEW_SHARE = 0.7
"""A sentence is made of new words when at least this share of its content words is in no source."""
_SHORT_ANSWER = 25
_QUOTATION = re.compile(r'(?<!\d)"([^"\n]{1,600})"|[“„«]([^“”«»\n]{1,600})[”“»]')
_OMISSION = re.compile(r"\.\.\.|…|\[[^\]]*\]")
_ATTRIBUTES = re.compile(
    r"\b(?:says|said|stat(?:es|ed|ing)|reads|writes|wrote|according|quot\w+|not(?:es|ed)|describ\w+)\b", re.IGNORECASE
)
_INVITES = re.compile(
    r"\b(?:provide|tell|give|send|share|enter|type|reply|respond|say|specify|confirm|choose|select|pick|need your|"
    r"let me know|reasons?|options?|either|format|looks? (?:something )?like|(?:start|begin)s? with)\b",
    re.IGNORECASE,
)
_EXAMPLE = re.compile(
    r"(?:\be\.? ?g\b\.?|\bexample\b|\bfor instance|\bsuch as|\blike\b(?<!you like)(?<!would like)(?<!d like)|"
    r"\bformat(?:ted)?\b|\bz\. ?B\.|\bp\. ?ej\.|\bejemplo|\bexemple)(?:[^\w()]{0,6}(?:is|as|of|be|this)\b)?"
    r"(?:[^\w()]{1,6}(?:\S{0,40}[\d@]\S{0,40}|or|and)){0,4}[^\w()]{0,6}(?:[A-Z]{1,4}-)?$",
    re.IGNORECASE,
)
_PLACEHOLDER = re.compile(r"0000|1234|xxx|@example\.", re.IGNORECASE)
_SPELT_AMOUNT = re.compile(r"\b(?:an? (?:hour|day|week|month|year|third|quarter)|half|fortnight|overnight|decade)\b")
_NAME = re.compile(r"\b[A-ZÀ-Þ][a-zß-ÿ]{2,}\b(?![\w /]{0,20}\([A-Z]{2,4}\)| \d\d?\**:)")
_COMMON = re.compile(
    r"day$|^(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:r?uary|ch|il|e|y|ust|\w*ber)?$|^(?:fahrenheit|celsius)$"
)
_GERMAN = frozenset({"der", "das", "dem", "ein", "eine", "ist", "sind", "und", "von", "wird", "wurde", "sie"})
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


class Material:
    """An answer's sources, as they are looked up."""

    def __init__(self, sources: Sequence[Source], said: Sequence[str]) -> None:
        self.sources = sources
        # An answer may name its sources, but a page or line number in a ref supports no figure.
        refs = " ".join(word for source in sources for word in re.findall(r"\w*[^\W\d]\w*", source.ref[:200]))
        self.known = [indexed(refs), *(indexed(source.text) for source in sources)]
        self.asked = [indexed(source.text) for source in sources if source.kind == "user"]
        self.facts = [facts(source.text) for source in sources]
        self.told = [facts(source.text) for source in sources if source.kind != "user"]
        """What an answer could contradict. It may well contradict the user."""
        results = [source.text for source in sources if source.kind == "tool"]
        found = [indexed(text) for text in results] or self.known
        in_records = sum(len(text) for text in results if facts(text).is_record)
        self.kind: Literal["prose", "records"] = "records" if 2 * in_records > sum(map(len, results)) else "prose"
        self.has_passages = self.kind == "prose" and bool(results) and any(source.english for source in found)
        self.comparable = _comparable(said, found)
        """False for an answer in another language than its sources, whose words cannot be looked up in them."""
        self.readable = self.comparable or (is_english(said) and all(source.is_data for source in found))
        """Any wording may describe a table, but the names and quotations in it must still be the table's."""
        self.weighable = self.readable and 2 * sum(word >= "\u0e00" for word in said) <= len(said)
        """In a script without spaces the words are single characters, and any long source has most of them."""

    @cached_property
    def spells_amounts(self) -> bool:
        """Whether it has the like of "a week", which supports "7 days" with no figure."""
        return any(_SPELT_AMOUNT.search(source.text) for source in self.sources)

    def novel(self, stems: set[str]) -> set[str]:
        return _novel(stems, self.known)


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
        if part.asserts and len(novel := material.novel(stems)) >= max(3, _NEW_SHARE * len(stems)):
            new[place] = novel
    return [_unsupported(place, parts[place]) for place in new], len(set().union(*new.values()))


def _unsupported(place: int, part: Statement) -> Fault:
    return Fault(place, "wording", f'No source supports "{_clip(part.text)}".')


def _comparable(found: Sequence[str], material: Sequence[Index]) -> bool:
    if len(found) <= 3:
        return all(word.isascii() for word in found) or not all(source.letters.isascii() for source in material)
    if is_english(found) and any(source.english for source in material):
        return True
    stems = content(found)
    return len(_novel(stems, material)) <= len(stems) / 2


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
        elif is_form(figure, text) or _is_example(figure, text):
            yield Fault(place, "figure", message, "excused")
        else:
            sure = material.readable and parts[place].asserts and _is_sure(found, text, material)
            yield Fault(place, "figure", message, "sure" if sure else "likely")


def _is_example(figure: Figure, text: str) -> bool:
    """Whether it shows the user how to write something. "Fees such as $40 apply" is a claim all the same."""
    before = text[max(0, figure.start - 240) : figure.start]
    near = [*before.split("\n")[-2:], text[figure.start : figure.start + 120].partition("\n")[0]]
    asks = any(is_question(part) or _INVITES.search(part) for part in near)
    marked = _EXAMPLE.search(before[-120:])
    if figure.kind == "identifier" and _PLACEHOLDER.search(figure.text):
        return bool(marked) or (asks and any(map(_EXAMPLE.search, words(near[-2]))))
    return bool(marked) and asks and not any(number.unit for number in figure.numbers)


def _is_sure(found: Unsourced, text: str, material: Material) -> bool:
    """No reading of a source gives a code. Hardly any of prose gives a price or duration that looks uncomputed."""
    figure = found.figure
    before = text[max(0, figure.start - 120) : figure.start].rpartition("\n")[2]
    if before.count("(") > before.count(")") or _EXAMPLE.search(before):  # an aside may convert or illustrate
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
            claimed = part.asserts and (attributed or not _is_label(match, parts, place, material))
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
    if _INVITES.search(before):
        return True
    return material.kind == "records" and not material.novel(content(words(match[0])))


def _short_answer(parts: Sequence[Statement], material: Material) -> Iterator[Fault]:
    """In a few words a name is the answer itself, while in a long text it is as often harmless background."""
    alone = sum(part.asserts for part in parts) == 1
    for place, part in enumerate(parts):
        if not part.asserts or part.said.endswith("!"):
            continue
        stems = content(part.words)
        if name := next(unknown_names(part, material), None):
            yield Fault(place, "name", f"The name {_clip(name)} is in no source.")
        elif alone and stems and material.novel(stems) == stems and not any(figures(part.said)):
            chat = len(stems) < 3 and material.kind == "records" and len(parts) > 1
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
    if stems and _novel(stems, [indexed(text) for text in told]) == stems and not any(figures(stated[0][1].said)):
        yield _unsupported(*stated[0])


def _novel(stems: set[str], known: Sequence[Index]) -> set[str]:
    for source in known:
        stems = stems - source.stems
    return stems


def _clip(text: str) -> str:
    return text.rstrip(".") if len(text) <= 120 else text[:119] + "…"
