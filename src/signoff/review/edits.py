"""A person's edit of a call or a held answer. One that cannot stand is turned back before anything is decided."""

from collections.abc import Callable
from functools import partial

from signoff.domain.contracts import Finding, Json, Report, Verdict
from signoff.domain.errors import SignoffError, ToolError
from signoff.domain.records import Action, Caller, Part, Run
from signoff.ledger import Ledger
from signoff.policies.language.text import clean, find_json
from signoff.policies.review import answers, forms, rules
from signoff.policies.review.consent import authority
from signoff.review import probes
from signoff.review.evidence import Evidence
from signoff.review.probes import installed
from signoff.runs import approvals, effects
from signoff.runs.node import NodeRuntime
from signoff.runs.services import Services

ANSWER = "answer"
"""The argument of a held answer that has the staff's words."""


class TurnedBack(SignoffError):
    def __init__(self, why: object) -> None:
        super().__init__(f"The edit cannot be used, so the approval still waits: {str(why).rstrip('.')}.")


class Breaks(TurnedBack):
    """Its message may quote a rule's condition."""


def of(services: Services, caller: Caller, changes: Json | None) -> Callable[[Action], Action] | None:
    """For `approvals.decide`, which applies it once it knows that the caller may decide."""
    return None if changes is None else partial(_applied, services, caller, changes)


def held(ledger: Ledger, action: Action) -> Part:
    """The work whose answer is held. In a choice among branches, that is one branch's."""
    if not (branch := action.call.args.get("branch")):
        return ledger.handoffs.part(action.handoff)
    parts = ledger.handoffs.parts(action.run)
    return next(one for one in parts if (one.handoff.branch_of, one.handoff.worker) == (action.handoff, branch))


def draft(ledger: Ledger, action: Action) -> str:
    """The worker's words, also after staff have replaced them."""
    if action.proposed and ANSWER in action.proposed:
        return str(action.proposed[ANSWER])
    return report.answer if action.kind == "answer" and (report := held(ledger, action).report) else ""


def reworded(services: Services, part: Part, report: Report, text: str) -> Report:
    """Of what the worker said about its draft, only the sources of the sentences that staff kept still hold."""
    parsed = part.handoff.checks.output is not None and report.status == "done"
    return Report(
        status=report.status,
        answer=text,
        data=services.loaded.outputs[part.handoff.worker](find_json(text)) if parsed else None,
        claims=tuple(claim for claim in report.claims if claim.text in text),
        model=report.model,
    )


def _applied(services: Services, caller: Caller, changes: Json, action: Action) -> Action:
    run = services.ledger.runs.get(action.run)
    try:
        edited = (_call if action.kind == "call" else _answer)(services, run, caller, action, changes)
    except (ToolError, forms.Unreadable) as error:
        raise TurnedBack(error) from None
    if edited.digest == action.digest:
        return edited
    return edited.model_copy(update={"edited": True, "proposed": edited.proposed or action.call.args})


def _call(services: Services, run: Run, caller: Caller, action: Action, changes: Json) -> Action:
    """What only needs another approver is not turned back: `act` asks them."""
    if approvals.obsolete(services, action):
        return action  # which `act` refuses, edited or not
    tool, team = services.tools(action.worker)[action.call.tool], services.team
    typed = forms.read(
        changes, tool.parameters, action.call.args, team.speaking(caller.context.get("language")).language
    )
    call = effects.edited(tool, action.call, typed)
    if call.args != action.call.args:
        handoff = services.ledger.handoffs.part(action.handoff).handoff
        evidence = Evidence(services, run, handoff)
        found = [*evidence.judge(call, tool.effect, action.confidence).findings]
        found += installed.findings(call, evidence.case().vouching_for(call)) if team.uses("review") else []
        if team.isolated and not answers.refused(found):
            from signoff.review.isolation import isolated  # only such a team pays for the import

            node, report = (
                NodeRuntime(services, run, caller, lambda _: None),
                Report(status="proposed", actions=(call,)),
            )
            report = report.model_copy(update={"confidence": action.confidence})
            found += isolated.ruling(
                node, handoff, report, call, tool.effect, opinion=False, occasion="edited", wait=False
            ).findings
        _require_none([one for one in found if rules.outranks(one.level, "pause")])
    wording = effects.worded(tool, call, run.context, services.phrases(run.context))
    return action.model_copy(update={"call": call, "words": "", **wording._asdict()})


def _answer(services: Services, run: Run, caller: Caller, action: Action, changes: Json) -> Action:
    """Staff vouch for their facts, and overrule what held the draft. The team's other rules and checks bind them."""
    part, text = held(services.ledger, action), changes.get(ANSWER)
    others = [name for name, value in changes.items() if name != ANSWER and action.call.args.get(name) != value]
    if others or not part.report:
        raise TurnedBack(f"of a held answer, only `{ANSWER}` can be edited")
    if text is None:
        return action
    if not isinstance(text, str) or not (text := clean(text).strip()):
        raise TurnedBack("the answer must be text, and not empty. To send none, withhold it")
    if text == part.report.answer.strip():
        return action
    try:
        report = reworded(services, part, part.report, text)
    except ValueError as error:
        raise TurnedBack(f"the answer does not fit the worker's `output`: {error}") from None
    facts = Evidence(services, run, part.handoff).about(report)
    own = answers.own_checks(part.handoff.checks, report) if services.team.uses("review") else ()
    found = rules.on_answer(services.rules, facts)
    found += probes.findings(own, facts, services.team.base, services.loaded.functions)[0]
    found = [one for one in found if one.rule not in action.findings]
    _require_none([one for one in found if rules.outranks(one.level, "pause")])
    owned = {rule.name: rule.owner for rule in services.rules}
    for one in found:
        if one.level == "pause" and not authority(caller, run.requester, owners := owned.get(one.rule, ())):
            raise TurnedBack(f"by the rule {one.rule}, only {' or '.join(owners)} can release these words")
    call = action.call.model_copy(update={"args": action.call.args | {ANSWER: text}})
    return action.model_copy(update={"call": call, "proposed": action.call.args | {ANSWER: part.report.answer}})


def _require_none(broken: list[Finding]) -> None:
    if level := rules.strictest(broken):
        raise Breaks(f"it breaks {Verdict(decision=level, findings=tuple(broken)).reason}")
