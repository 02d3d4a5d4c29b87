"""Tiers 2 to 4: a model routes from a brief whose size does not depend on the length of the thread or of the run."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache

from signoff.domain.contracts import Message, Routing
from signoff.domain.errors import ModelError
from signoff.domain.records import Part
from signoff.models.dialects import Prompt, Unusable
from signoff.models.gateway import Speaker
from signoff.policies.language.text import clip, excerpt, tokens
from signoff.policies.routing import decisions, plans, terrain
from signoff.prompts import render
from signoff.runs.node import NodeRuntime
from signoff.work import memory

# Tokens for each part of the brief. With the fixed text and the schema, a routing call stays under 2,000.
WORKERS, EARLIER, REQUEST, DONE = 450, 200, 350, 350


@dataclass(frozen=True)
class Question:
    why: str
    parts: Sequence[Part] = ()
    """The run's handoffs so far, but for the first `earlier` ones."""
    earlier: int = 0
    declined: Collection[str] = ()
    note: str = ""
    expected: str = ""
    """The classifier's guess, where it has a fair one."""
    strong: bool = False


def consult(node: NodeRuntime, question: Question) -> Routing:
    """The cheap model, once more if its plan is invalid, and then the strong one."""
    services, team = node.services, node.services.team
    workers = [name for name in team.workers if name not in question.declined]
    stronger = team.model("strong") != team.model("cheap")
    roles = ["strong"] * 2 if question.strong else ["cheap", "cheap", *(["strong"] if stronger else [])]
    why, doubted, fault = question.why, None, None
    for role in roles:
        if doubted and role == "cheap":
            continue
        try:
            prompt = _prompt(node, role, workers, question, str(fault or question.note))
            reply = services.gateway.call(Speaker(node.run, "router"), role, prompt)
            planned = plans.read(reply.text, workers, 3 if role == "strong" else 2, why)
        except (plans.BadPlan, Unusable) as error:
            fault = error
            continue
        if not team.uses("planner") and len(planned.steps) > 1:
            planned = planned.model_copy(update={"steps": planned.steps[:1], "more": True})
        # A missing intent is for the user to give. No bigger model knows it.
        if role == "strong" or not stronger or planned.question or not (doubt := _doubt(node, planned, question)):
            return planned.model_copy(update={"unsure": True}) if doubted else planned
        doubted, why = planned.model_copy(update={"unsure": True}), doubt
    if doubted or question.parts:
        return doubted or Routing(tier=3, why="no model gave a plan")
    if isinstance(fault, ModelError):
        raise fault
    return decisions.which(node.phrases, (team.workers[name].does for name in workers), "no model gave a plan")


def _doubt(node: NodeRuntime, planned: Routing, question: Question) -> str:
    if planned.unsure:
        return "the cheap model was unsure"
    chosen = {step.worker for step in planned.steps}
    if question.expected and question.expected not in chosen:
        for name in chosen:
            if terrain.survey(node.services.team.workers[name], node.services.effects(name), unsure=True).consequential:
                return "the work is consequential, and the classifier disagrees"
    return ""


def _prompt(node: NodeRuntime, role: str, workers: Sequence[str], question: Question, note: str) -> Prompt:
    """The system message is the same for every request, so that providers can cache it."""
    team = node.services.team
    small = team.model(role).small
    wanted = f"{clip(node.run.request, REQUEST)} {question.note}"
    workers = decisions.shortlist({name: team.workers[name] for name in workers}, wanted, WORKERS)
    share = max((WORKERS - sum(tokens(name) * 2 + 3 for name in workers)) // len(workers), 4)
    listed = [(name, clip(team.workers[name].does, share)) for name in workers]
    system = render("router_small" if small else "router", workers=listed, plans=team.uses("planner"))
    earlier = memory.log(node.services, node.run).told(EARLIER // 2 if small else EARLIER)
    request = clip(node.run.request, REQUEST)
    brief = render(
        "router_brief",
        earlier=earlier,
        request=request,
        done=_done(question.parts, question.earlier),
        note=clip(note, 60),
        language="" if small else node.phrases.foreign,
    )
    messages = [Message(role="system", text=system), Message(role="user", text=brief)]
    return Prompt(messages, schema=plans.reply_schema(workers, small=small, begun=bool(question.parts)))


@lru_cache(maxsize=64)
def _gist(report: str) -> str:
    """The most that the brief shows of one report. Kept, because each of the next hops shows it again."""
    return excerpt(report, DONE // 4)


def _done(parts: Sequence[Part], earlier: int) -> str:
    """The latest handoffs, the newest in most detail, and then those that have not begun."""
    lines, left = [], DONE - 10
    numbered = sorted(
        enumerate(parts, earlier + 1), key=lambda one: (one[1].progress.status != "ready", one[0]), reverse=True
    )
    for number, part in numbered[:20]:
        said = " ".join(filter(None, (part.progress.reason, (part.report and part.report.summary) or part.answer)))
        what = f"{number}. {part.handoff.worker} ({clip(part.handoff.goal, 15)}) {part.progress.broadly}: "
        line = what + excerpt(_gist(said), max(left // 4, 15)).replace("[...] [...]", "[...]")
        if (left := left - tokens(line) - 1) < 0:
            break
        lines.append((number, line))
    others = [f"({unshown} other steps)"] if (unshown := earlier + len(parts) - len(lines)) else []
    return clip("\n".join([*others, *(line for _, line in sorted(lines))]), DONE)
