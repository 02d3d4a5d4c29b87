"""Runs the built-in checks, which need no I/O. Each is a file here, found by its entry point in `pyproject.toml`."""

from collections.abc import Collection, Iterable, Mapping
from functools import cache
from itertools import islice

from signoff.domain import registry
from signoff.domain.contracts import Finding, Report, ToolCall
from signoff.domain.errors import TeamError
from signoff.policies.checks.protocol import BuiltIn, Case, Check

__all__ = ["Case", "Check", "built_in", "comparing", "on_answer", "on_call", "tracing", "vouching"]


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


def on_answer(report: Report, case: Case) -> list[Finding]:
    return [found for name, check in _on(case) for found in _findings(name, check, check.on_answer(report, case))]


def on_call(call: ToolCall, case: Case) -> list[Finding]:
    return [found for name, check in _on(case) for found in _findings(name, check, check.on_call(call, case))]


def _on(case: Case) -> list[tuple[str, BuiltIn]]:
    unlisted = ("always", "listed or consequential") if case.consequential else ("always",)
    return [(name, check) for name, check in built_in().items() if name in case.checks or check.on in unlisted]


def _findings(name: str, check: BuiltIn, messages: Iterable[str]) -> list[Finding]:
    return [Finding(rule=name, level=check.level, message=said) for said in dict.fromkeys(islice(messages, check.most))]
