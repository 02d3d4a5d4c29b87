"""What the built-in checks judge by."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from signoff.domain.contracts import Effect, Message, Source, Task, ToolCall


@dataclass(frozen=True)
class Case:
    """What code knows of one handoff when it judges."""

    task: Task
    request: str
    """The user's last message."""
    checks: Sequence[str] = ()
    """The names of the built-in checks that the worker has."""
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

    def acts(self, call: ToolCall) -> bool:
        return self.effects.get(call.tool, "read") != "read"

    @property
    def edits(self) -> str:
        """The calls of this handoff and of its inputs as people changed them. What they wrote counts as given."""
        near = (*self.own, *(told for told in self.results if told.handoff in self.task.inputs))
        return " ".join(str(told.answers) for told in near if told.edited)

    @property
    def ran(self) -> list[tuple[ToolCall, str]]:
        """The thread's calls that succeeded, each with its result."""
        return [(told.answers, told.text) for told in self.results if told.answers and told.ran]
