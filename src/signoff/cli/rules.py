"""`signoff rules`: versions of rules that are kept in the ledger."""

import json
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from signoff.cli.ledger import open_ledger
from signoff.cli.options import AsJson, TeamFile
from signoff.cli.screen import Screen, opened
from signoff.domain.errors import SignoffError

if TYPE_CHECKING:
    from signoff.team.schema import Team

app = typer.Typer(no_args_is_help=True, help="Publish, list, compare and revert a team's rules. No restart is needed.")


@app.command()
def publish(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="YAML with the key `rules`, as in a team file.")],
    team: TeamFile = None,
    as_json: AsJson = False,
) -> None:
    """Put a file's rules in force. They replace those published before. An invalid file changes nothing."""
    from signoff.graphs.boundary import local_caller
    from signoff.team import loader

    with opened(as_json) as screen:
        loaded = loader.load(loader.find(team))
        tools = sorted({tool for own in loaded.tools.values() for tool in own})
        name, rules = set_of(loaded.team), loader.read_rules(file, tools)
        new = open_ledger().rule_sets.publish(name, rules, local_caller().name, file.name)
        said = f"Published {new.label}, with {len(rules)} rule{'s' * (len(rules) != 1)}."
        screen.answer(new.model_dump(mode="json"), said)
        _warn_if_off(screen, loaded.team)


@app.command("list")
def show(team: TeamFile = None, as_json: AsJson = False) -> None:
    """Show the versions, oldest first. The last is in force."""
    with opened(as_json) as screen:
        name = set_of(_outline(team))
        versions = open_ledger().rule_sets.versions(name)
        if as_json:
            screen.json([one.model_dump(mode="json") for one in versions])
        elif not versions:
            screen.say(f"The rules `{name}` were never published. `signoff rules publish FILE` does that.")
        else:
            rows = [
                (one.label, f"{datetime.fromtimestamp(one.at):%Y-%m-%d %H:%M}", one.by, one.source, str(len(one.rules)))
                for one in versions
            ]
            screen.table(("version", "published", "by", "from", "rules"), rows, [""] * 5, words=4)


@app.command()
def diff(
    a: Annotated[int, typer.Argument(metavar="A", help="A version's number.")],
    b: Annotated[int, typer.Argument(metavar="B", help="Another.")],
    team: TeamFile = None,
    as_json: AsJson = False,
) -> None:
    """Show the rules that differ between two versions."""
    with opened(as_json) as screen:
        name, sets = set_of(_outline(team)), open_ledger().rule_sets
        old, new = (
            {rule.name: rule.model_dump(exclude_defaults=True) for rule in sets.get(name, version).rules}
            for version in (a, b)
        )
        differing = [rule for rule in old | new if old.get(rule) != new.get(rule)]
        if as_json:
            screen.json([{"rule": rule, "before": old.get(rule), "after": new.get(rule)} for rule in differing])
            return
        for rule in differing:
            for sign, side, colour in (("-", old, "red"), ("+", new, "green")):
                if rule in side:
                    screen.say(f"{sign} {json.dumps(side[rule], ensure_ascii=False)}", colour)
        if not differing:
            screen.say(f"Versions {a} and {b} have the same rules.")


@app.command()
def revert(
    version: Annotated[int, typer.Argument(metavar="VERSION", help="The number of the version to go back to.")],
    team: TeamFile = None,
    as_json: AsJson = False,
) -> None:
    """Publish an earlier version's rules again, as a new version."""
    from signoff.graphs.boundary import local_caller

    with opened(as_json) as screen:
        outline, sets = _outline(team), open_ledger().rule_sets
        old = sets.get(set_of(outline), version)
        new = sets.publish(old.name, old.rules, local_caller().name, old.label)
        screen.answer(new.model_dump(mode="json"), f"Published {new.label}, with the rules of {old.label}.")
        _warn_if_off(screen, outline)


def set_of(team: "Team") -> str:
    if not team.published_rules:
        raise SignoffError(f"{team.path} names no published rules. Add `published_rules: NAME`, or give --team.")
    return team.published_rules


def _outline(team: Path | None) -> "Team":
    """Going back must work even where the team's code no longer loads."""
    from signoff.team import loader

    return loader.outline(loader.find(team))


def _warn_if_off(screen: Screen, team: "Team") -> None:
    if not team.uses("published_rules"):
        screen.note("This team does not apply them, because its `without` switches them off.", "yellow")
