"""Builds the tools that a worker's entry in the team file names."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from signoff.domain.contracts import Effect, Rank
from signoff.domain.errors import SignoffError
from signoff.team.schema import Documents, Mcp, McpTool, Python, Tables, ToolSpec, Workspace
from signoff.tools.base import Tool, offered_name
from signoff.tools.python import tool as python

RESERVED = ("report", "read_artifact")


def build(specs: Sequence[ToolSpec], base: Path) -> tuple[dict[str, Tool], list[tuple[int, SignoffError]]]:
    """The tools by name, and every error with the position of the spec that caused it."""
    tools: dict[str, Tool] = {}
    errors: list[tuple[int, SignoffError]] = []
    for position, make in sorted(_makers(specs, base), key=lambda maker: maker[0]):
        try:
            made = make()
            for tool in made if isinstance(made, list) else [made]:
                if tool.name in RESERVED:
                    raise SignoffError(f"Signoff gives workers its own tool called `{tool.name}`. Rename yours.")
                if tool.name in tools:
                    raise SignoffError(f"This worker has two tools called `{tool.name}`. Rename or remove one.")
                tools[tool.name] = tool
        except SignoffError as error:
            errors.append((position, error))
    return tools, errors


def _makers(specs: Sequence[ToolSpec], base: Path) -> Iterator[tuple[int, Callable[[], Tool | list[Tool]]]]:
    # A kind is imported only for a team that uses it, since some bring large libraries with them.
    if folders := [spec for spec in specs if isinstance(spec, Documents)]:
        from signoff.tools.documents import tool as documents

        yield specs.index(folders[0]), partial(documents.build, folders)
    if files := [spec for spec in specs if isinstance(spec, Tables)]:
        from signoff.tools.tables import tool as tables

        yield specs.index(files[0]), partial(tables.build, files)
    for position, spec in enumerate(specs):
        if isinstance(spec, Python):
            yield position, partial(python.build, spec, base)
        elif isinstance(spec, Workspace):
            from signoff.tools.workspace import tool as workspace

            yield position, partial(workspace.build, spec, base)
        elif isinstance(spec, Mcp):
            from signoff.tools.mcp import tool as mcp

            yield position, partial(mcp.build, spec, base)


@dataclass(frozen=True)
class Stated:
    effect: Effect
    rank: Rank
    bind: Mapping[str, str] = field(default_factory=dict)


def stated(specs: Sequence[ToolSpec]) -> dict[str, Stated]:
    """What the team file alone says of its tools, by name. No code is imported and no server is asked."""
    found = {}
    for spec in specs:
        if isinstance(spec, Python):
            name = offered_name(spec.python.replace(":", ".").rpartition(".")[2])
            found[name] = Stated(spec.effect, spec.rank, spec.bind)
        elif isinstance(spec, Mcp):
            for name in spec.tools if spec.only is None else spec.only:
                tool = spec.tools.get(name, McpTool())
                found[name] = Stated(tool.effect, spec.rank, tool.bind)
        elif isinstance(spec, Workspace):
            found |= dict.fromkeys(("list_files", "read_file", "search_files"), Stated("read", spec.rank))
            if not spec.read_only:
                found["patch_file"] = Stated("reversible", spec.rank)
        else:
            found["search_documents" if isinstance(spec, Documents) else "query_tables"] = Stated("read", spec.rank)
    return found
