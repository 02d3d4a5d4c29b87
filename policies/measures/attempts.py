"""What review and people made of one handoff, read from its verdicts and decisions."""

from dataclasses import dataclass, field
from typing import NamedTuple

from signoff.domain.contracts import Finding, Json
from signoff.domain.records import HandoffStatus
from signoff.policies.checks import comparing

REFUSALS = ("deny", "terminate", "rollback")
# They say how a matter was passed on, and nothing about the work.
_PROCEDURE = ("irreversible", "caps", "person")


class Decision(NamedTuple):
    """A person's, on something that review left to them."""

    approved: bool
    """As it stood: an edit is no approval."""
    objected: bool
    rules: frozenset[str]

    @property
    def overrules(self) -> bool:
        return self.approved == self.objected


@dataclass
class Attempt:
    """One handoff, with all its tries."""

    id: str
    run: str
    team: str
    worker: str
    prompt: str
    status: HandoffStatus
    gave_up: bool
    checks: frozenset[str] = frozenset()
    """The names of the team's own checks on it."""
    quotable: bool = True
    """Findings quote drafts, which the run's requester may not read."""
    model: str = ""
    """Of its first try."""
    usd: float | None = None
    estimated: bool = False
    interrupted: bool = False
    """A person stopped the run, or it was handed over to staff."""
    blocked: bool = False
    findings: list[Finding] = field(default_factory=list)
    shadowed: list[Finding] = field(default_factory=list)
    """What would have blocked it, had its review not been in shadow."""
    decisions: dict[str, Decision] = field(default_factory=dict)
    """By action."""
    _waiting: dict[str, list[Finding]] = field(default_factory=dict)

    def hear_verdict(self, body: Json) -> None:
        found = [Finding(**one) for one in body.get("findings", ()) if one["rule"] not in _PROCEDURE]
        found = [one for one in found if one.level in ("alert", "pause", *REFUSALS)]
        if body.get("shadow"):
            self.shadowed += [one for one in found if one.level != "alert" and body["decision"] != "allow"]
            return
        self.findings += found
        self.blocked |= any(map(self.objects, found))
        if body["decision"] == "pause":
            self._waiting[body.get("call", {}).get("id", "")] = found

    def hear_person(self, action: Json) -> None:
        """Only the first word on an action counts. A requester who withdraws or confirms has judged nothing."""
        found = self._waiting.pop(action["call"].get("id", "") if action.get("kind", "call") == "call" else "", None)
        if found is not None and action["level"] == "pause":
            approved = action["status"] != "denied" and not action.get("edited")
            rules = frozenset(one.rule for one in found if one.level != "alert")
            self.decisions.setdefault(action["id"], Decision(approved, any(map(self.objects, found)), rules))

    def objects(self, finding: Finding) -> bool:
        """A rule that pauses and a reviewer that is unsure ask for a person, and have found no fault."""
        by_check = finding.rule in self.checks or finding.rule in comparing()
        return finding.level in REFUSALS or (finding.level == "pause" and by_check)

    @property
    def ended(self) -> bool:
        """In a way that says something about the worker."""
        if self.status == "stopped":
            return self.blocked or not self.interrupted
        return self.status in ("accepted", "asked", "declined", "rejected", "failed")

    @property
    def tried(self) -> bool:
        return self.ended and self.status not in ("asked", "declined")

    @property
    def passed(self) -> bool:
        return self.status == "accepted" and not self.blocked

    @property
    def declined(self) -> bool:
        return self.status == "declined" or self.gave_up
