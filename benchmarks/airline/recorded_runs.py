"""tau-bench's recorded airline conversations (Yao et al. 2024), and a team that plays them again."""

import json
import re
from collections import deque
from collections.abc import Callable
from pathlib import Path

from signoff.domain.contracts import Json
from signoff.testing import Reply, Request, Script, call

WRITE = re.compile("book_|cancel_|update_|send_")
# The recordings do not hold the tools' descriptions, so these are model-written.
EFFECTS = {
    "book_reservation": "Book a reservation.",
    "cancel_reservation": "Cancel the whole reservation.",
    "update_reservation_flights": "Change the flights or the cabin of a reservation.",
    "update_reservation_baggages": "Change the checked bags of a reservation.",
    "update_reservation_passengers": "Change the passengers of a reservation.",
    "send_certificate": "Send a travel certificate to a user.",
    "transfer_to_human_agents": "Transfer the user to a human agent.",
}
TOOL = '''
def {name}({parameters}) -> str:
    """{does}"""
    result = Path(__file__).with_name("result.txt").read_text(encoding="utf-8")
    if {raising} and result.startswith("Error"):
        raise ValueError(result)
    return result
'''


def records(data: Path) -> list[Json]:
    return json.loads((data / "tau-airline" / "gpt-4o-airline.json").read_text(encoding="utf-8"))


def called(message: Json) -> tuple[str, Json]:
    """No recorded message makes more than one call."""
    made = message["tool_calls"][0]["function"] if message.get("tool_calls") else {"name": "", "arguments": "{}"}
    return made["name"], json.loads(made["arguments"])


def write_team(
    folder: Path, conversations: list[list[Json]], data: Path, budget: int, *, raising: bool = False
) -> Path:
    """With `raising`, a recorded error is a failed call, and otherwise a result like any other."""
    parameters: dict[str, set[str]] = {}
    for name, args in (called(message) for told in conversations for message in told if message.get("tool_calls")):
        parameters.setdefault(name, set()).update(args)
    code = [
        TOOL.format(
            name=name,
            parameters=", ".join(f"{arg}: Any = None" for arg in sorted(args)),
            does=EFFECTS.get(name, "As recorded."),
            raising=raising,
        )
        for name, args in parameters.items()
    ]
    (folder / "recorded.py").write_text("from pathlib import Path\nfrom typing import Any\n" + "".join(code))
    tools = [{"python": f"recorded:{n}", "effect": "irreversible" if WRITE.match(n) else "read"} for n in parameters]
    policy = data.resolve() / "tau-airline" / "policy.md"
    agent = {"does": "Helps travellers", "instructions": {"file": str(policy)}, "tools": tools, "stakes": "low"}
    team = {
        "models": {"cheap": {"model": "gpt-5-mini"}},
        "workers": {"agent": agent},
        "rules": [{"name": "as-recorded", "then": "allow"}],
        "limits": {"transcript_tokens": budget, "model_calls": 50, "tokens": 10**7},
    }
    (folder / "team.yaml").write_text(json.dumps(team))
    return folder / "team.yaml"


def play(told: list[Json], team: Path, watch: Callable[[int | None, Request], None]) -> list[Request]:
    """Plays a conversation turn by turn, and returns what the models were sent.

    Before each reply, `watch` gets its place in the recording, or None if a reply was sent back or the recording ends
    on a call.
    """
    due = deque[int]()

    def agent(request: Request) -> Reply:
        place = due.popleft() if due else None
        watch(place, request)
        if place is None:
            return "Anything else?"
        name, args = called(told[place])
        if not name:
            return told[place]["content"]
        team.with_name("result.txt").write_text(told[place + 1]["content"], encoding="utf-8")
        return call(name, **args)

    turns = [place for place, message in enumerate(told) if message["role"] == "user"]
    with Script(agent=agent, summarizer="The customer and the agent talked.") as script:
        for start, end in zip(turns, [*turns[1:], len(told)], strict=True):
            due.extend(place for place in range(start, end) if told[place]["role"] == "assistant")
            result = script.run(told[start]["content"], team, thread="t") if due else {}
            if due:
                raise SystemExit(f"A turn ended before its recording did: {result['reason']}")
    return script.requests
