"""With SIGNOFF_LOG=json, a line on stderr for each run's start and end and each effect. It holds no content."""

import json
import os
import sys
from datetime import UTC, datetime
from functools import partial

from signoff.domain.contracts import Json
from signoff.domain.errors import SignoffError
from signoff.ledger import Ledger
from signoff.ledger.entries import Entry

_EFFECTS = ("begun", "done", "failed", "unknown", "undone", "undo_failed")
_WARNINGS = ("failed", "unknown", "undo_failed")


def wanted() -> bool:
    if (given := os.environ.get("SIGNOFF_LOG", "")) not in ("", "json"):
        raise SignoffError(f"SIGNOFF_LOG is {given!r}. Set it to `json`, or unset it.")
    return bool(given)


def watch(ledger: Ledger) -> None:
    if wanted():
        ledger.entries.listen("logs", partial(_write, ledger), "request", "status", "action")


def _write(ledger: Ledger, entry: Entry) -> None:
    if told := _told(ledger, entry):
        time = datetime.fromtimestamp(entry.at, UTC).isoformat(timespec="milliseconds")
        level = "warning" if told.get("status") in _WARNINGS else "info"
        # Not through `logging`, whose levels and formats each engine sets up in its own way. One write is one line.
        sys.stderr.write(json.dumps({"time": time, "level": level, "run": entry.run, **told}) + "\n")


def _told(ledger: Ledger, entry: Entry) -> Json | None:
    """Fields are picked by name, and none is free text: a reason may quote a draft."""
    body = entry.body
    if entry.kind == "request":
        return {"event": "run_started"}
    if entry.kind == "action":
        if body.get("effect", "read") == "read" or body["status"] not in _EFFECTS:
            return None
        about = {"action": body["id"], "worker": entry.agent, "tool": body["call"]["tool"], "effect": body["effect"]}
        return {"event": "effect", "status": body["status"], **about}
    if body["status"] in ("running", "waiting"):
        return {"event": "run_resumed" if body["status"] == "running" else "run_waiting"}
    spend, seconds = ledger.calls.spend(entry.run), entry.at - ledger.runs.get(entry.run).started
    used = {"seconds": round(seconds, 3), "tokens": spend.tokens, "usd": round(spend.usd, 12)}
    return {"event": "run_ended", "status": body["status"], **used}
