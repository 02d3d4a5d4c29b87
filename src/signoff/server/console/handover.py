"""The queue of conversations for staff, one conversation whole, and taking, answering and returning it."""

from contextlib import suppress
from typing import Literal

from pydantic import Field

from signoff.domain.contracts import Json
from signoff.domain.errors import SignoffError
from signoff.domain.records import Run
from signoff.runs import handover
from signoff.server.console.endpoints import ConsoleRequest, Form, Missing, Stale

PAGE = 50
"""Of conversations in the list, and of runs in a conversation."""


class Page(Form):
    page: int = Field(0, ge=0, le=10**6)


class Place(Form):
    before: int = Field(2**62, ge=0, le=2**62)


class Step(Form):
    do: Literal["take", "take_over", "reply", "return"]
    text: str = ""


def _own(console: ConsoleRequest) -> str:
    """The requester whose conversations are left out: a reason may quote a rule that was applied to them."""
    return console.caller.name if console.caller.keyed else ""


def due(console: ConsoleRequest) -> int:
    if console.visitor.role == "user":
        return 0
    return console.ledger.handovers.due(console.team, console.caller.name, but=_own(console))


def listed(console: ConsoleRequest) -> Json:
    skip, store = console.read(Page).page * PAGE, console.ledger.handovers
    found = store.listed(team=console.team, but=_own(console), first=console.caller.name, skip=skip, most=PAGE + 1)
    return {"handovers": [{**one, "context": {}} for one in found[:PAGE]], "more": len(found) > PAGE}


def on_offer(console: ConsoleRequest, run: Run) -> str:
    """The id of the run's conversation, if the caller could take it."""
    try:
        return _find(console, run.thread).thread
    except SignoffError:
        return ""


def _find(console: ConsoleRequest, conversation: str) -> Run:
    run = None
    with suppress(SignoffError):
        run = console.run(handover.with_id(console.ledger, conversation).id)
    if not run:
        raise Missing(f"This team has no conversation {conversation!r}. It may have been erased.")
    handover.require_another(run, console.caller)
    return run


def whole(console: ConsoleRequest, conversation: str) -> Json:
    ledger, run = console.ledger, _find(console, conversation)
    found = ledger.runs.of_thread(run.thread, before=console.read(Place).before, most=PAGE + 1)
    runs = [one for one in found[-PAGE:] if one.team in (console.team, "")]
    pictures = {one.id: [picture.model_dump() for picture in ledger.pictures.of_run(one.id)] for one in runs}
    return {
        **handover.standing(ledger, run),
        "messages": [{**said, "pictures": pictures.pop(said["run"], [])} for said in handover.spoken(ledger, runs)],
        "earlier": found[1].entry if len(found) > PAGE else None,
    }


def step(console: ConsoleRequest, conversation: str) -> Json:
    given, where = console.read(Step), (console.runner.services, _find(console, conversation), console.caller)
    if given.text and given.do != "reply":
        raise SignoffError("`text` goes with a reply. Send the reply first, and then this without it.")
    try:
        if given.do == "reply":
            handover.reply(*where, given.text)
        elif given.do == "return":
            handover.give_back(*where)
        else:
            handover.take(*where, force=given.do == "take_over")
    except handover.Taken as error:
        raise Stale(str(error)) from None
    return {}
