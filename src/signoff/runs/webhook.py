"""Tells the team's webhook what waits for a person, and how a run that waited has ended."""

import html
import logging
import threading
import time

import httpx

from signoff.domain.contracts import Json, digest
from signoff.domain.records import Approval, Ending, Run
from signoff.policies.language.text import clip
from signoff.runs.services import Services

ATTEMPTS = 3
TEXT_TOKENS = 200
"""Of an action's words in `text`, which a chat service limits. `approval` has them whole."""
CATCH_UP = 7 * 86_400
"""Seconds after an expiry for which it is still worth announcing."""
_THREAD = "signoff-webhook"
# httpx logs the address of each request, and a webhook's is often a secret.
logging.getLogger("httpx").addFilter(lambda record: record.threadName != _THREAD)


def waiting(services: Services, run: Run) -> None:
    """Once for each thing that waits, however often the run is woken. A confirmation is the requester's business."""
    ledger = services.ledger
    if not services.team.escalate.webhook:
        return
    with ledger.atomic(run.id):  # another process may have woken it too
        sent = {entry.body.get("about") for entry in ledger.entries.of_run(run.id, "notice")}
        for approval in ledger.actions.approvals(run.id):
            if approval["level"] != "confirm" and (about := _about(approval)) not in sent:
                how = f"signoff approvals approve {approval['id']}"
                what = clip(approval["text"], TEXT_TOKENS) or approval["tool"]
                text = f"{what}\nThis waits for a decision ({approval['reason']}): {how}"
                _send(services, run, about, {"event": "waiting", "text": text, "approval": approval})


def ended(services: Services, run: Run, ending: Ending) -> None:
    if services.team.escalate.webhook and services.ledger.entries.of_run(run.id, "notice"):
        outcome = "waiting" if ending.status == "asked" else ending.status
        text = f"Run {run.id} ended {outcome}: {ending.reason}"
        _send(services, run, "ended", {"event": "ended", "text": text, "outcome": outcome, "answer": ending.answer})


def silent(services: Services, run: Run, text: str) -> bool:
    """False if the team has no webhook."""
    if services.team.escalate.webhook:
        _send(services, run, "reviewer", {"event": "reviewer_silent", "text": text})
    return bool(services.team.escalate.webhook)


def catch_up(services: Services) -> None:
    """Announces the runs that recovery has ended. It may have done so in a process that does not know this team."""
    team, ledger = services.team, services.ledger
    since = time.time() - team.escalate.expires - CATCH_UP
    for run in ledger.runs.unannounced(str(team.path), since) if team.escalate.webhook else ():
        with ledger.atomic(run.id):  # another process may have found it too
            if run.ending and ledger.entries.latest(run.id, "notice").get("event") == "waiting":
                ended(services, run, run.ending)


def _about(approval: Approval) -> str:
    return digest([approval["id"], approval["digest"]])[:16]


def _send(services: Services, run: Run, about: str, event: Json) -> None:
    services.ledger.entries.add(run.id, "notice", "ask", {"event": event["event"], "about": about})
    # Chat services show `text`, and would read <...> in it as a link or a mention.
    event["text"] = html.escape(event["text"], quote=False)
    event |= {"run": run.id, "thread": run.thread_name, "requester": run.requester}
    threading.Thread(target=_post, args=(services, run, event), name=_THREAD, daemon=False).start()


def _post(services: Services, run: Run, event: Json) -> None:
    for attempt in range(ATTEMPTS):
        time.sleep(attempt / 2)
        try:
            response = httpx.post(str(services.team.escalate.webhook), json=event, timeout=3)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            fault = type(error).__name__  # its message has the address, which is often a secret
            continue
        if response.is_success:
            return
        fault = f"HTTP {response.status_code}"
    services.ledger.entries.alert(run.id, "ask", f"The webhook was not notified ({fault}). Check `escalate.webhook`.")
