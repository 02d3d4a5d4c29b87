"""What the graph and the reviewer send each other.

The graph posts a dossier, and the response is a stream of signed statements that ends with the verdict. The reviewer
cannot call the graph, so it asks for what it needs in that stream, and the graph posts each reply.
"""

from hashlib import sha256
from typing import Literal

from signoff.domain.contracts import Contract, Effect, Finding, Handoff, Json, Report, ToolCall, digest
from signoff.domain.records import Run
from signoff.policies.checks.protocol import Case
from signoff.team.schema import Part

BEATS = 5
"""Signs of life in each period of `isolation.silence`."""
Kind = Literal["alive", "reserve", "settle", "alert", "exchange", "question", "verdict"]
Occasion = Literal["reported", "permitted", "edited"]
"""Work that has just come in, or a call that is about to run: as it was reviewed, or as a person changed it."""


class Binding(Contract):
    """What a statement is about. A mere sign of life has only the nonce."""

    nonce: str
    run: str = ""
    handoff: str = ""
    subject: str = ""
    """The digest of the report, or of the call."""
    dossier: str = ""
    """The digest of the dossier, byte for byte as it arrived."""


class Statement(Contract):
    about: Binding
    number: int = 0
    """Its place in the stream, so that none can be repeated or left out."""
    kind: Kind
    body: Json = {}


class Signed(Contract):
    statement: str
    """As JSON, exactly as it was signed."""
    signature: str


class Dossier(Contract):
    """All that the reviewer knows of the work. It holds no rule, and nothing in it loosens the reviewer's own."""

    nonce: str = ""
    run: Run
    handoff: Handoff
    adopter: str = ""
    """The worker in whose name a branch's answer may go out."""
    report: Report
    call: ToolCall | None = None
    """The proposal that is to be judged. With none, the report's answer is."""
    effect: Effect = "read"
    occasion: Occasion = "reported"
    case: Case
    facts: Json
    """What rules can name, but for the time and what `case` holds."""
    opinion: bool
    """The reviewer model may be asked: the matter is open, and it has not had its say before."""
    questions: int = 0
    """How many the worker will still answer."""
    without: tuple[Part, ...] = ()
    beat: float = 1
    """Seconds between signs of life."""

    def binding(self, sent: bytes) -> Binding:
        # A call is named as the ledger stores it, without defaults.
        subject = digest((self.call or self.report).model_dump(mode="json", exclude_defaults=bool(self.call)))
        return Binding(
            nonce=self.nonce,
            run=self.run.id,
            handoff=self.handoff.id,
            subject=subject,
            dossier=sha256(sent).hexdigest(),
        )


class Ruling(Contract):
    findings: tuple[Finding, ...] = ()
    by: str = "code"
    policy: str = ""
    """The version of the reviewer's own rules."""


class Reply(Contract):
    nonce: str
    body: Json
