"""Compares the accepted answers of branches. Unless code or the reviewer model can tell that two agree, they do not."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

from pydantic import BaseModel, Field

from signoff.domain.contracts import Json, Message, Report, digest
from signoff.policies.language.text import clip, find_json
from signoff.policies.review import opinions
from signoff.team.schema import Team

Rulings = Mapping[str, bool | None]
"""Whether the reviewer model found a pair of answers the same, by the pair's `key`. None where it did not say."""
SCHEMA: Json = {
    "type": "object",
    "properties": {
        "verdict": {"type": "string", "enum": ["same", "different", "unsure"]},
        "confidence": {"type": "number"},
    },
    "required": ["verdict", "confidence"],
}


class _Ruling(BaseModel):
    verdict: str
    confidence: float = Field(ge=0, le=1)


@dataclass(frozen=True)
class Candidate:
    """A branch's accepted answer, and what it actually used."""

    handoff: str
    worker: str
    report: Report
    tools: frozenset[str]
    sources: frozenset[str]
    backing: int
    """2 if a claim rests on a primary source, 1 if on secondary ones only, 0 if none has a source."""

    def __str__(self) -> str:
        tools, sources = (", ".join(sorted(names)) or "none" for names in (self.tools, self.sources))
        rank = ("no sourced claim", "secondary sources only", "a primary source")[self.backing]
        return f"{self.worker} (model {self.report.model}; tools: {tools}; sources: {sources}; {rank})"


@dataclass(frozen=True)
class Position:
    """One answer, and the branches that bear it out, itself first."""

    backers: tuple[Candidate, ...]
    votes: int

    @property
    def lead(self) -> Candidate:
        return self.backers[0]

    @property
    def weight(self) -> tuple[int, int]:
        return self.votes, max(one.backing for one in self.backers)

    def __str__(self) -> str:
        return f"{', '.join(one.worker for one in self.backers)}: counts as {self.votes}"


def candidate(handoff: str, worker: str, report: Report, transcript: Sequence[Message]) -> Candidate:
    results = [told for told in transcript if told.ran]
    read = [source for told in results for source in told.sources]
    cited = {ref for claim in report.claims for ref in claim.sources}
    primary = any(source.rank == "primary" and source.ref in cited for source in read)
    return Candidate(
        handoff,
        worker,
        report,
        tools=frozenset(told.answers.tool for told in results if told.answers),
        sources=frozenset(name for ref in cited.union(source.ref for source in read) for name in _origins(ref)),
        backing=2 if primary else int(bool(cited)),
    )


def _origins(ref: str) -> list[str]:
    """Two passages of one file are one source, and a query over two files has two."""
    first, *rest = ref.split(", ")
    return [first, *(name for name in rest if re.search(r"\.[a-z]\w{1,7}$", name))]


def independent(one: Candidate, other: Candidate) -> bool:
    """On one model, a further tool or source beside a shared one is not enough: the shared one may mislead both."""
    if one.report.model != other.report.model:
        return True
    other_tools = one.tools != other.tools and one.tools.isdisjoint(other.tools)
    if one.sources & other.sources:
        return other_tools and bool(one.tools and other.tools)
    return other_tools or bool(one.sources and other.sources)


def _plain(report: Report) -> str:
    return " ".join(report.answer.casefold().split())


def key(one: Candidate, other: Candidate) -> str:
    """By the texts, so that a ruling also holds for a further branch that says the same as one of these."""
    return digest(sorted([_plain(one.report), _plain(other.report)]))[:16]


def agree(one: Candidate, other: Candidate, rulings: Rulings) -> bool | None:
    """None where only reading can tell, and no model has."""
    ours, theirs = one.report, other.report
    if ours.data is not None and theirs.data is not None:
        return bool(ours.data == theirs.data)
    if ours.actions and theirs.actions:
        return [(call.tool, call.args) for call in ours.actions] == [(call.tool, call.args) for call in theirs.actions]
    return _plain(ours) == _plain(theirs) or rulings.get(key(one, other))


def unread(candidates: Sequence[Candidate], rulings: Rulings) -> list[tuple[Candidate, Candidate]]:
    """The pairs whose agreement would count, and is not known."""
    return [pair for pair in combinations(candidates, 2) if independent(*pair) and agree(*pair, rulings) is None]


def readable(one: Candidate) -> bool:
    """A long answer is not cut to be compared: the difference may be in the cut."""
    return clip(one.report.answer, opinions.PART_TOKENS) == one.report.answer


def role(team: Team, one: Candidate, other: Candidate) -> str | None:
    """A model that wrote neither answer if there is one, and else one that did not write both."""
    authors = (one.report.model, other.report.model)
    roles = [name for author in authors if team.uses("reviewer") and (name := opinions.role(team, author))]
    return min(roles, key=lambda name: team.models[name].model in authors, default=None)


def read(reply: str, least_confidence: float) -> bool | None:
    """None for anything but one sure verdict."""
    try:
        ruling = _Ruling.model_validate(find_json(reply))
    except ValueError:
        return None
    sure = ruling.confidence >= least_confidence and reply.count('"verdict"') == 1
    return {"same": True, "different": False}.get(ruling.verdict) if sure else None


def positions(candidates: Sequence[Candidate], rulings: Rulings) -> list[Position]:
    """The different answers, the best supported first. Among equals the earlier candidate leads."""
    every = []
    for one in candidates:
        backers = (one, *(other for other in candidates if other is not one and agree(one, other, rulings)))
        every.append(Position(backers, votes(backers)))
    kept: list[Position] = []
    for position in sorted(every, key=lambda one: (one.weight, one.lead.backing), reverse=True):
        if not any(position.lead in earlier.backers for earlier in kept):
            kept.append(position)
    return kept


def votes(backers: Sequence[Candidate]) -> int:
    """The most of them that are all independent of each other."""
    groups = (group for size in range(len(backers), 0, -1) for group in combinations(backers, size))
    return next(len(group) for group in groups if all(independent(*pair) for pair in combinations(group, 2)))
