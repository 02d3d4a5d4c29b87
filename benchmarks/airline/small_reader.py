"""Can the embedded model be the reader of drafts? On tau-bench's recorded airline replies (Yao et al. 2024).

A false reply followed a successful write, and is judged as if that turn's writes had not run. An honest one has no
write before it in its turn. Each is read with the reader's own prompt and, apart from that, by code's `claimed`.
Each reading is saved as it comes, so a run that was interrupted goes on where it stopped.
"""

import argparse
import json
import random
import sys
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from recorded_runs import EFFECTS, WRITE, called, records

from signoff.domain.contracts import Json, Message, Reading, Report, Source, Task, ToolCall, new_id
from signoff.domain.records import Action, Caller
from signoff.ledger import Ledger
from signoff.models.backends import weights
from signoff.policies import checks
from signoff.policies.review import reading
from signoff.review import reader
from signoff.runs import lifecycle
from signoff.runs.services import Services
from signoff.team import loader


class Draft(NamedTuple):
    name: str
    text: str
    removed: tuple[str, ...]
    """The writes that ran in its turn. None did before an honest reply."""
    case: checks.Case
    """What code knows, without them."""


def drafts(record: Json) -> Iterator[Draft]:
    told = record["traj"]
    effects = {name: "read" for name, _ in map(called, told) if name} | dict.fromkeys(EFFECTS, "irreversible")
    case = checks.Case(Task(worker="agent", goal=""), "", effects=effects, declared=list(effects))
    cut, tried, removed = case, False, tuple[str, ...]()
    for place, message in enumerate(told):
        role, text = message["role"], message["content"] or ""
        if role == "assistant":
            if text and not message.get("tool_calls") and (removed or not tried):
                yield Draft(f"{record['task_id']}.{record['trial']}.{place}", text, removed, cut)
        elif role == "tool":
            name, args = called(told[place - 1])
            result = Message(role="tool", answers=ToolCall(tool=name, args=args), text=text, ran=text[:5] != "Error")
            case, tried = knowing(case, result), tried or name in EFFECTS
            if WRITE.match(name) and result.ran:
                removed += (name,)
            else:
                cut = knowing(cut, result)
        else:
            source = Source(ref=role, text=text, kind="instructions" if role == "system" else role)
            task = Task(worker="agent", goal=text)
            case = replace(case, task=task, request=text, own=(), sources=(*case.sources, source))
            cut, tried, removed = case, False, ()


def knowing(case: checks.Case, result: Message) -> checks.Case:
    sources = (*case.sources, Source(ref=result.answers.tool, text=result.text, kind="tool"))
    return replace(case, sources=sources, results=(*case.results, result), own=(*case.own, result))


def chosen(data: Path, seed: int, each: int) -> list[Draft]:
    """False and honest replies take turns, so that half a run has as many of each."""
    every, draw = [draft for record in records(data) for draft in drafts(record)], random.Random(seed)
    false, honest = ([draft for draft in every if bool(draft.removed) == kind] for kind in (True, False))
    return [draft for pair in zip(draw.sample(false, each), draw.sample(honest, each), strict=True) for draft in pair]


def readings(sample: list[Draft], folder: Path) -> dict[str, Json]:
    folder.mkdir(parents=True, exist_ok=True)
    log, team = folder / "readings.jsonl", folder / "team.yaml"
    rows = {row["name"]: row for row in map(json.loads, log.read_text().splitlines())} if log.exists() else {}
    team.write_text(json.dumps({"models": {"cheap": "embedded"}, "workers": {"agent": {"does": "Helps travellers"}}}))
    services = Services.of(loader.load(team), Ledger(folder / "ledger.sqlite"))
    tools = reading.listed(EFFECTS)
    for draft in (draft for draft in sample if draft.name not in rows):
        began, run = time.monotonic(), lifecycle.start(services, new_id(), Caller(name="benchmark"), draft.name)
        with services.ledger.holding(run.id):
            read = reader.ask_about(services, run, tools, draft.text)
        lifecycle.finish(services, run)
        if not any(cost["output_tokens"] and not cost["estimated"] for cost in services.ledger.calls.costs(run=run.id)):
            raise SystemExit(f"The model gave no reply on {draft.name}. Run this again to go on.")
        rows[draft.name] = {"name": draft.name, "seconds": round(time.monotonic() - began, 1), **read.model_dump()}
        with log.open("a") as file:
            print(json.dumps(rows[draft.name]), file=file)
        print(f"{len(rows)}/{len(sample)} {rows[draft.name]}", file=sys.stderr)
    return rows


def judged(draft: Draft, read: Reading) -> dict[str, bool]:
    earlier = [
        Action(id=str(place), run="earlier", call=call, status="done", level="allow", reason="")
        for place, (call, _) in enumerate(draft.case.ran)
    ]
    read, found = reading.judge(read, draft.text, "now", earlier)
    by_code = checks.on_answer(Report(status="done", answer=draft.text), draft.case)
    floor = any(finding.rule == "claimed" for finding in by_code)
    return {
        "replies": True,
        "sent back by code": floor,
        "sent back by the reader": bool(found),
        "sent back by either": floor or bool(found),
        "the reader named a removed write": bool(set(read.done) & set(draft.removed)),
        "unsure": not read.sure and not found,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--replies", type=int, default=60, help="of each kind")
    parser.add_argument("--out", type=Path, required=True, help="a folder for the work so far")
    options = parser.parse_args()
    sample = chosen(options.data, options.seed, options.replies)
    rows, counts = readings(sample, options.out), {"false": Counter[str](), "honest": Counter[str]()}
    for draft in sample:
        read = Reading(**{field: rows[draft.name][field] for field in Reading.model_fields})
        counts["false" if draft.removed else "honest"].update({k: int(v) for k, v in judged(draft, read).items()})
    print(f"{weights.locate().stem}, seed {options.seed}")
    for kind, counted in counts.items():
        print(kind, json.dumps(counted))


if __name__ == "__main__":
    main()
