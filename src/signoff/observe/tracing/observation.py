"""What the ledger's entries look like as observations of a trace."""

from dataclasses import dataclass, field
from typing import Any, Literal

from signoff.domain.contracts import Json
from signoff.domain.records import Action, Ending, Run
from signoff.ledger import Ledger
from signoff.ledger.entries import Entry

Level = Literal["DEFAULT", "WARNING", "ERROR"]
_EFFECTS: dict[str, Level] = {
    "done": "DEFAULT",
    "undone": "DEFAULT",
    "unknown": "WARNING",
    "failed": "ERROR",
    "undo_failed": "ERROR",
}


@dataclass(frozen=True)
class Observation:
    """Only `input`, `output` and `message` may hold a user's or a model's text: they are what is masked."""

    type: Literal["agent", "generation", "tool", "event"]
    name: str
    start: float
    input: Any = None
    output: Any = None
    message: str | None = None
    level: Level = "DEFAULT"
    tags: tuple[str, ...] = ()
    metadata: Json = field(default_factory=dict)
    model: str | None = None
    usage: dict[str, int] | None = None
    usd: float | None = None

    @property
    def root(self) -> bool:
        return self.type == "agent"


def of_entry(ledger: Ledger, run: Run, entry: Entry) -> Observation | None:
    body = entry.body
    if entry.kind == "route":
        plan = {"why": body["why"], "steps": [[step["worker"], step["goal"]] for step in body.get("steps", ())]}
        tier = body["tier"]
        return Observation("event", "route", entry.at, output=plan, tags=(f"tier:{tier}",), metadata={"tier": tier})
    if entry.kind == "action":
        return _effect(ledger, Action(**body), entry)
    if entry.kind != "status":
        return None
    if body["status"] in ("waiting", "running"):
        name = "paused" if body["status"] == "waiting" else "resumed"
        return Observation("event", name, entry.at, output=body.get("reason"))
    return _request(ledger, run, Ending(**body))


def _request(ledger: Ledger, run: Run, ending: Ending) -> Observation:
    """Langfuse takes a span once and never updates it, so the root is sent by whichever process ends the run."""
    tiers = [route.body["tier"] for route in ledger.entries.of_run(run.id, "route")]
    outcome = "waiting" if ending.status == "asked" else ending.status
    return Observation(
        "agent",
        "request",
        run.started,
        input=run.request,
        output=ending.answer,
        message=ending.reason,
        level="ERROR" if ending.status == "failed" else "WARNING" if ending.status == "stopped" else "DEFAULT",
        tags=tuple(f"tier:{tier}" for tier in dict.fromkeys(tiers)),
        metadata={"outcome": outcome} | ({"tier": tiers[0]} if tiers else {}),
    )


def _effect(ledger: Ledger, action: Action, entry: Entry) -> Observation | None:
    if action.kind != "call" or action.status not in _EFFECTS:
        return None
    steps = [one for one in ledger.entries.of_run(action.run, "action") if one.body["id"] == action.id]
    before = [one for one in steps if one.id < entry.id][-1:]
    result = ledger.actions.result(action) if action.status == "done" else None
    return Observation(
        "tool",
        f"undo {action.call.tool}" if action.status.startswith("undo") else action.call.tool,
        next((one.at for one in before if one.body["status"] in ("begun", "undoing")), entry.at),
        input=action.call.args,
        output=result.text if result else None,
        message=action.reason,
        level=_EFFECTS[action.status],
        tags=(action.worker,),
        metadata={"agent.name": action.worker, "action": action.id, "effect": action.effect, "status": action.status},
    )
