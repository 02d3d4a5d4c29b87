"""`signoff init` and `signoff check`: write a team, and validate one."""

import json
import os
import re
import shlex
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from signoff.cli.options import AsJson, TeamFile
from signoff.cli.screen import Screen, opened
from signoff.domain.errors import SignoffError

if TYPE_CHECKING:
    from signoff.models.live import Tried
    from signoff.team.loader import Loaded

SCHEMA_FILE = "team.schema.json"
_EXAMPLES = {path.parent.name: path for path in sorted(Path(__file__).parents[1].glob("examples/*/team.yaml"))}
_STARTERS = {
    "openai": ("gpt-6-luna", "gpt-6-sol"),
    "anthropic": ("claude-haiku-5-5", "claude-sonnet-5-5"),
    "google": ("gemini-3.5-flash-lite", "gemini-3.8-flash"),
}
_CHEAPER_JUDGE = (
    "  # `strong` judges doubtful answers, which can double the bill. A second cheap model, added as `reviewer`,\n"
    "  # would judge instead. It would also review all work of a worker with an irreversible tool.\n"
)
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

    from signoff.models.backends.providers import PROVIDERS
    from signoff.team import loader
    from signoff.team.variables import read_env

    with opened(as_json) as screen:
        read_env(folder)
        provider, models = _first_models()
        source, team = _EXAMPLES[example].parent, folder / "team.yaml"
        files = {
            folder / path.relative_to(source): path.read_bytes()
            for path in sorted(source.rglob("*"))
            if path.is_file() and _LITTER.isdisjoint(path.relative_to(source).parts)
        }
        files[team] = _with_models(files[team].decode(), provider, models).encode()
        files[folder / SCHEMA_FILE] = _schema().encode()
        _create(files, folder)
        if as_json:
            screen.json({"team": str(team), "files": [str(path) for path in files], "models": models})
            return
        option = "" if folder == Path() else f" --team {shlex.quote(str(team))}"
        screen.say(f"Wrote {team} and the {len(files) - 1} files that it uses. Models: {', '.join(models.values())}.")
        if provider and not find_spec((needed := PROVIDERS[provider]).module):
            screen.say(f"First install its provider: run {needed.install}.", "yellow")
        requests = (request for worker in loader.outline(team).workers.values() for request in worker.examples)
        screen.say(f"Try it: signoff run{option} {shlex.quote(next(requests, '...'))}")


def _first_models() -> tuple[str, dict[str, str]]:
    """The provider whose key is set, and a model for each role."""
    from signoff.models.backends.providers import PROVIDERS
    from signoff.team.schema import EMBEDDED

    for provider, (cheap, strong) in _STARTERS.items():
        if any(os.environ.get(name, "").strip() for name in PROVIDERS[provider].keys):
            # Such an address is most often a server that speaks only chat completions.
            elsewhere = provider == "openai" and any(map(os.environ.get, PROVIDERS[provider].address_variables))
            return "" if elsewhere else provider, {"cheap": cheap, "strong": strong}
    return "", {"cheap": EMBEDDED}


def _with_models(text: str, provider: str, models: dict[str, str]) -> str:
    """An example names no models. They go below the comment that it starts with."""
    if judged := len(set(models.values())) > 1:  # One can then judge the other's answers.
        text = re.sub(r"(?<=checks: \[)(\w+)", lambda name: _with_judge(name[0]), text)
    lines = text.splitlines(keepends=True)
    start = next(at for at, line in enumerate(lines) if not line.startswith("#"))
    whose = f"provider: {provider}, " if provider else ""
    roles = "".join(f"  {role}: {{{whose}model: {model}}}\n" for role, model in models.items())
    roles += _CHEAPER_JUDGE if judged else ""
    choice = f"models:  # An OpenAI-compatible endpoint takes `base_url`, `api_key_env` and no `provider`.\n{roles}\n"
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
    live: Annotated[bool, typer.Option("--live", help="Also make one small call to each model. It is billed.")] = False,
    as_json: AsJson = False,
) -> None:
    """Validate a team file. No model is called, unless you add --live."""
    if schema and (team or live):
        fix = f"it is the same for every team. Leave out {'--team' if team else '--live'}."
        raise typer.BadParameter(fix, param_hint="--schema")
    if schema:
        typer.echo(_schema(), nl=False)
        return

    from signoff.ledger import open_ledger
    from signoff.models import prices
    from signoff.models.backends import quirks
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
        only_here = planted.warnings(loader.places(path), loaded.team, loaded.tools, in_force) + prices_missing
        only_here += dict.fromkeys(filter(None, map(quirks.warning, models)))
        for warning in only_here:
            screen.note(f"Warning: {warning}", "yellow")
        if not _routes_everything(loaded) and (needs := classifier.needs(loaded.team)):
            screen.note(f"{needs} This is optional: the team runs as it is.")
        warnings = loaded.warnings + only_here
        workers = {name: list(loaded.tools.get(name, ())) for name in loaded.team.workers}
        if not as_json:
            but = f", with {len(warnings)} warning{'s' * (len(warnings) != 1)}" if warnings else ""
            screen.say(f"{path} is valid{but}.", "yellow" if warnings else "green")
            for name in workers:
                tools = (f"{tool.name} ({tool.effect})" for tool in loaded.tools.get(name, {}).values())
                screen.say(f"  {name}: {', '.join(tools) or 'no tools'}")
        tried, errors = _try_models(loaded, None if as_json else screen) if live else ({}, [])
        if as_json:
            found = {"ok": not errors, "errors": errors, "warnings": warnings, "workers": workers}
            screen.json(found | ({"models": tried} if live else {}))
        if errors:
            raise SignoffError("\n".join(errors))


def _try_models(loaded: "Loaded", screen: Screen | None) -> tuple["dict[str, Tried]", list[str]]:
    from signoff.cli.results import dollars
    from signoff.ledger import open_ledger
    from signoff.models import live

    ledger, tried, errors = open_ledger(), {}, []
    for role in loaded.team.models:
        tried[role] = one = live.tried(loaded.team, ledger, role)
        errors += [f"models.{role}: {fault}" for fault in live.faults(one)]
        used = f"{one['input_tokens']} in, {one['output_tokens']} out" if one["usage"] else "not reported"
        price = "unknown" if one["usd"] is None else f"{'' if one['usage'] else 'at most '}{dollars(one['usd'])}"
        found = (
            f"tools {one['tools'] or 'not needed'}; JSON {'yes' if one['json'] else 'no'}; usage {used}; price {price}"
        )
        if screen:
            screen.say(f"{role} ({one['model']}): {'failed' if one['error'] else found}")
    return tried, errors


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
