"""What a requester is told of actions. Code writes it from the ledger, whatever a worker has said."""

from collections.abc import Collection, Iterable, Sequence

from signoff.domain.records import Action, ActionStatus, Ending, Receipt, ReceiptStatus
from signoff.policies.language import describing
from signoff.prompts.phrases import Phrases

STATUS: dict[ActionStatus, ReceiptStatus] = {
    "waiting": "waiting",
    "permitted": "waiting",
    "begun": "unknown",
    "done": "done",
    "failed": "failed",
    "unknown": "unknown",
    "denied": "refused",
    "to_undo": "done",
    "undoing": "unknown",
    "undone": "undone",
    "undo_failed": "done",
}


def effects(actions: Iterable[Action]) -> list[Action]:
    """A look-up changes nothing, and a held answer or a pause is no action of a worker's."""
    return [action for action in actions if action.kind == "call" and action.effect != "read"]


def rows(actions: Iterable[Action], say: Phrases) -> list[Receipt]:
    return [
        Receipt(tool=one.call.tool, args=one.call.args, text=describing.of(one, say).text, status=STATUS[one.status])
        for one in effects(actions)
    ]


def may_stand(actions: Iterable[Action]) -> bool:
    """Something has been done, or may have been."""
    return any(STATUS[action.status] in ("done", "unknown") for action in effects(actions))


def sentences(actions: Sequence[Action], say: Phrases, only: Iterable[Action] | None = None) -> list[str]:
    """One for each of a run's actions, or for `only` some of them."""
    standing = {action.digest for action in actions if STATUS[action.status] in ("done", "waiting", "unknown")}

    def key(action: Action) -> str:
        if action.status == "denied" and action.digest in standing:
            return "not_repeated"
        return "not_undone" if action.status == "undo_failed" else STATUS[action.status]

    told = effects(actions if only is None else only)
    return list(dict.fromkeys(say(key(action), action=describing.of(action, say).text) for action in told))


def possible(action: Action, say: Phrases) -> list[str]:
    """Every sentence that may have been said of it."""
    keys = (*dict.fromkeys(STATUS.values()), "not_repeated", "not_undone")
    return [say(key, action=describing.of(action, say).text) for key in keys]


def amiss(actions: Iterable[Action]) -> list[Action]:
    """Those that ended otherwise than was meant."""
    return [one for one in effects(actions) if one.status not in ("done", "to_undo", "waiting", "permitted")]


def unexpected(actions: Sequence[Action]) -> list[Action]:
    """Those that went amiss, and those that an approver changed after the requester had confirmed them."""
    wrong = amiss(actions)
    return [one for one in actions if one in wrong or (one.status == "done" and one.edited and one.approver_next)]


def owed(actions: Sequence[Action], admitted: Collection[str] = ()) -> list[Action]:
    """Those that an answer has to tell of. `admitted` are the ids of those whose refusal or failure it states."""
    done = {action.digest for action in actions if action.status == "done"}
    return [
        action
        for action in amiss(actions)
        if action.status not in ("denied", "failed") or not (action.id in admitted or action.digest in done)
    ]


def account(actions: Sequence[Action], say: Phrases, *, complete: bool) -> list[str]:
    """All that a turn did and did not change. It is not `complete` where an agent runs its own tools."""
    closing = say("nothing_else_changed" if may_stand(actions) else "nothing_changed")
    return [*sentences(actions, say), *([closing] if complete else [])]


def since(ending: Ending, actions: Sequence[Action], say: Phrases) -> list[str]:
    """What has become of a run's actions after its end, as by a rollback."""
    then = ending.statuses or {one.id: "done" for one in actions if one.status in ("undone", "undo_failed")}
    return sentences(actions, say, (one for one in actions if then.get(one.id, one.status) != one.status))
