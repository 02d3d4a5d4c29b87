"""The one place that causes an effect: the rules once more, the claim, the call, the record."""

import time
from collections.abc import Sequence

from signoff.domain.contracts import Finding, Handoff
from signoff.domain.errors import OutcomeUnknown, ToolError
from signoff.domain.records import Action
from signoff.policies.lifecycle.next_step import may_run
from signoff.policies.review import opinions
from signoff.policies.review.rules import outranks, stricter
from signoff.review import reviewer
from signoff.review.evidence import Evidence
from signoff.review.probes import installed
from signoff.runs import approvals, effects, interventions, lifecycle
from signoff.runs.node import NodeRuntime
from signoff.tools.base import Invocation


def act(node: NodeRuntime) -> None:
    actions = node.services.ledger.actions
    for action in may_run(actions.of_run(node.run.id), node.services.ledger.handoffs.progress(node.run.id)):
        if claimed := _claim(node, actions.get(action.id)):
            _run(node, claimed)
    interventions.unwind(node.services, node.run.id)


def _claim(node: NodeRuntime, action: Action) -> Action | None:
    """The arguments may have been edited and the rules changed since review, and the stricter verdict wins."""
    services, run, permit = node.services, node.run, action.permit
    ledger = services.ledger
    if action.status != "permitted":
        return None
    if why := approvals.obsolete(services, action):
        _give_up(node, action, why)
        return None
    tool = services.tools(action.worker)[action.call.tool]
    handoff = ledger.handoffs.part(action.handoff).handoff
    if services.team.isolated:
        from signoff.review.isolation import isolated  # only such a team pays for the import

        signed, stands = isolated.before_effect(node, action, handoff, tool.effect)
        permit = permit if stands else None
    evidence = Evidence(services, run, handoff)
    verdict = evidence.judge(action.call, tool.effect, action.confidence)
    if action.edited:
        verdict = stricter(verdict, _on_edit(node, action, handoff, evidence))
    if services.team.isolated:
        verdict = opinions.joined(verdict, signed)
    paused = permit and verdict.decision == "pause"
    if paused and _changed_hands(action, approvals.request(services, verdict)["owners"]):
        permit = None
    level = "deny" if verdict.decision == "revise" else verdict.decision
    valid = permit and permit.digest == action.digest and permit.expires > time.time()
    if permit and valid and not outranks(level, permit.covers):
        if action.edited:
            evidence.record(verdict, action.call)
        return ledger.actions.claim(action, tool.timeout + effects.GRACE)
    with ledger.atomic(run.id):
        evidence.record(verdict, action.call)
        if outranks(level, "pause"):
            ledger.actions.move(action, "denied", level=level, reason=verdict.reason, permit=None, decided_by="")
        else:
            asked = approvals.request(services, verdict) | {"evidence": evidence.for_a_person()}
            ledger.actions.move(action, "waiting", permit=None, decided_by="", **asked)
        interventions.enforce(ledger, run.id, action.worker, verdict)
    return None


def _give_up(node: NodeRuntime, action: Action, why: str) -> None:
    """Its worker does not go on: it was briefed for another team, and could end the run as if all were well."""
    ledger, told = node.services.ledger, f"{action.call.tool} did not happen: {why}. Make the request again."
    with ledger.atomic(action.run):
        if ledger.actions.move(action, "denied", reason=why, permit=None, decided_by=""):
            ledger.entries.alert(action.run, "act", told)
            for handoff in ledger.handoffs.progress(action.run):
                if handoff.id == action.handoff and handoff.status == "acting":
                    ledger.handoffs.move(handoff, "failed", reason=told)


def _on_edit(node: NodeRuntime, action: Action, handoff: Handoff, evidence: Evidence) -> list[Finding]:
    """The editor vouches for the identifiers in an edit, but cannot widen the handoff or get round the reviewer."""
    case = evidence.case().vouching_for(action.call)
    findings = installed.findings(action.call, case) if node.services.team.uses("review") else []
    if action.effect == "irreversible" and reviewer.wanted(node, handoff):
        findings.append(opinions.undecided(opinions.EDITED))
    return findings


def _changed_hands(action: Action, owners: Sequence[str]) -> bool:
    """The decision now belongs to people who were not asked, as when an edit raises an amount."""
    return bool(action.decided_by and owners and action.decided_by not in owners and set(owners) != set(action.owners))


def _run(node: NodeRuntime, action: Action) -> None:
    services, actions = node.services, node.services.ledger.actions
    tool = services.tools(action.worker)[action.call.tool]
    node.say("act", f"running {tool.name}")
    invocation = Invocation(key=action.permit.key if action.permit else "")
    try:
        result = services.execute(tool, effects.arguments(action.call), invocation)
    except Exception as error:
        if isinstance(error, ToolError) or tool.effect == "read":
            actions.finish(action, effects.cause(error))
        else:
            kind = "" if isinstance(error, OutcomeUnknown) else f"{type(error).__name__}: "
            reason = f"{kind}{effects.cause(error).rstrip('.')}. {lifecycle.LOST}"
            owners = tuple(services.team.escalate.owner)
            actions.move(action, "unknown", reason=reason, level="pause", owners=action.owners or owners)
    else:
        actions.finish(action, result)
