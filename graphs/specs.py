"""The types of what `signoff.Team` takes and streams. The team file's schema is what validates a team."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

from langchain_core.messages import BaseMessage
from langchain_core.tools import BaseTool, InjectedToolArg
from pydantic import BaseModel
from typing_extensions import TypedDict

from signoff.domain.contracts import Effect, Json, Level, Rank
from signoff.domain.errors import TeamError
from signoff.domain.records import Approval, Result
from signoff.team import objects
from signoff.team.schema.team import Part
from signoff.tools.python.deps import Mark


class _Injected(Mark, InjectedToolArg):
    """LangChain hides such an argument from its own tools' schemas too."""


T = TypeVar("T")
Deps: TypeAlias = Annotated[T, _Injected()]
Keys: TypeAlias = Mapping[str, Any]
Function: TypeAlias = Callable[..., object]
History: TypeAlias = Sequence[Keys | BaseMessage]


class WorkerKeys(TypedDict, total=False):
    does: str
    examples: Sequence[str]
    instructions: str | Mapping[str, str | PathLike[str]]
    model: str
    agent: object
    unsupervised_effects: bool
    tools: Sequence[Function | BaseTool | Keys]
    checks: Sequence[str | Function | Keys]
    review: Keys
    branches: Keys
    stakes: Literal["low", "high"]
    writes: Sequence[str]
    output: type[BaseModel] | Keys


class RuleKeys(TypedDict, total=False):
    name: str
    tool: str | Sequence[str]
    at: Literal["call", "answer", "both"]
    when: str
    then: Level
    message: str
    owner: str | Sequence[str]


class Sections(TypedDict, total=False):
    routes: Sequence[Keys]
    router: Keys
    flows: Mapping[str, Any]
    published_rules: str
    thresholds: Sequence[Keys]
    escalate: Keys
    consent: Literal["plain", "read"]
    language: str
    encoder: str
    phrases: Keys
    isolation: Keys
    limits: Keys
    alerts: Keys
    tracing: Keys
    without: Sequence[Part]


class Progress(TypedDict):
    type: Literal["progress"]
    run: str
    agent: str
    text: str


class Text(TypedDict):
    type: Literal["text"]
    text: str


class Waiting(TypedDict):
    type: Literal["waiting"]
    approval: Approval


class Finished(TypedDict):
    type: Literal["result"]
    result: Result


Event: TypeAlias = Progress | Text | Waiting | Finished


def tool(
    function: Function | BaseTool,
    *,
    effect: Effect | None = None,
    name: str = "",
    undo: Function | None = None,
    describe: str | Mapping[str, str] | Function | None = None,
    bind: Mapping[str, str] | None = None,
    timeout: float | None = None,
    rank: Rank | None = None,
    trusted: bool | None = None,
    harmless: Sequence[str] | None = None,
) -> Json:
    """A function, a bound method or a LangChain tool as an entry of a worker's `tools`.

    `name` replaces its own. The rest are the keys of a [Python tool](team-file.md#python), so with no `effect` it
    counts as irreversible.
    """
    if not (callable(function) or isinstance(function, BaseTool)):
        raise TeamError(f"`signoff.tool` was given a {type(function).__name__}. Pass the function, and do not call it.")
    if name and isinstance(function, BaseTool):
        function = function.model_copy(update={"name": name})
    keys: Json = {"effect": effect, "undo": undo, "describe": describe, "bind": bind, "timeout": timeout}
    keys |= {"rank": rank, "trusted": trusted, "harmless": harmless}
    return {"python": objects.named(function, name)} | {key: one for key, one in keys.items() if one is not None}
