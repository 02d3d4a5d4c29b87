"""Review after release. The answer is posted at once, and gets its verdict beside the next round."""

import contextvars
import logging
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from signoff.domain.contracts import Finding, Message, Report, Verdict
from signoff.domain.records import HandoffStatus, Part, Progress
from signoff.policies.review import answers
from signoff.review.drafts import Answer
from signoff.review.evidence import Evidence
from signoff.runs import interventions
from signoff.runs.node import NodeRuntime

log = logging.getLogger(__name__)
_NO_VERDICT = Verdict(decision="deny", findings=(Finding(rule="late", level="deny", message="No verdict came."),))


def post(node: NodeRuntime, part: Part, report: Report, others: tuple[tuple[str, str], ...]) -> bool:
    """False if this report has to be reviewed first, as one that breaks its contract has."""
    ledger, handoff = node.services.ledger, part.handoff
    if report.status != "done" or (mode := answers.mode(node.services.team, handoff)) == "sync":
        return False
    if mode == "async" and answers.flags(report):  # the router has to reconsider the plan before the next step
        return False
    answer = Answer(node, part, report)
    try:
        if answer.contract() or unattended(node):
            return False
    except Exception:  # the team's own `output` model raised, which review reports as a failed check
        return False
    due = time.time() + handoff.budget.seconds
    with ledger.atomic(part.run):
        if not ledger.runs.running(part.run) or not ledger.handoffs.move(part.progress, "posted", deadline=due):
            return True
        ledger.handoffs.amend(part.run, handoff, answer.report)
        said = Message(role="assistant", text=report.answer)
        ledger.entries.add(part.run, "message", handoff.worker, said, handoff.id)
    node.say("review", f"{handoff.worker}: posted")
    posted = part._replace(progress=part.progress._replace(status="posted", reason="", deadline=due))
    job = (_review, node, posted, answer, others)
    threading.Thread(target=contextvars.copy_context().run, args=job, name="signoff-review", daemon=True).start()
    return True


def unattended(node: NodeRuntime) -> bool:
    """Nothing may go out ahead of its verdict: the caller wants none of it, or an isolated reviewer does not answer."""
    if node.patient or not (settings := node.services.team.isolated):
        return node.patient
    from signoff.review.isolation import watchdog  # only such a team pays for the import

    return not watchdog.of(settings).alive()


def give_up(node: NodeRuntime, handoffs: Sequence[Progress]) -> None:
    for late in (handoff for handoff in handoffs if handoff.status == "posted" and handoff.deadline < time.time()):
        _conclude(node, node.services.ledger.handoffs.part(late.id)._replace(progress=late), _NO_VERDICT, None)


def _review(node: NodeRuntime, part: Part, answer: Answer, others: tuple[tuple[str, str], ...]) -> None:
    try:
        answer.check(others)
        _conclude(node, part, answer.judge().model_copy(update={"policy": answer.in_force.version}), answer.report)
    except Exception:
        log.debug("A late review failed", exc_info=True)
        with suppress(Exception):  # failing this too, the router gives up at the deadline
            _conclude(node, part, _NO_VERDICT, None)


def _conclude(node: NodeRuntime, part: Part, verdict: Verdict, report: Report | None) -> None:
    """What is out cannot be tried again or held for a person, so all but a pass takes it back."""
    ledger, run, handoff = node.services.ledger, part.run, part.handoff
    shadow = answers.mode(node.services.team, handoff) == "shadow"
    decision = "deny" if verdict.decision in ("revise", "pause") and not shadow else verdict.decision
    policy = verdict.policy or node.services.policy
    verdict = verdict.model_copy(update={"decision": decision, "shadow": shadow, "policy": policy})
    stands, failed = shadow or decision == "allow", answers.failed(verdict)
    flags = answers.flags(report) if report else ""
    reason = flags if stands else f"{interventions.RETRACTED} {handoff.worker}: {failed}."
    with ledger.atomic(run):
        status: HandoffStatus = "retracted" if not stands else "flagged" if flags else "accepted"
        if not ledger.runs.running(run) or not ledger.handoffs.move(part.progress, status, reason=reason):
            return
        if report:
            ledger.handoffs.amend(run, handoff, report)
        Evidence(node.services, node.run, handoff).record(verdict)
        if not stands:
            interventions.retract(ledger, run, handoff.id, reason)
            interventions.enforce(ledger, run, handoff.worker, verdict)
    node.say("review", f"{handoff.worker}: {'accepted' if stands else 'retracted'}", "" if stands else failed)
