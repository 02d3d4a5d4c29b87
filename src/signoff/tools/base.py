"""The one shape that every kind of tool has."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from signoff.domain.contracts import Effect, Json, Shape, ToolResult, digest
from signoff.domain.errors import ToolError

if TYPE_CHECKING:
    from signoff.models.encoder import Vectors
    from signoff.team.schema import ToolSection
    from signoff.tools.describe import Describer

KEY = "idempotency_key"
_OPEN = {"patternProperties", "allOf", "anyOf", "oneOf", "$ref"}


class Arguments(dict[str, Any]):
    """Validated arguments: their JSON, and with a Python tool's the shape by which their types are restored."""

    def __init__(self, values: Json, shape: Shape | None) -> None:
        super().__init__(values)
        self.shape = shape


def shape_of(args: Json) -> Shape | None:
    return args.shape if isinstance(args, Arguments) else None


@dataclass(frozen=True)
class Invocation:
    """What Signoff tells a tool besides its arguments."""

    key: str = ""
    """The permit's idempotency key. Empty for a read."""
    compact: bool = False
    """The reader is a small model, for which every token of the result costs time and accuracy."""


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: Json
    """The JSON Schema that the model is shown. Bound arguments are not in it."""
    validate: Callable[[Json], Json]
    """Coerces arguments, bound ones included, to their types as JSON values, or raises ToolError."""
    call: Callable[[Json, Invocation], ToolResult]
    """Blocks until it is done. ToolError means that it definitely failed; any other exception leaves that open."""
    effect: Effect = "read"
    undo: Callable[[Json, ToolResult], None] | None = None
    bind: Mapping[str, str] = field(default_factory=dict)
    """Arguments that code fills in, each with the key of the context that holds its value."""
    trusted: bool | None = None
    """Whether all of a result, or none of it, is the team's own word. By default its whole fields are."""
    harmless: tuple[str, ...] = ()
    """Arguments whose origin does not matter."""
    timeout: float = 60
    edit: Callable[[Json, Json], Json] | None = None
    """Applies an approver's changes to validated arguments, where to validate them again would alter them."""
    accepts: Callable[[Json], object] | None = None
    """Raises ToolError if validated arguments no longer fit the tool. By default, `validate` says."""
    describe: "Describer | None" = None
    opening: Callable[[str], Json] | None = None
    """Turns a goal into the arguments of a first call, which code makes on behalf of a small model."""
    topics: Callable[[], "Vectors"] | None = None
    """Embeddings of what its data is about, by which a team with few examples is routed on a small model."""
    deps: tuple[bool, ...] = ()
    """For each parameter by which it or its undo takes the caller's deps: whether it cannot do without."""
    close: Callable[[], None] | None = None
    """Lets go of what it holds open. A later call may open it again."""
    hands_over: bool = False
    """Once it has run, the worker stops and the conversation waits for staff."""


@dataclass(frozen=True)
class ToolKind:
    """A kind of entry under a worker's `tools`."""

    section: "type[ToolSection]"
    """Its keys. The first one that is required is the kind's name."""
    build: Callable[[list[Any], Path], list[Tool]]
    """Takes the entries and the team file's folder. What it raises is a problem of the team file."""
    together: bool = False
    """It is given all of a worker's entries at once, and otherwise one at a time."""
    warning: Callable[[Any], str] = lambda _: ""
    """What `signoff check` has to say about an entry that can be used."""


@dataclass(frozen=True)
class TextArgument:
    """The arguments of a tool that takes one piece of text."""

    name: str
    description: str

    @property
    def schema(self) -> Json:
        return {
            "type": "object",
            "properties": {self.name: {"type": "string", "description": self.description}},
            "required": [self.name],
            "additionalProperties": False,
        }

    def validate(self, args: Json) -> Json:
        value = args.get(self.name)
        if set(args) != {self.name} or type(value) not in (str, int, float) or not str(value).strip():
            raise ToolError(f"Give exactly one argument, `{self.name}`, as text. {self.description}")
        # JSON can carry half of a surrogate pair, which no database accepts.
        return {self.name: str(value).encode(errors="replace").decode()}


def closed(schema: Json) -> bool:
    """Its `properties` are all the arguments that it takes."""
    return not schema.get("additionalProperties") and not _OPEN & schema.keys()


def offered_name(name: str) -> str:
    """Python, LangChain and MCP all allow names that model providers refuse."""
    plain = "".join(char for char in unicodedata.normalize("NFKD", name) if not unicodedata.combining(char))
    offered = re.sub(r"[^A-Za-z0-9_-]", "_", plain)
    # Two names in another script would come out the same.
    return offered[:64] if plain.isascii() else f"{offered.strip('_')[:57] or 'tool'}_{digest(name)[:6]}"
