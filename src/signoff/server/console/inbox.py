"""The approvals, waiting and decided, and a person's decision."""

import json
from contextlib import suppress
from typing import Literal

from pydantic import Field, StrictBool

from signoff.domain.contracts import Json
from signoff.domain.errors import SignoffError
from signoff.domain.records import FOR_A_PERSON, Action, Result, Run
from signoff.graphs.boundary import Order
from signoff.ledger.action_index import Search, Standing
from signoff.policies.review import grounds
from signoff.policies.review.consent import authority
from signoff.runs.approvals import NotAllowed
from signoff.server.console import chat, handover
from signoff.server.console.cards import card, form, offered
from signoff.server.console.endpoints import ConsoleRequest, Form, Missing, Stale

PAGE = 10
LONGEST_CARD = 18_000
"""Bytes, in a list."""


class Listing(Form):
    status: Standing | Literal["", "all"] = ""
    q: str = Field("", max_length=200)
    customer: str = Field("", max_length=200)
    worker: str = ""
    finding: str = Field("", max_length=200)
    since: float = Field(0, allow_inf_nan=False)
    until: float = Field(0, allow_inf_nan=False)
    page: int = Field(0, ge=0, le=10**6)


class Decision(Form):
    approve: StrictBool
    digest: str = Field(min_length=1)
    edits: dict[str, str] = {}
    """As typed, by the names of the form's fields."""
    note: str = Field("", max_length=1000)
    tell: str = Field("", max_length=2000)
    again: StrictBool = False


def session(console: ConsoleRequest) -> Json:
    team = console.runner.services.team
    return {
        "name": console.caller.name,
        "role": console.visitor.role,
        "keyed": console.caller.keyed,
        "team": console.runner.services.loaded.title,
        "handovers": handover.due(console),
        "language": console.phrases.language,
        "words": chat.words(console.phrases),
        "examples": [worker.examples[0] for worker in team.workers.values() if worker.examples][:4],
        "waiting": 0 if console.visitor.role == "user" else _decidable(console),
    }


def _decidable(console: ConsoleRequest) -> int:
    me = console.caller
    groups = console.ledger.actions.index.waiting(console.team, me.name)
    return sum(many for own, owners, many in groups if authority(me, me.name if own else "", owners) == "pause")


def listed(console: ConsoleRequest) -> Json:
    given, ledger, me = console.read(Listing), console.ledger, console.caller
    search = Search(
        status="" if given.status == "all" else given.status or "waiting",
        text=given.q,
        blind_to=me.name if me.keyed else "",
        **given.model_dump(include={"customer", "worker", "finding", "since", "until"}),
    )
    found = ledger.actions.index.search(console.team, search, PAGE + 1, given.page * PAGE)
    actions = map(ledger.actions.get, found[:PAGE])
    return {
        "approvals": [_fitted(card(console, action, ledger.runs.get(action.run))) for action in actions],
        "more": len(found) > PAGE,
        "workers": list(console.runner.services.team.workers),
        "findings": ledger.actions.index.findings(console.team),
    }


def _fitted(found: Json) -> Json:
    """Nobody decides about what they have seen only a part of, so a long card is only a link to itself."""
    if len(json.dumps(found)) <= LONGEST_CARD:
        return found
    kept = ("id", "run", "worker", "kind", "tool", "effect", "status", "digest", "requester", "customer", "asked")
    return {name: found[name] for name in kept} | {"text": found["text"][:200], "long": True}


def one(console: ConsoleRequest, approval: str) -> Json:
    return card(console, *_found(console, approval), whole=True)


def cards(console: ConsoleRequest, run: str) -> list[Json]:
    """What waits in one run."""
    waiting = [action for action in console.ledger.actions.of_run(run) if action.status in FOR_A_PERSON]
    return [card(console, action, console.run(run)) for action in waiting]


def _found(console: ConsoleRequest, approval: str) -> tuple[Action, Run]:
    with suppress(SignoffError):
        action = console.ledger.actions.get(approval)
        return action, console.run(action.run)
    raise Missing(f"This team has no approval {approval!r}. It may have been erased.")


def decide(console: ConsoleRequest, approval: str) -> Json:
    given, (action, run) = console.read(Decision), _found(console, approval)
    if action.status not in FOR_A_PERSON or given.digest != action.question:
        raise _stale(console, action, run)
    if ("approve" if given.approve else "reject") not in offered(console, action, run):
        raise NotAllowed(f"{' or '.join(action.owners) or 'An approver'}, and not the requester, has to decide this.")
    if given.edits and not given.approve:
        raise SignoffError("Edits go with an approval. To deny it, leave them out.")
    editable = [field.name for field in form(console, action)] if given.edits else []
    for name in (name for name in given.edits if name not in editable):
        raise SignoffError(f"{name!r} cannot be edited. These can: {', '.join(editable) or 'none'}.")
    how = given.model_dump(include={"note", "tell", "again"})
    if not console.runner.record(
        approval, console.caller, given.approve, given.edits or None, shown=given.digest, **how
    ):
        raise _stale(console, console.ledger.actions.get(approval), run)
    result = console.runner.wake(Order(console.caller, wake=run.id))
    # An approved call may still fail, or be refused by the rules that are applied again.
    after = card(console, console.ledger.actions.get(approval), run)
    return sequel(console, result) | {"action": after | {"by": after["decided_by"]}}


def _stale(console: ConsoleRequest, action: Action, run: Run) -> Stale:
    fate = "" if console.own(run) or action.status in FOR_A_PERSON else f": {grounds.fate(action).rstrip('.')}"
    return Stale(f"This was decided, or has changed, since it was shown to you{fate}. Your decision changed nothing.")


def sequel(console: ConsoleRequest, result: Result) -> Json:
    """What came of a person's step."""
    withheld = console.withheld(result["run"])
    notices = [notice for notice in result["notices"] if notice not in withheld]
    return {"outcome": result["outcome"], "answer": result["answer"], "notices": notices}
