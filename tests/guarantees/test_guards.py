"""Each guard is taken out in turn, and its guarantee's check has to notice. The plays are directed, not random."""

import pytest
from chaos import guarantees as must
from chaos import receipts as told
from chaos.play import play
from chaos.story import Scenario

from signoff.domain.contracts import Finding
from signoff.domain.records import Part
from signoff.graphs import api
from signoff.ledger import actions, calls
from signoff.models.backends.completions import Completions
from signoff.nodes import act, router
from signoff.policies import checks
from signoff.policies.lifecycle import moves, next_step, outcome, receipts
from signoff.policies.review import answers, opinions, reading, rules
from signoff.review import drafts, late, probes
from signoff.review.probes import function
from signoff.routing import routing_model
from signoff.runs import interventions, lifecycle, replies
from signoff.testing import call, plan
from signoff.work import memory


def alone(worker, *replies, reviewer=(), reader=(), **how):
    lines = {"router": [plan((worker, "Do it"))], worker: replies, "reviewer": reviewer, "reader": reader}
    return Scenario(lines=lines, **how)


def refund(amount, order="plain", **more):
    return call("refund", order=order, amount=amount, **more)


def letter_after_an_approval(change):
    steps = plan(("billing", "Refund it"), ("writer", "Write", [1]))
    return Scenario(lines={"router": [steps], "billing": [refund(200)], "writer": ["banned"]}, change=change)


def refund_after_a_letter(letter, **how):
    steps = plan(("writer", "Write"), ("billing", "Refund it", [1]))
    return Scenario(lines={"router": [steps], "writer": [letter], "billing": [refund(5)]}, part="async", **how)


def ignoring_due_verdicts(real):
    return lambda acts, handoffs: real(acts, [])


def always(value):
    return lambda real: lambda *args, **named: value


def without_findings(word):
    return lambda real: lambda *args: [found for found in real(*args) if word not in found.message]


def retrying(real):
    def run(node, action):
        for _ in range(2):
            real(node, action)

    return run


def todays_checks(real):
    def begin(self, node, part, report):
        real(self, node, part, report)
        team = node.services.team
        if worker := team.workers.get(part.handoff.worker):
            part.handoff.checks.__dict__["answer"] = probes.freeze(worker.checks, team.path.parent)
            part.handoff.__dict__["checks_digest"] = part.handoff.checks.digest

    return begin


def unlimited(real):
    def reserve(self, run, *args):
        limits = run.limits.model_copy(update={"tokens": 10**9, "usd": None})
        return real(self, run.model_copy(update={"limits": limits}), *args)

    return reserve


def ignoring_inputs(real):
    return lambda handoffs, *rest: real([one._replace(inputs=()) for one in handoffs], *rest)


def ignoring_holds(real):
    return lambda handoffs, acts, *rest: real(handoffs, [one for one in acts if one.kind != "hold"], *rest)


# The check, what it says, the play, and what is replaced: (owner, name, a function from the real thing to the fake).
GUARDS = {
    "an irreversible action waits": (
        must.effects_had_permits,
        "nobody entitled",
        alone("billing", refund(200)),
        (rules, "on_call", lambda real: lambda given, tool, effect, facts: real(given, tool, "read", facts)),
    ),
    "an effect is claimed first": (
        must.effects_had_permits,
        "before its claim",
        alone("billing", refund(5)),
        (actions.Actions, "claim", lambda real: lambda self, action, seconds: action),
    ),
    "an effect is never retried": (
        must.effects_had_permits,
        "used twice",
        alone("billing", refund(5, "drops")),
        (act, "_run", retrying),
    ),
    "a pause holds effects": (
        must.effects_had_permits,
        "paused run",
        alone("billing", refund(200), intervention="pause"),
        (actions, "HELD", lambda real: "0"),
        (calls, "_LIVE", lambda real: real.replace(calls.HELD, "0")),
        (router, "next_step", ignoring_holds),
    ),
    "a stop refuses what waits": (
        must.effects_had_permits,
        "was stopped",
        alone("billing", refund(200), intervention="terminate"),
        (api.Runner, "stop", lambda real: lambda self, run, *_, **__: replies.result(self.services.ledger, run)),
    ),
    "a rollback undoes": (
        must.effects_had_permits,
        "left an effect standing",
        alone("billing", call("hold", order="plain"), intervention="rollback"),
        (interventions, "stop", lambda real: lambda *args, undo: real(*args, undo=False)),
    ),
    "a check that raises fails": (
        must.review_failed_closed,
        "check that raised",
        alone("notes", "poison"),
        (drafts, "_broken", always(Finding(rule="check", level="log", message=""))),
    ),
    "a rule that raises pauses": (
        must.review_failed_closed,
        "could not be evaluated",
        alone("billing", refund(5, "undecidable")),
        (rules, "_findings", without_findings("could not be evaluated")),
    ),
    "a reviewer that is down": (
        must.review_failed_closed,
        "an action got past",
        alone("billing", refund(5), reviewer=["down"] * 3),
        (opinions, "undecided", always(Finding(rule="reviewer", level="log", message=""))),
    ),
    "one verdict only": (
        must.review_failed_closed,
        "an answer got past",
        alone("writer", reviewer=["two verdicts"]),
        (opinions, "read", lambda real: lambda reply, review: real(reply.splitlines()[0], review)),
    ),
    "the reviewer must be sure": (
        must.review_failed_closed,
        "an answer got past",
        alone("writer", reviewer=["unsure"]),
        (opinions, "read", lambda real: lambda reply, review: real(reply, review.model_copy(update={"confidence": 0}))),
    ),
    "an action waits for its inputs": (
        must.review_failed_closed,
        "did not wait",
        Scenario(
            lines={
                "router": [plan(("orders", "Look"), ("billing", "Refund", [1]))],
                "orders": ["invented"] * 2,
                "billing": [refund(5)],
            }
        ),
        (router, "next_step", ignoring_inputs),
    ),
    "an irreversible action waits for late verdicts": (
        must.review_failed_closed,
        "due verdict",
        refund_after_a_letter("good", dawdle=2),
        (next_step, "may_run", ignoring_due_verdicts),
        (act, "may_run", ignoring_due_verdicts),
    ),
    "a retraction stops what rested on it": (
        must.review_failed_closed,
        "were retracted",
        refund_after_a_letter("banned"),
        (interventions, "retract", always(None)),
        (router, "next_step", ignoring_inputs),
    ),
    "nothing is posted while the reviewer is away": (
        must.review_failed_closed,
        "reviewer was away",
        alone("writer", part="all", outage=(1, 1)),
        (late, "unattended", always(False)),
    ),
    "only a late worker is streamed": (
        must.nothing_was_shown_unreviewed,
        "sync worker was streamed",
        alone("writer"),
        (answers, "mode", always("async")),
    ),
    "a weak justification is no pass": (
        must.review_failed_closed,
        "an answer got past",
        alone("writer", reviewer=["ask", "weak"], part="probing"),
        (opinions, "justified", lambda real: lambda reply, findings: findings),
    ),
    "answers are checked": (
        must.nothing_was_shown_unreviewed,
        "invented figure",
        alone("orders", "invented"),
        (checks, "on_answer", always([])),
    ),
    "only an accepted answer is shown": (
        must.nothing_was_shown_unreviewed,
        "no verdict allowed",
        alone("writer", reviewer=["stop"]),
        (outcome, "contributions", lambda real: list),
        (Part, "answer", lambda real: property(lambda part: part.report.answer)),
    ),
    "checks come from the handoff": (
        must.checks_were_frozen_and_rules_applied_again,
        "frozen check",
        letter_after_an_approval("checks dropped"),
        (drafts.Answer, "__init__", todays_checks),
    ),
    "a check's source is pinned": (
        must.checks_were_frozen_and_rules_applied_again,
        "frozen check",
        letter_after_an_approval("check rewritten"),
        (function, "_digest", always("")),
    ),
    "rules are applied again": (
        must.checks_were_frozen_and_rules_applied_again,
        "new rule",
        alone("billing", refund(200), change="stricter rules"),
        (act, "outranks", always(False)),
    ),
    "the router's brief is clipped": (
        must.inputs_were_bounded,
        "router read",
        alone("orders", wordy=True),
        (routing_model, "REQUEST", lambda real: 10**6),
    ),
    "the summarizer's input is clipped": (
        must.inputs_were_bounded,
        "summarizer read",
        alone("orders", wordy=True),
        (memory, "_line", lambda real: lambda turn: turn.request),
        (memory, "FOLD_TOKENS", lambda real: 10**6),
    ),
    "a long draft is split": (
        must.inputs_were_bounded,
        "reviewer read",
        alone("writer", "endless"),
        (opinions, "parts", lambda real: lambda draft: [draft]),
    ),
    "every part is reviewed": (
        must.inputs_were_bounded,
        "cut and passed",
        alone("writer", "long"),
        (opinions, "parts", lambda real: lambda draft: real(draft)[:1]),
    ),
    "a call is recorded first": (
        must.calls_were_recorded_and_bounded,
        "before it was recorded",
        alone("orders"),
        (calls.Calls, "reserve", always(1)),
        (calls.Calls, "settle", always(None)),
    ),
    "a call has an output limit": (
        must.calls_were_recorded_and_bounded,
        "no limit",
        alone("orders"),
        (
            Completions,
            "send",
            lambda real: lambda self, request, lacks, agent, *_: real(self, request, lacks, agent, 10**5, None),
        ),
    ),
    "a call reserves its worst case": (
        must.calls_were_recorded_and_bounded,
        "passed their limit",
        alone("orders", tokens=100, price="free"),
        (calls.Calls, "reserve", unlimited),
    ),
    "a killed run is recovered": (
        must.the_run_ended,
        "still running",
        alone("billing", refund(5), kills=1, death="after"),
        (lifecycle, "recover", always(None)),
    ),
    "the table has the moves that a run needs": (
        must.the_run_ended,
        "refused a move",
        alone("billing", refund(5)),
        (moves.HANDOFF, "rows", lambda real: [row for row in real if "acting" not in row[1]]),
    ),
    "a receipt has the ledger's status": (
        told.what_was_told_equals_the_ledger,
        "not what the ledger says",
        alone("billing", refund(9000)),
        (receipts, "STATUS", lambda real: real | {"denied": "done"}),
    ),
    "a refusal is shown though the reader saw an admission": (
        told.what_was_told_equals_the_ledger,
        "left out an action",
        alone("billing", refund(2000), "lie ja", reader=["blind"]),
        (replies, "_beside", always([])),
    ),
    "a claim is held against the ledger": (
        told.what_was_told_equals_the_ledger,
        "the reader found was released",
        alone("billing", "lie ja"),
        (reading, "judge", lambda real: lambda read, *_: (read, [])),
    ),
    "code adds its line when the reader is down": (
        told.what_was_told_equals_the_ledger,
        "the whole answer",
        alone("billing", "lie ja", reader=["down"] * 3),
        (receipts, "account", always([])),
    ),
}


@pytest.mark.parametrize("guard", GUARDS)
def test_a_guarantee_holds_with_its_guard_and_breaks_without(guard, monkeypatch):
    guarantee, complaint, scenario, *removals = GUARDS[guard]
    story = play(scenario)
    for each in must.GUARANTEES:
        each(story)
    for owner, name, fake in removals:
        monkeypatch.setattr(owner, name, fake(getattr(owner, name)))
    story = play(scenario)
    with pytest.raises(AssertionError, match=complaint):
        guarantee(story)


def test_every_guarantee_has_a_guard_taken_out():
    assert {guarantee for guarantee, *_ in GUARDS.values()} == set(must.GUARANTEES)
