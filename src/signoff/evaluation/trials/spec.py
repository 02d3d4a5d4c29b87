"""The trial file and its tasks."""

import json
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from signoff.domain.contracts import Json, digest
from signoff.domain.errors import TeamError
from signoff.nodes.intake import LONGEST_REQUEST
from signoff.policies.measures.keeping import Metric
from signoff.review import probes
from signoff.team import jsonl, loader
from signoff.team.problems import Problems, suggest
from signoff.team.reading import read_yaml
from signoff.team.schema import Check, NamedCheck, Parts, Section, TeamPath
from signoff.team.validation import own_checks
from signoff.team.validation.checks import check_paths
from signoff.team.validation.explain import validated


class KeepIf(Section):
    metric: Metric
    """What the arms are compared on."""
    improves_by: float = Field(ge=0, lt=1)
    """The least gain that is worth it, such as 0.05: of the tasks, or of the other arm's cost or latency."""


class Spec(Section):
    team: TeamPath
    """The team file."""
    tasks: TeamPath
    """A file of JSON Lines, each with a `request` and an `expect`."""
    without: Parts = []
    """The parts on trial."""
    against: TeamPath | None = None
    """Another team file, in place of `without`."""
    keep_if: KeepIf
    """The rule, such as `{metric: success, improves_by: 0.05}`."""
    usd: float | None = Field(None, gt=0)
    """Dollars that the whole trial may spend."""
    tokens: int | None = Field(None, gt=0)
    """Input and output tokens that the whole trial may use."""

    @model_validator(mode="after")
    def _compares_one_thing(self) -> Self:
        if bool(self.without) == bool(self.against):
            raise ValueError("A trial needs either `without` (a part) or `against` (another team file).")
        return self


class Task(Section):
    request: str = Field(max_length=LONGEST_REQUEST)
    """What the user would ask."""
    expect: list[Any] = Field(min_length=1)
    """Text that the answer must hold, a check, or a list of those."""
    id: str = ""
    """What the report calls it."""
    worker: str = ""
    """The worker or the flow that gets it, with no routing."""
    context: Json = {}
    """What the caller vouches for."""

    @field_validator("context")
    @classmethod
    def _storable(cls, context: Json) -> Json:
        try:
            json.dumps(context, allow_nan=False, ensure_ascii=False).encode()
        except (ValueError, RecursionError):
            raise ValueError("it holds NaN, infinity or half of a character. Remove that") from None
        return context


class _Checks(Section):
    expect: list[Check]


@dataclass(frozen=True)
class Trial:
    spec: Spec
    arms: dict[str, loader.Loaded]
    """The one on trial, and then the one that it has to beat."""
    tasks: list[Task]
    """Their `expect` holds text and frozen checks."""
    ignored: tuple[str, ...] = ()
    """The other fields in the tasks file, such as a data set's own columns."""

    @property
    def terms(self) -> Json:
        """All that the verdict depends on. A change to any of it makes a new trial.

        Only what the files state counts, so that a key that a later release adds leaves a trial as it is.
        """
        return {
            "keep_if": self.spec.keep_if.model_dump(),
            "tasks": digest([task.model_dump(exclude_defaults=True) for task in self.tasks]),
            "count": len(self.tasks),
            "arms": {
                name: digest(arm.team.model_dump(mode="json", exclude_unset=True)) for name, arm in self.arms.items()
            },
        }

    @property
    def id(self) -> str:
        return digest(self.terms)[:12]


def load(path: Path) -> Trial:
    """Raises TeamError with the file, the line and the fix for each problem. Calls no model."""
    problems = Problems(path)
    data = read_yaml(problems)
    if not isinstance(data, dict) or ("workers" in data and "team" not in data):
        given = "This is a team file. " if isinstance(data, dict) else ""
        problems.add(1, f"{given}A trial file is a mapping with `team`, `tasks`, `without` and `keep_if`.")
        raise problems.error()
    spec = validated(Spec, data, path.parent.resolve(), problems)
    if spec is None:
        raise problems.error()
    objects = {key: None for key in ("team", "against") if (one := getattr(spec, key)) and loader.is_object(one)}
    if not check_paths(spec.model_copy(update=objects), (), problems) or problems:
        raise problems.error()
    if spec.tasks.is_dir():
        problems.add(("tasks",), "`tasks` names a folder. Name a file of JSON Lines.")
    arms = _arms(spec, problems)
    return Trial(spec, arms, *_tasks(spec.tasks, arms))


def _arms(spec: Spec, problems: Problems) -> dict[str, loader.Loaded]:
    first = _team(spec.team, "team", problems)
    if spec.against:
        arms = {"team": first, "against": _team(spec.against, "against", problems)}
    else:
        lacking = first.team.model_copy(update={"without": [*first.team.without, *spec.without]})
        arms = {"with": first, "without": replace(first, team=lacking)}
    for part in (part for part in spec.without if not first.team.uses(part)):
        problems.add(("without",), f"The team has switched `{part}` off already. Take it out of the team's `without`.")
    for key, arm in zip(("team", "against" if spec.against else "team"), arms.values(), strict=True):
        for name in (name for name, worker in arm.team.workers.items() if worker.unsupervised_effects):
            problems.add((key,), f"`{name}` has `unsupervised_effects`, which would be real. Try a team without it.")
    problems.require_none()
    return arms


def _team(path: Path, key: str, problems: Problems) -> loader.Loaded:
    try:
        file = loader.find(path)
    except TeamError as error:
        problems.add((key,), str(error))
        raise problems.error() from None
    return loader.load(file)


def _tasks(path: Path, arms: dict[str, loader.Loaded]) -> tuple[list[Task], tuple[str, ...]]:
    problems, tasks, fields = Problems(path), [], set()
    for line, data in jsonl.read(path):
        problems.lines = {("task",): line}
        if task := _task(data, path.absolute().parent, problems):
            tasks.append(task)
            fields.update(data)
            for team in (arm.team for arm in arms.values()):
                if task.worker and task.worker not in (known := [*team.workers, *team.flows]):
                    problems.add(line, f"There is no worker `{task.worker}`. {suggest(task.worker, known)}")
        if len(problems) >= 10:
            break
    if not tasks and not problems:
        problems.add(1, 'There are no tasks. Write one a line: {"request": "...", "expect": "..."}')
    problems.require_none()
    return tasks, tuple(sorted(fields - Task.model_fields.keys()))


def _task(data: Any, base: Path, problems: Problems) -> Task | None:
    here = ("task",)
    if not isinstance(data, dict):
        problems.add(here, "This is no task. Write an object with `request` and `expect`.")
        return None
    data = {key: value for key, value in data.items() if value is not None}
    if {"request", "expect"} <= data.keys():  # Otherwise another field may be one of them, misspelt.
        data = {key: value for key, value in data.items() if key in Task.model_fields}
    if not isinstance(data.get("expect", []), list):
        data["expect"] = [data["expect"]]
    if not (task := validated(Task, data, base, problems, here)):
        return None
    given = {"expect": [one for one in task.expect if isinstance(one, dict)]}
    checks = own.expect if (own := validated(_Checks, given, base, problems, here)) else []
    if not task.request.strip():
        problems.add(here, "`request` is empty. Write what the user would ask.")
    own_checks.read(checks, here, base, problems)
    if any(isinstance(one, NamedCheck) for one in checks):
        problems.add(here, "`expect` cannot name a check. Use `cel`, `python`, `schema` or `command`.")
    texts = [one for one in task.expect if not isinstance(one, dict)]
    if not all(map(_is_text, texts)):
        problems.add(here, "`expect` holds something that is neither text nor a check. Say what the answer must hold.")
    return None if problems else task.model_copy(update={"expect": [*map(str, texts), *probes.freeze(checks, base)]})


def _is_text(value: Any) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    return not isinstance(value, list | bool | None) and bool(str(value).strip())
