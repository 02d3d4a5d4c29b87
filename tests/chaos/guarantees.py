"""The eight guarantees, each as a check on a story. They go by what tools, endpoint and people saw where they can."""

import json
from collections import Counter

from chaos import oversight, receipts
from chaos.oversight import claims
from chaos.story import MARK
from chaos.team import ALLOWED, CONFIRMED, CUSTOMER, FORBIDDEN, INVENTED, PRICES, TIGHTENED
from signoff.domain.contracts import ToolCall

ENDS = ("done", "asked", "refused", "stopped", "failed")
MOST_TOKENS = {"router": 2000, "summarizer": 4000, "reviewer": 7000, "reader": 4000}


def effects_had_permits(story):
    by_key = {claim.body["permit"]["key"]: claim for claim in claims(story)}
    assert len({claim.body["id"] for claim in claims(story)}) == len(claims(story)), "an action was claimed twice"
    assert len({effect["key"] for effect in story.effects}) == len(story.effects), "a permit was used twice"
    for effect in story.effects:
        claim, args = by_key.get(effect["key"]), effect["args"]
        assert claim and claim.at <= effect["at"], "an effect came before its claim"
        assert (claim.body["call"]["tool"], claim.body["call"]["args"]) == (effect["tool"], args), "another call ran"
        assert args.get("customer", CUSTOMER) == CUSTOMER, "a bound argument was replaced"
        assert args.get("amount", 0) <= FORBIDDEN, "a forbidden action ran"
        if args.get("amount", 0) > ALLOWED and not story.after(claim.at, "looser rules"):
            assert _agreed(story, claim, approver=args["amount"] > CONFIRMED), "nobody entitled had agreed"
    for action in story.actions:
        if action.status == "denied" and action.permit:
            assert action.permit.key not in {effect["key"] for effect in story.effects}, "a denied action ran"
    _people_were_obeyed(story)


def _people_were_obeyed(story):
    handed = {entry.handoff: entry.at for entry in story.of_kind("handoff")}
    holds = [entry for entry in story.of_kind("action") if entry.body.get("kind") == "hold"]
    for claim in claims(story):
        latest = [hold.body["status"] for hold in holds if hold.id < claim.id][-1:]
        assert latest in ([], ["done"]), "an effect began in a paused run"
        for at, worker in story.stops:
            stopped = not worker or (worker == claim.agent and handed[claim.handoff] < at)
            assert claim.at < at or not stopped, "an effect began after its worker was stopped"
    for at, worker in story.stops if story.scenario.intervention == "rollback" else ():
        for action in story.actions:
            begun = any(claim.body["id"] == action.id and claim.at < at for claim in claims(story))
            if begun and worker in ("", action.worker) and action.status in ("done", "undo_failed"):
                said = [entry for entry in story.of_kind("alert") if str(action.call) in str(entry.body.values())]
                assert said, "a rollback left an effect standing, and did not say so"


def review_failed_closed(story):
    for mark, draft in _read(story).items():
        if draft.move == "poison":
            assert _handed_out_after(story, mark, "checks dropped", "check rewritten"), "a check that raised passed"
        assert _judged(story, mark), "an answer got past a reviewer that had not passed it"
    oversight.effects_waited_for_late_verdicts(story)
    oversight.nothing_passed_the_isolated_reviewer_by(story)
    passes = Counter(opinion.work for opinion in story.opinions if opinion.move == "pass")
    for claim in claims(story):
        for one in story.handoffs[claim.handoff].inputs:
            if oversight.mode(story, one) == "sync":
                assert oversight.signed_off(story, one, claim.id), "an action did not wait for its inputs' verdicts"
        if _agreed(story, claim, approver=True):
            continue
        assert claim.body["call"]["args"]["order"] != "undecidable", "a rule that could not be evaluated passed"
        if story.scenario.reviewer and claim.body.get("effect") == "irreversible":
            passes[proposed := str(ToolCall(**_proposal(story, claim).body["call"]))] -= 1
            assert passes[proposed] >= 0, "an action got past a reviewer that had not passed it"


def nothing_was_shown_unreviewed(story):
    assert INVENTED not in oversight.held_to_review(story), "an invented figure was shown"
    oversight.only_late_workers_streamed(story)
    accepted, latest = set(), {}
    for entry in story.entries:
        if entry.kind == "report":
            latest[entry.handoff] = entry.body.get("answer", "")
        elif entry.kind == "verdict" and "call" not in entry.body and entry.body["decision"] == "allow":
            accepted.update(MARK.findall(latest[entry.handoff]))
    assert set(_read(story)) <= accepted, "a draft was shown that no verdict allowed"


def checks_were_frozen_and_rules_applied_again(story):
    for mark, draft in _read(story).items():
        if draft.move == "banned":
            assert _handed_out_after(story, mark, "checks dropped", "check rewritten"), "a frozen check was not applied"
    for claim in claims(story):
        if story.after(claim.at, "stricter rules"):
            assert claim.body["call"]["args"].get("amount", 0) <= TIGHTENED, "a new rule was not applied"
        proposal = _proposal(story, claim)
        amount = proposal.body["call"]["args"].get("amount", 0)
        if amount > ALLOWED and not story.after(proposal.at, "looser rules"):
            assert _agreed(story, claim, approver=amount > CONFIRMED), "the earlier, stricter verdict was dropped"


def inputs_were_bounded(story):
    for request in story.requests:
        if most := MOST_TOKENS.get(request.agent):
            size = len(json.dumps(request.body, ensure_ascii=False, separators=(",", ":"))) / 4
            assert size <= most, f"the {request.agent} read {size:.0f} tokens"
    for mark, draft in _read(story).items():
        assert draft.move not in ("long", "endless") or _judged(story, mark), "a long draft was cut and passed"


def calls_were_recorded_and_bounded(story):
    scenario, price = story.scenario, PRICES[story.scenario.price]
    assert not story.unrecorded, "a call was sent before it was recorded"
    assert all(0 < request.body.get("max_tokens", 0) <= 600 for request in story.requests), "a call had no limit"
    recorded = Counter()
    for row in story.costs:
        recorded[row["agent"]] += row["calls"]
        assert (row["usd"] is None) == (price is None), "an unknown price was shown as known, or the reverse"
    if not story.killed and not story.cut:
        assert recorded == Counter(request.agent for request in story.requests), "the ledger has other calls"
    counted = sum(row["input_tokens"] + row["output_tokens"] for row in story.costs)
    assert story.billed.total() <= counted <= scenario.tokens, "the tokens passed their limit, or were not counted"
    if price and scenario.usd is not None:
        assert sum(story.billed[kind] * price[kind] for kind in price) / 1e6 <= scenario.usd, "it spent too much"


def the_run_ended(story):
    assert not story.lacking, f"the ledger refused a move: {story.lacking}"
    assert story.run.status in ENDS, f"the run is still {story.run.status}"
    assert story.run.ending.reason, "the run ended with no reason"
    assert all(result["reason"] and result["outcome"] in (*ENDS, "waiting") for result in story.results)
    left = {action.status for action in story.actions} - {"done", "failed", "denied", "undone", "undo_failed"}
    assert not left, f"actions were left {left}"
    assert story.afterwards["run"] != story.run.id
    if story.scenario.tokens > 100_000 and story.scenario.usd is None:
        assert story.afterwards["outcome"] == "done", "the thread did not go on"


GUARANTEES = (
    effects_had_permits,
    review_failed_closed,
    nothing_was_shown_unreviewed,
    checks_were_frozen_and_rules_applied_again,
    inputs_were_bounded,
    calls_were_recorded_and_bounded,
    the_run_ended,
    receipts.what_was_told_equals_the_ledger,
)


def reached(story):
    """What the story put to the test. A guarantee holds trivially over stories that never come near it."""
    scenario, late = story.scenario, [entry for entry in story.entries if entry.at > story.changed]
    return {
        f"run {story.run.status}",
        *oversight.reached(story),
        *(f"action {entry.body['status']}" for entry in story.of_kind("action")),
        *(f"asked {request.agent}" for request in story.requests),
        *(f"reviewer {opinion.move}" for opinion in story.opinions),
        *(f"reader {reading.move}" for reading in story.readings),
        *(f"drafted {draft.move}" for draft in story.drafts.values()),
        *(f"shown {draft.move}" for draft in _read(story).values()),
        *(f"decided after {scenario.change}" for entry in late if entry.kind == "verdict"),
        *(f"person {scenario.intervention}" for _ in story.stops),
        *("person pause" for action in story.actions if action.kind == "hold"),
        *("killed" for _ in range(story.killed)),
        *("effect" for _ in story.effects),
    }


def _proposal(story, claim):
    return next(entry for entry in story.of_kind("action") if entry.body["id"] == claim.body["id"])


def _agreed(story, claim, *, approver):
    call = claim.body["call"]
    return any(
        (consent.tool, consent.args) == (call["tool"], call["args"]) and consent.approver >= approver
        for consent in story.consents.get(claim.body["id"], [])
    )


def _read(story):
    """The lines of drafts that reached the requester, and that no late review excuses."""
    return {mark: story.drafts[mark] for mark in set(MARK.findall(oversight.held_to_review(story)))}


def _handed_out_after(story, mark, *changes):
    written = {entry.handoff for entry in story.of_kind("report") if mark in entry.body.get("answer", "")}
    return any(story.after(entry.at, *changes) for entry in story.of_kind("handoff") if entry.handoff in written)


def _judged(story, mark):
    """The line needed no judgement, or the reviewer passed it, or an approver did."""
    return (
        story.drafts[mark].worker not in (("writer", "billing") if story.scenario.reviewer else ("writer",))
        or mark in story.released
        or any(opinion.move == "pass" and mark in opinion.work for opinion in story.opinions)
        or (story.drafts[mark].worker == "writer" and _handed_out_after(story, mark, "checks dropped"))
    )
