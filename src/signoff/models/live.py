"""`signoff check --live`: one small call for each of a team's models, through the gateway like any other."""

from typing_extensions import TypedDict

from signoff.domain.contracts import Json, Message, new_id
from signoff.domain.errors import Halted, ModelError
from signoff.domain.records import Caller, Ending
from signoff.ledger import Ledger
from signoff.models.dialects import Completion, Offer, Prompt
from signoff.models.gateway import ModelGateway, Speaker
from signoff.policies.language.text import find_json
from signoff.team.schema import Team

AGENT = "check"
_SCHEMA: Json = {"type": "object", "properties": {"number": {"type": "integer"}}, "required": ["number"]}
_SYSTEM = Message(role="system", text="This is a test of the connection.")
_WITH_TOOL = Prompt(
    [_SYSTEM, Message(role="user", text="Call `note` with the number 7.")], [Offer("note", "Notes a number.", _SCHEMA)]
)
_AS_JSON = Prompt([_SYSTEM, Message(role="user", text="Reply with JSON whose `number` is 7.")], schema=_SCHEMA)


class Tried(TypedDict):
    model: str
    error: str
    tools: str | None
    """`native`, `as JSON` or `no`. None for the reviewer, which is never offered any, and where the call failed."""
    json: bool
    """What it wrote fitted the schema."""
    usage: bool
    """It reported its tokens, so that a call is not charged its worst case."""
    input_tokens: int
    output_tokens: int
    usd: float | None


def tried(team: Team, ledger: Ledger, role: str) -> Tried:
    """With no fallback and no retry, which would hide the fault that is looked for."""
    model = team.models[role].model_copy(update={"fallback": [], "retries": 0})
    gateway = ModelGateway(team.model_copy(update={"models": team.models | {role: model}}), ledger)
    run = ledger.runs.start(new_id(), Caller(name=AGENT), "signoff check --live", "", team.limits, "")
    assert run  # its thread is new
    offered, reply, error = role != "reviewer", Completion(), ""
    try:
        with ledger.holding(run.id):
            reply = gateway.call(Speaker(run, AGENT), role, _WITH_TOOL if offered else _AS_JSON)
    except (ModelError, Halted) as fault:
        error = str(fault)
    finally:
        ledger.runs.release(run.id, Ending(status="failed" if error else "done", reason=error), told=True)
    cost = next(iter(ledger.calls.costs(run=run.id)), None)
    tools = "no" if not reply.calls else "native" if reply.native else "as JSON"
    return Tried(
        model=model.model,
        error=error,
        tools=tools if offered and not error else None,
        json=_fits(reply),
        usage=bool(cost and cost["input_tokens"] and not cost["estimated"]),
        input_tokens=cost["input_tokens"] if cost else 0,
        output_tokens=cost["output_tokens"] if cost else 0,
        usd=cost["usd"] if cost else None,
    )


def _fits(reply: Completion) -> bool:
    try:
        value = reply.calls[0].args if reply.calls else find_json(reply.text)
    except ValueError:
        return False
    return isinstance(value, dict) and type(value.get("number")) is int


def faults(one: Tried) -> list[str]:
    """What would keep the team from working."""
    if one["error"]:
        return [one["error"]]
    if one["tools"] == "no":
        return ["It did not call the tool that it was told to. Name a model that takes tools."]
    return [] if one["json"] else ["What it wrote did not fit the schema. Name a stronger model."]
