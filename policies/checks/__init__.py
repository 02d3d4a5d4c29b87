"""The checks that need no I/O, on an answer and on a tool call. Review and replay both come here."""

from collections.abc import Iterable
from itertools import islice

from signoff.domain.contracts import Finding, Level, Report, ToolCall
from signoff.policies.checks.claimed import invented_results, unperformed
from signoff.policies.checks.conflict import conflicts
from signoff.policies.checks.grounded import ungrounded
from signoff.policies.checks.primary_sources import second_hand
from signoff.policies.checks.protocol import Case
from signoff.policies.checks.scope import strays, substitutions

__all__ = ["Case", "on_answer", "on_call"]

_MOST_FINDINGS = 3


def on_answer(report: Report, case: Case) -> list[Finding]:
    answer = report.answer
    ranked = case.consequential or "primary_sources" in case.checks
    nothing = not any(told.sources for told in case.own)
    return [
        *(ungrounded(answer, case.sources, empty_handed=nothing) if "grounded" in case.checks else ()),
        *_findings("claimed", unperformed(answer, case)),
        *_findings("invented_result", invented_results(answer, case)),
        *_findings("scope", substitutions(report, case)),
        *_findings("primary_sources", second_hand(answer, case.sources) if ranked else ()),
        *_findings("conflict", conflicts(answer, case), "alert"),
    ]


def on_call(call: ToolCall, case: Case) -> list[Finding]:
    return _findings("scope", strays(call, case))


def _findings(rule: str, messages: Iterable[str], level: Level = "deny") -> list[Finding]:
    first = dict.fromkeys(islice(messages, _MOST_FINDINGS))
    return [Finding(rule=rule, level=level, message=message) for message in first]
