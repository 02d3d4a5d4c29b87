"""Gives every report its verdict, cheapest judge first. It fails closed: an error here lets nothing through."""

import contextvars
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from signoff.domain.contracts import Report
from signoff.domain.records import OPEN, HandoffStatus, Part
from signoff.policies.review import rules
from signoff.policies.routing.plans import SYNTHESIS
from signoff.review import late, proposals
from signoff.review.drafts import Answer
from signoff.review.evidence import Evidence
from signoff.runs.node import NodeRuntime
from signoff.work import branches

OTHERS = 6
"""How many of the run's latest answers a new one is held against."""
_UNANSWERED: dict[str, HandoffStatus] = {
    "not_mine": "declined",
    "failed": "failed",
    "halted": "stopped",
    "paused": "ready",
}


def review(node: NodeRuntime) -> None:
    ledger = node.services.ledger
    due = ledger.handoffs.for_review(node.run.id)
    if held := [part for part in due if part.progress.status == "held"]:
        _hear_people(node, held)
        due = ledger.handoffs.for_review(node.run.id)
    passed = ledger.handoffs.answers(node.run.id, OTHERS) if len(node.services.team.workers) > 1 else []
    slow: list[Callable[[], None]] = []
    for part in (part for part in due if part.progress.status == "reported"):
        report, worker = part.report or Report(status="failed", answer="The report is missing."), part.handoff.worker
        if report.status == "proposed":
            slow.append(partial(proposals.review, node, part, report))
        elif report.status in _UNANSWERED:
            _unanswered(node, part, report)
        elif part.handoff.branch_of:
            slow.append(partial(_branch, node, part, report))
        else:
            others = tuple(other for other in passed if worker not in (other[0], SYNTHESIS))
            if late.post(node, part, report, others):
                passed.append((worker, report.answer))
                continue
            answer = Answer(node, part, report)
            answer.check(others)
            if report.status == "done" and not rules.strictest(answer.findings):
                passed.append((worker, report.answer))
            slow.append(answer.settle)
    if len(slow) == 1:
        return slow[0]()
    # Probes and the reviewer model take time, and the reports do not depend on each other.
    with ThreadPoolExecutor(16) as pool:
        for job in [pool.submit(contextvars.copy_context().run, work) for work in slow]:
            job.result()
    return None


def review_branch(node: NodeRuntime, handoff: str) -> None:
    """A branch's answer is reviewed as it comes in. After the round, there would be no slower branch left to stop."""
    part = node.services.ledger.handoffs.part(handoff)
    reported = part.run == node.run.id and part.handoff.branch_of and part.progress.status == "reported"
    if reported and part.report and part.report.status == "done":
        _branch(node, part, part.report)
        branches.compare(node)


def _branch(node: NodeRuntime, part: Part, report: Report) -> None:
    services, answer = node.services, Answer(node, part, report)
    step = services.ledger.handoffs.part(part.handoff.branch_of).handoff
    adopts = bool(step.fork and step.fork.adopts)
    # Unless it goes to a person, a conflict is a notice, which would quote to the requester an answer that may lose.
    compared = adopts and services.team.escalate.disagreement
    passed = services.ledger.handoffs.answers(part.run, OTHERS) if compared else ()
    answer.check(tuple(other for other in passed if other[0] not in (step.worker, SYNTHESIS)))
    if adopts and report.status != "progress":
        # It may go out in the name of the step's worker, so the rules about that worker hold too.
        named = Evidence(services, node.run, part.handoff.model_copy(update={"worker": step.worker}))
        found = rules.on_answer(answer.in_force.rules, named.about(answer.report))
        answer.findings += [finding for finding in found if finding not in answer.findings]
    answer.settle()


def _unanswered(node: NodeRuntime, part: Part, report: Report) -> None:
    ledger, status = node.services.ledger, _UNANSWERED[report.status]
    if status == "stopped" and part.progress.tries and node.services.team.escalate.caps:
        entries = ledger.entries.of_run(part.run, "report")
        reports = [Report(**entry.body) for entry in entries if entry.handoff == part.handoff.id]
        for draft in [earlier for earlier in reports if earlier.status in ("done", "needs_input")][-1:]:
            return Answer(node, part, draft).escalate(report.answer)
    reason = "It is not this worker's job." if status == "declined" else report.answer
    ledger.handoffs.move(part.progress, "gave_up" if report.gave_up else status, reason=reason)
    return node.say(part.handoff.worker, "paused" if status == "ready" else status)


def _hear_people(node: NodeRuntime, held: list[Part]) -> None:
    ledger = node.services.ledger
    for part in held:
        *_, asked = (action for action in ledger.actions.of_run(part.run) if action.handoff == part.handoff.id)
        if part.report and asked.status not in OPEN:
            Answer(node, part, part.report).decided(asked)
