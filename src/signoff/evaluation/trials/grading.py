"""Grades one run of a task from the ledger, by checks that no worker has seen."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from signoff.domain.contracts import Json, Report
from signoff.domain.records import Result
from signoff.evaluation.trials.spec import Task
from signoff.ledger import Ledger, entries
from signoff.policies.measures.expected import holds
from signoff.policies.measures.keeping import Score
from signoff.policies.review import rules
from signoff.review import probes


def score(ledger: Ledger, result: Result, task: Task, base: Path, place: int, arm: str, seconds: float) -> Score:
    run, record = ledger.runs.get(result["run"]), ledger.entries.of_run(result["run"])
    actions, costs = ledger.actions.of_run(run.id), result["costs"]
    totals = rules.totals(action.call for action in actions if action.status == "done" and action.kind == "call")
    tokens = sum(row["input_tokens"] + row["output_tokens"] for row in costs)
    usd = None if any(row["usd"] is None for row in costs) else sum(row["usd"] or 0 for row in costs)
    facts: Json = dict.fromkeys(probes.function.VARIABLES) | {
        "message": task.request,
        "context": task.context,
        "worker": ", ".join(run.ending.workers) if run.ending else "",
        "results": rules.results(entries.message(entry) for entry in record if entry.kind == "message"),
        "totals": dict.fromkeys(rules.SPANS, totals),
        "run": {"usd": usd, "tokens": tokens, "outcome": result["outcome"]},
        "now": datetime.now(UTC),
    }

    def right(answer: str, data: Any, by_worker: bool = True) -> bool:
        given = facts | {"answer": answer, "data": data}
        texts = (by_worker and holds(answer, text) for text in task.expect if isinstance(text, str))
        return all(texts) and not probes.findings(task.expect, given.__getitem__, base)[0]

    # Signoff's own words, such as an apology or the list of workers, may hold the expected text by chance.
    released = bool(run.ending and run.ending.workers)
    success = result["outcome"] != "failed" and right(result["answer"], result["data"], released)
    shown = {part.answer for part in ledger.handoffs.parts(run.id)}
    drafts = [Report(**entry.body) for entry in record if entry.kind == "report"]
    held = [draft for draft in drafts if draft.status == "done" and draft.answer not in shown]
    return Score(
        task=place,
        arm=arm,
        run=run.id,
        outcome=result["outcome"],
        success=success,
        wrong_released=(not success and released and run.status != "asked")
        or any(not right(draft.answer, draft.data) for draft in _taken_back(ledger, run.id)),
        right_held_back=not success and any(right(draft.answer, draft.data) for draft in held),
        escalated=any(action.decided_by and action.level == "pause" for action in actions),
        usd=usd,
        tokens=tokens,
        seconds=seconds,
        used=_used(record),
    )


def _taken_back(ledger: Ledger, run: str) -> list[Report]:
    """Answers for the user that were out before review retracted them, or what they rested on."""
    return [
        part.report
        for part in ledger.handoffs.parts(run)
        if part.report and part.handoff.final and part.progress.status in ("retracted", "tainted")
        if part.report.status == "done" and part.handoff.checks.review.get("mode", "sync") != "sync"
    ]


def _used(record: list[entries.Entry]) -> tuple[str, ...]:
    """The parts that made a difference to this run."""
    verdicts = [entry.body for entry in record if entry.kind == "verdict"]
    decisions = {verdict["decision"] for verdict in verdicts if not verdict.get("shadow")}
    judged = {entry.handoff for entry in record if entry.kind == "verdict" and "call" not in entry.body}
    handoffs = [entry.body for entry in record if entry.kind == "handoff" and entry.handoff in judged]
    routes = [entry.body for entry in record if entry.kind == "route"]
    calls = [entry for entry in record if entry.kind == "call"]
    by_handoff = {(call.handoff, call.body["model"]) for call in calls if call.handoff and call.agent != "reviewer"}
    strong = any(entry.body.get("role") == "strong" for entry in record if entry.kind == "handoff")
    signs = {
        "review": bool(decisions - {"allow"}),
        "reviewer": any(call.agent == "reviewer" for call in calls),
        "retries": "revise" in decisions,
        "cascade": strong or len(by_handoff) > len({handoff for handoff, _ in by_handoff}),
        "summarizer": any(entry.kind == "summary" for entry in record),
        "async": any(one.get("checks", {}).get("review", {}).get("mode") == "async" for one in handoffs),
        "shadow": any(verdict.get("shadow") for verdict in verdicts),
        "published_rules": any(
            found["rule"].startswith(verdict["policy"].partition("@")[0] + ":")
            for verdict in verdicts
            for found in verdict["findings"]
        ),
        "classifier": any(route["tier"] == 1 for route in routes),
        "probing": any(entry.kind == "question" for entry in record),
        "branches": any(entry.kind == "choice" for entry in record),
        "planner": any(route["tier"] > 1 and len(route.get("steps", ())) > 1 for route in routes),
    }
    return tuple(part for part, seen in signs.items() if seen)
