"""How a run stands now. Its status says how it ended, which a rollback or an erasure does not change."""

from collections.abc import Sequence
from typing import Literal

from signoff.domain.contracts import Json, ToolCall
from signoff.domain.records import LIVE, Action, RunStatus

Label = Literal[
    RunStatus, "paused", "undoing", "rolled_back", "not_undone", "undo_failed", "for_staff", "by_staff", "erased"
]
NOT_UNDONE = "NOT UNDONE: "


def label(
    status: RunStatus, ending: Json, actions: Sequence[Action], alerts: Sequence[str], *, erased: bool = False
) -> Label:
    statuses = {action.status for action in actions}
    rows: list[tuple[Label, bool]] = [
        ("erased", erased),
        ("paused", status in LIVE and any(one.kind == "hold" and one.status == "waiting" for one in actions)),
        (status, status in LIVE),
        ("undoing", bool(statuses & {"to_undo", "undoing"})),
        ("undo_failed", "undo_failed" in statuses),
        ("not_undone", any(alert.startswith(NOT_UNDONE) for alert in alerts)),
        ("rolled_back", "undone" in statuses),
        ("by_staff", bool(ending.get("staff"))),
        ("for_staff", bool(ending.get("for_staff"))),
    ]
    return next((name for name, holds in rows if holds), status)


def undo_failed(call: ToolCall) -> str:
    """How the alert begins."""
    return f"UNDO FAILED for {call}: "


def outdated(alert: str, actions: Sequence[Action]) -> bool:
    """It tells of an undo that has worked since."""
    about = {action.status for action in actions if alert.startswith(undo_failed(action.call))}
    return "undone" in about and not about & {"undo_failed", "to_undo", "undoing"}
