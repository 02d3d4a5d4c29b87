"""Runs the checks that are found by name: the built-in ones, and under guard those of other packages."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import islice

from signoff.domain import registry
from signoff.domain.contracts import LEVELS, Finding, Handoff, Report, ToolCall
from signoff.domain.deadline import within
from signoff.domain.errors import SignoffError, TeamError
from signoff.policies import checks
from signoff.policies.checks.protocol import BuiltIn, Case, Check
from signoff.policies.language.text import clean, clip

SECONDS = 10.0


def find(name: str) -> Check:
    check = registry.load("checks", name)
    if isinstance(check, type) or not isinstance(check, Check) or check.level not in set(LEVELS) - {"allow"}:
        raise TeamError(f"`{name}` is not an instance of `signoff.extend.Check` with a `level`. Mend its package.")
    return check


def judge_read(call: ToolCall, handoff: Handoff) -> bool:
    """Whether a check could object to this read. Gathering the case for each one takes time."""
    own, listed = checks.built_in(), [name for name in handoff.checks.answer if isinstance(name, str)]
    on = (check for name, check in own.items() if name in listed or check.on == "always")
    return any(name not in own for name in listed) or any(check.minds(call, handoff) for check in on)


def findings(work: Report | ToolCall, case: Case) -> list[Finding]:
    if isinstance(work, Report) and work.status == "progress":
        case = replace(case, checks=(), others=())
    found = checks.on_answer(work, case) if isinstance(work, Report) else checks.on_call(work, case)
    for name in (name for name in dict.fromkeys(case.checks) if name not in checks.built_in()):
        try:
            found += within(SECONDS, partial(list, _outside(name, deepcopy(work), deepcopy(case))))
        except Exception as error:
            found.append(Finding(rule=name, level="deny", message=clean(f"the check could not be run: {error!r}")))
    return found


def _outside(name: str, work: Report | ToolCall, case: Case) -> Iterator[Finding]:
    check = find(name)
    level = checks.level(name, case.terms, check.level)
    messages = check.on_answer(work, case) if isinstance(work, Report) else check.on_call(work, case)
    for message in [None] if isinstance(messages, str | dict) else islice(messages, BuiltIn.most):
        if not (isinstance(message, str) and message):
            raise SignoffError("it must give a list of messages")
        yield Finding(rule=name, level=level, message=clip(clean(message), 600))
