"""The team, its workers and its limits."""

import os
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, PrivateAttr

from signoff.domain import encoders
from signoff.domain.contracts import Json, Terms
from signoff.prompts.phrases import ENGLISH, SHIPPED, Phrases, primary
from signoff.team.schema.base import File, Language, Names, Patterns, Reference, Seconds, Section, Sentence, listed
from signoff.team.schema.models import Model
from signoff.team.schema.review import Check, Escalate, Isolation, NamedCheck, Review, Rule, Threshold
from signoff.team.schema.routing import Branches, Flow, Route, Router
from signoff.team.schema.tools import ToolSpec

SUPERVISORS = ("intake", "router", "review", "reviewer", "act", "ask", "summarizer", "synthesis", "reply")
READERS = ("reader", "signoff_reader")
"""The reader's name, and its name in a team that has a worker called so."""
Part = Literal[
    "review",
    "reviewer",
    "reader",
    "retries",
    "cascade",
    "summarizer",
    "classifier",
    "planner",
    "async",
    "shadow",
    "probing",
    "branches",
    "isolation",
    "published_rules",
    "supervision",
]
Parts = Annotated[list[Part], BeforeValidator(listed, json_schema_input_type=Part | list[Part])]


class OwnAgent(Section):
    python: Reference
    """What `create_agent` returned, or any compiled graph over `messages`, as `module:name`."""
    reads: Names = []
    """Its tools that only read. The others are irreversible, unless an entry under `tools` has their name."""


def _as_agent(value: object) -> object:
    return {"python": value} if isinstance(value, str) else value


class Worker(Section):
    does: str = Field(min_length=1)
    """What the worker is for. The router reads it."""
    examples: Names = []
    """Requests that belong to this worker. They teach the router."""
    instructions: str | File = ""
    """Sent whole to this worker. May use `{now}` and `{context.KEY}`."""
    model: str | None = None
    """The entry under `models` that does all its work. The default is `cheap`, and `strong` for a retry."""
    agent: Annotated[OwnAgent, BeforeValidator(_as_agent, json_schema_input_type=str | OwnAgent)] | None = None
    """An existing agent that does this worker's job, with its own model and prompt."""
    unsupervised_effects: bool = False
    """Lets an `agent` whose tools Signoff cannot reach run them with no permit. Its answers are still reviewed."""
    tools: list[ToolSpec] = []
    """What it may read and do."""
    checks: list[Check] = []
    """What every answer must pass before it is released. An [installed check](extending.md) is listed by its name."""
    review: Review = Review()
    """When its work is reviewed, and how the reviewer model judges it."""
    branches: Branches | None = None
    """Other workers that try its steps by other means."""
    stakes: Literal["low", "high"] | None = None
    """`high` makes its work consequential. The default is `high` for a worker with an irreversible tool."""
    writes: Names = []
    """Paths, patterns or names of what it may change. Handoffs whose scopes overlap take turns."""
    output: Reference | File | Json | None = Field(None, union_mode="left_to_right")
    """A JSON Schema, or a Pydantic model as `module:Name`. The answer is then returned as `data` too."""

    @property
    def listed(self) -> list[str]:
        """The names among its checks, in either form."""
        return [one if isinstance(one, str) else one.check for one in self.checks if isinstance(one, str | NamedCheck)]

    @property
    def terms(self) -> dict[str, Terms]:
        named = (one for one in self.checks if isinstance(one, NamedCheck))
        return {one.check: Terms(then=one.then, judge=one.judge, allow=tuple(one.allow)) for one in named}


class Alerts(Section):
    supervision_share: float | None = Field(0.5, gt=0, le=1)
    """Alerts when routing, summaries, synthesis and review take more of a run's dollars. With `null`, never."""
    agent_share: float | None = Field(None, gt=0, le=1)
    """Alerts when one agent takes more of a run's dollars."""
    from_usd: float = Field(0.01, ge=0)
    """A run that costs fewer dollars raises neither alert."""


class DayCap(Section):
    """For one day, from midnight UTC, over all requests and processes."""

    usd: float | None = Field(None, ge=0)
    """Dollars."""
    tokens: int | None = Field(None, gt=0)
    """Input and output tokens."""


class Limits(Section):
    """Each holds for one run, except `day` and `user_day`."""

    usd: float | None = Field(None, ge=0)
    """Dollars. Without it, only `tokens` bounds the cost."""
    tokens: int = Field(200_000, gt=0)
    """Input and output tokens, of all agents together."""
    hops: int = Field(20, gt=0)
    """Handoffs in one run."""
    tries: int = Field(3, gt=0)
    """Drafts for one handoff. Where the embedded model would write the second, the default is 1."""
    model_calls: int = Field(25, gt=0)
    """Model calls for one handoff."""
    seconds: Seconds = 600
    """For a worker to report. Also the longest wait for a write scope, an isolated reviewer or a thread to resume."""
    log_tokens: int = Field(1500, ge=200)
    """Tokens in the thread's log, past which older turns are summarized."""
    transcript_tokens: int = Field(12_000, ge=500)
    """Tokens of a worker's transcript in one prompt, besides its instructions, its tools and a very long request."""
    day: DayCap | None = None
    """What the whole team may spend in a day."""
    user_day: DayCap | None = None
    """What one user may spend in a day. The user is `context.user`, or else the caller."""


class Tracing(Section):
    content: bool = True
    """`false` sends no requests, prompts, answers, arguments, error messages or comments: only names and figures."""
    mask: Patterns = []
    """Regular expressions. What they match is sent as `[masked]`."""


class Team(Section):
    models: dict[str, Model] = {}
    """The roles `cheap`, `strong` and `reviewer`. `cheap` is required, and stands in for a missing `strong`.
    Other names are for a worker's `model` or a model's `fallback`."""
    workers: dict[str, Worker] = Field(min_length=1)
    """The agents that do the work, by name."""
    routes: list[Route] = []
    """Requests that go to a worker or a flow with no model asked. The first that matches wins."""
    router: Router = Router()
    """The classifier that learns to route from `examples`."""
    flows: dict[str, Flow] = {}
    """Plans that need no model, by name. A route or `--worker` starts one."""
    rules: list[Rule] = []
    """What happens when a worker calls a tool or gives an answer."""
    published_rules: str | None = Field(None, pattern=r"^[A-Za-z0-9][\w.-]{0,63}$")
    """The name of a set of rules in the ledger, which apply beside `rules`. `signoff rules publish` changes them."""
    thresholds: list[Threshold] = []
    """What happens when a run goes on too long or too badly."""
    escalate: Escalate = Escalate()
    """What else goes to a person, and how they are told."""
    consent: Literal["plain", "read"] = "plain"
    """What confirms an action: only a `plain` yes, or also a reply in which the reader finds one."""
    language: Language = ENGLISH
    """The language of Signoff's own sentences: `en`, `de`, `fr` or `es`. `context.language` overrides it."""
    encoder: str | None = Field(None, pattern=r"^[^\x00]+$")
    """What routing and search [embed texts with](language.md#the-encoder): a Hugging Face name, or a folder. The
    default is an English one, or a multilingual one if `language` is not English."""
    phrases: dict[str, Sentence | dict[Language, Sentence]] = {}
    """Replaces single sentences, by their names: with one in the team's `language`, or one for each language."""
    isolation: Isolation | None = None
    """Has every answer and effect signed off by `signoff reviewer`, a process of its own."""
    limits: Limits = Limits()
    """Caps on one run, and on a day."""
    alerts: Alerts = Alerts()
    """When supervision's or one agent's share of a run's cost raises an alert."""
    tracing: Tracing = Tracing()
    """What Langfuse may see."""
    without: Parts = []
    """Supervising parts to switch off."""

    _path: Path = PrivateAttr(Path("team.yaml"))
    _base: Path | None = PrivateAttr(None)

    @property
    def base(self) -> Path:
        """Where its paths and modules are looked for."""
        return self._base or self._path.parent

    @property
    def path(self) -> Path:
        return self._path

    def at(self, path: Path, base: Path | None = None) -> Self:
        """The path names the team in the ledger, so `..` is taken out. A symlink stays, as its target may change."""
        self._path = Path(os.path.abspath(path))  # noqa: PTH100
        self._base = base
        return self

    @property
    def encoder_source(self) -> encoders.Source:
        return encoders.chosen(self.encoder, primary(self.language), self.base)

    def uses(self, part: Part) -> bool:
        return part not in self.without and "supervision" not in self.without

    @property
    def isolated(self) -> Isolation | None:
        return self.isolation if self.uses("isolation") else None

    @property
    def reader(self) -> str:
        return READERS[READERS[0] in self.workers]

    @property
    def reads_consent(self) -> bool:
        return self.consent == "read" and self.uses("reader") and not self.model("cheap").small

    def speaking(self, wanted: object = None) -> Phrases:
        """In the language that a caller wants if the team has it, and otherwise in its own."""
        usual = primary(self.language)
        own: dict[str, dict[str, str]] = {usual: {}}
        for key, sentence in self.phrases.items():
            for tag, text in sentence.items() if isinstance(sentence, dict) else [(usual, sentence)]:
                own.setdefault(primary(tag), {})[key] = text
        language = primary(wanted) if wanted and primary(wanted) in (*SHIPPED, *own) else usual
        waiting = {"needs_approval": self.escalate.waiting} if self.escalate.waiting else {}
        return Phrases(language, waiting | own.get(language, {}))

    def model(self, role: str) -> Model:
        return self.models.get(role) or self.models["cheap"]
