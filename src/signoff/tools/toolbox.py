"""Builds the tools that a worker's entry in the team file names."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from signoff.domain import inputs, registry
from signoff.domain.contracts import Effect, Rank
from signoff.domain.deadline import within
from signoff.domain.errors import SignoffError
from signoff.team.problems import suggest
from signoff.team.schema import Mcp, ToolSection
from signoff.team.schema import tools as schema
from signoff.tools.base import Tool, ToolKind, closed, offered_name

RESERVED = ("report", "read_artifact")
BUILD_SECONDS = 120
"""For an installed kind. Signoff's own keep their own time, and a large table takes longer."""


def kind_of(spec: ToolSection) -> ToolKind:
    kind: ToolKind = registry.load("tools", spec.kind)
    return kind


def build(specs: Sequence[ToolSection], base: Path) -> tuple[dict[str, Tool], list[tuple[int, SignoffError]]]:
    """The tools by name, and every error with the position of the spec that caused it."""
    tools: dict[str, Tool] = {}
    errors: list[tuple[int, SignoffError]] = []
    for position, spec in enumerate(specs):
        given = [one for one in specs if one.kind == spec.kind] if kind_of(spec).together else [spec]
        try:
            for tool in _declared(_built(given, base), given) if spec is given[0] else ():
                if tool.name in RESERVED:
                    raise SignoffError(f"Signoff gives workers its own tool called `{tool.name}`. Rename yours.")
                if tool.name in tools:
                    raise SignoffError(f"This worker has two tools called `{tool.name}`. Rename or remove one.")
                tools[tool.name] = tool
        except SignoffError as error:
            errors.append((position, error))
    return tools, errors


def _built(specs: list[ToolSection], base: Path) -> list[Tool]:
    kind = kind_of(specs[0])
    if specs[0].kind in registry.names("tools", built_in=True):
        return kind.build(specs, base)
    inputs.unknowable()
    try:
        return within(BUILD_SECONDS, lambda: list(kind.build(specs, base)))
    except Exception as error:
        raise SignoffError(f"`{specs[0].kind}` made no tool ({error}). Mend this entry, or its package.") from error


def _declared(tools: list[Tool], specs: list[ToolSection]) -> list[Tool]:
    """With what the entries say of origins, which no kind of tool has to know of."""
    said = stated(specs)
    own = [said.get(tool.name) or _merged(None, specs) for tool in tools]
    if all(closed(tool.parameters) for tool in tools):
        known = [name for tool in tools for name in tool.parameters.get("properties", ())]
        named = [spec.harmless for spec in specs]
        named += [one.harmless for spec in specs if isinstance(spec, Mcp) for one in spec.tools.values()]
        for name in (name for names in named for name in names if name not in known):
            fix = suggest(name, known) if known else "Remove it."
            raise SignoffError(f"`harmless` names `{name}`, which is no argument here. {fix}")
    return [
        replace(tool, trusted=one.trusted, harmless=(*one.harmless, *tool.bind))
        for tool, one in zip(tools, own, strict=True)
    ]


class Stated(NamedTuple):
    effect: Effect
    rank: Rank
    bind: dict[str, str]
    trusted: bool | None
    harmless: tuple[str, ...]


def stated(specs: Sequence[ToolSection]) -> dict[str, Stated]:
    """What the team file alone says of its tools, by name."""
    said = [(offered_name(name), one, spec) for spec in specs for name, one in spec.stated().items()]
    return {name: _merged(one, [spec for other, _, spec in said if other == name]) for name, one, _ in said}


def _merged(own: schema.Stated | None, specs: Sequence[ToolSection]) -> Stated:
    """One tool may search the folders of several entries, and is then trusted as the least trusted of them is."""
    own = own or schema.Stated()
    least = min((spec.trusted for spec in specs), key=[False, None, True].index)
    trusted = least if own.trusted is None else own.trusted
    return Stated(own.effect, specs[-1].rank, own.bind, trusted, (*own.harmless, *specs[-1].harmless))
