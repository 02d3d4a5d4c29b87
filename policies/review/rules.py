"""What the team's rules say about a tool call or an answer. Thresholds and escalations are rules too."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from signoff.domain.contracts import LEVELS, Effect, Finding, Json, Level, Message, ToolCall, Verdict, digest
from signoff.policies.review import cel
from signoff.team.schema import Rule, Team, Threshold

VARIABLES = (
    *("tool", "args", "origins", "answer", "worker", "context", "message"),
    *("results", "confidence", "totals", "run", "now"),
)
SPANS = ("run", "thread", "user")
"""The fields of `totals`."""
Facts = Callable[[str], Any]
"""Gives the value of one of VARIABLES."""
_THRESHOLDS = {f"threshold-{measure}" for measure in Threshold.model_fields}


def of_team(team: Team) -> list[Rule]:
    return [*team.rules, *_implied(team)]


def of_set(name: str, published: Iterable[Rule]) -> list[Rule]:
    """Named after their set, so that neither a finding nor an owner is taken for that of a rule in the team file."""
    return [rule.model_copy(update={"name": f"{name}:{rule.name}"}) for rule in published]


def _implied(team: Team) -> Iterator[Rule]:
    for threshold in team.thresholds:
        for measure, most in threshold.model_dump(exclude={"then"}, exclude_none=True).items():
            when, message = f"run.{measure} >= {most!r}", f"the threshold of {most:g} {measure} is reached"
            yield Rule(name=f"threshold-{measure}", at="both", when=when, then=threshold.then, message=message)
    escalate = team.escalate
    if escalate.amount is not None:
        when = f"has(args.amount) && double(args.amount) > {escalate.amount!r}"
        yield Rule(name="amount", when=when, then="pause", message=f"the amount is over {escalate.amount:g}")
    for word in escalate.keywords:
        edge = [r"\b" if re.match(r"\w", end, re.ASCII) else "" for end in (word[:1], word[-1:])]
        literal = re.sub(r"([\\.+*?()|\[\]{}^$])", r"\\\1", word)
        pattern = json.dumps(f"(?i){edge[0]}{literal}{'s?' if edge[1] else ''}{edge[1]}", ensure_ascii=False)
        when = f"message.matches({pattern}) || answer.matches({pattern})"
        yield Rule(name="keyword", at="answer", when=when, then="pause", message=f"{word!r} is mentioned")
    if escalate.confidence:
        when, message = f"confidence != null && confidence < {escalate.confidence!r}", "the worker is not sure enough"
        yield Rule(name="confidence", at="both", when=when, then="pause", message=message)


def on_call(rules: Sequence[Rule], tool: str, effect: Effect, facts: Facts) -> Verdict:
    """Where several rules decide, the strictest wins. Where none does, an irreversible action waits for a person."""
    findings = _findings((rule for rule in rules if rule.at != "answer" and tool in (rule.tool or [tool])), facts)
    # A threshold that asks the requester must not thereby take the decision from an approver.
    deciding = [found for found in findings if found.rule not in _THRESHOLDS or outranks(found.level, "confirm")]
    if effect == "irreversible" and not strictest(deciding):
        findings.append(Finding(rule="irreversible", level="pause", message=f"{tool} cannot be undone"))
    return Verdict(decision=strictest(findings) or "allow", findings=tuple(findings))


def on_answer(rules: Sequence[Rule], facts: Facts) -> list[Finding]:
    return _findings((rule for rule in rules if rule.at != "call"), facts)


def _findings(rules: Iterable[Rule], facts: Facts) -> list[Finding]:
    findings = []
    for rule in rules:
        try:
            if cel.holds(rule.when, facts, VARIABLES):
                findings.append(Finding(rule=rule.name, level=rule.then, message=rule.message or rule.when))
        except cel.Undecided as error:
            level: Level = "pause" if outranks(rule.then, "alert") else "alert"
            findings.append(Finding(rule=rule.name, level=level, message=f"the rule could not be evaluated: {error}"))
    return findings


def discreet(reason: str, rules: Iterable[Rule]) -> str:
    """A verdict's reason as a worker is told it. It may repeat that to the user, so no condition is in it."""
    for rule in rules:
        reason = reason.replace(f"{rule.name}: {rule.when}", f"{rule.name}: a rule does not allow this")
    return reason


def stricter(verdict: Verdict, findings: Sequence[Finding], by: str = "") -> Verdict:
    """A verdict on a call, with further findings that can only tighten it."""
    every = (*verdict.findings, *findings)
    return Verdict(decision=strictest(every) or "allow", findings=every, by=by or verdict.by, policy=verdict.policy)


def outranks(level: Level, other: Level) -> bool:
    return LEVELS.index(level) > LEVELS.index(other)


def strictest(findings: Iterable[Finding]) -> Level | None:
    """The level that decides. `log` and `alert` decide nothing."""
    return max((found.level for found in findings if outranks(found.level, "alert")), key=LEVELS.index, default=None)


def version(rules: Sequence[Rule]) -> str:
    return digest([[rule.name, rule.tool, rule.at, rule.when, rule.then, rule.message] for rule in rules])[:12]


def results(said: Iterable[Message]) -> list[Json]:
    """The calls that ran, oldest first, as rules see them."""
    return [
        {"tool": told.answers.tool, "args": told.answers.args, "result": told.text if told.data is None else told.data}
        for told in said
        if told.answers and told.ran
    ]


def totals(calls: Iterable[ToolCall]) -> dict[str, Json]:
    """For each tool, `count` and the sum of each numeric argument. A negative value never makes room under a cap."""
    sums: dict[str, Json] = defaultdict(lambda: defaultdict(int))
    for call in calls:
        sums[call.tool]["count"] += 1
        for name, value in call.args.items():
            if name != "count" and isinstance(value, int | float) and not isinstance(value, bool):
                sums[call.tool][name] += abs(value)
    return {tool: dict(fields) for tool, fields in sums.items()}
