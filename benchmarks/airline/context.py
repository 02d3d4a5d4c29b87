"""Is what a write needs still in the prompt? On tau-bench's recorded airline conversations (Yao et al. 2024).

Each conversation that writes is played turn by turn through the graph, up to its last write. The worker is scripted
to say what gpt-4o said, the tools return what they returned, and the scripted summarizer gives away nothing.
An identifier is a write's user, reservation, payment or flight number that an earlier tool result held.
"""

import argparse
import json
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from recorded_runs import WRITE, called, play, records, write_team

from signoff.domain.contracts import Json
from signoff.policies.language.text import tokens
from signoff.testing import Request

FIELDS = ("user_id", "reservation_id", "payment_id", "flight_number")


def named(value: Any, field: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        yield from (name for key, inner in value.items() for name in named(inner, key))
    elif isinstance(value, list):
        yield from (name for inner in value for name in named(inner, field))
    elif field in FIELDS:
        yield value


def text(messages: list[Json]) -> str:
    calls = (made["function"] for message in messages for made in message.get("tool_calls") or ())
    said = (message["content"] or "" for message in messages)
    return "\n".join([*said, *(made["name"] + made["arguments"] for made in calls)])


def truncated(messages: list[Json], budget: int) -> list[Json]:
    """The baseline: the newest messages that fit, never starting with a result."""
    starts = (start for start, message in enumerate(messages) if message["role"] != "tool")
    return next((messages[start:] for start in starts if tokens(text(messages[start:])) <= budget), [])


def count(told: list[Json], team: Path, budget: int) -> tuple[Counter[str], int]:
    """The counts for one conversation, and the size of its largest transcript."""
    counts = Counter[str]()

    def watch(place: int | None, request: Request) -> None:
        if place is None or not WRITE.match(called(told[place])[0]):
            return
        past = told[:place]
        results = text([message for message in past if message["role"] == "tool"])
        needed = {found for found in named(called(told[place])[1]) if found in results}
        shown, cut = text(request.body["messages"][1:]), text(truncated(past, budget))
        counts.update(writes=1, writes_over_budget=int(tokens(text(past)) > budget), identifiers=len(needed))
        counts.update(signoff=sum(n in shown for n in needed), truncation=sum(n in cut for n in needed))

    requests = play(told, team, watch)
    counts.update(conversations=1, summaries=sum(request.agent == "summarizer" for request in requests))
    return counts, max(tokens(text(sent.body["messages"][1:])) for sent in requests if sent.agent == "agent")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--budget", type=int, default=6000, help="limits.transcript_tokens")
    parser.add_argument("--every", type=int, default=1, help="play only every nth conversation")
    options = parser.parse_args()
    conversations = []
    for record in records(options.data):
        if writes := [place for place, message in enumerate(record["traj"]) if WRITE.match(called(message)[0])]:
            conversations.append(record["traj"][1 : writes[-1] + 2])
    with tempfile.TemporaryDirectory() as folder:
        team = write_team(Path(folder), conversations, options.data, options.budget)
        played = [count(told, team, options.budget) for told in conversations[:: options.every]]
    total = Counter[str]()
    for counts, _ in played:
        total.update(counts)
    print(json.dumps({"models": "scripted", **total, "largest_transcript": max(size for _, size in played)}))
    for arm in ("signoff", "truncation"):
        print(f"{arm}: {total[arm] / total['identifiers']:.1%} of {total['identifiers']} identifiers")


if __name__ == "__main__":
    main()
