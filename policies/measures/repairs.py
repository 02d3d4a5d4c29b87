"""Groups the findings that keep coming back, and says what to repair."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from typing_extensions import TypedDict

from signoff.domain.contracts import Finding, digest
from signoff.policies import checks
from signoff.policies.language.text import clip
from signoff.policies.measures.attempts import Attempt, Fate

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
    gist: str
    """What those messages have in common, as a digest."""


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


class Case(NamedTuple):
    """What a check or rule said against a task, or the sum of several such with the latest one's particulars."""

    team: str
    worker: str
    model: str
    prompt: str
    rule: str
    shadow: int
    gist: str
    entry: int
    run: str
    handoff: str
    fate: Fate
    said: int
    """Tasks with this gist. The counts that follow are with only one gist of a task, so they add up over gists."""
    tasks: int
    runs: int
    times: int
    broken: int
    """Of the `times`, those when the check failed to run."""
    objected: int
    let_through: int
    upheld: int
    message: str
    """Empty if the reader may not see it."""


SUMS = ("said", "tasks", "runs", "times", "broken", "objected", "let_through", "upheld")


def cases(attempts: Sequence[Attempt]) -> list[Case]:
    """Of one run's attempts."""
    found, seen = [], set()
    for attempt in attempts:
        groups: dict[tuple[str, int], list[Finding]] = defaultdict(list)
        for shadow, findings in enumerate((attempt.findings, attempt.shadowed)):
            for finding in findings:
                groups[finding.rule, shadow].append(finding)
        for (rule, shadow), findings in groups.items():
            key = (attempt.worker, rule, shadow, bool(attempt.fate))
            approved = [one.approved for one in attempt.decisions.values() if rule in one.rules]
            faults = len(findings), sum(map(_broken, findings)), sum(map(attempt.objects, findings))
            counts = (1, int(key not in seen), *faults, approved.count(True), approved.count(False))
            seen.add(key)
            whose = (attempt.team, attempt.worker, attempt.model, attempt.prompt, rule, shadow)
            for place, (gist, message) in enumerate({_gist(one.message): one.message for one in findings}.items()):
                sums = (1, *(0 if place else count for count in counts))
                where = (attempt.entry, attempt.run, attempt.id, attempt.fate)
                found.append(Case._make((*whose, gist, *where, *sums, clip(message, 100))))
    return found


def _gist(message: str) -> str:
    return digest(_PARTICULARS.sub("_", message[:400].casefold()))[:12]


def _broken(finding: Finding) -> bool:
    return finding.rule == "check" or bool(re.match(r"the (check|rule) could not be", finding.message))


def groups(found: Sequence[Case], *, shadow: bool) -> list[Group]:
    """Cases come oldest first. What was enforced has to recur, and what shadow review found is always listed."""
    grouped: dict[tuple[str, str, str], list[Case]] = defaultdict(list)
    for case in found:
        if case.shadow == shadow:
            grouped[case.team, case.worker, case.rule].append(case)
    listed = [_group(same) for same in grouped.values() if shadow or sum(case.runs for case in same) >= RECURS]
    return sorted(listed, key=lambda group: -group["tasks"])


def _group(same: Sequence[Case]) -> Group:
    alike: dict[str, Said] = {}
    for case in reversed(same):
        if case.message:
            alike.setdefault(case.gist, Said(message=case.message, tasks=0, gist=case.gist))["tasks"] += case.said
    latest, sums = same[-1], {name: sum(getattr(case, name) for case in same) for name in SUMS}
    return Group(
        team=latest.team,
        worker=latest.worker,
        rule=latest.rule,
        tasks=sums["tasks"],
        messages=sorted(alike.values(), key=lambda said: -said["tasks"])[:3],
        run=latest.run,
        handoff=latest.handoff,
        repair=_repair(latest.rule, latest.worker, sums),
    )


def _repair(rule: str, worker: str, sums: dict[str, int]) -> str:
    passed, held = sums["let_through"], sums["let_through"] + sums["upheld"]
    check = f"workers.{worker}.review" if rule == "reviewer" else rule
    if passed >= RECURS and 2 * passed > held:
        return f"The check `{check}`: people let through {passed} of the {held} that it held. Loosen it."
    if 2 * sums["broken"] > sums["times"]:
        return f"The check `{check}`: it fails to run, so no worker can pass it."
    if (own := checks.built_in().get(rule)) and own.level == "pause":
        return f"The check `{check}`, on `workers.{worker}`: {own.advice}."
    if not sums["objected"] and rule not in checks.comparing():
        return f"The check `{check}`: it calls on a person and finds no fault. Narrow it if that is too often."
    known = _ADVICE | {name: one.advice for name, one in checks.built_in().items()}
    advice = known.get(rule, f"tell it what `{rule}` requires")
    if worker == "synthesis":
        return "The handoffs before the synthesis: ask those workers for shorter answers, or use a stronger model."
    return f"The handoff, in `workers.{worker}.instructions`: {advice}."
