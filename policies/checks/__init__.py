"""Runs the built-in checks, which need no I/O. Each is a file here, found by its entry point in `pyproject.toml`."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache
from itertools import islice
from typing import get_args

from signoff.domain import registry
from signoff.domain.contracts import LEVELS, Finding, Judge, Level, Report, Terms, ToolCall
from signoff.domain.errors import TeamError
from signoff.policies.checks.protocol import BuiltIn, Case, Check, Marked, Unseen

__all__ = [
    "Case",
    "Check",
    "built_in",
    "comparing",
    "judged",
    "level",
    "leveled",
    "on_answer",
    "on_call",
    "stricter",
    "tracing",
    "vouching",
]


@cache
def built_in() -> Mapping[str, BuiltIn]:
    found = {name: registry.load("checks", name) for name in registry.names("checks", built_in=True)}
    if not found:  # Every answer would pass.
        raise TeamError("Signoff's own checks are not registered. Install Signoff again.")
    return dict(sorted(found.items(), key=lambda entry: entry[1].place))


def vouching() -> Mapping[str, BuiltIn]:
    return {name: check for name, check in built_in().items() if check.vouches}


def comparing() -> list[str]:
    return [name for name, check in built_in().items() if check.compares]


def tracing(listed: Collection[object]) -> list[str]:
    return [name for name, check in built_in().items() if check.traces and name in listed]


def judged(terms: Mapping[str, Terms]) -> str:
    """The check that has a judge, if one has."""
    return next((name for name, own in terms.items() if own.judge != "never"), "")


def level(name: str, terms: Mapping[str, Terms], default: Level = "deny") -> Level:
    """What a check's findings do. `default` is for one of another package."""
    return (name in terms and terms[name].then) or (built_in()[name].level if name in built_in() else default)


def leveled(findings: Iterable[Finding], terms: Mapping[str, Terms]) -> list[Finding]:
    """For what a model found in a check's name."""
    return [one.model_copy(update={"level": level(one.rule, terms, one.level)}) for one in findings]


def stricter(*sides: tuple[Collection[object], Mapping[str, Terms]]) -> dict[str, Terms]:
    """The terms for work that must satisfy several lists of checks, each of which comes with its own."""
    joined = {}
    for name in dict.fromkeys(name for _, terms in sides for name in terms):
        always = name in built_in() and built_in()[name].on != "listed"
        having = [terms for listed, terms in sides if always or name in listed or name in terms]
        each = [terms.get(name, Terms()) for terms in having]
        joined[name] = Terms(
            then=max((level(name, terms) for terms in having), key=LEVELS.index)
            if any(one.then for one in each)
            else None,
            judge=max((one.judge for one in each), key=get_args(Judge).index),
            allow=tuple(text for text in each[0].allow if all(text in one.allow for one in each)),
        )
    return joined


def on_answer(report: Report, case: Case) -> list[Finding]:
    return [found for name, check, own in _on(case) for found in _findings(name, own, check.on_answer(report, own))]


def on_call(call: ToolCall, case: Case) -> list[Finding]:
    return [found for name, check, own in _on(case) for found in _findings(name, own, check.on_call(call, own))]


def _on(case: Case) -> Iterator[tuple[str, BuiltIn, Case]]:
    unlisted = ("always", "listed or consequential") if case.consequential else ("always",)
    for name, check in built_in().items():
        if name in case.checks or check.on in unlisted:
            yield name, check, case.allowing(name)


def _findings(name: str, case: Case, messages: Iterable[str]) -> Iterator[Finding]:
    for said in dict.fromkeys(islice(messages, built_in()[name].most)):
        mark, then = said.mark if isinstance(said, Marked | Unseen) else None, level(name, case.terms)
        if isinstance(said, Unseen):
            then = min(then, "pause", key=LEVELS.index)
        yield Finding(rule=name, level=then, message=str(said), mark=mark)
