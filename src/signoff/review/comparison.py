"""Asks the reviewer model whether two branches' answers say the same. The ledger keeps each ruling."""

import threading
from dataclasses import dataclass
from weakref import WeakValueDictionary

from signoff.domain.contracts import Handoff, Json
from signoff.domain.errors import Halted, ModelError
from signoff.models.gateway import Speaker
from signoff.policies.language.text import clip
from signoff.policies.review import agreement
from signoff.policies.review.agreement import Candidate
from signoff.prompts import render
from signoff.review.reviewer import quoting
from signoff.runs.node import NodeRuntime
from signoff.team.schema import Review

_turns: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
_turns_lock = threading.Lock()


@dataclass(frozen=True)
class Comparison:
    step: Handoff
    pair: tuple[Candidate, Candidate]
    role: str


def turn(run: str) -> threading.Lock:
    """Branches that end together would each pay for the same comparison."""
    with _turns_lock:
        return _turns.setdefault(run, threading.Lock())


def rulings(node: NodeRuntime, step: Handoff) -> agreement.Rulings:
    """If two processes asked, the first ruling stands."""
    entries = reversed(node.services.ledger.entries.of_run(node.run.id, "review"))
    return {one.body["pair"]: one.body["same"] for one in entries if one.handoff == step.id and "pair" in one.body}


def ask(node: NodeRuntime, comparison: Comparison) -> None:
    """Not inside a transaction. A failure is recorded too, so that the step goes on without a ruling."""
    services, run, step, pair = node.services, node.run, comparison.step, comparison.pair
    quoted = {
        "request": clip(run.request, 400),
        "task": "" if step.goal == run.request else clip(step.goal, 200),
        "answers": [one.report.answer for one in pair],
    }
    speaker, prompt = Speaker(run, "reviewer"), quoting(render("comparison"), quoted, agreement.SCHEMA)
    body: Json = {"pair": agreement.key(*pair), "prompt": "\n\n".join(one.text for one in prompt.messages), "reply": ""}
    node.say("reviewer", f"comparing {pair[0].worker} and {pair[1].worker}")
    try:
        # On the run's account: the ledger refuses calls for a step while it is `forked`.
        body["reply"] = services.gateway.call(speaker, comparison.role, prompt, judging=pair[0].report.model).text
    except (ModelError, Halted) as error:
        body["error"] = str(error)
    body["same"] = agreement.read(body["reply"], Review(**step.checks.review).confidence)
    with services.ledger.atomic(run.id):
        if services.ledger.runs.running(run.id):
            services.ledger.entries.add(run.id, "review", "reviewer", body, step.id)
