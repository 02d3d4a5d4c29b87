"""Review by the reviewer's own process. The graph's findings can only tighten its verdict, and stop nobody."""

from signoff.domain.contracts import Effect, Finding, Handoff, Report, ToolCall
from signoff.domain.records import Action
from signoff.policies.review import rules
from signoff.review.evidence import Evidence
from signoff.review.isolation import watchdog
from signoff.review.isolation.client import Hearing, Unheard
from signoff.review.isolation.wire import Dossier, Occasion, Ruling
from signoff.review.reviewer import OwnChannel
from signoff.runs.node import NodeRuntime

UNHEARD = "the isolated reviewer gave no verdict"


def watch(node: NodeRuntime) -> None:
    if settings := node.services.team.isolated:
        watchdog.of(settings).watch(node.services, node.run)


def ruling(
    node: NodeRuntime,
    handoff: Handoff,
    report: Report,
    call: ToolCall | None = None,
    effect: Effect = "read",
    *,
    opinion: bool,
    others: tuple[tuple[str, str], ...] = (),
    occasion: Occasion = "reported",
    wait: bool = True,
) -> Ruling:
    """The verified findings on a call, or else on the report's answer. Without them, a person decides."""
    services, run, team = node.services, node.run, node.services.team
    assert team.isolated
    evidence, channel = Evidence(services, run, handoff), OwnChannel(node, handoff, report.model)
    fact = evidence.of_call(call, report.confidence) if call else evidence.about(report)
    step = services.ledger.handoffs.part(handoff.branch_of).handoff if handoff.branch_of and not call else None
    dossier = Dossier(
        run=run,
        handoff=handoff,
        adopter=step.worker if step and step.fork and step.fork.adopts else "",
        report=report,
        call=call,
        effect=effect,
        occasion=occasion,
        case=evidence.case(others),
        facts={name: fact(name) for name in rules.VARIABLES if name not in ("now", "results")}
        | ({} if call else {"data": report.data}),
        opinion=opinion,
        questions=channel.review.questions,
        without=tuple(team.without),
    )
    node.say("reviewer", f"reviewing {handoff.worker}")
    try:
        return Hearing(services, team.isolated, dossier, channel.ask).ruling(run.limits.seconds if wait else 0)
    except Unheard as error:
        return Ruling(findings=(Finding(rule="watchdog", level="pause", message=f"{UNHEARD}: {error}"),))


def before_effect(
    node: NodeRuntime, action: Action, handoff: Handoff, effect: Effect
) -> tuple[tuple[Finding, ...], bool]:
    """The reviewer's rules once more, and whether the permit stands.

    Without the reviewer it stands only if it is from a person who was told that there is no verdict.
    """
    knowing = bool(action.decided_by) and f"watchdog: {UNHEARD}" in action.reason
    report = Report(status="proposed", actions=(action.call,), confidence=action.confidence)
    occasion: Occasion = "edited" if action.edited else "permitted"
    said = ruling(node, handoff, report, action.call, effect, opinion=False, occasion=occasion, wait=not knowing)
    return said.findings, knowing or bool(said.policy)
