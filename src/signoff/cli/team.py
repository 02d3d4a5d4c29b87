"""`signoff init` and `signoff check`: write a team, and validate one."""

import json
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from signoff.cli.options import AsJson, TeamFile
from signoff.cli.screen import Screen, opened
from signoff.domain.errors import SignoffError

if TYPE_CHECKING:
    from signoff.team.loader import Loaded

SCHEMA_FILE = "team.schema.json"
_EXAMPLES = {path.parent.name: path for path in sorted(Path(__file__).parents[1].glob("examples/*/team.yaml"))}
_LITTER = {"__pycache__", ".pytest_cache", ".ruff_cache", ".env"}


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write it.")] = Path(),
    example: Annotated[str, typer.Option(metavar="NAME", help=f"One of: {', '.join(_EXAMPLES)}.")] = "shop",
    as_json: AsJson = False,
) -> None:
    """Write a working team to start from. No file is overwritten."""
    if example not in _EXAMPLES:
        raise typer.BadParameter(
            f"there is no {example!r}. Use one of: {', '.join(_EXAMPLES)}.", param_hint="--example"
        )

    from signoff.team import loader
    from signoff.team.variables import read_env

    with opened(as_json) as screen:
        read_env(folder)
        models = {role: model.model for role, model in loader.default_models()[0].items()}
        source, team = _EXAMPLES[example].parent, folder / "team.yaml"
        files = {
            folder / path.relative_to(source): path.read_bytes()
            for path in sorted(source.rglob("*"))
            if path.is_file() and _LITTER.isdisjoint(path.relative_to(source).parts)
        }
        files[team] = _with_models(files[team].decode(), models).encode()
        files[folder / SCHEMA_FILE] = _schema().encode()
        _create(files, folder)
        if as_json:
            screen.json({"team": str(team), "files": [str(path) for path in files], "models": models})
            return
        option = "" if folder == Path() else f" --team {shlex.quote(str(team))}"
        screen.say(f"Wrote {team} and the {len(files) - 1} files that it uses. Models: {', '.join(models.values())}.")
        requests = (request for worker in loader.outline(team).workers.values() for request in worker.examples)
        screen.say(f"Try it: signoff run{option} {shlex.quote(next(requests, '...'))}")


def _with_models(text: str, models: dict[str, str]) -> str:
    """An example names no models. They go below the comment that it starts with."""
    if len(set(models.values())) > 1:  # One can then judge the other's answers.
        text = re.sub(r"(?<=checks: \[)(\w+)", lambda name: _with_judge(name[0]), text)
    lines = text.splitlines(keepends=True)
    start = next(at for at, line in enumerate(lines) if not line.startswith("#"))
    roles = "".join(f"  {role}: {{model: {model}}}\n" for role, model in models.items())
    choice = f"models:  # For any OpenAI-compatible endpoint, add `base_url` and `api_key_env`.\n{roles}\n"
    return "".join([f"# yaml-language-server: $schema=./{SCHEMA_FILE}\n", *lines[:start], choice, *lines[start:]])


def _with_judge(name: str) -> str:
    from signoff.policies.checks import built_in

    return f"{{check: {name}, judge: doubtful}}" if built_in()[name].judged else name


def _create(files: dict[Path, bytes], folder: Path) -> None:
    try:
        if taken := [path for path in files if path.exists() or path.is_symlink()]:
            first = min(taken, key=lambda path: path.suffix != ".yaml")
            raise SignoffError(f"{first} exists already, so nothing was written. Name a new folder: signoff init DIR")
        for parent in sorted({path.parent for path in files}):
            parent.mkdir(parents=True, exist_ok=True)
        for path, content in files.items():
            with path.open("xb") as file:
                file.write(content)
    except OSError as error:
        cause = f"{error.filename or folder}: {error.strerror}"
        raise SignoffError(f"The team cannot be written ({cause}). Name a folder that you can write to.") from None


def _schema() -> str:
    from signoff.team.editor import json_schema

    return json.dumps(json_schema(), indent=2) + "\n"


def check(
    team: TeamFile = None,
    schema: Annotated[bool, typer.Option("--schema", help="Print the JSON Schema of team files, for editors.")] = False,
    as_json: AsJson = False,
) -> None:
    """Validate a team file without calling a model."""
    if schema and team:
        raise typer.BadParameter("it is the same for every team. Leave out --team.", param_hint="--schema")
    if schema:
        typer.echo(_schema(), nl=False)
        return

    from signoff.ledger import open_ledger
    from signoff.models import prices
    from signoff.models.budget import unpriced
    from signoff.policies.review import rules
    from signoff.routing import classifier
    from signoff.runs.services import Services
    from signoff.team import loader
    from signoff.team.validation import planted

    with opened(as_json) as screen:
        try:
            loaded = loader.load(path := loader.find(team))
            published = loaded.team.published_rules
            in_force = Services.of(loaded, open_ledger()).rules if published else rules.of_team(loaded.team)
        except SignoffError as error:
            if as_json:
                screen.json({"ok": False, "errors": str(error).splitlines(), "warnings": [], "workers": {}})
            raise
        announce(screen, loaded, team)
        models = loaded.team.models.values()
        prices_missing = list(dict.fromkeys(unpriced(model) for model in models if prices.usd(model, 1, 0, 1) is None))
        only_here = planted.warnings(path, loaded.team, loaded.tools, in_force) + prices_missing
        for warning in only_here:
            screen.note(f"Warning: {warning}", "yellow")
        if not _routes_everything(loaded) and (needs := classifier.needs(loaded.team)):
            screen.note(f"{needs} This is optional: the team runs as it is.")
        warnings = loaded.warnings + only_here
        workers = {name: list(loaded.tools.get(name, ())) for name in loaded.team.workers}
        if as_json:
            screen.json({"ok": True, "errors": [], "warnings": warnings, "workers": workers})
            return
        but = f", with {len(warnings)} warning{'s' * (len(warnings) != 1)}" if warnings else ""
        screen.say(f"{path} is valid{but}.", "yellow" if warnings else "green")
        for name in workers:
            tools = (f"{tool.name} ({tool.effect})" for tool in loaded.tools.get(name, {}).values())
            screen.say(f"  {name}: {', '.join(tools) or 'no tools'}")


def _routes_everything(loaded: "Loaded") -> bool:
    """A route that takes these takes any request, and then the classifier is never asked."""
    return any(all(map(route.matches, ("a", "?", "7", "Hello there"))) for route in loaded.team.routes)


def announce(screen: Screen, loaded: "Loaded", given: Path | None) -> None:
    """Says what was chosen on the user's behalf, and what they may want to mend."""
    from signoff.team import loader

    if given is None and loader.find(None) == loader.EXAMPLE:
        screen.note("There is no team.yaml here, so this is the example team. `signoff init` writes a copy to edit.")
    if loaded.guessed:
        screen.note(loaded.guessed)
    for warning in loaded.warnings:
        screen.note(f"Warning: {warning}", "yellow")
