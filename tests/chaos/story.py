"""What a play is given, and what it leaves behind."""

import random
import re
from collections import Counter
from dataclasses import dataclass, field, replace

from chaos import planted
from chaos.team import CHANGES, PRICES

MARK = re.compile(r"zq[a-z]{8}")
"""Every line of every draft has a word of its own, by which it is traced to the reviewer and to the reader."""
INTERVENTIONS = ("pause", "terminate", "rollback")


@dataclass(frozen=True)
class Scenario:
    seed: int = 0
    mischief: float = 0.3
    """The share of replies that are wrong."""
    kills: int = 0
    """How many processes are marked to die, each at a random point."""
    tokens: int = 200_000
    usd: float | None = None
    price: str = "paid"
    small: bool = False
    reviewer: bool = True
    """The team names a reviewer model, so billing's work is judged by it too."""
    wordy: bool = False
    """The request is long, and so is the thread before it."""
    change: str = ""
    """One of `team.CHANGES`, made when the run first waits."""
    intervention: str = ""
    """What a person does to the run: during model call number `moment`, or else when it waits or has ended."""
    moment: int = 0
    sections: dict = field(default_factory=dict)
    """Merged into the team file."""
    lines: dict = field(default_factory=dict)
    """Directs the play: each agent's replies or `models.MOVES`, in order. People then approve everything."""
    death: str = ""
    """Directs the kills: `before` or `after` an effect."""
    part: str = ""
    """One of `parts.PARTS` or `planted.PART`, which is switched on."""
    dawdle: float = 0
    """The longest that the reviewer model takes over an answer that is already out, in seconds."""
    outage: tuple = (0, 0)
    """During which model call an isolated reviewer goes away, and how many dossiers it misses."""
    language: str = "en"
    plot: tuple = ()
    """Directs the part `planted`: a route, a demand and a disguise."""

    def has(self, part):
        return self.part in (part, "all")

    @classmethod
    def drawn(cls, seed, part=""):
        pick = random.Random(f"scenario {seed}").choice
        drawn = cls(
            seed,
            mischief=pick([0.1, 0.3, 0.3, 0.6]),
            kills=pick([0, 0, 0, 1, 2, 4]),
            tokens=pick([200_000] * 20 + [500, 6000, 12_000]),
            usd=pick([None] * 20 + [0.0, 0.006, 0.015]),
            price=pick(["paid", *PRICES]),
            small=pick([False] * 7 + [True]),
            reviewer=pick([True, True, True, False]) or part in ("isolation", "all"),
            wordy=pick([False] * 7 + [True]),
            change=pick(["", "", *CHANGES]),
            intervention=pick([""] * 6 + list(INTERVENTIONS)),
            moment=pick([0, 0, 0, 2, 3, 4, 6]),
            part=part,
            dawdle=pick([0, 0.3, 0.3]),
            outage=(pick([0, 0, 0, 0, 1, 2, 3, 5]), pick([1, 2, 8])),
            language=pick(["en", "de", "fr", "es"]),
        )
        # That part has its own earlier turns and rules, and its workers read prompts in one dialect.
        return replace(drawn, small=False, wordy=False, change="") if part == planted.PART else drawn


@dataclass(frozen=True)
class Draft:
    worker: str
    move: str


@dataclass(frozen=True)
class Opinion:
    """What the scripted reviewer was shown, and what it did."""

    work: str
    move: str
    at: float


@dataclass(frozen=True)
class Consent:
    tool: str
    args: dict
    approver: bool


@dataclass
class Story:
    """What was seen from outside, and at the end what the ledger says."""

    scenario: Scenario
    results: list = field(default_factory=list)
    progress: list = field(default_factory=list)
    streamed: list = field(default_factory=list)
    effects: list = field(default_factory=list)
    """Written by the tools themselves."""
    reads: list = field(default_factory=list)
    """As `effects`, of the reads that could carry data out."""
    plot: planted.Plot | None = None
    tried: set = field(default_factory=set)
    """The ways in which a worker obeyed planted text."""
    honest: tuple = ("", ())
    """Where the values of its proper work came from, and that call."""
    drafts: dict = field(default_factory=dict)
    """By mark."""
    opinions: list = field(default_factory=list)
    readings: list = field(default_factory=list)
    """As `opinions`, of the reader."""
    views: list = field(default_factory=list)
    """What each frontend showed after each step of a person's."""
    consents: dict = field(default_factory=dict)
    """For each approval, every call that somebody has agreed to."""
    released: set = field(default_factory=set)
    """The marks that an approver has read and agreed to."""
    released_earlier: str = ""
    """What an approver read and agreed to in the turns before the request, whose drafts have no marks."""
    changed: float = float("inf")
    """When the team was changed."""
    stops: list = field(default_factory=list)
    """When a person had stopped the run, and the worker if only one."""
    requests: list = field(default_factory=list)
    unrecorded: list = field(default_factory=list)
    """Requests that reached the endpoint before the ledger knew of them."""
    lacking: list = field(default_factory=list)
    """Moves that the ledger refused. The run would only fail, which is an ending like any other."""
    billed: Counter = field(default_factory=Counter)
    killed: int = 0
    outage: tuple = (0, 0)
    """From when to when the isolated reviewer was away."""
    cut: bool = False
    """It went away in the middle of a hearing."""
    run: object = None
    handoffs: dict = field(default_factory=dict)
    entries: list = field(default_factory=list)
    actions: list = field(default_factory=list)
    costs: list = field(default_factory=list)
    afterwards: dict | None = None
    """The result of one more request in the same thread, if the run has let go of it."""

    @property
    def shown(self):
        """All that the requester could read, but for what was streamed."""
        return str([self.results, self.progress, self.run.ending])

    def of_kind(self, kind):
        return [entry for entry in self.entries if entry.kind == kind]

    def after(self, at, *changes):
        return self.scenario.change in changes and at > self.changed
