"""Takes a message as the reply to a confirmation. Only the very next one is: a later "yes" would be ambiguous."""

from collections.abc import Sequence
from typing import NamedTuple

from signoff.domain.contracts import Message
from signoff.domain.records import Action, Caller, Consent, Ending, Run, Taken
from signoff.ledger.repeats import Key
from signoff.ledger.runs import ENDING, thread_key
from signoff.policies.language import describing
from signoff.policies.review import consent
from signoff.review import reader
from signoff.runs import approvals, lifecycle
from signoff.runs.services import Services


class Heard(NamedTuple):
    run: str
    """The run that goes on, which the caller now holds. Empty if the message starts a new one."""
    consent: Consent


def hear(services: Services, thread: str, caller: Caller, text: str, key: Key | None, *, seen: bool) -> Heard | None:
    """None if nothing waits to be confirmed. Unless the confirmation was `seen`, no model reads a yes into the text."""
    ledger = services.ledger
    run = next(iter(ledger.runs.of_thread(thread_key(thread, caller.context), most=1)), None)
    if not run or run.status != "waiting" or run.requester != caller.name:
        return None
    if not (asked := consent.asked(ledger.actions.of_run(run.id))):
        return None
    say = services.phrases(run.context)
    shown, held = [describing.whole(action, say) for action in asked], False
    taken: Taken | None = consent.plain(text, services.phrases(caller.context), shown)
    wordy = taken is None
    if taken is None and not (seen and services.team.reads_consent):
        taken = "not_plain"
    elif taken is None and consent.novel(text, "\n".join(shown)):
        taken = "new_detail"
    elif taken is None:
        lifecycle.resume(services, run.id, caller.name)  # only a running run may call a model
        with ledger.holding(run.id):
            taken, held = reader.reply(services, run, shown, text), True
    if taken in ("yes", "no") and run.untold & ENDING and services.team.consent == "read":
        taken, wordy = "unseen", False
    heard = Consent(taken=taken, reply=text if wordy else "", actions=tuple(action.id for action in asked))
    if taken not in ("yes", "no", "unsure", "unseen"):
        _lapse(services, run, asked, held=held)
        return Heard("", heard.model_copy(update={"reply": ""}))
    with ledger.atomic(run.id):  # or a reply that is cut off here would count as taken in, and decide nothing
        ledger.repeats.bind(key, run.id)
        _take(services, run, caller, asked, heard)
    if not held:
        lifecycle.resume(services, run.id, caller.name)
    return Heard(run.id, heard)


def _take(services: Services, run: Run, caller: Caller, asked: Sequence[Action], heard: Consent) -> None:
    """Each decision is bound to the digest of what was shown, and the worker gets all that the user said with it."""
    ledger, requester = services.ledger, caller.model_copy(update={"approver": False})
    ledger.entries.add(run.id, "consent", "intake", heard)
    if heard.taken in ("unsure", "unseen"):
        return
    for worker, handoff in dict.fromkeys((action.worker, action.handoff) for action in asked) if heard.reply else ():
        ledger.entries.add(run.id, "message", worker, Message(role="user", text=heard.reply), handoff)
    for action in asked:
        approvals.decide(services, action.id, requester, heard.taken == "yes", shown=action.question)


def _lapse(services: Services, run: Run, asked: Sequence[Action], *, held: bool) -> None:
    ledger = services.ledger
    for action in asked:
        ledger.actions.move(action, "denied", reason="the requester did not confirm it")
    if not ledger.actions.approvals(run.id):
        answer, reason = services.phrases(run.context)("not_confirmed"), "The requester did not confirm."
        # The worker that proposed it knows best what "yes, but make it 30" is about.
        asker = asked[0].handoff if services.team.reads_consent else ""
        lifecycle.finish(services, run, Ending(status="refused", reason=reason, answer=answer, asker=asker))
    elif held:
        lifecycle.wait(services, run)
