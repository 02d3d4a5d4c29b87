"""What staff do with a conversation: take it, reply in it and return it. The CLI, Python and the console end here."""

import time

from signoff.domain.contracts import Json
from signoff.domain.errors import SignoffError
from signoff.domain.records import Caller, Conversation, Ending, Handover, Role, Run, Spoken
from signoff.ledger import Ledger
from signoff.ledger.erasure import ERASED
from signoff.ledger.handovers import Hold, Step
from signoff.ledger.runs import LEASE, thread_key
from signoff.policies.language.text import clean
from signoff.policies.lifecycle import receipts
from signoff.policies.review import consent
from signoff.runs import approvals, history, lifecycle, replies
from signoff.runs.services import Services

LONGEST_REPLY = 10_000


class Taken(SignoffError):
    """Somebody else holds the conversation, or nobody does any longer."""


def find(ledger: Ledger, thread: str, context: Json) -> Run:
    """A run of the conversation that has this name and context, or else this id."""
    key = thread_key(thread, context)
    return with_id(ledger, key if ledger.runs.of_thread(key, most=1) else thread)


def with_id(ledger: Ledger, key: str) -> Run:
    """The run at which its handover began, or at which one would begin."""
    if hold := ledger.handovers.of(key):
        return ledger.runs.get(hold.run)
    for run in ledger.runs.of_thread(key, most=1) if not key.startswith(ERASED) else ():
        return run
    raise SignoffError(
        f"There is no conversation {key!r} with this context. Give the context that it ran with, such as user=NAME. "
        "`signoff handover list` and `signoff audit RUN` show it."
    )


def require_another(run: Run, staff: Caller) -> None:
    """Without keys, one name may be everybody's."""
    approvals.refuse_if_simulated(run, staff)
    names, user = (staff.name, str(staff.context.get("user", staff.name))), run.context.get("user", run.requester)
    if staff.keyed and (run.requester in names or str(user) in names):
        raise approvals.NotAllowed("This is your own conversation, so a colleague has to take it.")


def take(services: Services, run: Run, staff: Caller, *, force: bool = False) -> None:
    """`run` is any of the conversation's. With `force`, it is taken from whoever holds it."""
    ledger, store = services.ledger, services.ledger.handovers
    require_another(run, staff)
    while not (hold := store.of(run.thread)) or hold.holder != staff.name:
        if not hold:
            store.open(with_id(ledger, run.thread), Step(step="taken", by=staff.name))
        elif hold.holder and not force:
            raise Taken(_held_by(hold))
        else:
            store.move(hold, Step(step="taken", by=staff.name, instead_of=hold.holder))
    drop_confirmations(services, run.thread)


def reply(services: Services, run: Run, staff: Caller, text: str) -> None:
    """It takes a conversation that is in the queue. It waits for a run that is at work, so that the order holds."""
    ledger = services.ledger
    require_another(run, staff)
    if not isinstance(text, str) or not (said := clean(text).strip()):
        raise SignoffError("The reply is empty. Give the text that the user is to read.")
    if len(said) > LONGEST_REPLY:
        raise SignoffError(f"A reply has at most {LONGEST_REPLY:,} characters. Send it in parts.")
    if (queued := ledger.handovers.of(run.thread)) and not queued.holder:
        take(services, run, staff)
    ending = Ending(status="done", reason=f"{staff.name} replied, as staff.", answer=said, staff=staff.name)

    def post() -> bool:
        hold = _held(ledger, run, staff)
        drop_confirmations(services, run.thread)
        with ledger.atomic(run.thread), ledger.atomic(hold.run):  # so nobody takes it over meanwhile
            return _held(ledger, run, staff) == hold and history.interject(ledger, run.thread, ending)

    lifecycle.when_free(services, post, LEASE * 2)


def give_back(services: Services, run: Run, staff: Caller) -> None:
    """Anybody may take a conversation out of the queue."""
    require_another(run, staff)
    while not services.ledger.handovers.move(_held(services.ledger, run, staff), Step(step="returned", by=staff.name)):
        pass


def _held(ledger: Ledger, run: Run, staff: Caller) -> Hold:
    if not (hold := ledger.handovers.of(run.thread)):
        raise Taken("The workers have this conversation, so nothing was done. Take it first.")
    if hold.holder not in ("", staff.name):
        raise Taken(_held_by(hold))
    return hold


def _held_by(hold: Hold) -> str:
    return (
        f"{hold.holder} holds this conversation, so nothing was done. Ask them to return it, or take it over by force."
    )


def drop_confirmations(services: Services, thread: str) -> None:
    """From now on a "yes" is said to staff, who may also do the thing by hand."""
    ledger = services.ledger
    for run_id in dict.fromkeys(action.run for action in consent.asked(ledger.actions.of_thread(thread))):
        with ledger.atomic(run_id):
            if (run := ledger.runs.get(run_id)).status != "waiting":
                continue
            for action in consent.asked(ledger.actions.of_run(run_id)):
                ledger.actions.move(action, "denied", reason="staff took over before the requester confirmed it")
            if ledger.actions.approvals(run_id):
                lifecycle.wait(services, run, told=False)
            elif all(action.status != "permitted" for action in ledger.actions.of_run(run_id)):
                said = services.phrases(run.context)("staff_took_over")
                cause = Ending(status="stopped", reason="Staff took over before it was confirmed.", answer=said)
                lifecycle.finish(services, run, cause, told=False)


def keep(services: Services, run: Run) -> None:
    """Ends a run whose message is for staff, before any model has read it."""
    hold = services.ledger.handovers.of(run.thread)
    reason = "Staff hold the conversation." if hold and hold.holder else "The conversation waits for staff."
    said = services.phrases(run.context)("staff_will_read")
    drop_confirmations(services, run.thread)
    lifecycle.finish(services, run, Ending(status="asked", reason=reason, answer=said, for_staff=True))


def standing(ledger: Ledger, run: Run) -> Handover:
    for listed in ledger.handovers.listed(thread=run.thread):
        return listed
    return Handover(
        id=run.thread,
        thread=run.thread_name,
        context=run.context,
        requester=run.requester,
        run=run.id,
        status="with_workers",
        by="",
        reason="",
        since=time.time(),
        expires=None,
        unanswered=0,
        last="",
    )


def conversation(ledger: Ledger, run: Run) -> Conversation:
    return Conversation(**standing(ledger, run), messages=spoken(ledger, ledger.runs.of_thread(run.thread, most=10**9)))


def spoken(ledger: Ledger, runs: list[Run]) -> list[Spoken]:
    """All that was said in these runs, in order, but for the acknowledgement of each message to staff."""
    found: list[Spoken] = []

    def add(run: Run, at: float, role: Role, text: str, by: str = "") -> None:
        if text:
            found.append(Spoken(role=role, by=by, text=text, at=at, run=run.id))

    for run in runs:
        say, actions = ledger.runs.phrases(run.id), ledger.actions.of_run(run.id)
        add(run, run.started, "user", run.request, run.requester)
        for entry in ledger.entries.of_run(run.id, "consent") if actions else ():
            taken, own_run = entry.body["taken"], {action.id for action in actions} >= {*entry.body["actions"]}
            plain = say(taken) if taken in ("yes", "no") else ""
            add(run, entry.at, "user", (entry.body.get("reply") or plain) if own_run else "", run.requester)
        at, text = run.started, ""
        for entry in (one for one in ledger.entries.of_run(run.id, "status") if one.agent == "reply"):
            ending, at = Ending(**entry.body), entry.at
            before, text = text, replies.without_staff(ledger, ending)
            if text not in (before, say("staff_will_read")):
                by = ending.staff or ", ".join(ending.workers)
                add(run, at, "staff" if ending.staff else "assistant", text, by)
        add(run, at, "record", "\n".join(line for line in receipts.sentences(actions, say) if line not in text))
    return sorted(found, key=lambda one: one["at"])
