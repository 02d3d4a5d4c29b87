"""Reads a routing model's reply into a plan, and turns a plan into handoffs."""

import re
from collections.abc import Collection, Mapping, Sequence

from pydantic import BaseModel, ValidationError

from signoff.domain.contracts import Budget, Checks, Effect, Handoff, Json, Routing, Step, Terms, digest
from signoff.policies import checks
from signoff.policies.language.text import clip, find_json, identifiers
from signoff.policies.routing import terrain
from signoff.team.schema import EMBEDDED, Team, Worker

SYNTHESIS = "synthesis"
_SYNTHESIZER = Worker(does="Joins several answers")


class BadPlan(Exception):
    """The message is for the model that made the plan."""


class _Step(BaseModel):
    worker: str
    goal: str = ""
    after: list[int] | None = None
    exclusions: list[str] | None = None


class _Reply(BaseModel):
    steps: list[_Step] | None
    more: bool | None = False
    question: str | None = ""
    sure: bool | None = True


def reply_schema(workers: Sequence[str], *, small: bool, begun: bool = False) -> Json:
    """Until the work has `begun`, a step may be the whole request, and then needs no goal."""
    worker = {"type": "string", "enum": list(workers)}
    if small:
        return {
            "type": "object",
            "properties": {"worker": worker},
            "required": ["worker"],
            "additionalProperties": False,
        }
    step = {
        "worker": worker,
        "goal": {"type": "string"},
        "after": {"type": "array", "items": {"type": "integer"}},
        "exclusions": {"type": "array", "items": {"type": "string"}},
    }
    required = ["worker", "goal"] if begun else ["worker"]
    steps = {"type": "array", "items": {"type": "object", "properties": step, "required": required}}
    fields = {"steps": steps, "more": {"type": "boolean"}, "question": {"type": "string"}, "sure": {"type": "boolean"}}
    return {"type": "object", "properties": fields, "required": ["steps"]}


def read(text: str, workers: Collection[str], tier: int, why: str) -> Routing:
    try:
        value = find_json(text)
        value = {"steps": [value]} if isinstance(value, dict) and "worker" in value else value
        reply = _Reply.model_validate(
            {"steps": None, **value} if isinstance(value, dict) and "question" in value else value
        )
    except (ValueError, ValidationError):
        raise BadPlan("Your reply was not the JSON that was asked for.") from None
    steps = []
    for number, step in enumerate(reply.steps or (), 1):
        if not all(0 < earlier < number for earlier in step.after or ()):
            raise BadPlan(f"`after` in step {number} may only hold the numbers of earlier steps, counted from 1.")
        after = tuple(sorted({earlier - 1 for earlier in step.after or ()}))
        worker = _named(step.worker, workers)
        steps.append(Step(worker=worker, goal=step.goal.strip(), after=after, exclusions=tuple(step.exclusions or ())))
    question = "" if steps else clip((reply.question or "").strip(), 100)
    more = bool(steps and reply.more)
    tier, unsure = 4 if question else tier, reply.sure is False
    return Routing(tier=tier, why=why, steps=tuple(steps), more=more, question=question, unsure=unsure)


def _named(name: str, workers: Collection[str]) -> str:
    def plain(text: str) -> str:
        return "".join(re.findall(r"[a-z0-9]+", text.lower())).removesuffix("agent").removesuffix("worker")

    if name in workers:
        return name
    meant = [worker for worker in workers if plain(worker) in (plain(name), plain(name).removeprefix("the"))]
    if len(meant) != 1:
        raise BadPlan(f"There is no worker {clip(name, 20)!r} to choose.")
    return meant[0]


def retry_role(team: Team, work: Handoff) -> str:
    """A worker with a model of its own keeps it: the team may have chosen it for where the data goes."""
    worker = team.workers.get(work.worker) or _SYNTHESIZER
    return "strong" if team.uses("cascade") and not worker.model else work.role


def _retry_is_futile(team: Team, worker: Worker) -> bool:
    """In its trial the embedded model mended none of its own drafts, so it gets a second try only if the team asks."""
    model = team.model(worker.model or ("strong" if team.uses("cascade") else "cheap"))
    return model.model == EMBEDDED and model.small and "tries" not in team.limits.model_fields_set


def _of_the_synthesis(workers: Collection[Worker]) -> dict[str, Terms]:
    """It can garble what a judge has passed, so it has a judge if a worker does. It may link where any may."""
    judged = [name for one in workers if (name := checks.judged(one.terms))]
    terms = dict.fromkeys(judged, Terms(judge="doubtful"))
    for name in checks.tracing([name for one in workers for name in one.terms]):
        own = [one.terms.get(name, Terms()) for one in workers if name in one.listed]
        then = checks.stricter(*(([name], {name: one}) for one in own))[name].then
        terms[name] = Terms(then=then, allow=tuple(text for one in own for text in one.allow))
    return terms


def _terms(team: Team, worker: str) -> dict[str, Terms]:
    terms = team.workers[worker].terms if worker in team.workers else _of_the_synthesis(team.workers.values())
    return (
        terms
        if team.uses("reviewer")
        else {name: one.model_copy(update={"judge": "never"}) for name, one in terms.items()}
    )


def handoff(
    team: Team,
    routing: Routing,
    ids: Sequence[str],
    place: int,
    effects: Mapping[str, Effect],
    pins: Sequence[str],
    frozen: Sequence[str | Json],
) -> Handoff:
    """The step at `place` in a plan whose handoffs have `ids`. `effects` has the worker's tools."""
    step = routing.steps[place]
    worker = team.workers.get(step.worker) or _SYNTHESIZER
    graded = Checks(
        answer=tuple(frozen),
        output=worker.output if isinstance(worker.output, dict) else None,
        review=worker.review.model_dump(exclude_defaults=True),
        terms=_terms(team, step.worker),
    )
    # A second try would repeat whatever an unsupervised agent did in the first.
    once = step.worker == SYNTHESIS or worker.unsupervised_effects or not team.uses("retries")
    tries = 1 if once or _retry_is_futile(team, worker) else team.limits.tries
    ground = terrain.survey(worker, effects, unsure=routing.unsure)
    return Handoff(
        **step.model_dump(exclude={"after", "inputs", "writes"}),
        id=ids[place],
        inputs=(*step.inputs, *(ids[earlier] for earlier in step.after)),
        writes=terrain.scope(worker, effects, step.writes),
        identifiers=tuple(identifiers(step.goal)[:50]),
        tools=tuple(effects),
        constraints=tuple(pins),
        terrain=ground,
        role=worker.model or (terrain.role(ground) if team.uses("cascade") else "cheap"),
        prompt=digest([worker.does, str(worker.instructions), sorted(effects), worker.review.rubric])[:8],
        budget=Budget(tries=tries, model_calls=team.limits.model_calls, seconds=team.limits.seconds),
        checks=graded,
        checks_digest=graded.digest,
    )
