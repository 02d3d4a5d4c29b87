"""What a check is, and what it judges by."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Protocol, runtime_checkable

from signoff.domain.contracts import Effect, Level, Mark, Message, Report, Source, Task, Terms, ToolCall


@dataclass(frozen=True)
class Case:
    """What code knows of one handoff when it judges."""

    task: Task
    request: str
    """The user's last message."""
    checks: Sequence[str] = ()
    """The names in the worker's `checks`."""
    consequential: bool = False
    constraints: Sequence[str] = ()
    sources: Sequence[Source] = ()
    results: Sequence[Message] = ()
    """The thread's tool messages, of every worker, oldest first. `ran` tells those that really ran and succeeded."""
    own: Sequence[Message] = ()
    """Those of this handoff."""
    effects: Mapping[str, Effect] = field(default_factory=dict)
    """Every tool of the team."""
    declared: Sequence[str] = ()
    """Those whose effect the team has stated. Any other only counts as irreversible."""
    others: Sequence[tuple[str, str]] = ()
    """The worker and the answer of each handoff of this run that has been accepted."""
    older: Sequence[Message] = ()
    """The tool messages before `results`, which holds only the latest. Read only for a check that `traces`."""
    harmless: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each of the worker's tools, the arguments whose origin does not matter."""
    terms: Mapping[str, Terms] = field(default_factory=dict)
    """By check, what the team has set for it."""
    pictures: int = 0
    """How many the user has sent in the thread. Code cannot read them, and a worker may have."""

    def acts(self, call: ToolCall) -> bool:
        return self.effects.get(call.tool, "read") != "read"

    def vouching_for(self, edit: ToolCall) -> "Case":
        """Whoever edits a call vouches for the identifiers in it."""
        return replace(self, sources=[*self.sources, Source(ref="an edit", text=str(edit), kind="context")])

    def allowing(self, check: str) -> "Case":
        """With the texts that the team has that check count as given."""
        allowed = self.terms[check].allow if check in self.terms else ()
        given = [Source(ref="instructions", text=text, kind="instructions") for text in allowed]
        return replace(self, sources=[*given, *self.sources]) if given else self

    @property
    def empty_handed(self) -> bool:
        """No tool gave the worker a source in this handoff."""
        return not any(told.sources for told in self.own)

    @property
    def edits(self) -> str:
        """The calls of this handoff and of its inputs as people changed them. What they wrote counts as given."""
        near = (*self.own, *(told for told in self.results if told.handoff in self.task.inputs))
        return " ".join(str(told.answers) for told in near if told.edited)

    @property
    def ran(self) -> list[tuple[ToolCall, str]]:
        """The thread's calls that succeeded, each with its result."""
        return [(told.answers, told.text) for told in self.results if told.answers and told.ran]


@runtime_checkable
class Check(Protocol):
    """Judges answers, tool calls or both. A method gives a message for each fault, for the worker to mend it by."""

    level: Level = "deny"

    def on_answer(self, report: Report, case: Case) -> Iterable[str]:
        return ()

    def on_call(self, call: ToolCall, case: Case) -> Iterable[str]:
        return ()


class Marked(str):
    """A message about one sentence of a draft, or one value of a call."""

    __slots__ = ("mark",)
    mark: Mark

    def __new__(cls, message: str, mark: Mark) -> "Marked":
        made = super().__new__(cls, message)
        made.mark = mark
        return made


class Unseen(str):
    """A message about something that may be in a picture. Only a person can tell, so it is not sent back."""

    __slots__ = ("mark",)
    mark: Mark | None

    def __new__(cls, what: str, mark: Mark | None = None) -> "Unseen":
        made = super().__new__(cls, f"{what} is in no text, and may have been read off a picture")
        made.mark = mark
        return made


class BuiltIn(Check):
    """What only Signoff's own checks say of themselves. An editor shows a check's docstring."""

    on: Literal["always", "listed", "listed or consequential"] = "always"
    place: int
    """Of its findings among those of the others. Entry points keep no order."""
    most = 3
    """Findings on one answer or call."""
    advice: str
    """What a scorecard suggests for a worker that keeps failing it."""
    vouches = False
    """An answer that has passed it is a source for later steps. The synthesis always has it."""
    compares = False
    """It finds that workers disagree, and quotes the other's answer."""
    allows = False
    """It takes `allow`, whose texts are then one more source for it."""
    judged = False
    """It takes `judge`, and then leaves what it is not sure of to the reviewer model."""
    traces = False
    """It follows values back through the whole thread. The synthesis has it if a worker does."""

    def minds(self, read: ToolCall, task: Task) -> bool:
        """Whether it could object to this read. If no check could, the case is not gathered."""
        return False
