"""Shows the ledger in Langfuse. It is only a view: no run waits for it or fails with it."""

import atexit
import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from threading import Lock
from typing import TYPE_CHECKING, Any

from signoff.domain.contracts import Verdict
from signoff.domain.records import Action, Run
from signoff.ledger import Ledger
from signoff.ledger.calls import Usage
from signoff.ledger.entries import Entry
from signoff.observe.tracing.masking import Mask
from signoff.observe.tracing.observation import Observation, of_entry
from signoff.team.schema import Team

if TYPE_CHECKING:
    from signoff.observe.tracing.sender import Sender

log = logging.getLogger(__name__)
Ended = Callable[[Usage, Any, str], None]
"""Takes what a call used, what it wrote and what went wrong."""
PATIENCE = 2.0
"""Seconds that an exiting process gives Langfuse."""

_senders: "dict[tuple[int, str], Sender | None]" = {}
_starting = Lock()
_masks: dict[str, Mask] = {}
"""By the path of the team file, which is all that a run knows of its team."""


def watch(ledger: Ledger, team: Team) -> None:
    """Traces the ledger's runs from now on, if Langfuse's keys are set."""
    if _sender():
        _masks[str(team.path)] = Mask(team)
        ledger.entries.watcher = partial(_committed, ledger)


def generation(run: Run, agent: str, model: str, messages: Any) -> Ended:
    start = time.time()

    @_harmless()
    def ended(used: Usage, output: Any, error: str) -> None:
        if not (sender := _sender()):
            return
        marks = {"estimated": used.estimated, "unpriced": used.usd is None}
        fresh = used.input_tokens - used.cached_tokens  # Langfuse adds the kinds of usage up
        seen = Observation(
            "generation",
            agent,
            start,
            input=messages,
            output=output,
            message=error,
            level="ERROR" if error else "DEFAULT",
            tags=(agent, *(mark for mark, holds in marks.items() if holds)),
            metadata={"agent.name": agent, **marks},
            model=model,
            usage={"input": fresh, "input_cached_tokens": used.cached_tokens, "output": used.output_tokens},
            usd=used.usd,
        )
        _observe(sender, run, seen)

    return ended


@atexit.register
def flush() -> None:
    for (process, _), sender in list(_senders.items()):
        if sender and process == os.getpid() and not sender.flush(PATIENCE):
            log.warning("Langfuse did not answer in time, so traces may be missing. Check LANGFUSE_BASE_URL.")


def _sender() -> "Sender | None":
    public, secret = os.environ.get("LANGFUSE_PUBLIC_KEY"), os.environ.get("LANGFUSE_SECRET_KEY")
    if not (public and secret) or os.environ.get("LANGFUSE_TRACING_ENABLED", "").lower() == "false":
        return None
    key = os.getpid(), public  # a forked process has none of its parent's threads
    with _starting:
        if key not in _senders:
            _senders[key] = None
            try:
                from signoff.observe.tracing.sender import Sender

                _senders[key] = Sender(public, secret)
            except Exception as error:
                why = str(error).replace(secret, "[key]")
                log.warning("Nothing will be traced in Langfuse (%s). Check the LANGFUSE_* variables.", why)
        return _senders[key]


@contextmanager
def _harmless() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log.warning("Something was not traced in Langfuse (%s).", type(error).__name__)


def _mask(run: Run) -> Mask:
    return _masks.get(run.team) or Mask(None)


def _observe(sender: "Sender", run: Run, seen: Observation) -> None:
    mask = _mask(run)
    masked = replace(
        seen,
        input=mask.content(seen.input),
        output=mask.content(seen.output),
        message=mask.content(seen.message),
        metadata=seen.metadata | {"run": run.id},
    )
    # The thread's key tells apart two users' threads of one name.
    session = f"{mask.name(run.thread_name)}:{run.thread[:12]}"
    sender.observe(run.id, session, mask.name(str(run.context.get("user", run.requester))), masked)


@_harmless()
def _committed(ledger: Ledger, entry: Entry) -> None:
    if entry.kind not in ("route", "action", "status", "verdict") or not (sender := _sender()):
        return
    if not (run := ledger.runs.get(entry.run)).team:  # history that was brought in
        return
    mask = _mask(run)
    if seen := of_entry(ledger, run, entry):
        _observe(sender, run, seen)
    elif entry.kind == "verdict":
        verdict = Verdict(**entry.body)
        about = {"by": mask.name(verdict.by), "policy": verdict.policy}
        if entry.handoff:
            about["agent.name"] = ledger.handoffs.part(entry.handoff).handoff.worker
        sender.score(run.id, "verdict", verdict.decision, mask.content(verdict.reason), about)
    elif entry.kind == "action" and (action := Action(**entry.body)).decided_by:
        approved = "permitted" if action.kind == "call" else "done"  # a held answer needs no permit
        if decision := {approved: "approved", "denied": "denied"}.get(action.status):
            about = {"by": mask.name(action.decided_by), "agent.name": action.worker, "action": action.id}
            sender.score(run.id, "approval", decision, mask.content(action.reason), about)
