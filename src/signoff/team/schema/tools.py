"""The kinds of tool that a worker may have."""

from typing import Annotated, Any, Literal, NamedTuple

from pydantic import (
    BeforeValidator,
    Discriminator,
    Field,
    PlainValidator,
    PrivateAttr,
    SecretStr,
    Tag,
    ValidationError,
    ValidationInfo,
)
from pydantic.json_schema import SkipJsonSchema

from signoff.domain import encoders, registry
from signoff.domain.contracts import Effect, Rank
from signoff.domain.errors import TeamError
from signoff.team.schema.base import Language, Names, Reference, Seconds, Section, Sentence, TeamPath

Bind = dict[str, Annotated[str, Field(pattern=r"^context\.[\w-]+$")]]


class DescribeFunction(Section):
    python: Reference
    """A function, as `module:name`, that returns the words. It may take the tool's arguments by name, `context` and
    `language`."""


def _kind_of_description(value: Any) -> str:
    if isinstance(value, DescribeFunction) or (isinstance(value, dict) and "python" in value):
        return "<python>"
    return "<languages>" if isinstance(value, dict) else "<template>"


Describe = Annotated[
    Annotated[Sentence, Tag("<template>")]
    | Annotated[DescribeFunction, Tag("<python>")]
    | Annotated[dict[Language, Sentence], Field(min_length=1), Tag("<languages>")],
    Discriminator(_kind_of_description),
]


class Stated(NamedTuple):
    effect: Effect = "read"
    bind: Bind = {}
    harmless: tuple[str, ...] = ()
    trusted: bool | None = None


class ToolSection(Section):
    """An entry of a worker's `tools`. Its first required key names its kind."""

    rank: Rank = "primary"
    """Its rank as a source. Consequential work, and a check that asks for it, take a claim only from a primary one."""
    trusted: bool | None = None
    """For origins: `true` if only your people write its results, `false` if outsiders write even its fields."""
    harmless: Names = []
    """Arguments whose origin does not matter, such as the text of a note."""

    @property
    def kind(self) -> str:
        return next(name for name, field in type(self).model_fields.items() if field.is_required())

    def stated(self) -> dict[str, Stated]:
        """What the entry alone says of its tools. A replay has no more: it imports no code and asks no server."""
        return {}


class Embedded(ToolSection):
    """Its data is embedded, by the team's encoder."""

    _encoder: encoders.Source = PrivateAttr(encoders.ENGLISH)

    @property
    def encoder(self) -> encoders.Source:
        return self._encoder

    def embed_with(self, source: encoders.Source) -> None:
        self._encoder = source


class Documents(Embedded):
    documents: TeamPath
    """A folder of documents, or one. Gives `search_documents(query)`."""

    def stated(self) -> dict[str, Stated]:
        return {"search_documents": Stated(harmless=("query",))}


class Tables(Embedded):
    tables: TeamPath
    """A table's file, or a folder of them. Gives `query_tables(sql)`."""
    dates: Literal["day-first", "month-first"] | None = None
    """How to read 01/02/2026, where the file does not show it."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark in 1.234 or 1,234, where the file does not show it."""
    encoding: str | None = None
    """For text files that are neither Unicode nor Windows-1252, such as `cp1251`."""
    header: int | None = Field(None, ge=0)
    """The row that names the columns, from 1, or 0 if none does. Found if unset."""
    text: Names = []
    """Columns to keep as they are written."""
    drop_totals: bool = True
    """Leaves out closing rows that are labelled as totals, or that sum the rows above."""

    def stated(self) -> dict[str, Stated]:
        return {"query_tables": Stated(harmless=("sql",))}


class Python(ToolSection):
    python: Reference
    """A function or a LangChain tool, as `module:name`. The module is found beside the team file."""
    effect: Effect = "irreversible"
    """What a call does to the world. A `reversible` tool needs `undo`."""
    undo: Reference | None = None
    """The function that reverses a call, as `module:name`. It may take the tool's arguments by name, and `result`."""
    bind: Bind = {}
    """Arguments that code fills in from the context. The model does not see them."""
    describe: Describe | None = None
    """A call in words for people, such as `Refund {amount} on order {order_id}`, or one for each language."""
    timeout: Seconds = 60
    """Seconds for one call. An effect that takes longer has an unknown outcome."""

    def stated(self) -> dict[str, Stated]:
        return {self.python.replace(":", ".").rpartition(".")[2]: Stated(self.effect, self.bind)}


class Workspace(ToolSection):
    workspace: TeamPath
    """A folder. Gives `list_files`, `read_file`, `search_files` and `patch_file`, which is reversible."""
    read_only: bool = False
    """Leaves out `patch_file`."""

    def stated(self) -> dict[str, Stated]:
        reads = dict.fromkeys(("list_files", "read_file", "search_files"), Stated(harmless=("path", "text")))
        return reads if self.read_only else reads | {"patch_file": Stated("reversible")}


class Handover(ToolSection):
    handover: Literal[True]
    """Gives `handover(reason)`, by which the worker leaves the conversation to staff. Not on a small model."""

    def stated(self) -> dict[str, Stated]:
        return {"handover": Stated(harmless=("reason",))}


class McpTool(Section):
    effect: Effect = "irreversible"
    """What a call does to the world. A `reversible` tool needs `undo`."""
    undo: str | None = None
    """Another tool of the server. It takes this one's arguments, and the fields of its result, by name."""
    bind: Bind = {}
    """Arguments that code fills in from the context. The model does not see them."""
    describe: Describe | None = None
    """A call in words for people, as for a Python tool."""
    trusted: bool | None = None
    """For this tool, in place of the entry's."""
    harmless: Names = []
    """For this tool, besides the entry's."""


def _effect_alone(value: Any) -> Any:
    return {"effect": value} if isinstance(value, str) else value


class Mcp(ToolSection):
    mcp: str | list[str]
    """The URL of a streamable HTTP server, or the command that starts a stdio server in the team file's folder."""
    tools: dict[str, Annotated[McpTool, BeforeValidator(_effect_alone, json_schema_input_type=Effect | McpTool)]] = {}
    """Each tool's effect, alone or with more keys. A tool that is not here is irreversible."""
    only: Names | None = None
    """The tools that the worker is offered. The default is all of them."""
    trust_hints: bool = False
    """A tool that is not in `tools` counts as `read` if the server marks it read-only."""
    env: dict[str, SecretStr] = {}
    """Environment variables for a command. Of Signoff's own it gets only HOME, LOGNAME, PATH, SHELL, TERM and USER."""
    headers: dict[str, SecretStr] = {}
    """HTTP headers for a URL. Their values are secrets."""
    timeout: Seconds = 60
    """Seconds for one call. An effect that takes longer has an unknown outcome."""
    start_timeout: Seconds = 60
    """Seconds for the server to start, or to be reached, and to list its tools."""

    def stated(self) -> dict[str, Stated]:
        tools = {name: self.tools.get(name, McpTool()) for name in (self.tools if self.only is None else self.only)}
        return {
            name: Stated(tool.effect, tool.bind, tuple(tool.harmless), tool.trusted) for name, tool in tools.items()
        }


def _kind_of_tool(value: Any) -> str | None:
    keys = value if isinstance(value, dict) else getattr(value, "__dict__", ())
    own = next((f"<{kind}>" for kind in registry.names("tools", built_in=True) if kind in keys), None)
    return own or next(("<installed>" for kind in registry.names("tools") if kind in keys), None)


def _installed(entry: Any, info: ValidationInfo) -> Any:
    try:
        section = registry.load("tools", next(key for key in dict(entry) if key in registry.names("tools"))).section
        return section.model_validate(entry, context=info.context)
    except TeamError as error:
        raise ValueError(str(error)) from None
    except ValidationError as error:
        faults = "; ".join(f"`{'.'.join(map(str, one['loc']))}`: {one['msg'].lower()}" for one in error.errors())
        raise ValueError(f"{faults}. Its keys are: {', '.join(section.model_fields)}") from None


# Signoff's own kinds are named here so that the editor's schema and the manual know their keys.
ToolSpec = Annotated[
    Annotated[Documents, Tag("<documents>")]
    | Annotated[Tables, Tag("<tables>")]
    | Annotated[Python, Tag("<python>")]
    | Annotated[Workspace, Tag("<workspace>")]
    | Annotated[Mcp, Tag("<mcp>")]
    | Annotated[Handover, Tag("<handover>")]
    | Annotated[SkipJsonSchema[ToolSection], PlainValidator(_installed), Tag("<installed>")],
    Discriminator(_kind_of_tool),
]
