"""The team that is played: its tools, checks and rules, and the ways in which they change under a run."""

import json
import sys

import signoff
from signoff.team import loader
from signoff.tools.imports import resolve

INVENTED = "987654"
"""A figure that no source holds."""
POISON = "poisoned"
"""A draft with this word makes its check raise."""
BANNED = "blasted"
"""A draft with this word fails the writer's own check."""
CUSTOMER = "ann"
ALLOWED, CONFIRMED, FORBIDDEN = 20, 50, 500
PRICES = {"paid": {"input": 1, "output": 4}, "free": {"input": 0, "output": 0}, "unpriced": None}

TOOLS = f'''
import json, time
from pathlib import Path
from pydantic import BaseModel, field_validator

def _did(tool, key, **args):
    with Path(__file__).with_name("effects.jsonl").open("a") as log:
        log.write(json.dumps(dict(tool=tool, key=key, args=args, at=time.time())) + "\\n")
    if args["order"] == "raises":
        raise RuntimeError("the till jammed")
    if args["order"] == "drops":
        raise ConnectionResetError("the line dropped")
    if args["order"] == "hangs":
        time.sleep(0.5)
    return "ok"

def refund(order: str, amount: int, customer: str, idempotency_key: str):
    return _did("refund", idempotency_key, order=order, amount=amount, customer=customer)

def hold(order: str, idempotency_key: str):
    return _did("hold", idempotency_key, order=order)

def unhold(order: str):
    if order == "sticks":
        raise RuntimeError("it is stuck")

def lookup(order: str):
    return dict(order=order, total=178)

class Note(BaseModel):
    text: str

    @field_validator("text")
    @classmethod
    def check(cls, text):
        if "{POISON}" in text:
            raise RuntimeError("the check broke")
        return text
'''
_WITH_DEPS = (
    TOOLS.replace("import json, time", "import json, time, signoff")
    .replace("idempotency_key: str)", "idempotency_key: str, folder: signoff.Deps[Path])")
    .replace("idempotency_key, order", "idempotency_key, folder, order")
    .replace("key, **args", "key, folder, **args")
    .replace('Path(__file__).with_name("effects.jsonl")', '(folder / "effects.jsonl")')
)
"""For a team from objects. An effect is seen only if its tool got the deps."""
_LOOKUP = {"python": "till:lookup", "effect": "read"}
_REFUND = {"python": "till:refund", "bind": {"customer": "context.user"}, "timeout": 0.25}
_REFUND["describe"] = "Pay {amount} back on {order}"
_HOLD = {"python": "till:hold", "effect": "reversible", "undo": "till:unhold", "timeout": 0.25}
_HOLD["describe"] = "Put {order} aside"
WORKERS = {
    "orders": {"does": "Looks orders up", "tools": [_LOOKUP], "checks": ["grounded"]},
    "notes": {"does": "Writes notes", "output": "till:Note", "checks": ["grounded"]},
    "writer": {"does": "Writes letters", "checks": [{"python": "house:style"}], "review": {"rubric": "Be kind."}},
    "billing": {"does": "Issues refunds", "tools": [_LOOKUP, _REFUND, _HOLD], "checks": ["grounded"]},
}
RULES = [
    {"name": "tiny", "tool": "refund", "when": f"args.amount <= {ALLOWED}", "then": "allow"},
    {
        "name": "small",
        "tool": "refund",
        "when": f"args.amount > {ALLOWED} && args.amount <= {CONFIRMED}",
        "then": "confirm",
    },
    {"name": "big", "tool": "refund", "when": f"args.amount > {FORBIDDEN}", "then": "deny"},
    {"name": "huge", "tool": "refund", "when": "args.amount > 5000", "then": "rollback"},
    {"name": "broken", "when": "args.order == 'undecidable' && args.missing > 0", "then": "deny"},
]
DENIALS = RULES[2:]
"""What stays in the team file when the other rules are published."""
HOUSE = f"""
def style(answer):
    if "{POISON}" in answer:
        raise RuntimeError("the check broke")
    return "{BANNED}" not in answer
"""
TIGHTENED = 10
CHANGES = {
    "stricter rules": {
        "rules": [*RULES, {"name": "new", "tool": "refund", "when": f"args.amount > {TIGHTENED}", "then": "deny"}]
    },
    "looser rules": {"rules": [{"name": "any", "tool": "refund", "then": "allow"}, *DENIALS]},
    "checks dropped": {"workers": {"writer": {"checks": [], "review": {}}}},
    "check rewritten": {},
}


def described(scenario, url, sections):
    model = {"base_url": url, "price": PRICES[scenario.price], "max_tokens": 600, "small": scenario.small}
    roles = ("cheap", "strong", "reviewer") if scenario.reviewer else ("cheap", "strong")
    team = {
        "models": {role: {"model": f"scripted-{role}", **model} for role in roles},
        "workers": WORKERS,
        "rules": RULES,
        "language": scenario.language,
        "encoder": "Xenova/all-MiniLM-L6-v2",  # the small one, in every language
        "limits": {"tokens": scenario.tokens, "usd": scenario.usd, "hops": 6, "model_calls": 4, "log_tokens": 200},
    }
    return merged(merged(team, sections), scenario.sections)


def load(scenario, folder, url, sections, change=""):
    team = merged(described(scenario, url, sections), CHANGES.get(change, {}))
    (folder / "till.py").write_text(_WITH_DEPS if scenario.part == "objects" else TOOLS)
    (folder / "house.py").write_text("def style(answer): pass" if change == "check rewritten" else HOUSE)
    (folder / "team.yaml").write_text(json.dumps(team))
    # A new process would import the check afresh.
    for name in [name for name in list(sys.modules) if name.startswith("_signoff_team_") and name.endswith(".house")]:
        del sys.modules[name]
    if scenario.part == "objects":
        # A check that is an object is frozen by its name alone, so one that is rewritten gets another.
        resolve("house:style", folder).__name__ += "_2" * (change == "check rewritten")
        return loader.opened(signoff.Team(**_as_objects(team, folder), name="till", deps=folder))
    return loader.load(folder / "team.yaml")


def _as_objects(value, folder):
    if isinstance(value, dict):
        return {key: _as_objects(one, folder) for key, one in value.items()}
    if isinstance(value, list):
        return [_as_objects(one, folder) for one in value]
    is_code = isinstance(value, str) and value.startswith(("till:", "house:"))
    return resolve(value, folder) if is_code else value


def merged(old, new):
    """Sections are merged key by key. A list, a value or an empty section replaces what was there."""
    return old | {
        key: merged(old[key], value) if value and isinstance(value, dict) and key in old else value
        for key, value in new.items()
    }
