"""The only interrupt. It shows all that waits, in the form of LangChain's human-in-the-loop middleware."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage
from langgraph.types import interrupt

from signoff.domain.contracts import Json, digest, new_id
from signoff.domain.errors import SignoffError
from signoff.domain.records import Action
from signoff.policies.language import describing
from signoff.policies.lifecycle.outcome import paragraphs
from signoff.policies.review import grounds
from signoff.policies.review.consent import authority
from signoff.policies.review.rules import outranks
from signoff.review import edits
from signoff.runs import approvals, lifecycle, replies
from signoff.runs.node import NodeRuntime
from signoff.work import streaming


def waiting(node: NodeRuntime, shown: Sequence[Sequence[str]]) -> AIMessage:
    """What the requester reads meanwhile. Agent Chat UI draws a card only under a message of the assistant's."""
    ledger, run = node.services.ledger, node.run.id
    result = replies.result(ledger, run)
    still = ledger.runs.get(run).status == "waiting"
    text = replies.for_chat(node.services, result, keyed=True) if still else node.phrases("needs_approval")
    about = {"outcome": "waiting", "run": run, "actions": result["actions"]}
    streaming.close(node, "")
    # The id repeats with the question, so waking a run that still waits adds nothing to the chat.
    asked = [text, shown, *(entry.id for entry in ledger.entries.of_run(run, "consent"))]
    return AIMessage(text, id=f"signoff-{run}-{digest(asked)[:12]}", response_metadata=about)


def ask(node: NodeRuntime, shown: Sequence[Sequence[str]]) -> list[AIMessage]:
    """Returns why decisions were not taken, if any was not. A resume with no decisions only wakes the run.

    `shown` holds the id and the digest of each action on the card.
    """
    services, run = node.services, node.run
    actions = [services.ledger.actions.get(action) for action, _ in shown]
    if any(action.run != run.id for action in actions):
        return []
    answer = interrupt(
        {
            "action_requests": [
                {"name": action.call.tool, "args": _args(node, action), "description": _description(node, action)}
                for action in actions
            ],
            "review_configs": [
                {"action_name": action.call.tool, "allowed_decisions": _allowed(node, action)} for action in actions
            ],
        }
    )
    decisions = answer.get("decisions") if isinstance(answer, dict) else None
    problems = []
    if isinstance(decisions, list) and len(decisions) == len(shown):
        for (action, question), decision in zip(shown, decisions, strict=True):
            if problem := _decide(node, action, question, decision if isinstance(decision, dict) else {}):
                problems.append(problem)
    elif decisions:
        problems.append(f"Nothing was decided: send one decision for each of the {len(shown)} actions shown.")
    lifecycle.resume(services, run.id, node.caller.name)
    for problem in problems:
        node.say("ask", problem)
    return [AIMessage(problem, id=f"signoff-{new_id()}") for problem in dict.fromkeys(problems)]


def _may_approve(node: NodeRuntime, action: Action) -> bool:
    return not outranks(action.level, authority(node.caller, node.run.requester, action.owners) or "log")


def _reads_grounds(node: NodeRuntime, action: Action) -> bool:
    """The card stays in the thread, which its requester reads, even when an approver's resume has made it."""
    return _may_approve(node, action) and not node.caller.keyed and action.level != "confirm"


def _args(node: NodeRuntime, action: Action) -> Json:
    """A client offers to edit what is among the arguments."""
    if action.kind == "answer" and "edit" in action.options and _reads_grounds(node, action):
        return action.call.args | {edits.ANSWER: edits.draft(node.services.ledger, action)}
    return action.call.args


def _description(node: NodeRuntime, action: Action) -> str:
    text = describing.whole(action, node.phrases) if action.kind == "call" else ""
    if _reads_grounds(node, action):
        return paragraphs(text, action.reason, node.services.ledger.actions.grounds(action)[0])
    # The reason may quote a rule's condition, which is not a customer's business.
    confirms = action.level == "confirm" and _may_approve(node, action)
    return text if confirms else paragraphs(text, node.phrases("needs_approval"))


def _allowed(node: NodeRuntime, action: Action) -> list[str]:
    return action.options if _may_approve(node, action) else ["reject"]


def _decide(node: NodeRuntime, action: str, question: str, decision: Json) -> str:
    """Returns why it was not taken, if it was not."""
    kind = decision.get("type")
    edit: Any = decision.get("edited_action")
    args = edit.get("args") if kind == "edit" and isinstance(edit, dict) else None
    if kind not in ("approve", "reject") and not isinstance(args, dict):
        return "A decision's type is approve, reject, or edit with `edited_action.args`."
    tool = node.services.ledger.actions.get(action).call.tool
    if args is not None and edit.get("name", tool) != tool:
        return f"An edit can change the arguments of {tool}, and not the tool."
    how: Json = {"note": str(decision.get("message") or "")[:1000], "tell": str(decision.get("tell") or "")[:2000]}
    how |= {"again": decision.get("again") is True, "edit": edits.of(node.services, node.caller, args)}
    try:
        taken = approvals.decide(node.services, action, node.caller, kind != "reject", shown=question, **how)
    except approvals.NotAllowed as error:
        return node.phrases("not_yours_to_decide") if node.by_requester else str(error)
    except SignoffError as error:
        # Only where there are no keys is the requester the operator too.
        why = "" if node.caller.keyed and node.by_requester else str(error)
        if node.caller.keyed and isinstance(error, edits.Breaks):  # nor is it an approver's to leave in the thread
            why = "" if node.by_requester else "It breaks a rule or a check. The console says which."
        return paragraphs(node.phrases("unusable_edit") if args is not None else "", why)
    now = node.services.ledger.actions.get(action)
    resent = now.decided_by == node.caller.name and (now.status == "denied") == (kind == "reject") and not now.edited
    if taken or resent or not now.decided_by or (node.caller.keyed and node.by_requester):
        return ""
    fate = f"{now.decided_by} refused it" if now.status == "denied" else grounds.fate(now)  # with no note
    return f"Your decision came too late, and changed nothing: {fate}."
