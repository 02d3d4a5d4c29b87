"""The moves that a run, a handoff and an action may make. The ledger refuses any other, and `make docs` draws them."""

from collections.abc import Sequence
from typing import Generic, TypeVar

from signoff.domain.records import ALIVE, AT_WORK, LIVE, PASSED, ActionStatus, HandoffStatus, RunStatus

S = TypeVar("S", bound=str)


class Lifecycle(Generic[S]):
    def __init__(self, name: str, starts: Sequence[S], *rows: tuple[Sequence[S], Sequence[S], str]) -> None:
        """A row lets each of its first statuses become each of its second, and says why that happens."""
        self.name, self.starts, self.rows = name, starts, rows

    def require(self, was: S, to: S) -> None:
        if not any(was in sources and to in targets for sources, targets, _ in self.rows):
            raise RuntimeError(f"{self.name} cannot go from `{was}` to `{to}`. This is a fault in Signoff.")


RUN = Lifecycle[RunStatus](
    "A run",
    ["running"],
    (LIVE, ["waiting"], "only a person can move it on"),
    (["waiting"], ["running"], "it is woken, and gets its thread"),
    (LIVE, ["done"], "it has its answer"),
    (LIVE, ["asked"], "it ends with a question, or is left to staff"),
    (LIVE, ["refused"], "review or a person says no, or nobody decides"),
    (LIVE, ["stopped"], "a person, a rule or a limit ends it"),
    (LIVE, ["failed"], "an error, or its process died"),
)

HANDOFF = Lifecycle[HandoffStatus](
    "A handoff",
    ["ready"],
    (["ready", "revise", "acting"], ["working"], "its worker takes it up"),
    (["ready", "revise", "acting"], ["failed"], "the team lost its worker or tool"),
    (["ready", "forked", "spare"], ["skipped"], "a new plan or another branch replaces it"),
    (["working"], ["reported"], "the worker reports"),
    (["working"], ["ready"], "its process died"),
    (["working"], ["failed"], "no report in time"),
    (["reported"], ["declined", "gave_up", "failed"], "the report has no answer"),
    (["reported"], ["acting"], "it proposes actions"),
    (["reported"], ["revise"], "review sends it back"),
    (["reported"], ["held"], "review asks a person"),
    (["reported"], ["posted"], "released before its verdict"),
    (["reported", "held"], ["ready"], "it goes on after a checkpoint, a pause or a person's note"),
    (["reported", "held", "forked"], ["accepted", "flagged", "asked"], "its answer passes, or a branch's is adopted"),
    (["reported", "held", "forked"], ["rejected"], "review or a person says no"),
    (["posted"], ["accepted", "flagged"], "the late verdict lets it stand"),
    (["posted"], ["retracted"], "the late verdict fails it, or never comes"),
    (["posted"], ["posted"], "its process died, so the verdict is overdue"),
    (["flagged"], ["accepted"], "the router has seen the flags"),
    (["ready"], ["forked", "spare"], "the step gets branches"),
    (["forked", "spare"], ["ready"], "the branches need it"),
    (["forked"], ["declined", "failed"], "no branch has an answer"),
    ([*AT_WORK, "held"], ["dropped"], "a begun branch is no longer needed"),
    (ALIVE, ["stopped"], "a person, a rule or a limit ends it"),
    ([*ALIVE, *PASSED], ["tainted"], "it rests on a retracted answer"),
)

ACTION = Lifecycle[ActionStatus](
    "An action",
    ["permitted", "waiting", "denied"],
    (["waiting"], ["permitted"], "a person approves the call"),
    (["waiting"], ["waiting"], "confirmed, and an approver is next"),
    (["waiting"], ["done"], "a person releases an answer or a paused run"),
    (["waiting", "permitted"], ["denied"], "refused, expired or withdrawn"),
    (["permitted"], ["waiting"], "the permit no longer holds, or its process died"),
    (["permitted"], ["begun"], "the permit is claimed"),
    (["begun"], ["done", "failed"], "the tool answers"),
    (["begun"], ["unknown"], "its end was not recorded"),
    (["unknown"], ["done", "failed"], "a person or the tool says how it ended"),
    (["done", "failed"], ["done", "failed"], "a result is recorded after a person's word"),
    (["done", "undo_failed"], ["to_undo"], "a rollback or a retraction"),
    (["to_undo"], ["undoing"], "the undo is claimed"),
    (["undoing"], ["undone"], "the undo returns"),
    (["to_undo", "undoing"], ["undo_failed"], "the undo fails or is cut off"),
)
LATE = {"unknown": ("done", "failed"), "to_undo": ("undo_failed",), "undoing": ("undone", "undo_failed")}
"""The moves of an action that are news to its requester if they come after the run's end."""
