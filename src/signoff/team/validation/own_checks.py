"""Whether the team's own checks can run. A schema in a file is replaced by its contents."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from signoff.domain import inputs
from signoff.domain.errors import SignoffError
from signoff.policies.checks import built_in
from signoff.review.probes import folder, function, installed
from signoff.team.problems import Place, Problems, suggest
from signoff.team.schema import CelCheck, Check, CommandCheck, NamedCheck, PythonCheck, SchemaCheck
from signoff.team.schema.review import check_names
from signoff.team.validation import outputs
from signoff.team.validation.checks import check_paths, condition_problem


def read(checks: Sequence[Check], place: Place, base: Path, problems: Problems, *, code: bool = True) -> None:
    for position, check in enumerate(checks):
        here = (*place, position)
        match check:
            case str() if check not in check_names():
                problems.add(here, f"`{check}` is not a check that can be listed. {suggest(check, check_names())}")
            case str():
                with _reported(here, problems):
                    installed.find(check)
            case NamedCheck():
                _named(check, checks[:position], here, problems)
            case CelCheck() if problem := condition_problem(check.cel, function.VARIABLES):
                problems.add((*here, "cel"), f"The check's condition cannot be used: {problem}")
            case PythonCheck() if code:
                with _reported((*here, "python"), problems):
                    function.find(check.python, base)
            case SchemaCheck() if check_paths(check.json_schema, (*here, "schema"), problems):
                with _reported((*here, "schema"), problems):
                    check.json_schema, _ = outputs.checked(check.json_schema, "schema", "answer")
            case CommandCheck() if code and check_paths(check, here, problems):
                _command(check, here, problems)


def _named(check: NamedCheck, earlier: Sequence[Check], place: Place, problems: Problems) -> None:
    name, own, known = check.check, built_in(), {*built_in(), *check_names()}
    if name not in known:
        problems.add((*place, "check"), f"There is no check `{name}`. {suggest(name, sorted(known))}")
        return
    with _reported(place, problems):
        installed.find(name)
    if any(isinstance(one, NamedCheck) and one.check == name for one in earlier):
        problems.add((*place, "check"), f"`{name}` is set twice. Join the two entries.")
    takers = {"judge": [one for one in own if own[one].judged], "allow": [one for one in own if own[one].allows]}
    for key in (key for key in takers if key in check.model_fields_set and name not in takers[key]):
        problems.add((*place, key), f"`{name}` takes no `{key}`, which is for {', '.join(takers[key])}. Remove it.")
    if not all(map(str.strip, check.allow)):
        problems.add((*place, "allow"), "`allow` has an empty text. Remove it, or put quotes around one with a `#`.")


def _command(check: CommandCheck, place: Place, problems: Problems) -> None:
    if not check.command.strip():
        problems.add((*place, "command"), "`command` is empty, so it would pass anything. Write the command.")
    if check.folder and not check.folder.is_dir():
        problems.add((*place, "folder"), f"`{check.folder.name}` is not a folder. Name the folder that holds it.")
    elif check.frozen and not check.folder:
        problems.add((*place, "frozen"), "`frozen` names files in `folder`, and there is none. Add `folder`.")
    elif check.frozen and check.folder:
        with _reported((*place, "frozen"), problems):
            names = inputs.read(folder.snapshot, check.folder, tuple(check.frozen))
            for position, pattern in enumerate(check.frozen):
                if any(folder.matches(name, pattern) for name in names):
                    continue
                here, cause = (*place, "frozen", position), f"`{pattern}` matches no file in `folder`."
                # A pattern may be there only to keep files out, such as `**/conftest.py`.
                if any(sign in pattern for sign in "*?["):
                    problems.warn(here, f"{cause} It only keeps new ones out. Mend it if that is not meant.")
                else:
                    problems.add(here, f"{cause} Give its path from that folder.")


@contextmanager
def _reported(place: Place, problems: Problems) -> Iterator[None]:
    try:
        yield
    except SignoffError as error:
        problems.add(place, str(error))
    except OSError as error:
        problems.add(place, f"{error.filename} cannot be read: {error.strerror}. Name what you may read.")
    except RecursionError:
        problems.add(place, "This is nested too deeply. Flatten it.")
