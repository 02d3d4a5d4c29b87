"""The verdict on a worker's answer."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import chain

from signoff.domain.contracts import Checks, Finding, Handoff, Json, Mode, Report, Verdict
from signoff.domain.records import HandoffStatus, Part
from signoff.policies.checks import comparing
from signoff.policies.language import exact
from signoff.policies.language.text import sentences, words
from signoff.policies.review.rules import outranks, strictest
from signoff.policies.routing.plans import SYNTHESIS
from signoff.team.schema import Escalate, Team

_PLEASANTRY = re.compile(
    r"anything else|(?:further|other|more) (?:questions|help|assistance)|does th(?:at|is) help", re.I
)


def verdict(
    handoff: Handoff, findings: Sequence[Finding], tries: int, escalate: Escalate, *, progress: bool
) -> Verdict:
    """`tries` is how many drafts were sent back before this one. A redirect at a checkpoint uses up none."""
    if handoff.checks.digest != handoff.checks_digest:
        findings = [*findings, Finding(rule="frozen", level="terminate", message="The handoff's checks were altered.")]
    if escalate.disagreement:
        findings = [one.model_copy(update={"level": "pause"}) if one.rule in comparing() else one for one in findings]
    level = strictest(findings) or "allow"
    if level == "deny" and (progress or tries + 1 < handoff.budget.tries):
        return Verdict(decision="revise", findings=tuple(findings))
    if handoff.worker == SYNTHESIS and level in ("confirm", "pause"):
        # Its inputs are signed off and are shown in its place, so nobody is asked a second time.
        return Verdict(decision="deny", findings=tuple(findings))
    if level == "deny" and escalate.caps and handoff.worker != SYNTHESIS and releasable(findings):
        caps = Finding(rule="caps", level="pause", message="The worker has no tries left.")
        return Verdict(decision="pause", findings=(*findings, caps))
    # The requester cannot confirm an answer that they may not yet read.
    return Verdict(decision="pause" if level == "confirm" else level, findings=tuple(findings))


def releasable(findings: Sequence[Finding]) -> bool:
    """Not even a person can release a draft that is empty, or that the calling program could not read."""
    return not any(finding.rule in ("contract", "output") for finding in findings)


def own_checks(checks: Checks, report: Report) -> Sequence[str | Json]:
    """A question is no finished result, but a worker must not get its wording past the checks by calling it one."""
    if report.status == "done":
        return checks.answer
    own = [check for check in checks.answer if report.status == "needs_input" and isinstance(check, dict)]
    return [check for check in own if checks.output is None and ("cel" in check or "python" in check)]


def refused(findings: Sequence[Finding]) -> bool:
    return any(outranks(finding.level, "pause") for finding in findings)


def faults(given: Verdict) -> list[Finding]:
    return [finding for finding in given.findings if outranks(finding.level, "allow")]


def asks(answer: str) -> bool:
    """The answer puts a question to the user, so that the reply belongs to the same worker."""
    return any(
        sentence.rstrip("*_\"') ").endswith(("?", "\uff1f")) and not _PLEASANTRY.search(sentence)
        for sentence in sentences(answer[-600:])[-2:]
    )


def left_out(synthesis: str, parts: Sequence[Part]) -> list[Finding]:
    """A synthesis has to carry something of what each answer alone said."""
    said, each = words(synthesis), [words(part.answer) for part in parts]
    spread, workers = Counter(chain.from_iterable(each)), Counter(part.handoff.worker for part in parts)
    stated, findings = cache(lambda: exact.Stated(synthesis)), []
    for place, part in enumerate(parts):
        own = {word for word in each[place] if spread[word] == 1}
        telling = {word for word in own if not word.isalpha()}
        if not telling and workers[part.handoff.worker] == 1:  # one worker's rounds may be rewordings
            telling = {word for word in own if len(word) > 3}
        # Where a script has no spaces, a "word" is a clause, and any rewording changes it.
        unspaced = (word for word in telling if not word.isascii() and exact.has_figure(word))
        if telling and not telling & said and all(stated().lacks(word) for word in unspaced):
            findings.append(Finding(rule="complete", level="deny", message=f"Result {place + 1} is left out."))
    return findings


def mode(team: Team, handoff: Handoff) -> Mode:
    chosen: Mode = handoff.checks.review.get("mode", "sync")
    return chosen if chosen == "sync" or team.uses(chosen) else "sync"


def failed(given: Verdict) -> str:
    """Findings quote the draft, so only their names go where a user may read them."""
    return ", ".join(dict.fromkeys(finding.rule for finding in faults(given)))


def passed(report: Report) -> HandoffStatus:
    return "asked" if report.status == "needs_input" else "flagged" if flags(report) else "accepted"


def flags(report: Report) -> str:
    """These make the router reconsider the plan before it goes on."""
    return "; ".join(f"{name}: {text}" for name in ("left_open", "substituted") if (text := getattr(report, name)))
