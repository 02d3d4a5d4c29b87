"""Sets a worker to work on one handoff, and records its report whatever happens."""

import logging
import time

from signoff.domain.contracts import Report
from signoff.domain.errors import Halted, Paused, SignoffError
from signoff.models.pictures import NoPictures
from signoff.policies.routing.plans import SYNTHESIS
from signoff.runs import lifecycle
from signoff.runs.node import NodeRuntime
from signoff.work import sight
from signoff.work.loop import Work
from signoff.work.synthesis import Synthesis

log = logging.getLogger(__name__)


def worker(node: NodeRuntime, name: str, handoff_id: str) -> None:
    ledger = node.services.ledger
    part = ledger.handoffs.part(handoff_id)
    handoff, deadline = part.handoff, time.time() + part.handoff.budget.seconds
    if part.run != node.run.id or handoff.worker != name or part.progress.status not in ("ready", "revise", "acting"):
        return
    if not ledger.scopes.begin(node.run, part.progress, deadline + 60):
        return
    node.say(name, "revising" if part.progress.status == "revise" else "working")
    try:
        report = (Synthesis if name == SYNTHESIS else Work)(node, part, deadline).report()
    except Paused:
        report = Report(status="paused")
    except NoPictures as error:
        report = Report(status="halted", answer=str(error))
        lifecycle.finish(node.services, node.run, sight.refusal(error, node.phrases), told=node.by_requester)
    except Halted as error:
        report = Report(status="halted", answer=str(error))
    except SignoffError as error:
        report = Report(status="failed", answer=str(error))
    except Exception as error:  # an exception would cancel the workers that run beside this one
        log.debug("%s failed", name, exc_info=True)
        report = Report(status="failed", answer=f"{name} failed with {type(error).__name__}: {error}")
    ledger.handoffs.report(node.run.id, handoff, report)
