"""A check that is a Python function. It runs in this process, with the rights of the team's tools."""

import copy
import hashlib
import inspect
import os
from contextlib import suppress
from pathlib import Path

from signoff.domain.contracts import Json
from signoff.domain.deadline import within
from signoff.domain.errors import SignoffError, TeamError
from signoff.policies.review import rules
from signoff.team.schema.base import Given
from signoff.tools.hooks import Hook
from signoff.tools.imports import resolve
from signoff.tools.python.tool import finished

VARIABLES = (*rules.VARIABLES, "data")
SECONDS = 60.0


def find(reference: str, base: Path) -> Hook:
    if isinstance(reference, Given) and reference.thing is None:
        raise TeamError(f"the team no longer has the check `{reference}`")
    return Hook(reference, base, VARIABLES)


def sources(reference: str, base: Path) -> Json:
    """Digests of the module that is named and of the one that defines the function, but not of what they import."""
    if isinstance(reference, Given):
        return {}
    files = {inspect.getattr_static(inspect.getmodule(find(reference, base).function), "__file__", None)}
    with suppress(TeamError):  # A built-in module has no file.
        files.add(resolve(f"{reference.rpartition(':')[0]}:__file__", base))
    return {os.path.relpath(file, base.resolve()): _digest(Path(file)) for file in files if isinstance(file, str)}


def _digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def failure(reference: str, held: Json, facts: rules.Facts, base: Path) -> str | None:
    """None for a pass, or else the function's message, which may be empty."""
    # First by path, so that a changed module is not even imported. Then by name, in case another now hides it.
    if any(_digest(base.resolve() / file) != was for file, was in held.items()) or sources(reference, base) != held:
        raise SignoffError(f"the source of {reference} has changed since the work was handed out")
    hook = find(reference, base)
    values = {name: copy.deepcopy(facts(name)) for name in hook.wanted}
    result = within(SECONDS, lambda: finished(hook(values), SECONDS), with_deps=bool(hook.deps))
    if result is None or result is True:
        return None
    if result is False or isinstance(result, str):
        return result or ""
    raise SignoffError(f"{reference} returned a {type(result).__name__}, and not True, None, False or a message")
