"""A requester takes back a request that waits for a person. Code ends the run, so it works with no model."""

from collections.abc import Sequence

from signoff.domain.records import OPEN, Action, Ending, Run
from signoff.runs import lifecycle
from signoff.runs.services import Services


def possible(run: Run, actions: Sequence[Action]) -> bool:
    """Not once something is approved and under way, or while a person has to find out whether it happened."""
    return run.status == "waiting" and {action.status for action in actions if action.status in OPEN} == {"waiting"}


def withdraw(services: Services, run_id: str) -> bool:
    """False if it came too late. What the run has done already stands."""
    ledger = services.ledger
    with ledger.atomic(run_id):
        run, actions = ledger.runs.get(run_id), ledger.actions.of_run(run_id)
        if not possible(run, actions):
            return False
        for action in actions:
            # With no `decided_by`, it is nobody's refusal: it may be asked for again, and counts against no worker.
            if action.status == "waiting":
                ledger.actions.move(action, "denied", reason=f"{run.requester} withdrew it", decided_by="")
        reason, answer = f"{run.requester} withdrew the request.", services.phrases(run.context)("withdrawn")
        lifecycle.finish(services, run, Ending(status="stopped", reason=reason, answer=answer), told=False)
    return True
