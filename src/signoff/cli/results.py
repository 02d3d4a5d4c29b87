"""How results, approvals and costs read."""

import json
import shlex
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from signoff.cli.screen import Screen, opened
from signoff.contracts import ToolCall
from signoff.errors import SignoffError
from signoff.ledger import Ledger
from signoff.policies.text import find_json
from signoff.records import Approval, Cost, Result

EXIT_CODES = {"done": 0, "waiting": 3, "refused": 4, "stopped": 5, "failed": 6}
INTERRUPTED = 130


def show(screen: Screen, result: Result, moved: Path | None = None) -> None:
    """`moved` is where the run's team file is now, which the suggested commands must be told."""
    if screen.as_json:
        screen.json(result)
        return
    screen.note("")
    if result["answer"]:
        screen.say(result["answer"])
    if result["data"] is not None and not _spells(result["answer"], result["data"]):
        screen.say(json.dumps(result["data"], indent=2, ensure_ascii=False))
    if result["sources"]:
        screen.say(f"\nSources: {'; '.join(result['sources'])}", "cyan")
    if result["outcome"] != "done" and not (result["outcome"] == "waiting" and result["approvals"]):
        colour = "yellow" if result["outcome"] == "waiting" else "red"
        screen.say(f"\n{result['outcome'].capitalize()}: {result['reason']}", colour)
    for notice in result["notices"]:
        screen.say(f"\nNotice: {notice}", "yellow")
    for approval in result["approvals"]:
        screen.say()
        show_approval(screen, approval, moved)
    if result["costs"]:
        screen.say()
        show_costs(screen, result["costs"])


def show_undo(screen: Screen, result: Result, ledger: Ledger, moved: Path | None = None) -> None:
    """What a run changed stays when it ends badly, such as a patch that failed its tests."""
    if screen.as_json or result["outcome"] in ("done", "waiting"):
        return
    if any(one.effect == "reversible" and one.status == "done" for one in ledger.actions.of_run(result["run"])):
        command = _command(moved, "rollback", result["run"])
        screen.say(f"\nThis run's changes are still in place. To undo the reversible ones: {command}", "yellow")


def show_continuation(screen: Screen, thread: str, team: str, worker: str, context: dict[str, str]) -> None:
    """The context is repeated because it scopes the thread."""
    if screen.as_json:
        return
    options = [("--thread", thread), ("--team", team), ("--worker", worker)]
    options += [("--context", f"{key}={value}") for key, value in context.items()]
    words = [word for option in options if option[1] for word in option]
    screen.say(f'\nTo continue this thread: signoff run {shlex.join(words)} "..."', "dim")


def _command(moved: Path | None, *words: str) -> str:
    return shlex.join(["signoff", *words, *(("--team", str(moved)) if moved else ())])


def _spells(answer: str, data: object) -> bool:
    try:
        return bool(find_json(answer) == data)
    except ValueError:
        return False


def show_approval(screen: Screen, approval: Approval, moved: Path | None = None) -> None:
    unknown = approval["status"] == "unknown"
    call = ToolCall(tool=approval["tool"], args=approval["args"])
    screen.say(f"{'Outcome unknown' if unknown else 'Waiting'}: {call}", "bold yellow")
    whose = f"Proposed by {approval['worker']} for" if approval["worker"] else "Asked by"
    screen.say(f"  {whose} {approval['requester']}, in thread {approval['thread']}")
    screen.say(f"  Why: {approval['reason']}")
    for line in approval["evidence"].splitlines():
        screen.say(f"    {line}", "dim")
    if approval["owners"]:
        screen.say(f"  To be decided by: {' or '.join(approval['owners'])}")
    if approval["expires"]:
        screen.say(f"  Counts as refused from: {time.strftime('%Y-%m-%d %H:%M', time.localtime(approval['expires']))}")
    if unknown:
        screen.say("  Both commands only record what you found. Neither runs it again.")
    labels = ("If it happened:", "If it did not: ") if unknown else ("To allow it: ", "To refuse it:")
    for label, verb in zip(labels, ("approve", "deny"), strict=True):
        screen.say(f"  {label} {_command(moved, 'approvals', verb, approval['id'])}")


def total(costs: Sequence[Cost]) -> Cost:
    prices = [row["usd"] for row in costs if row["usd"] is not None]
    return Cost(
        agent="total",
        model="",
        calls=sum(row["calls"] for row in costs),
        input_tokens=sum(row["input_tokens"] for row in costs),
        cached_tokens=sum(row["cached_tokens"] for row in costs),
        output_tokens=sum(row["output_tokens"] for row in costs),
        usd=round(sum(prices), 12) if len(prices) == len(costs) else None,
        estimated=any(row["estimated"] for row in costs),
    )


def show_costs(screen: Screen, costs: Sequence[Cost]) -> None:
    whole = total(costs)
    columns = ("agent", "model", "calls", "tokens in", "tokens out", "cost")
    screen.table(columns, [_cells(row) for row in costs], _cells(whole), words=2)
    if whole["usd"] is None and (known := sum(row["usd"] or 0 for row in costs)):
        screen.say(f"The rows with a known price come to {dollars(known)}.", "dim")
    if whole["estimated"]:
        screen.say("~ is an estimate: a call that reported no usage is counted at its worst case.", "dim")


def _cells(row: Cost) -> list[str]:
    about = "~" if row["estimated"] else ""
    tokens = (f"{about}{count:,}" for count in (row["input_tokens"], row["output_tokens"]))
    price = "unknown" if row["usd"] is None else about + dollars(row["usd"])
    return [row["agent"], row["model"], f"{row['calls']:,}", *tokens, price]


def dollars(usd: float) -> str:
    if 0 < usd < 1e-6:
        return "<$0.000001"
    return f"${usd:,.6f}" if usd else "$0"


def unstarted(reason: str, thread: str = "") -> Result:
    return Result(
        outcome="failed",
        answer="",
        data=None,
        reason=reason,
        thread=thread,
        run="",
        costs=[],
        sources=[],
        actions=[],
        approvals=[],
        notices=[],
    )


@contextmanager
def opened_for_a_run(as_json: bool, thread: str = "") -> Iterator[Screen]:
    """A program that asked for JSON gets the same shape when no run began."""
    with opened(as_json) as screen:
        try:
            yield screen
        except SignoffError as error:
            if as_json:
                screen.json(unstarted(str(error), thread))
            raise
