"""The router's decisions that need no model."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from signoff.domain.contracts import Routing, Step, Task
from signoff.domain.records import Part
from signoff.policies.language.text import tokens, words
from signoff.policies.routing import flows
from signoff.policies.routing.parts import clauses, leans
from signoff.policies.routing.plans import SYNTHESIS
from signoff.prompts.phrases import Phrases
from signoff.team.schema import Route, Team, Worker

_COURTESY = re.compile(
    r"(?:\W*(?:hello|hi|hey|there|good (?:morning|afternoon|evening)|thanks?|thank you|a lot|(?:so|very) much|cheers"
    r"|ok|okay|great|bye|goodbye)\b){1,5}\W*",
    re.IGNORECASE,
)
_FOLLOW_UP = re.compile(r"\W*(?:and|(?:what|how) about|same for|also for|now for|why)\b(?:\W+\w+){0,6}\W*", re.I)
_CAVEAT = re.compile(
    r"\b(?:never|always|from now on|going forward|in (?:the )?future|at all times|under no circumstances"
    r"|whatever (?:you do|happens)|must(?: not|n['\u2019]t)?|make sure|remember (?:that|to)|keep in mind)\b"
    r"|(?:^|[,;:-] |\b(?:please|and|but|also|oh) )(?:do not|don['\u2019]t|only|avoid|stop|no)\s+\w",
    re.IGNORECASE,
)
LEAST = 10
"""The fewest tokens that say what a worker does."""


def to(team: Team, name: str, request: str, why: str, tier: int = 0) -> Routing:
    """The whole request to one worker, or to a flow."""
    if flow := team.flows.get(name):
        return flows.stage(name, flow, request, ()) or Routing(tier=0, why="the flow has nothing to do")
    return Routing(tier=tier, why=why, steps=(Step(worker=name, goal=request),))


def which(say: Phrases, choices: Iterable[str], why: str) -> Routing:
    return Routing(tier=4, why=why, question="\n".join([say("which"), *(f"- {one}" for one in choices)]))


def reply_to(asker: Part, earlier: Sequence[Part], request: str) -> Routing:
    """The worker that asked gets the reply, and the steps that were waiting for it are taken up again."""
    planned = asker.progress.status == "asked"
    places, accepted = (
        {asker.handoff.id: 0},
        {part.handoff.id for part in earlier if part.progress.broadly == "accepted"},
    )
    steps = [_again(asker, goal=request) if planned else Step(worker=asker.handoff.worker, goal=request)]
    for part in earlier if planned else ():
        needs = part.handoff.inputs
        if part.progress.status == "ready" and all(need in places or need in accepted for need in needs):
            places[part.handoff.id] = len(steps)
            after = tuple(places[need] for need in needs if need in places)
            steps.append(_again(part, after=after, inputs=tuple(need for need in needs if need in accepted)))
    why = f"{asker.handoff.worker} had asked the user something"
    return Routing(tier=0, why=why, steps=tuple(steps), continues=asker.run if planned else "")


def _again(part: Part, **changes: object) -> Step:
    return Step.model_validate(part.handoff.model_dump(include=set(Task.model_fields)) | changes)


def matching(team: Team, request: str, declined: Collection[str] = ()) -> Route | None:
    return next((route for route in team.routes if route.to not in declined and route.matches(request)), None)


def swallows(team: Team, route: Route, request: str, guess: Callable[[str], str | None]) -> bool:
    """The route matches one part of a request whose other parts may be for other workers."""
    if len(team.workers) == 1 or route.to in team.flows or len(request) > 400:
        return False
    pieces = [piece for piece in clauses(request) if not leans(piece) and not _caveat(piece) and not courtesy(piece)]
    routes = [matching(team, piece) for piece in pieces]
    if len(pieces) < 2 or route not in routes:
        return False
    return any((found.to if found else guess(piece)) != route.to for piece, found in zip(pieces, routes, strict=True))


def _caveat(clause: str) -> bool:
    """Like "Never email me", it is no work for another worker. One that this misses costs a call to the router."""
    return not clause.endswith("?") and _CAVEAT.search(clause) is not None


def courtesy(request: str) -> bool:
    return len(request) < 80 and _COURTESY.fullmatch(request) is not None


def follows_up(request: str) -> bool:
    """Like "and for March?", it means nothing without the turn before."""
    return len(request) < 80 and _FOLLOW_UP.fullmatch(request) is not None


def bare_value(request: str) -> bool:
    """Like "1042" or "It is W-49", it can only be the reply to something."""
    values = [bool(re.search(r"\d|\w@\w", word)) for word in request[:80].split()]
    return len(request) < 80 and any(values) and values.count(False) <= 2


def verbatim(routing: Routing, request: str) -> Routing:
    """A worker that gets the whole request gets the user's own words, not a model's paraphrase."""
    whole = len(routing.steps) == 1 and not routing.more
    steps = tuple(
        step.model_copy(update={"goal": request}) if whole or not step.goal else step for step in routing.steps
    )
    return routing.model_copy(update={"steps": steps})


def repeats(step: Step, parts: Sequence[Part]) -> bool:
    return any(
        part.handoff.worker == step.worker and part.answer and words(part.handoff.goal) == words(step.goal)
        for part in parts
    )


def says_the_same(part: Part, before: Part) -> bool:
    """Sent back to the same worker, the router got much the same answer, with no new figure in it."""
    if part.progress.plan == before.progress.plan or part.handoff.step:
        return False
    new, old = words(part.answer), words(before.answer)
    return len(new & old) >= 0.8 * len(new | old) and all(word.isalpha() for word in new - old)


def contributions(parts: Sequence[Part]) -> list[Part]:
    """The accepted answers that are meant for the user, each once."""
    kept: list[Part] = []
    latest: dict[str, Part] = {}
    for part in parts:
        worker = part.handoff.worker
        for_the_user = worker != SYNTHESIS and (part.handoff.final or part.progress.status == "asked")
        if part.answer and for_the_user and not (worker in latest and says_the_same(part, latest[worker])):
            kept.append(part)
            latest[worker] = part
    return kept


def stalled(parts: Sequence[Part]) -> bool:
    """The last handoff added nothing: it echoes its worker, or is its third in a row with no new figure."""
    *earlier, last = parts
    same = [part for part in earlier if part.handoff.worker == last.handoff.worker and part.answer]
    if not same or not last.answer:
        return False
    known = {word for part in same[-2:] for word in words(part.answer)}
    circling = len(same) > 1 and same[-2:] == earlier[-2:] and all(map(str.isalpha, words(last.answer) - known))
    return circling or says_the_same(last, same[-1])


def synthesis(parts: Sequence[Part], request: str) -> Routing | None:
    """One more handoff, where several workers, or several rounds of one, have answered in prose."""
    given = contributions(parts)
    if len({(part.handoff.worker, part.progress.plan) for part in given}) < 2:
        return None
    if any(part.handoff.checks.output or "\n|" in part.answer for part in given):
        return None  # data and tables go to the user as they are
    step = Step(worker=SYNTHESIS, goal=request, inputs=tuple(part.handoff.id for part in given))
    return Routing(tier=0, why="several workers contributed", steps=(step,))


def shortlist(workers: Mapping[str, Worker], wanted: str, budget: int) -> list[str]:
    """Whom a routing model is shown: all if they fit, else those that share the rarest words with `wanted`."""
    # A name is sent twice: in the list and in the reply's schema.
    cost = {name: tokens(name) * 2 + 3 + LEAST for name in workers}
    if sum(cost.values()) <= budget:
        return list(workers)
    asked = words(wanted)
    shared = {name: words(" ".join([name, one.does, *one.examples[:50]])) & asked for name, one in workers.items()}
    spread = Counter(word for found in shared.values() for word in found)
    kept = set[str]()
    for name in sorted(workers, key=lambda name: -sum(1 / spread[word] for word in shared[name])):
        if (budget := budget - cost[name]) < 0 and kept:
            break
        kept.add(name)
    return [name for name in workers if name in kept]
