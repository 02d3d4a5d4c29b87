"""`${NAME}` in a team file's values, and the `.env` beside it."""

import io
import os
import re
from pathlib import Path
from typing import Any

from dotenv.main import DotEnv
from dotenv.parser import parse_stream

from signoff.domain import inputs
from signoff.domain.contracts import Json
from signoff.domain.settings import DEFAULTS
from signoff.team.problems import Place, Problems
from signoff.team.reading import read_text

_USE = re.compile(
    r"""
    \$\$\{
    | \$\{ (?!(?:request|item|now)\}) (?P<name>[A-Za-z_]\w*) (?::-(?P<default>(?:(?!\$\{)[^}])*))? \}
    | \$\{ (?P<garbled>\s*[A-Z_])
    """,
    re.VERBOSE | re.ASCII,
)
"""`${item}` is a dollar sign before a placeholder of Signoff's own."""
# Commands such as `approvals list` read no team, and would look for the ledger in another place than `run` does.
# A server reads its own settings before it reads a team.
_NOT_FROM_FILE = {*DEFAULTS, *(f"SIGNOFF_{name}" for name in ("HOME", "CACHE", "TEAM", "DATABASE_URL", "REDIS_URL"))}
_taken: dict[str, tuple[Path, str]] = {}
"""The variables that came from a file: which file, and the value."""


def read_env(folder: Path) -> list[str]:
    """Adds what the folder's `.env` sets to the environment, where tools and libraries look. Returns warnings."""
    problems = Problems(path := folder / ".env")
    if not inputs.read(os.path.isfile, path):  # pathlib raises on a folder that may not be read
        return []
    text = read_text(path)
    for entry in parse_stream(io.StringIO(text)):
        source = entry.original.string
        line = entry.original.line + source.count("\n", 0, len(source) - len(source.lstrip()))
        if entry.error or "\0" in source or (entry.key and (entry.value is None or "=" in entry.key)):
            problems.add(line, "This is not `NAME=value`. Mend it, and close any quote.")
        elif entry.key:
            problems.lines[(entry.key,)] = line
    problems.require_none()
    here, new = path.resolve(), {}
    for name, value in DotEnv(None, io.StringIO(text), override=False).dict().items():
        origin, held = _taken.get(name, (None, None))
        if name in _NOT_FROM_FILE:
            problems.warn((name,), f"`{name}` is ignored here, as it is needed before any team. Set it in the shell.")
        elif name not in os.environ or (os.environ[name] == held and origin == here):
            new[name] = value or ""
        elif os.environ[name] == held != value:  # One team's key must not go to another team's endpoint.
            problems.add((name,), f"{origin} has given `{name}` another value in this process. Rename one of them.")
    problems.require_none()
    os.environ.update(new)
    _taken.update({name: (here, value) for name, value in new.items()})
    return problems.warnings


def expand(data: Json, problems: Problems, *, env_file: bool = True) -> Json:
    """The team with its variables filled in. Raises TeamError if any cannot be."""
    problems.warnings += read_env(problems.path.parent) if env_file else []
    before = len(problems)
    expanded: Json = _value(data, (), problems)
    if len(problems) > before:  # Whatever else was said about those values would mislead.
        raise problems.error()
    return expanded


def _value(value: Any, place: Place, problems: Problems) -> Any:
    match place:
        case ("workers", _, "checks", _, "command"):
            return value
        case ("workers", _, "tools", _, "describe") | ("workers", _, "tools", _, "tools", _, "describe"):
            return value  # `${amount}` is a dollar sign before an argument
        case ("workers", _, "checks", _, "schema") | ("workers", _, "output"):
            if isinstance(value, dict) and list(value) != ["file"]:  # A JSON Schema may hold regular expressions.
                return value
        case ("workers", _, "checks", _, "cel") | ("rules", _, "when") | ("routes", _, "match"):
            # Left as it is, a rule that was meant to hold a variable would never match, and nobody would notice.
            for use in _USE.finditer(str(value)):
                if use["name"] and use["name"] in os.environ:
                    problems.warn(place, f"`${{{use['name']}}}` is not filled in within `{place[-1]}`. Write it out.")
            return value
    if isinstance(value, dict):
        return {key: _value(item, (*place, key), problems) for key, item in value.items()}
    if isinstance(value, list):
        return [_value(item, (*place, position), problems) for position, item in enumerate(value)]
    return _USE.sub(lambda use: _filled(use, place, problems), value) if isinstance(value, str) else value


def _filled(use: re.Match[str], place: Place, problems: Problems) -> str:
    name, default = use["name"], use["default"]
    if use["garbled"]:
        problems.add(place, "Write a variable as `${NAME}` or `${NAME:-default}`, and a literal `${` as `$${`.")
    if not name:
        return "${"
    if value := os.environ.get(name):
        # A short value is looked for only as a whole word, so the word that it is a part of is hidden too.
        head, tail = re.split(r"\W", use.string[: use.start()])[-1], re.split(r"\W", use.string[use.end() :])[0]
        problems.filled += [(place, use[0], value), (place, head + use[0] + tail, head + value + tail)]
        return value
    if default is None:
        state = "empty" if name in os.environ else "not set"
        fix = f"Set it in the shell or `.env`, or give a default: `${{{name}:-default}}`. A literal `${{` is `$${{`."
        problems.add(place, f"The environment variable `{name}` is {state}. {fix}")
    return default or ""
