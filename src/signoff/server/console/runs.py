"""The team's runs, one run's timeline, and a person stepping in."""

from dataclasses import asdict
from typing import Literal

from pydantic import Field

from signoff.domain.contracts import Json
from signoff.domain.errors import SignoffError
from signoff.ledger import search, summaries
from signoff.observe.audit_trail import audit_trail
from signoff.policies.lifecycle.labels import Label
from signoff.runs import interventions
from signoff.server.console import handover, inbox
from signoff.server.console.endpoints import ConsoleRequest, Form

PAGE = 50


class Listing(Form):
    q: str = Field("", max_length=200)
    customer: str = ""
    status: Literal[Label, ""] = ""
    thread: str = ""
    since: float = Field(0, ge=-(2**40), le=2**40)
    until: float = Field(2**40, ge=-(2**40), le=2**40)
    worker: str = ""
    model: str = ""
    prompt: str = ""
    figure: Literal[search.Figure, ""] = ""
    finding: str = ""
    said: str = ""
    page: int = Field(0, ge=0, le=10**6)


class Depth(Form):
    full: bool = False


class Step(Form):
    do: Literal["pause", "terminate", "rollback"]
    note: str = Field("", max_length=1000)


def listed(console: ConsoleRequest) -> Json:
    given = console.read(Listing)
    db, wanted = console.ledger.db, search.Filter(**given.model_dump(exclude={"page"}))
    if given.said and not given.finding:
        raise SignoffError("This link is about one message of a finding. Choose that finding, or clear the filter.")
    reader = console.caller.name if console.caller.keyed else ""
    found = search.runs(db, console.team, wanted, skip=given.page * PAGE, most=PAGE + 1, reader=reader)
    workers = list(console.runner.services.team.workers)
    return {
        "runs": found[:PAGE],
        "more": len(found) > PAGE,
        "workers": workers,
        "findings": search.rules(db, console.team),
    }


def timeline(console: ConsoleRequest, run: str) -> Json:
    ledger, found, full = console.ledger, console.run(run), console.read(Depth).full
    own, live = console.own(found), found.status in ("running", "waiting")
    paused = interventions.held(ledger, run) is not None
    undoable = any(
        action.effect == "reversible" and action.status in ("done", "undo_failed")
        for action in ledger.actions.of_run(run)
    )
    offered = {"pause": live and not paused, "terminate": live, "rollback": live or undoable}
    return found.model_dump(include={"id", "request", "requester", "status", "started"}) | {
        "thread": found.thread_name,
        "thread_key": found.thread,
        "customer": summaries.customer(found.requester, found.context),
        "label": summaries.labels(ledger.db, [run])[run],
        "answer": found.ending.answer if found.ending else "",
        "paused": paused,
        "conversation": handover.on_offer(console, found),
        "own": own,
        "steps": [step for step, possible in offered.items() if possible],
        "costs": ledger.calls.costs(run=run),
        "approvals": inbox.cards(console, run),
        "events": [] if own else [asdict(event) for event in audit_trail(ledger, run, full=full)],
    }


def intervene(console: ConsoleRequest, run: str) -> Json:
    found, given = console.run(run), console.read(Step)
    if given.do == "pause":
        interventions.hold(console.ledger, found.id, console.caller.name, given.note)
        return {"notices": []}
    result = console.runner.stop(found.id, console.caller, note=given.note, undo=given.do == "rollback")
    return inbox.sequel(console, result)
