"""`signoff replay`: try a team's rules and checks on recorded conversations."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from signoff.cli.ledger import open_ledger
from signoff.cli.options import TeamFile
from signoff.cli.rules import set_of
from signoff.cli.screen import Screen, opened

if TYPE_CHECKING:
    from signoff.evaluation.replay import Placed
    from signoff.team.schema import Team


def replay(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="JSON Lines of `id` and `messages`, in OpenAI's chat form.")
    ],
    team: TeamFile = None,
    worker: Annotated[str | None, typer.Option(metavar="NAME", help="Whose work it is, if there are several.")] = None,
    rules: Annotated[
        str | None,
        typer.Option(metavar="VERSION|FILE", help="Use these in place of the published rules that are in force."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON value for each conversation.")] = False,
) -> None:
    """Try a team's rules and checks on recorded conversations.

    No model is asked and no tool runs, so neither has to exist.
    """
    from signoff.evaluation import recordings
    from signoff.evaluation.replay import Replay
    from signoff.policies.checks import tracing
    from signoff.team import loader

    with opened(as_json) as screen:
        judge = Replay(_with_published(loader.outline(loader.find(team)), rules), worker)
        if judge.skipped:
            screen.note(f"Checks that run code or ask a model are not replayed: {', '.join(judge.skipped)}.")
        judged = []
        for conversation, findings in judge.each(recordings.read(file)):
            judged.append(findings)
            if as_json:
                screen.json({"id": conversation.id, "findings": [found.model_dump() for found in findings]})
            elif shown := [found for found in findings if found.level != "allow"]:
                screen.say(str(conversation.id), "bold")
                for found in shown:
                    where = f"message {found.index}, {found.tool or 'answer'}"
                    screen.say(f"  {where}: {found.level} ({found.rule}): {' '.join(found.message.split())}")
                    if found.mark and tracing([found.rule]):
                        screen.say(f"    {found.mark.beside}", "dim")
                screen.say()
        if not as_json:
            _summary(screen, judged, [rule.name for rule in judge.rules])


def _with_published(team: "Team", chosen: str | None) -> "Team":
    from signoff.policies.review.rules import of_set
    from signoff.team import loader

    if chosen is None and not (team.published_rules and team.uses("published_rules")):
        return team
    name = set_of(team)
    if chosen is None:
        rules = open_ledger().rule_sets.in_force(name).rules
    elif chosen.isdecimal():
        rules = open_ledger().rule_sets.get(name, int(chosen)).rules
    else:
        rules = tuple(loader.read_rules(Path(chosen), None))
    return team.model_copy(update={"rules": [*team.rules, *of_set(name, rules)]})


def _summary(screen: Screen, judged: "list[list[Placed]]", names: list[str]) -> None:
    times = Counter((found.rule, found.level) for findings in judged for found in findings)
    spread = Counter(key for findings in judged for key in {(found.rule, found.level) for found in findings})
    if times:
        rows = [[*key, str(count), str(spread[key])] for key, count in times.most_common()]
        total = ["total", "", str(times.total()), f"{sum(map(bool, judged))} of {len(judged)}"]
        screen.table(["rule", "level", "findings", "conversations"], rows, total, words=2)
    else:
        screen.say(f"No findings in {len(judged)} conversation{'s' * (len(judged) != 1)}.")
    # A misspelt tool cannot be told from one that the file does not list, but its rule never matches.
    if unused := [name for name in dict.fromkeys(names) if all(name != rule for rule, _ in times)]:
        screen.say(f"\nNever matched: {', '.join(unused)}.")
