"""What the schema cannot say about a team: that names refer to something, and that expressions compile."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from pydantic import BaseModel

from signoff.domain import inputs, registry
from signoff.domain.contracts import Json
from signoff.domain.errors import TeamError
from signoff.policies.checks import judged
from signoff.policies.review import cel, opinions, rules
from signoff.team import apprise_urls
from signoff.team.problems import Place, Problems, closest, looks_secret, suggest
from signoff.team.schema import READERS, SUPERVISORS, Flow, Route, Rule, Team
from signoff.tools.base import Tool, closed
from signoff.tools.hooks import require_callable
from signoff.tools.imports import is_reference, resolve

ROLES = ("cheap", "strong", "reviewer")


def check_roles(roles: Collection[str], data: Json, problems: Problems) -> None:
    """Goes by the file's own data, so that a fault elsewhere in a worker does not make its model look unused."""
    uses = [*_uses(data, "workers", "model"), *_uses(data, "models", "fallback")]
    for place, name in uses:
        known = dict.fromkeys((*roles, *ROLES) if place[0] == "workers" else (r for r in roles if r != place[1]))
        if name not in known:
            other = "other " if place[0] == "models" else ""
            fix = suggest(name, known) if known else "Add one."
            problems.add(place, f"There is no {other}entry `{name}` under `models`. {fix}")
    used = [name for _, name in uses]
    unknown = [role for role in roles if role not in (*ROLES, *used) and not closest(role, set(used) - set(roles))]
    for role in unknown:
        unused = "" if closest(role, ROLES) else " Or name it in a worker's `model` or a model's `fallback`."
        problems.add(("models", role), f"`{role}` is not a model role. {suggest(role, ROLES)}{unused}")
    if roles and "cheap" not in roles and not closest("cheap", unknown):
        problems.add(("models",), "There is no `cheap` model, which the other roles fall back to. Add one.")


def _uses(data: Json, section: str, key: str) -> Iterator[tuple[Place, str]]:
    for owner, entry in entries.items() if isinstance(entries := data.get(section), dict) else ():
        value = entry.get(key) if isinstance(entry, dict) else None
        for name in value if isinstance(value, list) else [value]:
            if isinstance(name, str | int | float):
                yield (section, owner, key), str(name)


def check_variable(variable: str | None, place: Place, problems: Problems) -> None:
    if variable is None or os.environ.get(variable):
        return
    if looks_secret(variable):
        problems.add(place, f"`{place[-1]}` seems to hold a key. Put the key in an environment variable and name that.")
    else:
        problems.warn(place, f"The variable that `{place[-1]}` names is not set. Set it before a run.")


def check_notices(team: Team, problems: Problems) -> None:
    for position, url in enumerate(team.escalate.notify):
        if not apprise_urls.connected(url.get_secret_value()):
            fix = "Write it like `slack://TOKEN_A/TOKEN_B/TOKEN_C`, as Apprise's manual says for that service."
            problems.add(("escalate", "notify", position), f"Apprise cannot read this address. {fix}")


def check_reviewers(team: Team, problems: Problems) -> None:
    for name, worker in team.workers.items():
        author = team.model(worker.model or "cheap").model
        judge = opinions.role(team, author)
        sourced = judged(worker.terms) and team.uses("reviewer") and team.uses("review")
        if not sourced and not opinions.wanted(team, worker.review, consequential=True):
            continue
        if judge is None:
            lack = "The team has no other model to review this worker, so a person will. Add a `reviewer` model."
            problems.warn(("workers", name, "review"), lack)
        elif (judge == "reviewer" or worker.review.rubric) and opinions.family(
            team.model(judge).model
        ) == opinions.family(author):
            pair = f"{team.model(judge).model} reviews {author}"
            alike = f"{pair}, and models of one family tend to share their mistakes."
            problems.warn(("models", judge), f"{alike} Name a `reviewer` from another maker.")
            return


def check_worker_name(name: str, names: Collection[str], problems: Problems) -> None:
    if name in SUPERVISORS or (name == READERS[1] and READERS[0] in names):
        problems.add(("workers", name), f"`{name}` is the name of a part of Signoff. Rename the worker.")
    elif not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", name):
        fix = "Start with a letter, and use only A-Z, a-z, digits, `_` and `-`."
        problems.add(("workers", name), f"`{name}` cannot be a worker's name. {fix}")


def check_route(route: Route, workers: Collection[str], place: Place, problems: Problems) -> None:
    if workers and route.to not in workers:
        problems.add((*place, "to"), f"There is no worker `{route.to}`. {suggest(route.to, workers)}")


def check_flow(flow: Flow, workers: Collection[str], place: Place, problems: Problems) -> None:
    if place[-1] in workers:
        problems.add(place, f"`{place[-1]}` is also a worker's name. Rename the flow.")
    earlier: list[str] = []
    for position, step in enumerate(flow.steps):
        here = (*place, "steps", position)
        if step.worker not in workers:
            problems.add((*here, "worker"), f"There is no worker `{step.worker}`. {suggest(step.worker, workers)}")
        listing = [("for_each", step.source)] if isinstance(step.for_each, str) else []
        for key, name in (*(("after", name) for name in step.after or ()), *listing):
            if name not in earlier:
                fix = suggest(name, earlier) if earlier else "Put that step first."
                problems.add((*here, key), f"No earlier step is called `{name}`. {fix}")
        if ("{item}" in step.goal) != (step.for_each is not None):
            problems.add(here, "`for_each` and `{item}` in the `goal` go together. Add the one that is missing.")
        if flow.name(position) in earlier:
            problems.add(here, f"Two steps are called `{flow.name(position)}`. Give one another `name`.")
        earlier.append(flow.name(position))


def check_rule(rule: Rule, tools: Collection[str] | None, place: Place, problems: Problems) -> None:
    """`tools` is None if some could not be built, so that their names are not known."""
    for position, tool in enumerate(rule.tool):
        if tools is not None and tool not in tools:
            problems.add((*place, "tool", position), f"No worker has a tool `{tool}`. {suggest(tool, tools)}")
    if rule.tool and rule.at == "answer":
        problems.add((*place, "tool"), f"`{rule.name}` judges answers, which have no tool. Remove `tool` or `at`.")
    if problem := condition_problem(rule.when, rules.VARIABLES):
        problems.add((*place, "when"), f"The condition of `{rule.name}` cannot be used: {problem}")


def check_rule_names(named: Iterable[tuple[int, Rule]], problems: Problems) -> None:
    """A finding leads back to its rule by name, so the owner of one rule could decide for its namesake."""
    first: dict[str, int] = {}
    for position, rule in named:
        if first.setdefault(rule.name, position) != position:
            problems.add(("rules", position, "name"), f"Two rules are called `{rule.name}`. Rename one.")


def condition_problem(condition: str, variables: Collection[str]) -> str | None:
    problem = cel.problem(condition, variables)
    for span in re.findall(r"(?<![\w.])totals\.(\w+)\b(?!\s*\()", unquoted(condition)) if not problem else ():
        if span not in rules.SPANS:
            return f"`totals` has no `{span}`. {suggest(span, rules.SPANS)}"
    if problem is None or "not valid CEL" not in problem:
        return problem
    if re.search(r"(?i)\s(and|or)\s|^not\s", condition):
        return f"{problem.rstrip('.')}. CEL writes `&&`, `||` and `!` for and, or and not."
    return f"{problem.rstrip('.')}. A condition reads like `size(message) > 20 && worker == 'billing'`."


def check_arguments(rule: Rule, tools: Iterable[Tool], place: Place, problems: Problems) -> None:
    """A rule that reads a misspelt argument can never be evaluated, so even a `deny` only calls on a person."""
    named = [tool for tool in tools if tool.name in (rule.tool or [tool.name])]
    known = arguments(named)
    for name in dict.fromkeys(re.findall(r"(?<![\w.])args\.(\w+)\b(?!\s*\()", unquoted(rule.when))):
        if known and name not in known:
            whose = " or ".join(rule.tool) or "any tool"
            fault = f"`{rule.name}` reads `args.{name}`, which is no argument of {whose}."
            # A rule for every tool may be meant for one that the team does not have yet.
            report = problems.add if rule.tool else problems.warn
            report((*place, "when"), f"{fault} {suggest(name, known)}")


def arguments(tools: Collection[Tool]) -> list[str] | None:
    """The names of the tools' arguments, or None if one of them takes any."""
    if not all(closed(tool.parameters) for tool in tools):
        return None
    return list(dict.fromkeys(name for tool in tools for name in (*tool.parameters.get("properties", ()), *tool.bind)))


def unquoted(condition: str) -> str:
    return re.sub(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|//.*""", "''", condition)


def check_tiers(team: Team, base: Path, problems: Problems) -> None:
    for place, name in enumerate(team.router.tiers):
        try:
            if name not in registry.names("tiers", built_in=True):
                require_callable(resolve(name, base) if is_reference(name) else registry.load("tiers", name), name)
        except TeamError as error:
            problems.add(("router", "tiers", place), str(error))


def check_paths(value: object, place: Place, problems: Problems) -> bool:
    """Whether every path in a part of the team exists."""
    missing = [(where, path) for where, path in _paths(value, place) if not inputs.read(_standing, path)]
    for where, path in missing:
        try:
            close = closest(path.name, (entry.name for entry in path.parent.iterdir()))
        except (OSError, ValueError):
            close = None
        fix = f"Did you mean `{close}`?" if close else f"Paths start at the folder of {problems.path.name}."
        if "*" in path.name:
            fix = "A path cannot be a pattern. Name a folder or one file."
        shown = path.relative_to(base) if path.is_relative_to(base := problems.path.absolute().parent) else path
        problems.add(where, f"`{shown}` does not exist. {fix}")
    return not missing


def _standing(path: Path) -> tuple[object, ...] | None:
    """None if it does not exist. Otherwise, all that a tool is built on: a link may come to lead elsewhere."""
    return (path.resolve(), path.is_dir(), os.access(path, os.R_OK)) if os.path.exists(path) else None  # noqa: PTH110


def _paths(value: object, place: Place) -> Iterator[tuple[Place, Path]]:
    if isinstance(value, Path):
        yield place, value
    elif isinstance(value, BaseModel | dict | list):
        for key, item in enumerate(value) if isinstance(value, list) else dict(value).items():
            yield from _paths(item, (*place, key))
