"""The team's own checks: frozen at handout, and run cheapest first. One that cannot be run is never a pass."""

from collections.abc import Sequence
from pathlib import Path
from typing import assert_never

from pydantic import TypeAdapter

from signoff.domain.contracts import Finding, Json, Level
from signoff.domain.errors import SignoffError
from signoff.policies.language.text import clean, find_json
from signoff.policies.review import cel, shapes
from signoff.policies.review.rules import Facts, outranks
from signoff.review.probes import command, folder, function
from signoff.team.schema import CelCheck, Check, CommandCheck, NamedCheck, PythonCheck, SchemaCheck
from signoff.team.schema.base import Given

Own = CelCheck | SchemaCheck | PythonCheck | CommandCheck
_CHEAPEST_FIRST = ("cel", "schema", "python", "command")
_OWN: TypeAdapter[Own] = TypeAdapter(Own)
_MOST_CHARACTERS = 2500


def freeze(checks: Sequence[Check], base: Path) -> tuple[str | Json, ...]:
    """The checks as JSON, each with what it `held` on disk. One that cannot be frozen fails every answer."""
    named = (check.check if isinstance(check, NamedCheck) else check for check in checks)
    return tuple(check if isinstance(check, str) else _frozen(check, base) for check in named)


def _frozen(check: Own, base: Path) -> Json:
    frozen = check.model_dump(mode="json", by_alias=True)
    try:
        return frozen | {"held": held(check, base)}
    except (SignoffError, OSError) as error:
        return frozen | {"unusable": str(error)}


def held(check: Own, base: Path) -> Json:
    """What a worker could change on disk to weaken the check."""
    if isinstance(check, PythonCheck):
        return function.sources(check.python, base)
    if isinstance(check, CommandCheck) and check.folder and check.frozen:
        return folder.snapshot(check.folder, check.frozen)
    return {}


def findings(
    frozen: Sequence[str | Json], facts: Facts, base: Path, given: Sequence[str] = ()
) -> tuple[list[Finding], bool]:
    """What the team's own checks find, and whether a command that `settles` has passed.

    `given` are the references of the team's functions. One that is an object cannot be frozen, but only named.
    """
    own = [item for item in frozen if not isinstance(item, str)]
    found: list[Finding] = []
    settled = False
    for kind, item in ((kind, item) for kind in _CHEAPEST_FIRST for item in own if kind in item):
        if kind == "command" and any(outranks(finding.level, "pause") for finding in found):
            break
        keys = {key: value for key, value in item.items() if key not in ("held", "unusable")}
        if kind == "python" and ":" not in item[kind]:
            keys[kind] = next((one for one in given if one == item[kind]), Given(item[kind], None))
        check = _OWN.validate_python(keys)
        level: Level = check.then
        try:
            if "unusable" in item:
                raise SignoffError(item["unusable"])
            message = _failure(check, item["held"], facts, base)
        except Exception as error:
            level = "deny" if level == "pause" else level
            plain = isinstance(error, SignoffError | cel.Undecided | TimeoutError)
            message = f"the check could not be run: {error if plain else f'{type(error).__name__}: {error}'}"
        if message is None:
            settled |= isinstance(check, CommandCheck) and check.settles
        else:
            found.append(Finding(rule=check.name or kind, level=level, message=clean(message)))
    return found, settled


def _failure(check: Own, held: Json, facts: Facts, base: Path) -> str | None:
    """What the worker is told, or None for a pass."""
    match check:
        case CelCheck():
            if cel.holds(check.cel, facts, function.VARIABLES):
                return None
            return check.message or f"this must be true, and is not: {check.cel}"
        case SchemaCheck():
            detail = _misfit(check, facts("answer"))
        case PythonCheck():
            detail = function.failure(check.python, held, facts, base)
            if detail == "":
                return check.message or f"the answer does not pass {check.python}"
        case CommandCheck():
            detail = command.failure(check, held, facts("answer"))
        case _:
            assert_never(check)
    return None if detail is None else f"{check.message} {detail[:_MOST_CHARACTERS]}".strip()


def _misfit(check: SchemaCheck, answer: str) -> str | None:
    fit = shapes.validator(check.json_schema, "schema", "answer")
    try:
        value = find_json(answer)
    except ValueError as error:
        return f"The answer must be JSON: {error}."
    try:
        fit(value)
    except ValueError as error:
        return str(error)
    return None
