"""Checks, the reviewer model, rules, thresholds, escalation and the reviewer's own process."""

import base64
from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, SecretStr, Tag, model_validator

from signoff.domain import registry
from signoff.domain.contracts import Json, Judge, Level, Mode
from signoff.team.schema.base import ONE_OR_MORE, Condition, File, Names, Reference, Seconds, Section, TeamPath


class OwnCheck(Section):
    name: str = ""
    """What its findings are called. The default is its kind."""
    message: str = ""
    """What the worker is told when it fails."""
    then: Literal["log", "alert", "pause", "deny", "terminate", "rollback"] = "deny"
    """`deny` sends the answer back for another try, and `pause` holds it for a person."""


class CelCheck(OwnCheck):
    cel: Condition
    """A CEL condition that must be true."""


class PythonCheck(OwnCheck):
    python: Reference
    """A function, as `module:name`. It returns True or None to pass, and False or a message to fail."""


class SchemaCheck(OwnCheck):
    json_schema: File | Json = Field(alias="schema", union_mode="left_to_right")
    """A JSON Schema that the answer must fit."""


class CommandCheck(OwnCheck):
    command: str
    """A shell command that must exit with 0. It gets the answer on stdin, a throwaway folder and no credentials."""
    folder: TeamPath | None = None
    """What the throwaway folder is a copy of. The default is an empty one."""
    frozen: Names = []
    """Files or patterns in `folder` that are put back as they were when the work was handed out, such as the tests."""
    timeout: Seconds = 120
    """Seconds for the command."""
    settles: bool = True
    """When it passes, the reviewer model is not asked."""


class NamedCheck(Section):
    check: str
    """The name of a built-in or installed check, also of one that is always on."""
    then: Literal["log", "alert", "confirm", "pause", "deny", "terminate", "rollback"] | None = None
    """What its findings do, as for a rule. `log` only records them. The default is the check's own."""
    judge: Judge = "never"
    """For grounding: which answers the reviewer model holds against the sources, sentence by sentence."""
    allow: Names = []
    """Texts that count as given, such as an example of an order number or the address of your own site."""


CHECK_KINDS = ("check", "cel", "python", "schema", "command")


def _kind_of_check(value: Any) -> str | None:
    if isinstance(value, str):
        return "<name>"
    keys = value if isinstance(value, dict) else value.model_dump(by_alias=True) if isinstance(value, Section) else ()
    return next((f"<{kind}>" for kind in CHECK_KINDS if kind in keys), None)


def check_names() -> dict[str, str]:
    """What `checks` may list, each with what it finds. An outside check is not imported for this."""
    own = {name: registry.load("checks", name) for name in registry.names("checks", built_in=True)}
    outside = {name: "Comes from an installed package." for name in registry.names("checks") if name not in own}
    return {name: check.__doc__ for name, check in own.items() if check.on != "always"} | outside


def _offer_names(schema: Json) -> None:
    names = check_names()
    schema.update(enum=list(names), description=" ".join(f"`{name}`: {about}" for name, about in names.items()))


Check = Annotated[
    Annotated[str, Field(json_schema_extra=_offer_names), Tag("<name>")]
    | Annotated[NamedCheck, Tag("<check>")]
    | Annotated[CelCheck, Tag("<cel>")]
    | Annotated[PythonCheck, Tag("<python>")]
    | Annotated[SchemaCheck, Tag("<schema>")]
    | Annotated[CommandCheck, Tag("<command>")],
    Discriminator(_kind_of_check),
]


class Review(Section):
    mode: Mode = "sync"
    """`async` releases an answer first and takes it back if review rejects it. `shadow` only records the verdict."""
    rubric: str = Field("", max_length=4000)
    """What the reviewer model requires of this worker's answers and irreversible actions."""
    strictness: Literal["lenient", "normal", "strict"] = "normal"
    """`lenient` sends back only for a critical finding, `normal` for a major one, and `strict` for any."""
    confidence: float = Field(0.6, ge=0, le=1)
    """When the reviewer model is less sure than this, a person decides."""
    questions: int = Field(0, ge=0, le=5)
    """Probing questions that the reviewer model may ask about one answer or action. A weak reply goes to a person."""
    checkpoint_every: int | None = Field(None, gt=0)
    """Tool calls between checkpoints. At each, review reads its progress and lets it go on, redirects or stops it."""


class Rule(Section):
    name: str = Field(min_length=1)
    """What its findings are called."""
    tool: Names = []
    """The tool or tools whose calls it judges. The default is all of them."""
    at: Literal["call", "answer", "both"] = "call"
    """Whether it judges tool calls, answers, or both."""
    when: Condition = "true"
    """A CEL condition. The default always holds."""
    then: Level
    """What happens when the condition holds. Of several rules, the strictest wins."""
    message: str = ""
    """What the worker and the approver are told. Without it, only the approver is told the condition."""
    owner: Names = []
    """Who decides when this rule pauses something. The default is `escalate.owner`."""


class Threshold(Section):
    """Applies `then` to a worker's next tool call or answer once any of its measures is reached."""

    findings: int | None = Field(None, gt=0)
    """Drafts sent back and actions denied, for one worker in one run."""
    repeats: int | None = Field(None, gt=1)
    """No progress: the same tool call, with the same arguments, this many times in one handoff."""
    usd: float | None = Field(None, gt=0)
    """Dollars spent in the run."""
    tokens: int | None = Field(None, gt=0)
    """Input and output tokens used in the run."""
    then: Level
    """What happens, as for a rule."""

    @model_validator(mode="after")
    def _measures_something(self) -> Self:
        if not (self.findings or self.repeats or self.usd or self.tokens):
            raise ValueError("it measures nothing. Add `findings`, `repeats`, `usd` or `tokens`")
        return self


class Escalate(Section):
    """What goes to a person, besides irreversible actions and rules that pause."""

    amount: float | None = Field(None, ge=0)
    """A tool call whose `amount` argument is over this."""
    keywords: Annotated[list[Annotated[str, Field(min_length=1, max_length=500)]], ONE_OR_MORE] = []
    """Every answer to a request that has one of these words, and every answer that has one."""
    confidence: float | None = Field(None, gt=0, le=1)
    """An answer or an action of which the worker says that it is less sure than this."""
    caps: bool = False
    """The last draft, when the tries or the budget run out. Otherwise it is held back."""
    disagreement: bool = False
    """An answer that contradicts another worker's. Otherwise that raises an alert."""
    handover: bool = False
    """The whole conversation, when the team has no answer: a worker gives up or fails, or review holds it back."""
    owner: Names = []
    """Who decides. With access keys, no other approver can."""
    webhook: str | None = Field(None, pattern=r"^https?://")
    """A URL that gets a JSON POST when something waits for an approver, and when that run ends."""
    webhook_secret: SecretStr | None = None
    """Signs each POST, as Standard Webhooks specifies. One that starts with `whsec_` is base64."""
    notify: Annotated[list[SecretStr], ONE_OR_MORE] = []
    """Apprise URLs, such as `slack://...` or `mailtos://...`, that are told when something waits for a person."""
    console: str | None = Field(None, pattern=r"^https?://[^\s#?<>]+$")
    """The server's address as staff reach it, for the links in notices. The default is `signoff serve`'s own."""
    expires: float = Field(86_400, gt=0, le=1_000_000_000)
    """Seconds after which an unanswered request counts as refused, and a conversation leaves the queue for staff."""
    waiting: str = ""
    """What the user reads while it waits, in any language. The default is the phrase `needs_approval`."""
    refused: str = ""
    """What the user reads after a refusal, if nothing was done. The default is the worker's account, or an apology."""

    @property
    def announces(self) -> bool:
        return bool(self.webhook or self.notify)

    @property
    def unannounced(self) -> Self:
        return self.model_copy(update={"webhook": None, "notify": []})

    @property
    def signing_key(self) -> bytes:
        secret = self.webhook_secret.get_secret_value() if self.webhook_secret else ""
        return base64.b64decode(secret[6:], validate=True) if secret.startswith("whsec_") else secret.encode()

    @model_validator(mode="after")
    def _signable(self) -> Self:
        try:
            key = self.signing_key
        except ValueError:
            raise ValueError("`webhook_secret` is not base64 after `whsec_`. Copy it again") from None
        if key and not self.webhook:
            raise ValueError("`webhook_secret` signs nothing. Add `webhook`, or remove it")
        return self


class Isolation(Section):
    url: str = Field(pattern=r"^https?://")
    """Where `signoff reviewer` listens."""
    public_key: str = Field(pattern=r"^ed25519:[0-9a-f]{64}$")
    """What `signoff reviewer keys` printed. No verdict counts unless this key verifies it."""
    token_env: str = Field("SIGNOFF_REVIEWER_TOKEN", pattern=r"^[A-Za-z_]\w*$")
    """The environment variable that holds the token which the reviewer asks of the graph."""
    silence: float = Field(10, ge=0.1, le=3600)
    """Seconds without a signed sign of life, after which the watchdog raises the alarm."""
