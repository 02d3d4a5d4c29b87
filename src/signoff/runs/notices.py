"""Tells staff what waits for a person, and the team's webhook also how a run that waited has ended."""

import time

from signoff.domain.contracts import Json, digest, new_id
from signoff.domain.records import Approval, Ending, Run
from signoff.policies.language.text import clip
from signoff.runs import delivery, notifiers
from signoff.runs.services import Services

TEXT_TOKENS = 200
"""Of an action's words in `text`, which a chat service limits. `approval` has them whole."""
CATCH_UP = 7 * 86_400
"""Seconds after an expiry for which it is still worth announcing."""
served_at: list[str] = []
"""The console of the server in this process, for a team that names none."""


def waiting(services: Services, run: Run) -> None:
    """Once for each thing that waits, however often the run is woken. A confirmation is the requester's business."""
    ledger = services.ledger
    if not services.team.escalate.announces:
        return
    with ledger.atomic(run.id):  # another process may have woken it too
        sent = {entry.body.get("about") for entry in ledger.entries.of_run(run.id, "notice")}
        for approval in ledger.actions.approvals(run.id):
            if approval["level"] != "confirm" and (about := _about(approval)) not in sent:
                how = f"signoff approvals approve {approval['id']}"
                how += "" if services.loaded.data is None else " --team MODULE:OBJECT"
                what, why = (_line(one) for one in (approval["text"] or approval["tool"], approval["reason"]))
                event = {"event": "waiting", "text": f"{what}\nThis waits for a decision ({why}): {how}"}
                _send(services, run, about, event | {"approval": approval}, f"approvals/{approval['id']}")


def handover(services: Services, run: Run, reason: str) -> None:
    text = f"{_line(run.request)}\nThis conversation waits for a person ({_line(reason)})."
    _send(services, run, "handover", {"event": "handover", "text": text}, f"handover/{run.thread}")


def ended(services: Services, run: Run, ending: Ending) -> None:
    sent = services.ledger.entries.of_run(run.id, "notice") if services.team.escalate.webhook else []
    if any(one.body["event"] != "handover" for one in sent):  # which is itself how its run ends
        outcome = "waiting" if ending.status == "asked" else ending.status
        text = f"Run {run.id} ended {outcome}: {ending.reason}"
        _send(services, run, "ended", {"event": "ended", "text": text, "outcome": outcome, "answer": ending.answer})


def silent(services: Services, run: Run, text: str) -> bool:
    """False if the team has nobody to tell."""
    _send(services, run, "reviewer", {"event": "reviewer_silent", "text": text})
    return services.team.escalate.announces


def catch_up(services: Services) -> None:
    """Announces the runs that recovery has ended, perhaps in a process that does not know this team."""
    team, ledger = services.team, services.ledger
    since = time.time() - team.escalate.expires - CATCH_UP
    for run in ledger.runs.unannounced(str(team.path), since) if team.escalate.webhook else ():
        with ledger.atomic(run.id):  # another process may have found it too
            if run.ending and ledger.entries.latest(run.id, "notice").get("event") == "waiting":
                ended(services, run, run.ending)
    delivery.catch_up(services)


def _line(text: str) -> str:
    return clip(" ".join(text.split()), TEXT_TOKENS)


def _about(approval: Approval) -> str:
    return digest([approval["id"], approval["digest"]])[:16]


def _send(services: Services, run: Run, about: str, event: Json, place: str = "") -> None:
    ledger, escalate = services.ledger, services.team.escalate
    if not escalate.announces:
        return
    event |= {"id": new_id(24), "run": run.id, "thread": run.thread_name, "requester": run.requester}
    if console := escalate.console or next(iter(served_at), ""):
        event["link"] = f"{console.rstrip('/').removesuffix('/console')}/console#{place or f'runs/{run.id}'}"
    with ledger.atomic(run.id):
        ledger.entries.add(run.id, "notice", "ask", {"event": event["event"], "about": about})
        for target in (target for target, one in notifiers.of(escalate).items() if one.takes(event)):
            ledger.outbox.add(run.team, run.id, target, event)
            delivery.start(services, target, run.id)
