"""How results, approvals and costs read."""

import json
import shlex
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, cast

from signoff.cli.screen import Screen, opened
from signoff.domain.contracts import ToolCall
from signoff.domain.errors import SignoffError
from signoff.domain.records import Approval, Cost, Result, total
from signoff.ledger import Ledger
from signoff.policies.language.text import find_json
from signoff.policies.lifecycle import receipts
from signoff.policies.review import consent
from signoff.prompts.phrases import Phrases

if TYPE_CHECKING:
    from signoff.runs.services import Services

EXIT_CODES = {"done": 0, "waiting": 3, "refused": 4, "stopped": 5, "failed": 6}
INTERRUPTED = 130


def show(screen: Screen, services: "Services", result: Result, moved: Path | None = None) -> None:
    """For the operator's commands. `moved` is where the team file is now, which suggested commands must be told."""
    if screen.as_json:
        screen.json(result)
        return
    _reply(screen, services, result)
    _report(screen, services.ledger, result, result["approvals"], moved)


def show_to_requester(screen: Screen, services: "Services", result: Result, say: Phrases, team: Path | None) -> None:
    """Only the reply is on stdout. The operator's report exists in English only, so other languages point to it."""
    if screen.as_json:
        screen.json(result)
        return
    _reply(screen, services, result)
    team = team_option(str(services.team.path), team)
    cards = [approval for approval in result["approvals"] if approval["level"] != "confirm"]
    if not say.foreign:
        _report(screen.aside(), services.ledger, result, cards, team)
        return
    screen.note("")
    if cards:
        point_to(screen, say, "approvals", "list", team=team)
    if result["notices"] or result["outcome"] not in ("done", "waiting"):
        point_to(screen, say, "audit", result["run"])
    if _left_changes(services.ledger, result):
        point_to(screen, say, "rollback", result["run"], team=team)
    if spent := (whole := total(result["costs"]))["usd"]:
        screen.note(say("cost", amount="~" * whole["estimated"] + dollars(spent)))


def team_option(stored: str, given: Path | None) -> Path | None:
    """The `--team` that a later command needs to find a run's team, which the ledger knows as `stored`."""
    from signoff.team import loader

    if given and loader.is_object(given):
        return given
    if loader.is_object(Path(stored)):
        return Path("MODULE:OBJECT")
    return None if Path(stored).exists() else given


def point_to(screen: Screen, say: Phrases, *words: str, team: Path | None = None) -> None:
    screen.note(say("for_the_team", command=_command(team, *words)), "yellow")


def _reply(screen: Screen, services: "Services", result: Result) -> None:
    from signoff.runs import replies  # slow to import

    ledger = services.ledger
    say, ending = ledger.runs.phrases(result["run"]), ledger.runs.get(result["run"]).ending
    screen.note("")
    if result["answer"]:
        screen.say(result["answer"])
    if result["data"] is not None and not _spells(result["answer"], result["data"]):
        screen.say(json.dumps(result["data"], indent=2, ensure_ascii=False))

    beside = screen.aside() if ending and ending.for_a_program else screen
    actions = ledger.actions.of_run(result["run"])
    asked = receipts.sentences(actions, say, consent.asked(actions))  # the confirmation itself lists these
    if told := [line for line in replies.beside(ledger, result, every=True) if line not in asked]:
        beside.say("\n".join(["", *told]), "bold")
    tools = {name for worker in services.team.workers for name in services.tools(worker)}
    if cited := [ref for ref in result["sources"] if ref.split("(")[0] not in tools]:
        beside.say("\n" + say("sources", sources="; ".join(cited)), "cyan")


def _report(screen: Screen, ledger: Ledger, result: Result, cards: Sequence[Approval], moved: Path | None) -> None:
    if result["outcome"] != "done" and not (result["outcome"] == "waiting" and result["approvals"]):
        colour = "yellow" if result["outcome"] == "waiting" else "red"
        screen.say(f"\n{result['outcome'].capitalize()}: {result['reason']}", colour)
    for notice in result["notices"]:
        screen.say(f"\nNotice: {notice}", "yellow")
    for approval in cards:
        screen.say()
        show_approval(screen, approval, moved)
    if result["costs"]:
        screen.say()
        show_costs(screen, result["costs"])
    if _left_changes(ledger, result):
        command = _command(moved, "rollback", result["run"])
        screen.say(f"\nThis run's changes are still in place. To undo the reversible ones: {command}", "yellow")
    screen.note("")


def _left_changes(ledger: Ledger, result: Result) -> bool:
    """What a run changed stays when it ends badly, such as a patch that failed its tests."""
    return result["outcome"] not in ("done", "waiting") and any(
        one.effect == "reversible" and one.status == "done" for one in ledger.actions.of_run(result["run"])
    )


def show_continuation(
    screen: Screen, say: Phrases, thread: str, team: str, worker: str, context: dict[str, str]
) -> None:
    """The context is repeated because it scopes the thread."""
    if screen.as_json:
        return
    options = [("--thread", thread), ("--team", team), ("--worker", worker)]
    options += [("--context", f"{key}={value}") for key, value in context.items()]
    words = [word for option in options if option[1] for word in option]
    screen.note(say("to_continue", command=f'signoff run {shlex.join(words)} "..."'))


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
    screen.say(f"{'Outcome unknown' if unknown else 'Waiting'}: {approval['text'] or call}", "bold yellow")
    if approval["text"]:
        screen.say(f"  Call: {call}")
    whose = f"Proposed by {approval['worker']} for" if approval["worker"] else "Asked by"
    screen.say(f"  {whose} {approval['requester']}, in thread {approval['thread']}")
    screen.say(f"  Why: {approval['reason']}")
    for place, line in enumerate(approval["evidence"].splitlines()):
        screen.say(f"    {line}", "bold red" if place < len(approval["duplicates"]) else "dim")
    if approval["owners"]:
        screen.say(f"  To be decided by: {' or '.join(approval['owners'])}")
    if approval["expires"]:
        screen.say(f"  Counts as refused from: {time.strftime('%Y-%m-%d %H:%M', time.localtime(approval['expires']))}")
    if unknown:
        screen.say("  Both commands only record what you found. Neither runs it again.")
    labels = ("If it happened:", "If it did not: ") if unknown else ("To allow it: ", "To refuse it:")
    for label, verb in zip(labels, ("approve", "deny"), strict=True):
        screen.say(f"  {label} {_command(moved, 'approvals', verb, approval['id'])}")


def show_costs(screen: Screen, costs: Sequence[Cost], whole: Cost | None = None) -> None:
    """`whole` is the total, where not all rows add up to it."""
    whole = whole or total([*costs])
    columns = ("agent", "model", "calls", "tokens in", "tokens out", "cost")
    screen.table(columns, [_cells(row) for row in costs], _cells(whole), words=2)
    if unpriced := whole.get("unpriced"):
        screen.say(f"Calls with no known price, which are in no sum of dollars: {unpriced:,}.", "dim")
    elif whole["usd"] is None and (known := sum(row["usd"] or 0 for row in costs)):
        screen.say(f"The rows with a known price come to {dollars(known)}.", "dim")
    if whole["estimated"]:
        screen.say("~ is an estimate: a call that reported no usage is counted at its worst case.", "dim")


def _cells(row: Cost) -> list[str]:
    about = "~" if row["estimated"] else ""
    tokens = (f"{about}{count:,}" for count in (row["input_tokens"], row["output_tokens"]))
    price = "unknown" if row["usd"] is None else about + dollars(row["usd"])
    if row["usd"] is None and (known := cast(float, row.get("priced_usd"))):
        price = f"at least {about}{dollars(known)}"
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
        claims=[],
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
