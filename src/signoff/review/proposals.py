"""The review of the actions that a worker proposes. Each ends up permitted, denied, or waiting for a person."""

from signoff.domain.contracts import Finding, Report, ToolCall, Verdict, new_id
from signoff.domain.records import Action, Part
from signoff.policies import checks
from signoff.policies.review import answers, asking, consent, opinions, rules
from signoff.policies.review.judges import Matter
from signoff.review import reader, reviewer
from signoff.review.drafts import Answer
from signoff.review.evidence import Evidence
from signoff.review.probes import installed
from signoff.runs import approvals, interventions
from signoff.runs.effects import worded
from signoff.runs.node import NodeRuntime


def review(node: NodeRuntime, part: Part, report: Report) -> None:
    services, run, worker = node.services, node.run, part.handoff.worker
    ledger, effects, evidence = services.ledger, services.effects(worker), Evidence(services, run, part.handoff)
    examined = [_examine(node, part, report, evidence, call) for call in report.actions]
    readings = [_read(node, part, report, evidence, *one) for one in zip(report.actions, examined, strict=True)]
    words, tools = _words(node, part, report, evidence), services.tools(worker)
    wordings = [worded(tools[call.tool], call, run.context, node.phrases) for call in report.actions]
    # One transaction, so that each action is judged with the totals of those before it.
    with ledger.atomic(run.id), evidence.in_turn():
        if not ledger.runs.running(run.id) or not ledger.handoffs.move(part.progress, "acting"):
            return
        earlier, verdicts = ledger.actions.of_thread(run.thread), []
        for call, matter, read, wording in zip(report.actions, examined, readings, wordings, strict=True):
            ruled = evidence.judge(call, effects[call.tool], report.confidence)
            verdict = _verdict(node, call, ruled, matter, earlier)
            then = checks.level(asking.CHECK, part.handoff.checks.terms)
            verdict = rules.stricter(verdict, asking.leveled(asking.settled(verdict, read), then))
            evidence.record(verdict, call)
            action = _action(node, part, report, evidence, call, verdict)
            said = wording._asdict() | {"words": words if action.level == "confirm" else ""}
            ledger.actions.add(action.model_copy(update=said))
            earlier += [action] if action.effect == "irreversible" else []  # One reply may hold it twice.
            verdicts.append(verdict)
            node.say("review", f"{call.tool}: {action.status}")
        for verdict in verdicts:
            interventions.enforce(ledger, run.id, worker, verdict)


def _verdict(node: NodeRuntime, call: ToolCall, ruled: Verdict, matter: Matter, earlier: list[Action]) -> Verdict:
    again = consent.repeated(call, node.run.id, earlier)
    verdict = rules.stricter(ruled, [*matter.findings, *([again] if again else [])], matter.by)
    return opinions.joined(verdict, matter.signed) if node.services.team.isolated else verdict


def _read(
    node: NodeRuntime, part: Part, report: Report, evidence: Evidence, call: ToolCall, matter: Matter
) -> list[Finding] | None:
    """The findings of the check `asked`. None if it is spared, as the call is refused or goes to a person anyway."""
    services, tool = node.services, node.services.tools(part.handoff.worker)[call.tool]
    if asking.CHECK not in part.handoff.checks.answer or tool.effect == "read" or not services.team.uses("review"):
        return []
    try:
        ruled = evidence.judge(call, tool.effect, report.confidence)
        verdict = _verdict(node, call, ruled, matter, services.ledger.actions.of_thread(node.run.thread))
        return reader.request(services, node.run, tool, call) if verdict.decision == "allow" else None
    except Exception as error:
        return [asking.unread(f"the check failed to run: {error!r}")]


def _words(node: NodeRuntime, part: Part, report: Report, evidence: Evidence) -> str:
    """What the worker said beside its calls. It is reviewed, like a question, only if a confirmation would show it."""
    if not report.answer or part.handoff.checks.output is not None or part.handoff.branch_of:
        return ""
    effects = node.services.effects(part.handoff.worker)
    verdicts = (evidence.judge(call, effects[call.tool], report.confidence) for call in report.actions)
    if not any(found.level == "confirm" for verdict in verdicts for found in verdict.findings):
        return ""
    return Answer(node, part, report.model_copy(update={"status": "needs_input", "actions": ()})).cleared()


def _examine(node: NodeRuntime, part: Part, report: Report, evidence: Evidence, call: ToolCall) -> Matter:
    """Without the rules' findings, which count only in the transaction. Here they may spare the reviewer model."""
    team, handoff, matter = node.services.team, part.handoff, Matter()
    effect = node.services.effects(handoff.worker)[call.tool]

    def code() -> list[Finding]:
        asked = team.isolated or (effect == "irreversible" and reviewer.wanted(node, handoff))
        matter.settled = not asked or answers.refused(evidence.judge(call, effect, report.confidence).findings)
        return installed.findings(call, evidence.case()) if team.uses("review") else []

    def ruling() -> list[Finding]:
        if team.isolated:
            from signoff.review.isolation import isolated  # only such a team pays for the import

            said = isolated.ruling(node, handoff, report, call, effect, opinion=matter.open)
            matter.by, matter.signed, matter.settled = said.by, said.findings, True
        return []

    def opinion() -> list[Finding]:
        matter.by = "reviewer"
        return reviewer.opinion(node, handoff, evidence.case(), report, call)

    try:
        matter.put_to(code=code, isolated=ruling, model=opinion)
    except Exception as error:
        return Matter([Finding(rule="check", level="pause", message=f"a check failed to run: {error!r}")])
    return matter


def _action(
    node: NodeRuntime, part: Part, report: Report, evidence: Evidence, call: ToolCall, verdict: Verdict
) -> Action:
    services, worker = node.services, part.handoff.worker
    action = Action(
        id=new_id(8),
        run=part.run,
        handoff=part.handoff.id,
        worker=worker,
        call=call,
        effect=services.effects(worker)[call.tool],
        status="denied",
        level="deny" if verdict.decision == "revise" else verdict.decision,
        reason=verdict.reason,
        confidence=report.confidence,
    )
    if verdict.decision == "allow":
        return action.model_copy(update={"status": "permitted", "permit": approvals.permit(action, "rules", "allow")})
    if verdict.decision in ("confirm", "pause"):
        asked = approvals.request(services, verdict)
        # A worker that was told not to ask has not asked, so no approver takes the requester's place.
        if verdict.decision == "pause" and services.team.consent == "read" and services.always_confirms(call.tool):
            asked |= {"level": "confirm", "approver_next": True}
        return action.model_copy(update={"status": "waiting", "evidence": evidence.for_a_person(), **asked})
    return action
