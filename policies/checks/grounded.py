"""The `grounded` check: what an answer states must come from its sources.

Figures and quotations are checked exactly. Statements are checked by their vocabulary, which catches invented material
but not a false statement made of the sources' own words.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import chain

from signoff.domain.contracts import Report, Source
from signoff.policies.checks.protocol import BuiltIn, Case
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
_MEND = "Use only what the sources say, or say that you could not find it."


def ungrounded(answer: str, sources: Sequence[Source], *, empty_handed: bool = False) -> list[str]:
    """What the answer states and no source supports, worded so that the worker can mend it.

    `empty_handed`: no tool gave the worker a source for this answer.
    """
    # An answer may name its sources, but a page or line number in a ref supports no figure.
    refs = " ".join(word for source in sources for word in re.findall(r"\w*[^\W\d]\w*", source.ref[:200]))
    known = [indexed(refs), *(indexed(source.text) for source in sources)]
    asked = [indexed(source.text) for source in sources if source.kind == "user"]
    material = [indexed(source.text) for source in sources if source.kind == "tool"] or known
    parts = [(sentence, words(sentence)) for sentence in sentences(answer)]
    statements = [(sentence, found) for sentence, found in parts if is_statement(sentence, found)]
    problems = [_figures(answer, known, asked)]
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
    return [f"{message} {_MEND}" for message in dict.fromkeys(chain(*problems))][: check.most]


def _figures(answer: str, known: Sequence[Index], asked: Sequence[Index]) -> Iterator[str]:
    for figure in unsupported_figures(answer, known, asked):
        if figure.numbers:
            unit = figure.numbers[0].unit
            shown = _clip(figure.text) + {"": "", "money": "", "%": "%"}.get(unit, f" ({unit}s)")
            yield f"The number {shown} is in no source; if you computed it, show from which figures."
        else:
            yield f"The {figure.kind} {_clip(figure.text)} is in no source."


def _comparable(found: Sequence[str], material: Sequence[Index]) -> bool:
    """False for an answer in another language than its sources, whose words cannot be looked up in them."""
    if len(found) <= 3:
        return all(word.isascii() for word in found) or not all(source.letters.isascii() for source in material)
    if is_english(found) and any(source.english for source in material):
        return True
    stems = content(found)
    return len(_novel(stems, material)) <= len(stems) / 2


def _quotations(statements: Sequence[tuple[str, list[str]]], known: Sequence[Index]) -> Iterator[str]:
    for match in (match for sentence, _ in statements for match in _QUOTATION.finditer(sentence)):
        quotation = match[1] or match[2]
        if not all(_quoted(words(piece), known) for piece in _OMISSION.split(quotation)):
            yield f'The quotation "{_clip(quotation)}" is in no source word for word.'


def _quoted(found: Sequence[str], known: Sequence[Index]) -> bool:
    """Up to three words in quotes are a term or a label, and up to five may be inflected to fit the sentence."""
    if len(found) <= 3 or (len(found) <= 5 and not _novel(set(map(stem, found)), known)):
        return True
    return any("".join(found) in source.letters for source in known)


def _statements(statements: Sequence[tuple[str, list[str]]], known: Sequence[Index]) -> Iterator[str]:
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
            yield f'No source supports "{_clip(sentence)}".'


def _short_answer(statements: Sequence[tuple[str, list[str]]], known: Sequence[Index]) -> Iterator[str]:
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
                yield f"The name {_clip(match[0])} is in no source."
                break
        else:
            stems = content(found)
            if len(statements) == 1 and stems and _novel(stems, known) == stems and not any(figures(sentence)):
                yield f'No source supports "{_clip(sentence)}".'


def _bare_verdict(statements: Sequence[tuple[str, list[str]]], sources: Sequence[Source]) -> Iterator[str]:
    """The user's words are a source, but "Do you have parking?" does not support "Yes, we have parking"."""
    if not statements or not _YES_OR_NO.match(statements[0][0]):
        return
    if any(source.kind == "tool" and indexed(source.text).is_data for source in sources):
        return  # an earlier count or flag may settle it in none of its words
    told = [source.text for source in sources if source.kind != "user"]
    told += [said for one in sources if one.kind == "user" for said in sentences(one.text) if not is_question(said)]
    stems = content([word for _, found in statements for word in found])
    if stems and _novel(stems, [indexed(text) for text in told]) == stems and not any(figures(statements[0][0])):
        yield f'No source supports "{_clip(statements[0][0])}".'


def _novel(stems: set[str], known: Sequence[Index]) -> set[str]:
    for source in known:
        stems = stems - source.stems
    return stems


def _clip(text: str) -> str:
    return text.rstrip(".") if len(text) <= 120 else text[:119] + "…"


class Grounded(BuiltIn):
    """Finds a number, date, quotation or statement with no source."""

    place = 10
    on = "listed"
    most = 4
    vouches = True
    advice = "tell it to state only what its tools return, and see that they can find what is asked"

    def on_answer(self, report: Report, case: Case) -> list[str]:
        return ungrounded(report.answer, case.sources, empty_handed=not any(told.sources for told in case.own))


check = Grounded()
