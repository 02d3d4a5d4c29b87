"""Warns where planted text could steer an action. Only `signoff check` asks, so that no run repeats it."""

from collections.abc import Iterator, Mapping, Sequence

from signoff.policies import checks
from signoff.policies.review import asking, cel, rules
from signoff.team.problems import Problems
from signoff.team.schema import Rule, Team
from signoff.tools.base import Tool

Tools = Mapping[str, Mapping[str, Tool]]


def warnings(problems: Problems, team: Team, tools: Tools, in_force: Sequence[Rule]) -> list[str]:
    for name in team.workers:
        for warning in (*_unguarded(team, name, tools, in_force), *_unread(team, name, tools, in_force)):
            problems.warn(("workers", name, "checks"), warning)
    return problems.warnings


def _unguarded(team: Team, worker: str, tools: Tools, in_force: Sequence[Rule]) -> Iterator[str]:
    """Any worker's result can reach this one, in a report or in an earlier answer."""
    holding = (name for name, check in checks.built_in().items() if check.traces or name == asking.CHECK)
    lacking = " and ".join(f"`{name}`" for name in holding if name not in team.workers[worker].listed)
    outside = dict.fromkeys(tool.name for own in tools.values() for tool in own.values() if not tool.trusted)
    allowed = [one.name for one in tools[worker].values() if one.effect == "irreversible" and _allowed(one, in_force)]
    exposed = [name for name in allowed if outside.keys() - {name}]
    if lacking and exposed:
        sources = [name for name in outside if [name] != exposed]
        yield (
            f"A rule can allow `{worker}` to call {_some(exposed)}, which cannot be undone, and text from "
            f"{_some(sources)} could steer it. Add {lacking} to its `checks`, or set `trusted: true` on the tools "
            "whose results no outsider writes."
        )


def _unread(team: Team, worker: str, tools: Tools, in_force: Sequence[Rule]) -> Iterator[str]:
    if asking.CHECK not in team.workers[worker].listed or not team.uses("review"):
        return
    free = [tool.name for tool in tools[worker].values() if _allowed(tool, in_force)]
    held = f"so every call of {_some(free)} by `{worker}` waits for a person" if free else "so it can pass no action"
    if not team.uses("reader"):
        yield f"`{asking.CHECK}` needs the reader, which `without` switches off, {held}. Remove one of the two."
    elif free and team.model("cheap").small:
        yield f"`{asking.CHECK}` cannot use a small model, {held}. Name a larger `cheap` model, or remove the check."
    if team.workers[worker].unsupervised_effects:
        yield f"`{asking.CHECK}` never sees the unsupervised effects of `{worker}`. Give Signoff the agent's tools."


def _allowed(tool: Tool, in_force: Sequence[Rule]) -> bool:
    """Whether the rules could let the effect run with no person."""
    own = [rule for rule in in_force if rule.at != "answer" and tool.name in (rule.tool or [tool.name])]
    if tool.effect == "read" or any(rules.outranks(rule.then, "allow") and cel.constant(rule.when) for rule in own):
        return False
    return tool.effect == "reversible" or any(rule.then == "allow" for rule in own)


def _some(names: Sequence[str]) -> str:
    return ", ".join(f"`{name}`" for name in names[:8]) + f" and {len(names) - 8} more" * (len(names) > 8)
