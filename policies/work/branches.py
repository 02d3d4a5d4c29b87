"""Turns a step into branches, and says what is to become of them.

The step's own handoff stays in the plan, `forked`, and later steps name only it. Branches are never among their inputs.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from signoff.domain.contracts import Effect, Fork, Handoff
from signoff.domain.records import AT_WORK, HandoffStatus, Part
from signoff.policies.checks import stricter
from signoff.policies.review import agreement
from signoff.policies.review.agreement import Candidate, Position
from signoff.policies.review.opinions import rubric
from signoff.team.schema import Branches, Team, Worker


@dataclass(frozen=True)
class Choose:
    position: Position
    why: str


@dataclass(frozen=True)
class Start:
    """So many spare branches are needed. With none, those under way are waited for."""

    more: int


@dataclass(frozen=True)
class Refer:
    """A person has to choose."""

    why: str


@dataclass(frozen=True)
class GiveUp:
    """No branch has an answer."""


def wanted(team: Team, handoff: Handoff) -> Branches | None:
    declared = worker.branches if (worker := team.workers.get(handoff.worker)) else None
    if declared and team.uses("branches") and (declared.when == "always" or handoff.terrain.uncertain):
        return declared
    return None


def acts(worker: Worker, effects: Mapping[str, Effect]) -> bool:
    return worker.unsupervised_effects or any(effect != "read" for effect in effects.values())


def means(name: str, worker: Worker, effects: Mapping[str, Effect]) -> list[str]:
    """The workers that try the step. One with effects keeps out until there is something to act on."""
    return [*(() if acts(worker, effects) else (name,)), *(worker.branches.workers if worker.branches else ())]


def forked(step: Handoff, declared: Branches, *, acting: bool) -> Handoff:
    at_once = declared.at_once or max(declared.agree, 2)
    fork = Fork(agree=declared.agree, at_once=at_once, adopts=not acting and not step.terrain.consequential)
    return step.model_copy(update={"fork": fork})


def branch(own: Handoff, step: Handoff) -> Handoff:
    """`own` is what the branch's worker would get alone. An answer that may become the step's meets its checks too."""
    adopts = bool(step.fork and step.fork.adopts)
    added = [one for one in step.checks.answer if (adopts or isinstance(one, str)) and one not in own.checks.answer]
    review = own.checks.review | (step.checks.review if adopts else {})
    if adopts and "rubric" in review:
        review["rubric"] = rubric(*(one.checks.review.get("rubric", "") for one in (step, own)))
    review.pop("mode", None)  # nothing can be compared before its verdict
    terms = stricter(*((one.checks.answer, one.checks.terms) for one in (own, step)))
    checks = own.checks.model_copy(update={"answer": (*own.checks.answer, *added), "review": review, "terms": terms})
    changes = {"checks": checks, "checks_digest": checks.digest, "writes": (), "branch_of": step.id}
    return own.model_copy(update=changes)


def decide(
    fork: Fork, positions: Sequence[Position], statuses: Collection[HandoffStatus]
) -> Choose | Start | Refer | GiveUp:
    """`statuses` are those of all the step's branches."""
    votes = positions[0].votes if positions else 0
    level = len(positions) > 1 and positions[1].votes == votes
    tie = level and positions[1].weight == positions[0].weight
    if fork.agree == 1 and positions and (tie or not level):
        return Choose(positions[0], "it was the first to pass review")
    if votes >= fork.agree and not tie:
        why = f"{votes} independent branches agree" if votes > 1 else "it passed review"
        return Choose(positions[0], why + (", and its sources are better than the next answer's" if level else ""))
    at_work, spare = sum(status in AT_WORK for status in statuses), sum(status == "spare" for status in statuses)
    if at_work or spare or "held" in statuses:
        return Start(min(max(max(fork.agree - votes, 1) - at_work, 0), spare))
    if not positions:
        return GiveUp()
    return Refer("the branches tie" if tie else f"{fork.agree} independent branches must agree, and only {votes} did")


def within_reach(fork: Fork, candidates: Sequence[Candidate], statuses: Collection[HandoffStatus]) -> bool:
    """Whether enough branches could still agree. If not, a person chooses whatever a comparison finds."""
    to_come = sum(status in (*AT_WORK, "spare", "held") for status in statuses)
    return agreement.votes(candidates) + to_come >= fork.agree


def steps(parts: Sequence[Part]) -> list[Part]:
    """A run as its plans have it: no branches, and a step whose branches have not settled it is still to do."""
    hidden = {part.handoff.id for part in parts if part.handoff.branch_of}

    def plain(part: Part) -> Part:
        inputs = tuple(one for one in part.handoff.inputs if one not in hidden)
        progress = part.progress._replace(status="ready") if part.progress.status == "forked" else part.progress
        return part._replace(progress=progress, handoff=part.handoff.model_copy(update={"inputs": inputs}))

    return [plain(part) if part.handoff.fork else part for part in parts if not part.handoff.branch_of]
