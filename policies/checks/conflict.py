"""The `conflict` check: two answers give different figures, dates or statuses for one thing.

Two sentences are about one thing when they have the same identifiers and, but for the value, the same telling words.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from signoff.domain.contracts import Report
from signoff.policies.checks.protocol import BuiltIn, Case
from signoff.policies.language.figures import NUMBER_WORDS, Figure, figures
from signoff.policies.language.index import indexed
from signoff.policies.language.mentions import mentions
from signoff.policies.language.sentences import is_question, sentences, words
from signoff.policies.language.text import clip

_OPPOSED = [
    {"sent", "cancelled", "pending"},
    {"approved", "rejected", "pending"},
    {"paid", "unpaid"},
    {"open", "closed"},
    {"active", "expired"},
    {"active", "cancelled"},
]
_SYNONYMS = {"shipped": "sent", "delivered": "sent", "canceled": "cancelled", "denied": "rejected"}
_STATUS = _SYNONYMS | {word: word for group in _OPPOSED for word in group - {"sent"}}
_VALUES = NUMBER_WORDS.union(_STATUS)
"""A sentence with none of these, and no digit, states no value."""
_FILLER = re.compile(
    "a|an|the|of|for|on|in|at|to|is|are|was|were|has|have|had|been|be|s|it|your|our|their|currently|now|still|already"
    "|status|get|gets|comes?|came|will|dollars|usd"
)
_MOST = 200


class Fact(NamedTuple):
    sentence: str
    values: tuple[Figure, ...]
    status: str


Subject = tuple[frozenset[str], frozenset[str]]
"""Identifiers, and words."""


@lru_cache(maxsize=64)
def _facts(answer: str) -> dict[Subject, Fact]:
    """Without a subject that comes twice, as in the rows of a list, where the rest of it is in a heading."""
    facts: dict[Subject, list[Fact]] = {}
    for sentence in sentences(answer)[:_MOST]:
        if _VALUES.isdisjoint(said := words(sentence)) and "".join(said).isalpha():
            continue
        named, values, rest = {mention.value.lower() for mention in mentions(sentence)}, [], sentence
        for figure in figures(sentence[:600]):
            rest = rest.replace(figure.text, " ", 1)
            if figure.kind == "identifier" or re.fullmatch(r"(?:19|20)\d\d", figure.text):
                named.add(figure.text.lower())
            elif figure.text.lower() not in named:
                values.append(figure)
        found = [word for word in words(rest) if not _FILLER.fullmatch(word)]
        statuses = [_STATUS[word] for word in found if word in _STATUS] if named and not values else []
        topic = frozenset(word.removesuffix("s") for word in found if not (statuses and word in _STATUS))
        if len(values) + len(statuses) == 1 and (named or len(topic) > 1) and not is_question(sentence):
            facts.setdefault((frozenset(named), topic), []).append(Fact(sentence, tuple(values), "".join(statuses)))
    return {subject: stated[0] for subject, stated in facts.items() if len(stated) == 1}


def _differ(ours: Fact, theirs: Fact) -> bool:
    if ours.status or theirs.status:
        pair = {ours.status, theirs.status}
        return len(pair) == 2 and "not" not in words(ours.sentence) and any(pair <= group for group in _OPPOSED)
    [one], [other] = ours.values, theirs.values
    if not (one.kind == other.kind or (one.numbers and other.numbers)):
        return False
    # Either may be the other, rounded or spelt out.
    return not indexed(theirs.sentence).states(one) and not indexed(ours.sentence).states(other)


class Conflict(BuiltIn):
    """Finds an answer that contradicts another worker's."""

    place = 60
    level = "alert"
    compares = True
    advice = "see which of the workers' sources is out of date"

    def on_answer(self, report: Report, case: Case) -> Iterator[str]:
        # After an action, things rightly stand otherwise than an earlier answer found them.
        if not case.others or any(told.ran and told.answers and case.acts(told.answers) for told in case.own):
            return
        if not (ours := _facts(report.answer)):
            return
        for worker, other in case.others:
            theirs = _facts(other)
            for subject, fact in ours.items():
                # One worker that is handed several items words each answer alike.
                rival = theirs.get(subject) if subject[0] or worker != case.task.worker else None
                if rival and _differ(fact, rival):
                    yield (
                        f'You say "{clip(fact.sentence, 40)}", but {worker} said "{clip(rival.sentence, 40)}". '
                        "Check which is right, or say that the two disagree."
                    )


check = Conflict()
