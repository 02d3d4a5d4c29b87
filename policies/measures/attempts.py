"""What review and people made of one handoff, read from its verdicts and decisions."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from signoff.domain.contracts import Finding, Json
from signoff.domain.records import HandoffStatus
from signoff.policies.checks import comparing

REFUSALS = ("deny", "terminate", "rollback")
# They say how a matter was passed on, and nothing about the work.
_PROCEDURE = ("irreversible", "caps", "person")
NO_VERDICT = "the judge gave no verdict: "

Fate = Literal["", "passed", "mended", "failed", "gave_up", "declined", "asked"]
"""How a task ended. It is empty until then, and if the end says nothing about the worker."""
TRIED: tuple[Fate, ...] = ("passed", "mended", "failed", "gave_up")
FATES: dict[str, tuple[Fate, ...]] = {
    "completed": ("passed", "mended"),
    "tried": TRIED,
    "passed": TRIED[:1],
    "missed": TRIED[1:],
    "declined": ("declined", "gave_up"),
    "asked": ("asked",),
}
"""By the figure that counts them."""


class Task(NamedTuple):
    """What a scorecard counts of an attempt."""

    entry: int
    worker: str
    model: str
    prompt: str
    fate: Fate
    usd: float | None
    estimated: int
    decided: int
    overruled: int
    shadowed: int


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
    entry: int
    team: str
    worker: str
    prompt: str
    status: HandoffStatus
    gave_up: bool
    checks: frozenset[str] = frozenset()
    """The names of the team's own checks on it."""
    model: str = ""
    """Of its first try."""
    usd: float | None = None
    estimated: bool = False
    interrupted: bool = False
    """A person stopped the run, or it was handed over to staff."""
    thwarted: bool = False
    """Its model was down, the day's budget was spent, or what it waited for lapsed or was withdrawn."""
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
        found = [one for one in found if not one.message.startswith(NO_VERDICT)]  # an outage
        if body.get("shadow"):
            self.shadowed += [one for one in found if one.level != "alert" and body["decision"] != "allow"]
            return
        self.findings += found
        self.blocked |= any(map(self.objects, found))
        if body["decision"] == "pause":
            self._waiting[body.get("call", {}).get("id", "")] = found

    def hear_decision(self, action: Json) -> None:
        """Only the first word on an action counts. A requester who withdraws or confirms has judged nothing."""
        judged = action.get("decided_by") and action["level"] == "pause"
        self.thwarted |= action["status"] == "denied" and action["level"] in ("confirm", "pause") and not judged
        if not action.get("decided_by"):
            return
        found = self._waiting.pop(action["call"].get("id", "") if action.get("kind", "call") == "call" else "", None)
        if found is not None and judged:
            approved = action["status"] != "denied" and not action.get("edited")
            rules = frozenset(one.rule for one in found if one.level != "alert")
            self.decisions.setdefault(action["id"], Decision(approved, any(map(self.objects, found)), rules))

    def objects(self, finding: Finding) -> bool:
        """A rule that pauses and a reviewer that is unsure ask for a person, and have found no fault."""
        by_check = finding.rule in self.checks or finding.rule in comparing()
        return finding.level in REFUSALS or (finding.level == "pause" and by_check)

    @property
    def fate(self) -> Fate:
        if self.status == "accepted":
            return "mended" if self.blocked else "passed"
        if self.status == "asked" or self.status == "declined":
            return self.status
        if self.gave_up:
            return "gave_up"
        excused = self.thwarted or (self.interrupted and self.status == "stopped")
        return "failed" if self.status in ("rejected", "failed", "stopped") and (self.blocked or not excused) else ""

    @property
    def task(self) -> Task:
        decisions = len(self.decisions), sum(one.overrules for one in self.decisions.values())
        whose = self.entry, self.worker, self.model, self.prompt
        return Task(*whose, self.fate, self.usd, int(self.estimated), *decisions, int(bool(self.shadowed)))
