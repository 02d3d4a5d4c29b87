"""How a run ends, and what the user reads. Only signed-off text and Signoff's own words get in."""

import re
from collections.abc import Collection, Sequence

from signoff.domain.contracts import Routing
from signoff.domain.records import FOR_A_PERSON, Action, Ending, HandoffStatus, Part, Result, RunStatus
from signoff.policies.checks import tracing
from signoff.policies.language import describing
from signoff.policies.language.addresses import addresses
from signoff.policies.language.text import clip
from signoff.policies.lifecycle import receipts
from signoff.policies.review import consent
from signoff.policies.review.answers import asks
from signoff.policies.routing.decisions import contributions
from signoff.policies.routing.plans import SYNTHESIS
from signoff.policies.work import synthesis
from signoff.policies.work.branches import steps
from signoff.prompts.phrases import Phrases
from signoff.team.schema import Team

_TROUBLE: dict[HandoffStatus, RunStatus] = {
    "failed": "failed",
    "stopped": "stopped",
    "rejected": "refused",
    "declined": "refused",
}
_SORRY: dict[RunStatus, str] = {"failed": "went_wrong", "stopped": "stopped", "refused": "no_answer"}


def unclaimed(parts: Sequence[Part]) -> bool:
    """Every worker that was tried has handed the request back."""
    return all(part.progress.status in ("declined", "ready", "skipped") and not part.handoff.step for part in parts)


def troubled(parts: Sequence[Part]) -> list[Part]:
    """The handoffs of the latest plan that came to nothing. A failed synthesis leaves its inputs to be shown."""
    work = [part for part in parts if part.handoff.worker != SYNTHESIS]
    if unclaimed(work):
        return []
    return [part for part in work if part.progress.plan == work[-1].progress.plan and part.progress.broadly in _TROUBLE]


def retracted(parts: Sequence[Part]) -> bool:
    return any(part.handoff.final and part.progress.status in ("retracted", "tainted") for part in parts)


def ending(
    team: Team,
    say: Phrases,
    routing: Routing | None,
    parts: Sequence[Part],
    actions: Sequence[Action],
    cause: Ending | None,
) -> Ending:
    """`cause` is what ended the run early, if anything did."""
    parts = steps(parts)
    given = contributions(parts)
    shown = [part for part in parts if part.handoff.worker == SYNTHESIS and part.answer] or given
    workers = tuple(dict.fromkeys(part.handoff.worker for part in given))
    asker = next((part for part in given if part.progress.status == "asked"), None)
    effects = receipts.effects(actions)
    denied = [action for action in effects if action.status == "denied"]
    refusal = "" if receipts.may_stand(effects) else team.escalate.refused
    own: list[str] = []
    status: RunStatus

    if trouble := troubled(parts):
        cause = cause or _denial_untold(say, trouble, effects, refusal)
        cause = cause or Ending(status=_TROUBLE[trouble[0].progress.broadly], reason=trouble[0].progress.reason)
    if cause:
        status, reason = cause.status, cause.reason
        own = [say("part_missing", task=_of_the_router(team, clip(part.handoff.goal, 40))) for part in trouble if shown]
        own = [cause.answer] if cause.for_staff else own
        own = own or [cause.answer or (status == "refused" and refusal) or say(_SORRY[status])]
    elif routing and routing.question:
        status, reason = "asked", "The request is unclear, so the router asks the user."
        own = [_of_the_router(team, routing.question)]
    elif asker:
        status, reason = "asked", f"{asker.handoff.worker} needs a reply from the user."
    elif denied and not any(action.status == "done" for action in effects):
        status, reason = "refused", f"{denied[-1].call} was not run: {denied[-1].reason}"
        if refusal:
            shown, own = [part for part in given if all(part.handoff.id != one.handoff for one in denied)], [refusal]
    elif shown:
        status, reason = "done", f"Answered by {', '.join(workers)}."
    else:
        status, reason = "done", "No worker covers this request."
        own = ["\n".join([say("offer"), *(f"- {worker.does}" for worker in team.workers.values())])]

    if messages := _of_denials(say, actions):
        # Staff's word on a withheld answer takes the place of the apology.
        own = [*(text for text in own if text != say("no_answer")), *messages]
    admitted = {one.id for one in denied if refusal in own} | _admitted(shown, effects)
    if for_a_program := not own and all(part.report and part.report.data is not None for part in shown):
        told = []
    elif any(part.report and part.report.reading and not part.report.reading.sure for part in shown):
        wild = {name for name, worker in team.workers.items() if worker.unsupervised_effects}
        told = receipts.account(effects, say, complete=all(part.handoff.worker not in wild for part in parts))
    else:
        untold = [one for one in effects if cause and one.status == "done"]  # no worker got to tell of them
        owed = {one.id for one in (*untold, *receipts.owed(effects, admitted))}
        told = receipts.sentences(effects, say, (one for one in effects if one.id in owed))

    texts = [part.answer for part in sorted(shown, key=lambda part: part.progress.status == "asked")]
    asker = asker or next((part for part in reversed(given) if _asks(part)), None)
    reports = [part.report for part in given if part.report]
    claims = [claim for part in shown if part.report for claim in part.report.claims if claim.sources]
    data = [report.data for report in reports if report.data is not None]
    return Ending(
        status=status,
        reason=reason,
        answer=paragraphs(say("retraction") if retracted(parts) else "", *texts, *own, *told),
        data=data[0] if len(data) == 1 else data or None,
        sources=tuple(dict.fromkeys(ref for report in reports for claim in report.claims for ref in claim.sources)),
        claims=tuple(claims),
        workers=workers,
        asker=(cause and cause.asker) or (asker.handoff.id if asker and not (cause and cause.for_staff) else ""),
        receipts=paragraphs(*told),
        for_a_program=for_a_program,
        for_staff=bool(cause and cause.for_staff),
    )


def of_the_joining(say: Phrases, parts: Sequence[Part], given: Ending) -> str:
    """The notice for an answer that is not all a synthesis, where one was tried or the results are long."""
    parts = steps(parts)
    if tried := next((part for part in parts if part.handoff.worker == SYNTHESIS), None):
        return tried.report.notice if tried.report and tried.answer else say("not_joined")
    answers = [part.answer for part in contributions(parts)] if given.data is None else []
    return say("not_joined") if len(answers) > 1 and not synthesis.fits(answers) else ""


def _denial_untold(say: Phrases, trouble: Sequence[Part], effects: Sequence[Action], refusal: str) -> Ending | None:
    """A person said no, and the worker failed before it could pass that on. The news is the no, not the failure."""
    latest = {action.handoff: action for action in effects}
    for part in trouble:
        last = latest.get(part.handoff.id)
        if not (part.progress.broadly == "failed" and last and last.status == "denied" and last.decided_by):
            return None
    if receipts.may_stand(effects):
        return None
    last = latest[trouble[0].handoff.id]
    reason = f"{last.call} was not run: {last.reason}. Then {last.worker} failed: {trouble[0].progress.reason}"
    answer = refusal or say("nothing_changed" if last.level == "confirm" else "declined")
    return Ending(status="refused", reason=reason, answer=answer)


def _of_denials(say: Phrases, actions: Sequence[Action]) -> list[str]:
    """Code says these, so they arrive whatever the worker makes of a denial."""
    told = dict.fromkeys(say("staff_said", text=one.told) for one in actions if one.told)
    return [*told, *([say("may_ask_again")] if any(one.again and one.kind == "call" for one in actions) else [])]


def _of_the_router(team: Team, text: str) -> str:
    """Nobody reviews a goal or the router's question, and it may have copied a planted link into either."""
    if not any(tracing(worker.listed) for worker in team.workers.values()):
        return text
    return re.sub(
        r"\S+", lambda word: "[...]" if any(one.kind == "web" for one in addresses(word[0])) else word[0], text
    )


def _admitted(shown: Sequence[Part], actions: Sequence[Action]) -> set[str]:
    """The actions of which the reader found that an answer says itself that they did not happen."""
    amiss = [action.call.tool for action in receipts.amiss(actions)]
    return {
        action.id
        for part in shown
        if part.report and part.report.reading
        for action in actions
        # The reader names tools, so of two calls it cannot say which one is meant.
        if action.call.tool in part.report.reading.not_done and amiss.count(action.call.tool) == 1
        if part.handoff.worker == SYNTHESIS or action.handoff in (part.handoff.id, *part.handoff.inputs)
    }


def _asks(part: Part) -> bool:
    return bool(part.report and part.report.reading and part.report.reading.asks) or asks(part.answer)


def paragraphs(*texts: str) -> str:
    """Markdown would run single lines together."""
    return "\n\n".join(filter(None, texts))


def killed(say: Phrases, parts: Sequence[Part], actions: Sequence[Action], reason: str) -> Ending:
    """An `async` answer may have been streamed, and will now never be signed off."""
    unsigned = any(
        part.handoff.final
        and part.handoff.checks.review.get("mode") == "async"
        and part.progress.status in ("posted", "retracted", "tainted")
        for part in parts
    )
    answer = paragraphs(say("retraction") if unsigned else "", *receipts.sentences(actions, say))
    return Ending(status="failed", reason=reason, answer=answer)


def expired(say: Phrases, parts: Sequence[Part], actions: Sequence[Action], lapsed: Action) -> Ending:
    refusal = "" if receipts.may_stand(actions) else lapsed.refusal
    told = receipts.sentences(actions, say, (one for one in actions if not (refusal and one.status == "denied")))
    texts = [*(part.answer for part in contributions(steps(parts))), refusal or say("no_decision"), *told]
    texts += _of_denials(say, actions)
    return Ending(status="refused", reason=f"Nobody decided in time about {lapsed.call}.", answer=paragraphs(*texts))


def waiting(say: Phrases, actions: Sequence[Action], again: str = "", before: Collection[str] = ()) -> Ending:
    """What the user reads while a person decides.

    `again` is the phrase that says why they are asked once more, and `before` are the actions that they were shown.
    """
    pending, asked = [action for action in actions if action.status in FOR_A_PERSON], consent.asked(actions)
    owed = receipts.owed(actions)
    texts = receipts.sentences(actions, say, (one for one in actions if one in owed or one.status == "done"))
    texts += [say("needs_approval")] if len(asked) < len(pending) else []
    if asked:
        texts += dict.fromkeys(action.words for action in asked if not (again and action.id in before))
        texts += [say(again)] if again else []
        texts.append("\n".join([say("confirm"), *(f"- {describing.whole(action, say)}" for action in asked)]))
    reason = "; ".join(f"{action.call} waits ({action.reason})" for action in pending)
    return Ending(status="waiting", reason=reason, answer=paragraphs(*texts))


def for_chat(say: Phrases, result: Result, beside: Sequence[str], tools: Collection[str], *, keyed: bool) -> str:
    """The result as one text, since chat frontends show no metadata. `tools` are the names of the team's."""
    # The reason may name an endpoint or a limit. Only where there are no keys is the requester the operator too.
    explain = result["outcome"] in ("failed", "stopped") and not keyed
    # As code spans, so that a file's name cannot become a link or a picture. A tool's name tells a reader nothing.
    cited = [" ".join(ref.replace("`", "'").split()) for ref in result["sources"] if ref.split("(")[0] not in tools]
    sources = say("sources", sources=", ".join(f"`{ref}`" for ref in cited)) if cited else ""
    answer = result["answer"] or say("needs_approval" if result["outcome"] == "waiting" else "went_wrong")
    return paragraphs(answer, *beside, result["reason"] if explain else "", sources)
