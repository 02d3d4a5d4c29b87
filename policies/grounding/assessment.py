"""What code can tell of each sentence of an answer, with no model.

Figures and quotations are checked exactly. Statements are checked by their vocabulary, which catches invented material
but not a false statement made of the sources' own words.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from signoff.domain.contracts import Source
from signoff.policies.language.figures import figures
from signoff.policies.language.index import Index, indexed
from signoff.policies.language.quantities import unsupported_figures
from signoff.policies.language.sentences import content, is_english, is_question, is_statement, sentences, stem, words

NOVEL_SHARE = 0.7
"""A statement is unsupported when at least this share of its content words is in no source."""
NOVEL_WORDS = 12
"""An answer is held back when its unsupported statements bring this many new words; paraphrase brings fewer."""

_SHORT_ANSWER = 25
_QUOTATION = re.compile(r'"([^"\n]{1,600})"|[“„«]([^“”«»\n]{1,600})[”“»]')
_OMISSION = re.compile(r"\.\.\.|…|\[[^\]]*\]")
_NAME = re.compile(r"\b[A-ZÀ-Þ][a-zß-ÿ]{2,}\b(?![\w /]{0,20}\([A-Z]{2,4}\))")
_CALENDAR = re.compile(r"day$|^(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:r?uary|ch|il|e|y|ust|\w*ber)?$")
_GERMAN = frozenset({"der", "das", "dem", "ein", "eine", "ist", "sind", "und", "von", "wird", "wurde", "sie"})
_YES_OR_NO = re.compile(r"(?:yes|no)[,.!]", re.IGNORECASE)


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


def assess(
    answer: str, sources: Sequence[Source], *, allow: Sequence[str] = (), empty_handed: bool = False
) -> Assessment:
    """`allow`: texts that count as sourced. `empty_handed`: no tool gave the worker a source for this answer."""
    sources = [*(Source(ref="", text=text, kind="instructions") for text in allow), *sources]
    # An answer may name its sources, but a page or line number in a ref supports no figure.
    refs = " ".join(word for source in sources for word in re.findall(r"\w*[^\W\d]\w*", source.ref[:200]))
    known = [indexed(refs), *(indexed(source.text) for source in sources)]
    asked = [indexed(source.text) for source in sources if source.kind == "user"]
    material = [indexed(source.text) for source in sources if source.kind == "tool"] or known
    parts = [(sentence, words(sentence)) for sentence in sentences(answer)]
    statements = [(sentence, found) for sentence, found in parts if is_statement(sentence, found)]
    problems = [_figures(answer, [sentence for sentence, _ in parts], known, asked)]
    everything = [word for _, found in parts for word in found]
    comparable = _comparable(everything, material)
    # Any wording may describe a table, but the names and quotations in it must still be the table's.
    if comparable or (is_english(everything) and all(source.is_data for source in material)):
        problems.append(_quotations(statements, known))
        if len(everything) <= _SHORT_ANSWER:
            problems.append(_short_answer(statements, known))
    if comparable:
        problems.append(_statements(statements, known))
        if empty_handed:
            problems.append(_bare_verdict(statements, sources))
    faults: dict[str, list[str]] = {}
    for sentence, message in dict.fromkeys(chain(*problems)):
        faults.setdefault(sentence, []).append(message)
    judged = []
    for sentence, found in parts:
        stems, own = content(found), tuple(faults.get(sentence, ()))
        doubt = 0.9 if own else 0.02 + 0.5 * len(_novel(stems, known)) / (len(stems) + 2)
        judged.append(Sentence(sentence, doubt, own, any(fault.startswith("The identifier") for fault in own)))
    doubt = max((sentence.doubt for sentence in judged), default=0.0)
    return Assessment(tuple(judged), doubt, doubt > 0.2 or not comparable)


def _figures(
    answer: str, parts: Sequence[str], known: Sequence[Index], asked: Sequence[Index]
) -> Iterator[tuple[str, str]]:
    for figure in unsupported_figures(answer, known, asked):
        sentence = next((part for part in parts if figure.text in part), parts[0])
        if figure.numbers:
            unit = figure.numbers[0].unit
            shown = _clip(figure.text) + {"": "", "money": "", "%": "%"}.get(unit, f" ({unit}s)")
            yield sentence, f"The number {shown} is in no source; if you computed it, show from which figures."
        else:
            yield sentence, f"The {figure.kind} {_clip(figure.text)} is in no source."


def _comparable(found: Sequence[str], material: Sequence[Index]) -> bool:
    """False for an answer in another language than its sources, whose words cannot be looked up in them."""
    if len(found) <= 3:
        return all(word.isascii() for word in found) or not all(source.letters.isascii() for source in material)
    if is_english(found) and any(source.english for source in material):
        return True
    stems = content(found)
    return len(_novel(stems, material)) <= len(stems) / 2


def _quotations(statements: Sequence[tuple[str, list[str]]], known: Sequence[Index]) -> Iterator[tuple[str, str]]:
    for sentence, match in ((one, match) for one, _ in statements for match in _QUOTATION.finditer(one)):
        quotation = match[1] or match[2]
        if not all(_quoted(words(piece), known) for piece in _OMISSION.split(quotation)):
            yield sentence, f'The quotation "{_clip(quotation)}" is in no source word for word.'


def _quoted(found: Sequence[str], known: Sequence[Index]) -> bool:
    """Up to three words in quotes are a term or a label, and up to five may be inflected to fit the sentence."""
    if len(found) <= 3 or (len(found) <= 5 and not _novel(set(map(stem, found)), known)):
        return True
    return any("".join(found) in source.letters for source in known)


def _statements(statements: Sequence[tuple[str, list[str]]], known: Sequence[Index]) -> Iterator[tuple[str, str]]:
    unsupported, total = {}, 0
    for sentence, found in statements:
        stems = content(found)
        novel = _novel(stems, known)
        total += len(stems)
        if len(novel) >= max(3, NOVEL_SHARE * len(stems)):
            unsupported[sentence] = novel
    new = len(set().union(*unsupported.values()))
    if new >= NOVEL_WORDS or new >= max(5, 0.75 * total):
        for sentence in sorted(unsupported, key=lambda sentence: -len(unsupported[sentence])):
            yield sentence, f'No source supports "{_clip(sentence)}".'


def _short_answer(statements: Sequence[tuple[str, list[str]]], known: Sequence[Index]) -> Iterator[tuple[str, str]]:
    """In a few words a name is the answer itself, while in a long text it is as often harmless background."""
    for sentence, found in statements:
        if sentence.endswith("!"):
            continue
        names = [match for match in _NAME.finditer(sentence) if not _CALENDAR.search(match[0].lower())]
        starts = {match.start() for match in names}
        for match in names:
            # A sentence's first word has its capital anyway, and so has every German noun.
            is_name = match.end() + 1 in starts or (match.start() and _GERMAN.isdisjoint(found))
            if is_name and _novel(content(words(match[0])), known):
                yield sentence, f"The name {_clip(match[0])} is in no source."
                break
        else:
            stems = content(found)
            if len(statements) == 1 and stems and _novel(stems, known) == stems and not any(figures(sentence)):
                yield sentence, f'No source supports "{_clip(sentence)}".'


def _bare_verdict(statements: Sequence[tuple[str, list[str]]], sources: Sequence[Source]) -> Iterator[tuple[str, str]]:
    """The user's words are a source, but "Do you have parking?" does not support "Yes, we have parking"."""
    if not statements or not _YES_OR_NO.match(statements[0][0]):
        return
    if any(source.kind == "tool" and indexed(source.text).is_data for source in sources):
        return  # an earlier count or flag may settle it in none of its words
    told = [source.text for source in sources if source.kind != "user"]
    told += [said for one in sources if one.kind == "user" for said in sentences(one.text) if not is_question(said)]
    stems = content([word for _, found in statements for word in found])
    if stems and _novel(stems, [indexed(text) for text in told]) == stems and not any(figures(statements[0][0])):
        yield statements[0][0], f'No source supports "{_clip(statements[0][0])}".'


def _novel(stems: set[str], known: Sequence[Index]) -> set[str]:
    for source in known:
        stems = stems - source.stems
    return stems


def _clip(text: str) -> str:
    return text.rstrip(".") if len(text) <= 120 else text[:119] + "…"
