"""Where things stand, as the ledger tells it."""

from typing import Any, Literal, NamedTuple, get_args

from typing_extensions import TypedDict

from signoff.domain.contracts import (
    Claim,
    Contract,
    Effect,
    Handoff,
    Json,
    Level,
    Mark,
    Outcome,
    Permit,
    Report,
    ToolCall,
    digest,
)
from signoff.team.schema import Limits

TRIAL = "trial:"
"""Starts the requester's name in the runs of a trial."""

RunStatus = Literal["running", "waiting", "asked", "done", "refused", "stopped", "failed"]
"""A `waiting` run goes on after a decision. An `asked` one has ended with a question, to the user or for staff."""
LIVE: tuple[RunStatus, ...] = ("running", "waiting")

_AtWork = Literal["ready", "working", "reported", "revise", "acting"]
_Alive = Literal[_AtWork, "held", "forked", "spare"]
_Passed = Literal["posted", "flagged", "accepted", "asked"]
_Fruitless = Literal["declined", "gave_up", "failed", "rejected", "retracted", "stopped", "tainted"]
HandoffStatus = Literal[_Alive, _Passed, _Fruitless, "skipped", "dropped"]
"""`policies/lifecycle/moves.py` says how each status comes about, here and for runs and actions."""
AT_WORK, ALIVE, PASSED = get_args(_AtWork), get_args(_Alive), get_args(_Passed)
BROADLY: dict[HandoffStatus, HandoffStatus] = {
    "posted": "accepted",
    "flagged": "accepted",
    "retracted": "rejected",
    "tainted": "stopped",
    "gave_up": "failed",
}
"""The statuses that are a special case of another."""

_Undo = Literal["to_undo", "undoing", "undone", "undo_failed"]
ActionStatus = Literal["waiting", "permitted", "begun", "done", "failed", "unknown", "denied", _Undo]
UNDO = get_args(_Undo)
OPEN: tuple[ActionStatus, ...] = ("waiting", "permitted", "begun", "unknown")
FOR_A_PERSON: tuple[ActionStatus, ...] = ("waiting", "unknown")
ReceiptStatus = Literal["done", "waiting", "refused", "failed", "unknown", "undone"]

Taken = Literal[
    "yes",
    "no",
    "unsure",  # the reader was down or could not tell, so the user is asked again
    "unseen",  # it was written without the confirmation in view, so it settles nothing
    "other",
    "new_detail",  # it holds a figure or an identifier that was not shown
    "not_plain",  # it is no plain yes or no, and no reader may say what it is
]


class Caller(Contract):
    """Who is at the other end, as the calling program or the server's access keys vouch."""

    name: str
    context: Json = {}
    approver: bool = True
    keyed: bool = False
    """Access keys are in use, so nobody approves their own request."""


class Ending(Contract):
    status: RunStatus
    reason: str
    answer: str = ""
    data: Any = None
    sources: tuple[str, ...] = ()
    claims: tuple[Claim, ...] = ()
    """The sentences that have sources."""
    workers: tuple[str, ...] = ()
    """Whose answers it holds."""
    asker: str = ""
    """The handoff that asked the user something, and gets the reply."""
    receipts: str = ""
    """The end of the answer that code wrote about actions. It quotes refused calls, and so vouches for nothing."""
    for_a_program: bool = False
    """The answer is all JSON of an `output` schema, so no sentence is ever added to it."""
    opens_with: tuple[str, ...] = ()
    """The earlier runs whose news the answer begins with."""
    statuses: dict[str, ActionStatus] = {}
    """Where each action stood at the end, so that a later change can be told."""
    for_staff: bool = False
    """The request is left to staff, and the answer says so."""
    staff: str = ""
    """Who wrote the answer, if staff did. Such a run has no request."""


class Consent(Contract):
    """How a reply to a confirmation was taken. It is in the run that went on, or else in the one that it began."""

    taken: Taken
    actions: tuple[str, ...]
    reply: str = ""
    """Its words, where they are more than a plain yes or no and are not a run's request."""


class Run(Contract):
    id: str
    thread: str
    """The thread's key, which is scoped by the context."""
    thread_name: str
    team: str
    requester: str
    context: Json
    request: str
    worker: str
    """The worker that the caller chose, if any."""
    limits: Limits
    status: RunStatus
    ending: Ending | None
    started: float
    entry: int
    """Its first entry, which orders the runs of a thread."""
    untold: int = 0
    """Bits for the news of it that the requester has yet to hear."""


class Progress(NamedTuple):
    """Where a handoff stands."""

    id: str
    worker: str
    plan: int
    """The entry of the routing decision that made it."""
    inputs: tuple[str, ...]
    writes: tuple[str, ...]
    status: HandoffStatus
    tries: int
    """Drafts that review has sent back."""
    reason: str
    deadline: float
    run: str = ""

    @property
    def broadly(self) -> HandoffStatus:
        return BROADLY.get(self.status, self.status)


class Part(NamedTuple):
    """A handoff, with where it stands and its latest report."""

    run: str
    progress: Progress
    handoff: Handoff
    report: Report | None
    entry: int
    """The report's entry, by which it is referred to."""

    @property
    def answer(self) -> str:
        """What was signed off, which is nothing until review has accepted it."""
        return self.report.answer if self.report and self.progress.status in PASSED else ""


class Action(Contract):
    id: str
    run: str
    handoff: str = ""
    worker: str = ""
    kind: Literal["call", "answer", "hold"] = "call"
    """A tool call, or one of the other things that wait for a person: an answer, or a run that somebody paused."""
    call: ToolCall
    effect: Effect = "read"
    status: ActionStatus
    level: Level
    """The verdict that it has to get past."""
    reason: str
    decided_by: str = ""
    """The person who approved or denied it, if a person did."""
    decided_at: float = 0
    findings: tuple[str, ...] = ()
    """The names of the rules and checks that sent it to a person."""
    again: bool = False
    """Its denial is not final: the requester may ask again, or the worker writes another answer."""
    note: str = ""
    """With a denial, for the worker."""
    told: str = ""
    """With a denial, for the requester, word for word."""
    evidence: str = ""
    """For the approver only. It may hold a draft."""
    marks: tuple[Mark, ...] = ()
    """For the approver only: the sentences or values that are in doubt."""
    owners: tuple[str, ...] = ()
    refusal: str = ""
    """What the requester reads if nobody decides in time."""
    edited: bool = False
    proposed: Json | None = None
    """The arguments before the first edit."""
    permit: Permit | None = None
    deadline: float = 0
    confidence: float | None = None
    text: str = ""
    """The call in words, in the requester's language."""
    unsaid: tuple[str, ...] = ()
    """The arguments that `text` does not show whole."""
    words: str = ""
    """What the worker said beside it, if that passed review."""
    approver_next: bool = False
    """The requester's confirmation is not enough: it then waits for an approver."""

    @property
    def grounds(self) -> str:
        """The evidence and the marks, as text."""
        marked = (f"In doubt: {' '.join(mark.sentence.split())}\n  {mark.beside}" for mark in self.marks)
        return "\n".join(filter(None, (self.evidence, *marked)))

    @property
    def options(self) -> list[str]:
        editable = (self.kind == "call" or self.call.tool == "release_answer") and self.status == "waiting"
        return ["approve", "edit", "reject"] if editable else ["approve", "reject"]

    @property
    def repeatable(self) -> bool:
        """Its denial can allow another try. A choice among branches has no one worker to make it."""
        return "edit" in self.options and (self.kind == "call" or "branch" not in self.call.args)

    @property
    def digest(self) -> str:
        return digest([self.call.tool, self.call.args])

    @property
    def question(self) -> str:
        """What a decision is bound to. "May it run?" and "did it happen?" are different questions."""
        return digest([self.digest, self.status])


class Cost(TypedDict):
    agent: str
    """A worker, or a supervising part such as `router` or `reviewer`."""
    model: str
    """As the team file names it to the provider."""
    calls: int
    """Including those that failed."""
    input_tokens: int
    """Including the cached ones."""
    cached_tokens: int
    """Input that the provider read from its cache."""
    output_tokens: int
    """Including reasoning tokens."""
    usd: float | None
    """None where the price is unknown."""
    estimated: bool
    """The provider reported no usage for some call, so its worst case is counted."""


def total(costs: list[Cost]) -> Cost:
    prices = [row["usd"] for row in costs if row["usd"] is not None]
    return Cost(
        agent="total",
        model="",
        calls=sum(row["calls"] for row in costs),
        input_tokens=sum(row["input_tokens"] for row in costs),
        cached_tokens=sum(row["cached_tokens"] for row in costs),
        output_tokens=sum(row["output_tokens"] for row in costs),
        usd=round(sum(prices), 12) if len(prices) == len(costs) else None,
        estimated=any(row["estimated"] for row in costs),
    )


class Approval(TypedDict):
    id: str
    """For `signoff approvals approve` and `deny`."""
    run: str
    """The run that waits."""
    thread: str
    """That run's thread."""
    worker: str
    """Who proposed it."""
    requester: str
    """Who made the request."""
    tool: str
    """The tool, or else `release_answer`, `let_worker_go_on` or `resume_run`."""
    args: Json
    """Exactly what the tool would get."""
    text: str
    """The call in words, with every argument. Empty for what is no tool call."""
    reason: str
    """Why it waits."""
    level: Level
    """`confirm` if the requester may decide, and `pause` if an approver must."""
    status: ActionStatus
    """`waiting`, or `unknown` if it began and a person must say whether it happened."""
    digest: str
    """Binds a decision to what was shown."""
    evidence: str
    """Left empty in a run's result, which the requester reads."""
    duplicates: list[str]
    """The ids of the same user's like actions in other threads, which wait or were done. `evidence` tells of each."""
    options: list[str]
    """The decisions that it takes, out of `approve`, `edit` and `reject`."""
    owners: list[str]
    """Whose decision it is. Empty for any approver."""
    expires: float | None
    """When it counts as refused, in seconds since 1970."""


class Handover(TypedDict):
    id: str
    """Names the conversation, in place of `thread` and `context`."""
    thread: str
    """The conversation's thread."""
    context: Json
    """Its context, which scopes the thread."""
    requester: str
    """Whose conversation it is."""
    run: str
    """The run whose audit trail has the steps of this handover."""
    status: Literal["waiting", "held", "with_workers"]
    """`waiting` is in the queue."""
    by: str
    """Who holds it."""
    reason: str
    """Why staff were asked for. A worker may have written it."""
    since: float
    """When the handover began, in seconds since 1970."""
    expires: float | None
    """When it goes back to the workers, unless somebody takes it."""
    unanswered: int
    """The user's messages that staff have not answered."""
    last: str
    """The beginning of the user's latest message."""


Role = Literal["user", "assistant", "staff", "record"]


class Spoken(TypedDict):
    role: Role
    """A `record` is what the ledger says of a turn's actions."""
    by: str
    """The user, the workers or the member of staff. Empty for Signoff's own sentences."""
    text: str
    """As it was typed or shown."""
    at: float
    """In seconds since 1970."""
    run: str
    """The run in which it was said."""


class Conversation(Handover):
    messages: list[Spoken]
    """All that was said, oldest first."""


class Receipt(TypedDict):
    tool: str
    """The tool's name."""
    args: Json
    """Exactly what the tool got, or would have got."""
    text: str
    """The action in words, from the tool's `describe`, in the requester's language."""
    status: ReceiptStatus
    """As the ledger has it now. `unknown` means that it began, and nobody knows yet how it ended."""


class Cited(TypedDict):
    text: str
    """The sentence, without its bullet or number. In an answer that is JSON, a value after its key."""
    sources: list[str]
    """Those that it rests on: what the judge quoted, or without one those that share most of its words."""


class Result(TypedDict):
    outcome: Outcome
    """`waiting` is for a decision, for staff, or for a reply to the question in `answer`."""
    answer: str
    """What the user reads: signed-off text, and Signoff's own words."""
    data: Any
    """The answer as JSON that fits its worker's `output`. A list if several workers gave one, and None if none did."""
    reason: str
    """Why the run has this outcome. It is for whoever runs the team, and may name a rule or a limit."""
    thread: str
    """Pass it again to go on with the conversation."""
    run: str
    """For `signoff audit`."""
    costs: list[Cost]
    """A row for each agent and model."""
    sources: list[str]
    """What the answer rests on."""
    claims: list[Cited]
    """Each sentence of the answer that rests on a tool's result."""
    actions: list[Receipt]
    """A row for each action of the run. Look-ups are not among them."""
    approvals: list[Approval]
    """What waits for a person."""
    notices: list[str]
    """Alerts for whoever runs the team."""
