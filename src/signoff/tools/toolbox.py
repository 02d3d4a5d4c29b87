"""Builds the tools that a worker's entry in the team file names."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from signoff.domain import registry
from signoff.domain.contracts import Effect, Rank
from signoff.domain.deadline import within
from signoff.domain.errors import SignoffError
from signoff.team.schema import ToolSection
from signoff.tools.base import Tool, ToolKind, offered_name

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
            for tool in _built(given, base) if spec is given[0] else ():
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
    try:
        return within(BUILD_SECONDS, lambda: list(kind.build(specs, base)))
    except Exception as error:
        raise SignoffError(f"`{specs[0].kind}` made no tool ({error}). Mend this entry, or its package.") from error


class Stated(NamedTuple):
    effect: Effect
    rank: Rank
    bind: dict[str, str]


def stated(specs: Sequence[ToolSection]) -> dict[str, Stated]:
    """What the team file alone says of its tools, by name."""
    said = ((name, one, spec.rank) for spec in specs for name, one in spec.stated().items())
    return {offered_name(name): Stated(one.effect, rank, one.bind) for name, one, rank in said}
