"""Finds a team file and loads it. Every part that can be checked is checked, so one run lists all problems."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import BaseModel, ValidationError

from signoff.domain import inputs
from signoff.domain.contracts import Json
from signoff.domain.errors import TeamError
from signoff.team import objects
from signoff.team.loaded import NAMED
from signoff.team.loaded import Loaded as Loaded
from signoff.team.problems import Place, Problems, closest
from signoff.team.reading import read_text, read_yaml
from signoff.team.schema import EMBEDDED, File, Flow, Model, Route, Rule, Section, Team, Worker
from signoff.team.schema.tools import Embedded
from signoff.team.validation import checks, outputs, own_checks
from signoff.team.validation.branches import check_branches
from signoff.team.validation.explain import validated
from signoff.team.validation.language import check_encoder, check_language
from signoff.team.validation.providers import check_providers
from signoff.team.validation.unused_keys import check_unused_keys
from signoff.team.variables import expand
from signoff.tools import toolbox
from signoff.tools.base import Tool
from signoff.tools.imports import resolve
from signoff.tools.python.tool import Unusable

if TYPE_CHECKING:
    from signoff.work.agents.adoption import Agent

EXAMPLE = Path(__file__).parents[1] / "examples" / "shop" / "team.yaml"
Entry = TypeVar("Entry", bound=BaseModel)


class RuleFile(Section):
    rules: list[Rule]


def opened(team: object) -> Loaded:
    """Of a `signoff.Team`, or of whatever `find` takes."""
    return held_by(team) or load(find(team))


def held_by(team: object) -> Loaded | None:
    """None unless it is a `signoff.Team`."""
    return loaded if isinstance(loaded := getattr(team, "_loaded", None), Loaded) else None


def find(team: object) -> Path:
    """The given file or the given folder's `team.yaml`, else `./team.yaml`, else the example.

    `module:object` stays as it is, led by the folder in which the module is looked for.
    """
    if team is None:
        return Path("team.yaml") if Path("team.yaml").exists() else EXAMPLE
    if not isinstance(team, str | os.PathLike):
        fix = "Make a team of it: `signoff.Team(**data)`." if isinstance(team, dict) else "Pass one of those."
        raise TeamError(f"`team` is a {type(team).__name__}, and not a path or a `signoff.Team`. {fix}")
    path = Path(team).expanduser()
    if is_object(path):
        return path.absolute()
    path = path / "team.yaml" if path.is_dir() else path
    if not path.exists():
        close = closest(path.name, (file.name for file in path.parent.glob("*.y*ml")))
        fix = f"Did you mean {path.with_name(close)}?" if close else "`signoff init` writes one."
        raise TeamError(f"There is no team file at {path}. {fix}")
    return path


def is_object(path: Path) -> bool:
    return bool(re.fullmatch(r".+:[\w.]+", path.name)) and not path.exists()


def _imported(path: Path) -> Loaded:
    if not (loaded := held_by(found := resolve(path.name, path.parent))):
        raise TeamError(f"`{path.name}` is a {type(found).__name__}. Name a `signoff.Team`, as `module:object`.")
    return loaded


def identity(path: Path) -> str:
    """What the ledger knows the team by."""
    return str(_imported(path).team.path) if is_object(path) else os.path.abspath(path)  # noqa: PTH100 (as Team.at)


def places(path: Path) -> Problems:
    """For more to say about a team that has loaded."""
    if is_object(path):
        loaded = _imported(path)
        return places(loaded.team.path) if loaded.data is None else objects.ArgumentProblems(path)
    read_yaml(problems := Problems(path))  # for its lines
    return problems


def who_decides(team: str) -> str:
    """For a run's team, as the ledger has it."""
    if not is_object(path := Path(team)):
        return f"It belongs to {team}."
    made_in, _, name = team.rpartition(":")
    whose = f"the `signoff.Team` named `{name}`" if path.parent == NAMED else f"a `signoff.Team` in {made_in}"
    return f"The program that makes {whose} can decide it, with `team.approve(...)` and its like."


def default_models() -> tuple[dict[str, Model], str]:
    """The models for a team that names none, and a sentence that says which and why."""
    if os.environ.get("OPENAI_API_KEY", "").strip():
        why = "The team names no models and OPENAI_API_KEY is set, so it runs on OpenAI's gpt-6-luna and gpt-6-sol."
        return {"cheap": Model(model="gpt-6-luna"), "strong": Model(model="gpt-6-sol")}, why
    why = "The team names no models and OPENAI_API_KEY is not set, so it runs on the embedded local model."
    return {"cheap": Model(model=EMBEDDED)}, why


def load(path: str | Path, deps: object = None) -> Loaded:
    """Raises TeamError with one line for each problem. Imports the team's Python code, and calls no model."""
    if is_object(file := Path(path)):
        loaded = _imported(file)
    else:
        problems = Problems(file)
        inputs.watch(os.path.realpath, file.absolute().parent)
        loaded = _built(_sections(problems), problems.path.absolute().parent, problems)
    return loaded if deps is None else replace(loaded, deps=deps)


def from_objects(sections: Mapping[str, Any], made_in: Path, name: str, deps: object) -> Loaded:
    """Its paths and modules are looked for in the working folder, as the program's own are."""
    if not isinstance(name, str) or not re.fullmatch(r"\w{0,64}", name):
        raise TeamError("signoff.Team(name): it must be letters, digits and `_`. Write it like `support_desk`.")
    data, problems = (
        objects.as_data(sections),
        objects.ArgumentProblems(NAMED / f"team:{name}" if name else Path(f"{made_in}:team")),
    )
    return replace(_built(data, Path.cwd(), problems), deps=deps, data=data)


def _built(data: Json, base: Path, problems: Problems) -> Loaded:
    team = validated(Team, data, base, problems)

    checks.check_roles(_names(data, "models"), data, problems)
    for role, model in _parts(data, "models", Model, base):
        checks.check_variable(model.api_key_env, ("models", role, "api_key_env"), problems)
    if team and team.isolated:
        checks.check_variable(team.isolated.token_env, ("isolation", "token_env"), problems)

    names = _names(data, "workers")
    for name in names:
        checks.check_worker_name(name, names, problems)
    workers = dict(_parts(data, "workers", Worker, base))
    if team:
        source = inputs.read(lambda: team.at(problems.path, base).encoder_source)
        check_encoder(source, problems)
        for spec in (spec for worker in workers.values() for spec in worker.tools if isinstance(spec, Embedded)):
            spec.embed_with(source)
    built = {name: _tools(worker, ("workers", name, "tools"), base, problems) for name, worker in workers.items()}
    tools = {name: found for name, found in built.items() if found is not None}
    agents = dict(_agents(workers, tools, base, problems))
    output_checks = {}
    for name, worker in workers.items():
        _read_instructions(worker, ("workers", name, "instructions"), problems)
        own_checks.read(worker.checks, ("workers", name, "checks"), base, problems)
        if check := _read_output(worker, ("workers", name, "output"), base, problems):
            output_checks[name] = check

    for position, route in _parts(data, "routes", Route, base):
        checks.check_route(route, [*names, *_names(data, "flows")], ("routes", position), problems)
    for name, flow in _parts(data, "flows", Flow, base):
        checks.check_flow(flow, names, ("flows", name), problems)
    known = sorted({tool for found in tools.values() for tool in found}) if names and len(tools) == len(names) else None
    for position, rule in _parts(data, "rules", Rule, base):
        checks.check_rule(rule, known, ("rules", position), problems)
        if known is not None:
            every = (tool for found in tools.values() for tool in found.values())
            checks.check_arguments(rule, every, ("rules", position), problems)
    checks.check_rule_names(_parts(data, "rules", Rule, base), problems)

    if problems or team is None:
        raise problems.error()
    team.workers, guessed = workers, None
    if not team.models:
        team.models, guessed = default_models()
    check_providers(team, problems)
    checks.check_reviewers(team, problems)
    checks.check_notices(team, problems)
    checks.check_tiers(team, base, problems)
    check_branches(team, tools, problems)
    check_unused_keys(team, tools, problems)
    check_language(team, problems)
    problems.require_none()
    return Loaded(team.at(problems.path, base), tools, output_checks, problems.warnings, guessed, agents)


def outline(path: str | Path, only: Callable[[Json], Json] | None = None) -> Team:
    """The team as its file states it, for judging alone: its code, its tools' files and its models need not exist.

    `only` picks a part of the file, for a process that is not to have the team's secrets. `.env` is then not read.
    """
    if is_object(Path(path)):
        loaded = _imported(Path(path))
        if not only or loaded.data is None:
            return outline(loaded.team.path, only) if only else loaded.team
        problems: Problems = objects.ArgumentProblems(loaded.team.path)
        base, data = loaded.team.base, only(loaded.data)
    else:
        problems = Problems(Path(path))
        base, data = problems.path.absolute().parent, _sections(problems, only)
    team = validated(Team, data, base, problems)
    for position, rule in _parts(data, "rules", Rule, base):
        checks.check_rule(rule, None, ("rules", position), problems)
    checks.check_rule_names(_parts(data, "rules", Rule, base), problems)
    for name, worker in team.workers.items() if team else ():
        if isinstance(worker.instructions, File) and worker.instructions.file.is_file():
            _read_instructions(worker, ("workers", name, "instructions"), problems)
        own_checks.read(worker.checks, ("workers", name, "checks"), base, problems, code=False)
    if problems or team is None:
        raise problems.error()
    return team.at(problems.path, base)


def read_rules(path: Path, tools: Collection[str] | None) -> list[Rule]:
    """A file of rules to publish, checked as a team file's are. `tools` is None if their names are not known."""
    problems = Problems(path)
    data = read_yaml(problems)
    if not isinstance(data, dict):
        problems.add(1, "A file of rules is a mapping with the key `rules`. To publish none, write `rules: []`.")
        raise problems.error()
    validated(RuleFile, data, path.parent, problems)
    rules = dict(_parts(data, "rules", Rule, path.parent))
    checks.check_rule_names(rules.items(), problems)
    for position, rule in rules.items():
        checks.check_rule(rule, tools, ("rules", position), problems)
        if "${" in rule.model_dump_json():
            problems.add(("rules", position), "Variables are not filled in when rules are published. Write the value.")
    problems.require_none()
    return list(rules.values())


def _sections(problems: Problems, only: Callable[[Json], Json] | None = None) -> Json:
    data = read_yaml(problems)
    if not isinstance(data, dict):
        problems.add(1, "A team file is a mapping with the key `workers`. `signoff init` writes one to start from.")
        raise problems.error()
    data = expand(only(data), problems, env_file=False) if only else expand(data, problems)
    # A section whose entries are all commented out is as good as absent.
    return {key: value for key, value in data.items() if value is not None or key not in Team.model_fields}


def _names(data: Json, section: str) -> list[str]:
    return list(data[section]) if isinstance(data.get(section), dict) else []


def _parts(data: Json, section: str, kind: type[Entry], base: Path) -> Iterator[tuple[Any, Entry]]:
    """The entries of a section that fit the schema. The others have been reported."""
    entries = data.get(section)
    if isinstance(entries, list | dict):
        for key, entry in entries.items() if isinstance(entries, dict) else enumerate(entries):
            with suppress(ValidationError):
                yield key, kind.model_validate(entry, context={"base": base})


def _tools(worker: Worker, place: Place, base: Path, problems: Problems) -> dict[str, Tool] | None:
    """A worker's tools, or None if any of them has a problem."""
    usable = [at for at, spec in enumerate(worker.tools) if checks.check_paths(spec, (*place, at), problems)]
    tools, errors = toolbox.build([worker.tools[at] for at in usable], base)
    for position, error in errors:
        problems.add((*place, usable[position], *(error.keys if isinstance(error, Unusable) else ())), str(error))
    for at in usable:
        if warning := toolbox.kind_of(worker.tools[at]).warning(worker.tools[at]):
            problems.warn((*place, at), warning)
    return tools if len(usable) == len(worker.tools) and not errors else None


def _agents(
    workers: dict[str, Worker], tools: dict[str, dict[str, Tool]], base: Path, problems: Problems
) -> "Iterator[tuple[str, Agent]]":
    """Also puts each agent's tools into `tools`."""
    for name, worker in workers.items():
        place = ("workers", name, "agent")
        if worker.unsupervised_effects and not worker.agent:
            problems.add(("workers", name, "unsupervised_effects"), "This needs an `agent`. Add one, or remove it.")
        if not worker.agent or name not in tools:
            continue
        from signoff.work.agents.adoption import adopt  # slow to import

        if "model" in worker.model_fields_set:
            problems.add(("workers", name, "model"), "An `agent` has its own model. Remove `model`.")
        try:
            agent, tools[name] = adopt(worker, declared := tools.pop(name), base)
        except TeamError as error:
            problems.add(place, str(error))
            continue
        if acting := [key for key, tool in tools[name].items() if key not in declared and tool.effect != "read"]:
            fix = "Name those that only read in `reads`."
            problems.warn(place, f"These count as irreversible: {', '.join(acting)}. {fix}")
        yield name, agent


def _read_instructions(worker: Worker, place: Place, problems: Problems) -> None:
    if isinstance(worker.instructions, File) and checks.check_paths(worker.instructions, place, problems):
        try:
            worker.instructions = read_text(worker.instructions.file)
        except TeamError as error:
            problems.add(place, str(error))


def _read_output(worker: Worker, place: Place, base: Path, problems: Problems) -> outputs.Check | None:
    if worker.output is None or not checks.check_paths(worker.output, place, problems):
        return None
    try:
        worker.output, check = outputs.build(worker.output, base)
    except TeamError as error:
        problems.add(place, str(error))
        return None
    return check
