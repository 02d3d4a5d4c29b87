"""How a scorecard reads in a terminal."""

from collections.abc import Callable, Sequence

from signoff.cli.results import dollars
from signoff.cli.screen import Screen
from signoff.policies.measures.repairs import Group
from signoff.policies.measures.scorecard import Row, Scorecard, Share


def _share(share: Share) -> str:
    return "-" if share["rate"] is None else f"{share['rate']:.0%} of {share['of']:,}"


def _cost(row: Row) -> str:
    if (usd := row["usd_per_completed"]) is None:
        return "unknown" if row["completed"] else "-"
    return "~" * row["estimated"] + dollars(usd)


_MEASURES: dict[str, Callable[[Row], str]] = {
    "completed": lambda row: f"{row['completed']:,} of {row['tasks']:,}",
    "first try": lambda row: _share(row["first_try"]),
    "cost each": _cost,
    "overruled": lambda row: _share(row["overruled"]),
    "declined": lambda row: f"{row['declined']['rate'] or 0:.0%}" if row["tasks"] else "-",
    "asked back": lambda row: f"{row['asked']['rate'] or 0:.0%}" if row["tasks"] else "-",
}


def show_digest(screen: Screen, span: str, now: Row, before: Row) -> None:
    screen.say(f"The last {span}, and in brackets the {span} before", "bold")
    for name, measure in _MEASURES.items():
        screen.say(f"  {name:<11} {measure(now)} ({measure(before)})")
    screen.say()


def show(screen: Screen, card: Scorecard) -> None:
    for team in dict.fromkeys(row["team"] for row in card["rows"]):
        rows = [row for row in card["rows"] if row["team"] == team]
        if alone := len(rows) == len(card["rows"]):
            _table(screen, rows, card["total"])
        else:
            screen.say(team, "bold")
            _table(screen, rows, None)
        for flag in (flag for flag in card["flags"] if alone or flag["team"] == team):
            missed = f"{flag['failed']} of its last {flag['of']} tasks did not pass on the first try"
            screen.say(f"\n{flag['worker']} keeps failing: {missed}.", "bold red")
        for title, groups in (
            ("Recurring findings", card["recurring"]),
            ("Shadow review would have blocked, and suggests", card["would_have_blocked"]),
        ):
            _groups(screen, title, [group for group in groups if alone or group["team"] == team])
        if not alone:
            screen.say()
    if card["total"]["estimated"]:
        screen.say("~ is an estimate: a call that reported no usage is counted at its worst case.", "dim")


def _table(screen: Screen, rows: Sequence[Row], total: Row | None) -> None:
    named = [{"worker": row["worker"], "model": row["model"], "prompt": row["prompt"]} for row in rows]
    keys = [key for key in named[0] if any(names[key] for names in named)] or ["model"]
    labels = [[names[key] or "-" for key in keys] for names in named]
    cells = [[*label, *(how(row) for how in _MEASURES.values())] for label, row in zip(labels, rows, strict=True)]
    footer = ["total" if total else "", *[""] * (len(keys) - 1)]
    footer += [how(total) if total else "" for how in _MEASURES.values()]
    screen.table([*keys, *_MEASURES], cells, footer, words=len(keys))
    if found := [(label, row["findings"]) for label, row in zip(labels, rows, strict=True) if row["findings"]]:
        screen.say("\nTasks with findings, by kind", "bold")
    for label, kinds in found:
        screen.say(f"  {' '.join(label)}: {', '.join(f'{rule} {tasks:,}' for rule, tasks in kinds.items())}")


def _groups(screen: Screen, title: str, groups: Sequence[Group]) -> None:
    if groups:
        screen.say(f"\n{title}", "bold")
    for group in groups:
        tasks = f"{group['tasks']:,} task{'s' * (group['tasks'] != 1)}"
        screen.say(f"  {group['worker']}, {group['rule']}: {tasks}, the latest in run {group['run']}")
        for said in group["messages"]:
            screen.say(f"    {said['tasks']:,} x {' '.join(said['message'].split())}", "dim")
        screen.say(f"    To repair: {group['repair']}")
