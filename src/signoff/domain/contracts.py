"""What crosses a boundary. A model fills in as little as it can, and code fills in the rest."""

import hashlib
import json
import secrets
from collections.abc import Iterable
from typing import Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field

Json = dict[str, Any]
Effect = Literal["read", "reversible", "irreversible"]
Rank = Literal["primary", "secondary"]
Mode = Literal["sync", "async", "shadow"]
Outcome = Literal["done", "waiting", "refused", "stopped", "failed"]
Level = Literal["log", "alert", "allow", "confirm", "pause", "deny", "handover", "terminate", "rollback"]
LEVELS: tuple[Level, ...] = get_args(Level)
Judge = Literal["never", "doubtful", "always"]
TOOL_SCOPE = "tool:"
"""Starts a write scope that stands for whatever one tool writes."""


def digest(value: object) -> str:
    """A fingerprint of a JSON value that does not depend on the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def new_id(length: int = 12) -> str:
    return secrets.token_hex(length)[:length]


def named_scopes(scopes: Iterable[str]) -> tuple[str, ...]:
    """The write scopes that the team named, as against those that a worker's tools imply."""
    return tuple(scope for scope in scopes if not scope.startswith(TOOL_SCOPE))


class Contract(BaseModel):
    """The ledger leaves defaults out, so a field's name and its default are both part of the stored format."""

    model_config = ConfigDict(frozen=True)


class Source(Contract):
    """Text that an answer may rest on, and how to cite it."""

    ref: str
    text: str
    kind: Literal["tool", "user", "instructions", "context", "report", "staff"] = "tool"
    rank: Rank = "primary"


class Claim(Contract):
    text: str
    sources: tuple[str, ...] = ()


class Mark(Contract):
    """A sentence of a draft or a value of a call, beside the passage that bears on it. It is not for the requester."""

    sentence: str
    source: str = ""
    passage: str = ""
    quote: str = ""
    """The part of the passage that matters."""

    @property
    def beside(self) -> str:
        """In one line, so that nothing in a passage can pass for another part of a card."""
        said = f"The passage, in {self.source}: {self.passage}" if self.passage else "No source has its wording."
        return " ".join(said.split())


class Finding(Contract):
    rule: str
    level: Level
    message: str
    mark: Mark | None = Field(None, exclude_if=lambda mark: mark is None)


class ToolResult(Contract):
    """`text` is what the model reads, `data` is what programs and rules read, and `sources` is what may be cited."""

    text: str
    data: Any = None
    sources: tuple[Source, ...] = ()


class Shape(Contract):
    """What a JSON value does not say of the Python value that it was read from. Plain JSON has the empty shape."""

    kind: str = ""
    """The name of its class."""
    detail: str = ""
    """What else that class needs, such as a time zone. For a whole call, the version of the tool's parameters."""
    parts: dict[str, "Shape"] = {}
    """By key or by place."""
    inner: "Shape | None" = None
    """Of what an enum, a root model or a secret wraps."""
    keys: dict[str, "Shape"] = {}
    """Of a mapping's keys that are not text."""
    quoted: bool = False
    """This key is JSON, written as text."""
    unset: tuple[str, ...] = ()
    """The fields that show their default."""
    empty: tuple[str, ...] = ()
    """The fields that nobody set and that are None, which the JSON leaves out."""

    def filled(self, value: Any) -> Any:
        """The value with its `empty` fields as null."""
        if isinstance(value, list) and (self.parts or self.inner):
            items = (self.inner or self).parts
            return [items[str(at)].filled(item) if str(at) in items else item for at, item in enumerate(value)]
        if isinstance(value, dict):
            own = self.inner or self
            parts = {key: part.filled(value[key]) for key, part in own.parts.items() if key in value}
            return dict.fromkeys(own.empty) | value | parts
        return value


class ToolCall(Contract):
    id: str = ""
    tool: str
    args: Json
    shape: Shape | None = None
    """How a Python tool's validated arguments are made again from `args`. An earlier release stored none."""
    sent: Json | None = None
    """The arguments as the model wrote them, where validation made others of them."""

    def __str__(self) -> str:
        shown = (f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in self.args.items())
        return f"{self.tool}({', '.join(shown)})"


class Picture(Contract):
    """A JPEG that Signoff made of what a user sent."""

    id: str
    """The digest of its bytes."""
    width: int
    height: int
    data: str = Field("", exclude=True, repr=False)
    """In base64. It is left out wherever a contract is written down."""

    @property
    def part(self) -> Json:
        """As a part of a chat message's content."""
        return {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{self.data}"}}


class Reasoning(Contract):
    """What a model wants back with its tool calls."""

    by: str
    """The digest of that model's address and name."""
    sealed: str
    """JSON that only its backend reads."""
    tokens: int


class Message(Contract):
    """One line of a worker's transcript, or of a prompt."""

    role: Literal["system", "user", "assistant", "tool"]
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    reasoning: Reasoning | None = Field(None, exclude=True, repr=False)
    """Behind those calls. It is left out wherever a contract is written down."""
    answers: ToolCall | None = None
    """The call that a tool message is the result of."""
    ran: bool = False
    """That call ran and succeeded, so the text is the tool's own."""
    edited: bool = False
    """A person changed that call's arguments, and so vouches for them."""
    trusted: bool | None = None
    """What the team had declared of that tool."""
    data: Any = None
    sources: tuple[Source, ...] = ()
    aside: bool = False
    """A rejected draft or review's word on it, which later handoffs do not see."""
    id: int = 0
    """Its entry in the ledger, by which a long text is referred to."""
    handoff: str = ""
    pictures: tuple[Picture, ...] = Field((), exclude=True)
    """Only on a user's message in a worker's prompt."""


class Task(Contract):
    """What a plan says about one piece of work."""

    worker: str
    goal: str
    inputs: tuple[str, ...] = ()
    """The handoffs whose accepted reports it needs."""
    writes: tuple[str, ...] = ()
    exclusions: tuple[str, ...] = ()
    success: str = ""
    flag: str = ""
    stop: str = ""
    step: str = ""
    """Its name in a flow."""
    final: bool = True
    """Its answer is for the user, and not only for later steps."""

    @property
    def files(self) -> tuple[str, ...]:
        return named_scopes(self.writes)


class Step(Task):
    after: tuple[int, ...] = ()
    """The places in the same plan of further inputs, which have no ids yet."""


class Routing(Contract):
    """One decision of the router. With no steps and no question, there is nothing for a worker to do."""

    tier: int
    why: str
    steps: tuple[Step, ...] = ()
    more: bool = False
    """Route again when the steps are done, because what comes next depends on their results."""
    question: str = ""
    unsure: bool = False
    flow: str = ""
    continues: str = ""
    """The run that stopped to ask the user, and whose plan this takes up."""


class Terrain(Contract):
    consequential: bool = False
    reversible: bool = True
    uncertain: bool = False


class Budget(Contract):
    tries: int
    model_calls: int
    seconds: float


class Terms(Contract):
    """What a team has set for one check that is found by name."""

    then: Level | None = None
    judge: Judge = "never"
    allow: tuple[str, ...] = ()


class Checks(Contract):
    """What a report is graded by. It is fixed when the work is handed out."""

    answer: tuple[Any, ...] = ()
    """Each is the name of a built-in check, or one of the team's own as JSON."""
    output: Json | None = None
    review: Json = {}
    terms: dict[str, Terms] = {}

    @property
    def digest(self) -> str:
        """Without defaults, so that a field that a later release adds leaves stored digests right."""
        return digest(self.model_dump(exclude_defaults=True))


class Fork(Contract):
    """How the branches of a step settle it."""

    agree: int
    at_once: int
    adopts: bool
    """The chosen answer becomes the step's, and its last input. Otherwise the step's own worker goes on from it."""


class Handoff(Task):
    id: str
    identifiers: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    """The user's standing instructions and later words, verbatim, as far as they fit."""
    terrain: Terrain = Terrain()
    role: str = "cheap"
    """The model for its first try."""
    prompt: str = ""
    """The version of the worker's prompt: a short digest of what the team file says to it, its tools and its rubric."""
    budget: Budget
    checks: Checks
    checks_digest: str
    fork: Fork | None = None
    branch_of: str = ""
    """The handoff that this is a branch of, or whose branches it joins. Its answer is never shown as its own."""


class Reading(Contract):
    """What the reader found that a draft says, by the names of tools."""

    done: tuple[str, ...] = ()
    not_done: tuple[str, ...] = ()
    asks: bool = False
    sure: bool = True
    """False if it was down or unsure, so that code has to say what happened."""


class Report(Contract):
    status: Literal["done", "needs_input", "not_mine", "failed", "proposed", "progress", "paused", "halted"]
    answer: str = ""
    """For `failed` and `halted`, Signoff's own words on what went wrong. For `proposed`, the words beside the calls."""
    summary: str = ""
    data: Any = None
    claims: tuple[Claim, ...] = ()
    actions: tuple[ToolCall, ...] = ()
    confidence: float | None = None
    left_open: str = ""
    substituted: str = ""
    model: str = ""
    reading: Reading | None = None
    gave_up: bool = False
    """It `failed` by the worker's own word."""
    notice: str = ""
    """Signoff's own word on how a synthesis came about, which is raised if it is shown."""


class Verdict(Contract):
    decision: Level | Literal["revise"]
    findings: tuple[Finding, ...] = ()
    by: str = "code"
    policy: str = ""
    """The version of the rules that it was reached under."""
    shadow: bool = False
    """It was only recorded, and decided nothing."""

    @property
    def reason(self) -> str:
        deciding = [found for found in self.findings if found.level == self.decision] or self.findings
        return "; ".join(f"{found.rule}: {found.message}" for found in deciding)


class Permit(Contract):
    """Leave to run one action, with exactly these arguments, once."""

    digest: str
    by: str
    covers: Level
    """The strictest verdict that whoever gave it may overrule."""
    expires: float
    key: str
