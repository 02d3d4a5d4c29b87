"""Empties the outbox, with a thread for each target that has something due. Any process of the team may do so."""

import logging
import threading
import time
from contextlib import suppress

from signoff.ledger import Ledger
from signoff.ledger.outbox import Notice
from signoff.runs import notifiers
from signoff.runs.notifiers import Notifier, Undelivered
from signoff.runs.services import Services

log = logging.getLogger(__name__)
QUICK_TRIES = 3
"""After so many, the run gets an alert, and the waits grow."""
LEASE, LONGEST_WAIT, GIVE_UP = 90, 3600, 3 * 86_400
LINGER = 5
"""Seconds for which a thread stays for a notice that is not due yet. A command does not exit before it."""
_lock = threading.Lock()
_busy: dict[tuple[Ledger, str, str], list[str]] = {}
"""For each target that has a thread: the runs that have added a notice since it last looked."""


def catch_up(services: Services) -> None:
    if services.team.escalate.announces:
        for target in services.ledger.outbox.targets_due(str(services.team.path)):
            start(services, target)


def start(services: Services, target: str, run: str = "") -> None:
    """`run` is still in the transaction that adds its notice."""
    with _lock:
        idle = (key := (services.ledger, str(services.team.path), target)) not in _busy
        _busy.setdefault(key, []).extend([run] if run else [])
    if idle:
        threading.Thread(target=_work, args=(services, key), name=notifiers.THREAD, daemon=False).start()


def _work(services: Services, key: tuple[Ledger, str, str]) -> None:
    ledger, team, target = key
    notifier = notifiers.of(services.team.escalate).get(target)
    try:
        while True:
            with _lock:
                runs, _busy[key] = _busy[key], []
            for run in runs:
                with ledger.atomic(run):
                    pass  # It has been committed.
            while notice := ledger.outbox.claim(team, target, LEASE):
                _try(ledger, notifier, notice)
            due = ledger.outbox.next_due(team, target)
            if due is not None and due < time.time() + LINGER:
                time.sleep(min(max(due - time.time(), 0), 0.25))
                continue
            with _lock:
                if not _busy[key]:
                    del _busy[key]
                    break
    except Exception as error:
        log.warning("Notices could not be sent (%s). They are kept, and tried again.", type(error).__name__)
        with _lock:
            del _busy[key]
        return
    if due is not None:  # A program that embeds the team has no sweep.
        later = threading.Timer(due - time.time(), start, (services, target))
        later.daemon = True
        with suppress(RuntimeError):  # The process is exiting.
            later.start()


def _try(ledger: Ledger, notifier: Notifier | None, notice: Notice) -> None:
    if notifier is None:  # A process with an older or a newer team file may know it.
        fault: Undelivered | None = Undelivered("the team no longer has its address")
    elif (fault := notifier.send(notice.body)) is None:
        ledger.outbox.remove(notice)
        return
    assert fault
    late = notice.attempts - QUICK_TRIES
    if late == 0:
        who = "The webhook" if notice.target == "webhook" else "A service"
        fix = f"Check `{notifier.key if notifier else 'escalate'}`. It is tried for three days."
        ledger.entries.alert(notice.run, "ask", f"{who} was not notified ({fault.why}). {fix}")
    if time.time() > notice.made + GIVE_UP:
        ledger.outbox.remove(notice)
    else:
        wait = max(fault.wait, notice.attempts / 2 if late < 0 else 15 * 2 ** min(late, 10))
        ledger.outbox.put_off(notice, time.time() + min(wait, LONGEST_WAIT), whole_target=bool(fault.wait))
