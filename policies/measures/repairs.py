"""Groups the findings that keep coming back, and says what to repair."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from typing_extensions import TypedDict

from signoff.domain.contracts import Finding
from signoff.policies import checks
from signoff.policies.language.text import clip
from signoff.policies.measures.attempts import Attempt

RECURS = 3
"""Runs, so that one stubborn request makes no pattern."""
_PARTICULARS = re.compile(r'"[^"]*"|`[^`]*`|\S*\d\S*')
_ADVICE = {
    "contract": "shorten the instructions, or give it a stronger `model`",
    "output": "show an example of the `output`, or make the schema simpler",
    "reviewer": "tell it what `review.rubric` asks for",
    "repeated": "tell it not to propose an action a second time",
}


class Said(TypedDict):
    message: str
    """The latest of those that differ only in their figures and quotations."""
    tasks: int


class Group(TypedDict):
    team: str
    worker: str
    rule: str
    tasks: int
    messages: list[Said]
    run: str
    """The latest."""
    handoff: str
    repair: str


def recurring(attempts: Sequence[Attempt]) -> list[Group]:
    groups = _grouped(attempts, shadow=False)
    return [_group(rule, cases) for rule, cases in groups if len({attempt.run for attempt, _ in cases}) >= RECURS]


def would_have_blocked(attempts: Sequence[Attempt]) -> list[Group]:
    return [_group(rule, cases) for rule, cases in _grouped(attempts, shadow=True)]


_Cases = list[tuple[Attempt, Finding]]


def _grouped(attempts: Sequence[Attempt], *, shadow: bool) -> list[tuple[str, _Cases]]:
    groups: dict[tuple[str, str, str], _Cases] = defaultdict(list)
    for attempt in attempts:
        for finding in attempt.shadowed if shadow else attempt.findings:
            groups[attempt.team, attempt.worker, finding.rule].append((attempt, finding))
    return sorted(((key[2], cases) for key, cases in groups.items()), key=lambda group: -_tasks(group[1]))


def _tasks(cases: _Cases) -> int:
    return len({attempt.id for attempt, _ in cases})


def _group(rule: str, cases: _Cases) -> Group:
    alike: dict[str, _Cases] = defaultdict(list)
    for attempt, finding in reversed(cases):
        if attempt.quotable:
            alike[_PARTICULARS.sub("_", finding.message[:400].casefold())].append((attempt, finding))
    commonest = sorted(alike.values(), key=_tasks, reverse=True)[:3]
    latest = cases[-1][0]
    return Group(
        team=latest.team,
        worker=latest.worker,
        rule=rule,
        tasks=_tasks(cases),
        messages=[Said(message=clip(same[0][1].message, 100), tasks=_tasks(same)) for same in commonest],
        run=latest.run,
        handoff=latest.id,
        repair=_repair(rule, cases),
    )


def _repair(rule: str, cases: _Cases) -> str:
    attempts, worker = {attempt.id: attempt for attempt, _ in cases}.values(), cases[-1][0].worker
    said = Counter(one.approved for attempt in attempts for one in attempt.decisions.values() if rule in one.rules)
    check = f"workers.{worker}.review" if rule == "reviewer" else rule
    if said[True] >= RECURS and said[True] > said[False]:
        return f"The check `{check}`: people let through {said[True]} of the {said.total()} that it held. Loosen it."
    broken = [one for _, one in cases if one.rule == "check" or re.match(r"the (check|rule) could not be", one.message)]
    if 2 * len(broken) > len(cases):
        return f"The check `{check}`: it fails to run, so no worker can pass it."
    if (own := checks.built_in().get(rule)) and own.level == "pause":
        return f"The check `{check}`, on `workers.{worker}`: {own.advice}."
    if not any(attempt.objects(finding) for attempt, finding in cases) and rule not in checks.comparing():
        return f"The check `{check}`: it calls on a person and finds no fault. Narrow it if that is too often."
    known = _ADVICE | {name: one.advice for name, one in checks.built_in().items()}
    advice = known.get(rule, f"tell it what `{rule}` requires")
    if worker == "synthesis":
        return "The handoffs before the synthesis: ask those workers for shorter answers, or use a stronger model."
    return f"The handoff, in `workers.{worker}.instructions`: {advice}."
