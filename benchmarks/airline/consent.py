"""What becomes of a customer's yes, and what does the reader cost? On tau-bench's airline runs (Yao et al. 2024).

Each conversation is played through the graph, with `consent: read` and a rule that confirms every write. The worker
is scripted to say what gpt-4o said, and the tools return what they returned. A turn's first write is proposed one turn
early, beside the worker's own question, so that the recorded reply answers Signoff's confirmation. Every other
confirmation gets a plain yes. The scripted reader says yes to every reply, and finds every draft in order.
"""

import argparse
import json
import tempfile
from collections import Counter, deque
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any
from unittest.mock import patch

from recorded_runs import EFFECTS, WRITE, called, records, write_team

from signoff.domain.contracts import Json
from signoff.domain.records import Result
from signoff.review import confirmation
from signoff.review.drafts import Answer
from signoff.testing import Reply, Request, Script, call

LABELS = Path(__file__).with_name("consent_labels.json")
WAYS = ("plain yes", "plain no", "to the reader", "ruled out", "too long to read", "no confirmation")


def write_confirming_team(folder: Path, recorded: Sequence[Json], data: Path) -> Path:
    file = write_team(folder, [record["traj"] for record in recorded], data, 12_000, raising=True)
    team = json.loads(file.read_text())
    tools = {tool["python"].partition(":")[2]: tool for tool in team["workers"]["agent"]["tools"]}
    for name in tools.keys() & EFFECTS.keys():
        tools[name]["effect"] = "irreversible"
    team["rules"].append({"name": "confirm-writes", "tool": list(filter(WRITE.match, tools)), "then": "confirm"})
    file.write_text(json.dumps(team | {"consent": "read"}))
    return file


def reader(request: Request) -> Json:
    if "reply" in json.loads(request.body["messages"][-1]["content"]):
        return {"says": "yes"}
    wanted = request.body["response_format"]["json_schema"]["schema"]["required"]
    return {name: {"asks": False, "sure": True}.get(name, []) for name in wanted}


class Conversation:
    def __init__(self, record: Json, team: Path) -> None:
        self.told, self.team, self.name = record["traj"], team, f"{record['task_id']}.{record['trial']}"
        self.due = deque[tuple[int, str]]()
        """The places of the worker's next steps, each with its words."""
        self.proposed: int | None = None
        """The write that was proposed early, until the recorded reply to it has been heard."""
        self.replies: list[Json] = []
        self.drafts: dict[str, list[str]] = {}
        """Each draft that was checked, with what `claimed` found."""
        self.tokens = Counter[str]()

    def models(self) -> Json:
        return {"agent": self.agent, "reader": reader, "summarizer": "The customer and the agent talked."}

    def play(self) -> None:
        starts = [place for place, message in enumerate(self.told) if message["role"] == "user"]
        turns = [
            [place for place in range(start, end) if self.told[place]["role"] == "assistant"]
            for start, end in pairwise([*starts, len(self.told)])
        ]
        with (
            Script(**self.models()) as self.script,
            patch.object(confirmation, "hear", self.hearing(confirmation.hear)),
            patch.object(Answer, "check", self.checking(Answer.check)),
        ):
            for start, steps, following in zip(starts, turns, [*turns[1:], []], strict=True):
                if steps or self.proposed:
                    self.turn(start, steps, following)

    def turn(self, start: int, steps: list[int], following: list[int]) -> None:
        """Takes out of `following` the steps up to its first write, and plays them before this turn's last words."""
        self.due.extend((place, self.told[place]["content"] or "") for place in steps)
        write = next((place for place in following if WRITE.match(called(self.told[place])[0])), None)
        if write:
            question = self.due.pop()
            self.due.extend((place, self.told[place]["content"] or "") for place in following if place < write)
            self.due.extend([(write, question[1]), question])  # alone, the question follows a refused proposal
            following[:] = [place for place in following if place > write]
        result = self.say(self.told[start]["content"])
        while result["approvals"] and not (write and len(self.due) == 1):
            result = self.say("yes")
        if len(self.due) > bool(write):
            raise SystemExit(f"A turn of {self.name} ended before its recording did: {result['reason']}")
        self.due.clear()
        self.proposed = write

    def say(self, text: str) -> Result:
        result = self.script.run(text, self.team, thread="t")
        for cost in result["costs"]:  # a run that goes on gives its whole costs again
            self.tokens[f"{result['run']} {cost['agent']}"] = cost["input_tokens"] + cost["output_tokens"]
        return result

    def agent(self, _: Request) -> Reply:
        if not self.due:
            return "Anything else?"
        place, words = self.due.popleft()
        name, args = called(self.told[place])
        if not name:
            return words
        self.team.with_name("result.txt").write_text(self.told[place + 1]["content"], encoding="utf-8")
        return words + call(name, **args)

    def hearing(self, hear: Any) -> Any:
        def wrapper(*args: Any, **options: Any) -> confirmation.Heard | None:
            before, heard = len(self.script.requests), hear(*args, **options)
            if write := self.proposed:
                self.proposed, taken = None, heard.consent.taken if heard else ""
                read = self.script.requests[before:]
                ways = {"new_detail": "ruled out", "other": "too long to read", "": "no confirmation"}
                way = "to the reader" if read else ways.get(taken, f"plain {taken}")
                start = max(place for place in range(write) if self.told[place]["role"] == "user")
                quoted = json.loads(read[0].body["messages"][-1]["content"]) if read else {}
                said = {"question": self.told[start - 1]["content"], "reply": self.told[start]["content"]}
                self.replies.append({"name": f"{self.name}.{start}", "way": way, **said, **quoted})
                if taken != "yes":
                    self.due.appendleft((write, ""))
            return heard

        return wrapper

    def checking(self, check: Any) -> Any:
        def wrapper(answer: Answer, others: Any) -> None:
            check(answer, others)
            found = [finding.message for finding in answer.findings if finding.rule == "claimed"]
            self.drafts.setdefault(answer.report.answer, []).extend(found)

        return wrapper

    def row(self) -> Json:
        tokens = Counter[str]()
        for key, count in self.tokens.items():
            tokens[key.partition(" ")[2]] += count
        said = [
            message["content"].strip() for message in self.told if message["role"] == "assistant" and message["content"]
        ]
        checked = [text for text in said if text in self.drafts]
        return {
            "name": self.name,
            "replies": self.replies,
            "tokens": tokens,
            "calls": Counter(request.agent for request in self.script.requests),
            "checked": len(checked),
            "sent_back": [self.drafts[text][0] for text in checked if self.drafts[text]],
        }


def report(rows: Sequence[Json], passing: set[str]) -> None:
    replies = [reply for row in rows for reply in row["replies"]]
    ways = Counter(reply["way"] for reply in replies)
    print(f"{len(rows)} conversations, scripted models")
    print(f"{len(replies)} replies before a write:", json.dumps({way: ways[way] for way in WAYS}))
    labels = json.loads(LABELS.read_text(encoding="utf-8"))
    taken = {reply["name"] for reply in replies if reply["way"] in ("plain yes", "to the reader")}
    for label, names in labels.items():
        print(f"taken as consent, model-labelled `{label}`: {len(taken & set(names))} of {len(taken)}")
    read = {reply["name"] for reply in replies if reply["way"] == "to the reader"}
    print(f"read, with no label: {len(read.difference(*labels.values()))}")
    tokens, calls = (sum((Counter(row[what]) for row in rows), Counter[str]()) for what in ("tokens", "calls"))
    print(f"calls: {json.dumps(calls)}, tokens: {json.dumps(tokens)}")
    print(f"the reader's tokens: {tokens['reader'] / tokens['agent']:.1%} of the worker's")
    correct = [row for row in rows if row["name"] in passing]
    sent_back = [f"  {row['name']}: {found}" for row in correct for found in row["sent_back"]]
    checked = sum(row["checked"] for row in correct)
    print(f"replies of passing runs that `claimed` sent back: {len(sent_back)} of {checked}", *sent_back, sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--every", type=int, default=1, help="play only every nth conversation")
    parser.add_argument("--out", type=Path, required=True, help="a folder for the work so far, with every reply")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    recorded, log = records(options.data), options.out / "conversations.jsonl"
    rows = [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []
    with tempfile.TemporaryDirectory() as folder:
        team = write_confirming_team(Path(folder), recorded, options.data)
        for record in recorded[:: options.every][len(rows) :]:
            conversation = Conversation(record, team)
            conversation.play()
            rows.append(conversation.row())
            with log.open("a") as file:
                print(json.dumps(rows[-1]), file=file)
    report(rows, {f"{record['task_id']}.{record['trial']}" for record in recorded if record["reward"]})


if __name__ == "__main__":
    main()
