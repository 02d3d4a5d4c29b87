"""Asks the reviewer for signed signs of life while runs are at work, and raises the alarm when they stop.

It only tells people. What holds the work is that nothing passes without a verdict, which no fault here can change.
"""

import logging
import os
import threading
import time
from contextlib import suppress

import httpx

from signoff.domain.contracts import new_id
from signoff.domain.records import Run
from signoff.review.isolation.signatures import Refused, verify
from signoff.review.isolation.wire import BEATS, Binding
from signoff.runs import notices
from signoff.runs.services import Services
from signoff.team.schema import Isolation

log = logging.getLogger(__name__)
SILENT = "The reviewer has gone silent, so answers and effects are held. Start `signoff reviewer`."
BACK = "The reviewer is back."
_watchdogs: dict[str, "Watchdog"] = {}
_finding = threading.Lock()


def of(settings: Isolation) -> "Watchdog":
    """One for each reviewer, however many runs and teams use it."""
    with _finding:
        if (key := settings.model_dump_json()) not in _watchdogs:
            _watchdogs[key] = Watchdog(settings)
        return _watchdogs[key]


class Watchdog:
    def __init__(self, settings: Isolation) -> None:
        self._settings, self._lock = settings, threading.RLock()
        self._runs: dict[str, tuple[Services, Run]] = {}
        self._warned: set[str] = set()
        self._last, self._announced, self._watching = 0.0, False, False
        secure = settings.url.startswith("https")
        # No proxy is shown a token in the clear, and a connection is never one to a process that has since died.
        self._http = httpx.Client(
            base_url=settings.url,
            timeout=settings.silence,
            trust_env=secure,
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=0),
        )

    def post(self, path: str, content: bytes) -> httpx.Response:
        """The response is open, and the caller closes it."""
        token = os.environ.get(self._settings.token_env, "").strip()
        if not (token and token.isascii() and token.isprintable()):
            raise Refused(f"{self._settings.token_env} does not hold the token that `signoff reviewer keys` printed")
        request = self._http.build_request("POST", path, content=content, headers={"Authorization": f"Bearer {token}"})
        return self._http.send(request, stream=True)

    def watch(self, services: Services, run: Run) -> None:
        with self._lock:
            if run.id not in self._runs and _outages(services, run)[1]:
                self._warned.add(run.id)
            self._runs[run.id] = services, run
            if not self._watching:
                self._watching, self._last = True, time.monotonic()
                threading.Thread(target=self._keep_watch, name="signoff-watchdog", daemon=True).start()

    def heard(self) -> None:
        with self._lock:
            self._last, self._announced = time.monotonic(), False
            while self._warned:
                services, run = self._runs[self._warned.pop()]
                if services.ledger.runs.running(run.id):
                    _alert(services, run, BACK, _outages(services, run)[0])

    def alarm(self) -> None:
        """An alert in each run, and one call of the webhook for them all."""
        with self._lock:
            for services, run in self._runs.values():
                if run.id not in self._warned and services.ledger.runs.running(run.id):
                    self._warned.add(run.id)
                    _alert(services, run, SILENT, _outages(services, run)[0] + 1)
                    if not self._announced:
                        self._announced = notices.silent(services, run, SILENT)

    def _keep_watch(self) -> None:
        while self._needed():
            try:
                if self.alive():
                    self.heard()
                elif time.monotonic() - self._last >= self._settings.silence:
                    self.alarm()
            except Exception as error:
                log.info("The watchdog could not write to the ledger: %s", error)
            time.sleep(self._settings.silence / BEATS)

    def _needed(self) -> bool:
        with self._lock:
            for services, run in list(self._runs.values()):
                with suppress(Exception):  # a run whose ledger cannot be read is watched again when it next moves
                    if services.ledger.runs.running(run.id):
                        continue
                del self._runs[run.id]
                self._warned.discard(run.id)
            self._watching = bool(self._runs)
            return self._watching

    def alive(self) -> bool:
        about = Binding(nonce=new_id(32))
        try:
            line = self.post("/alive", about.model_dump_json().encode()).read().decode(errors="replace")
            return verify(self._settings.public_key, line, about).kind == "alive"
        except (httpx.HTTPError, Refused):
            return False


def _outages(services: Services, run: Run) -> tuple[int, bool]:
    """How many this run has been told of, and whether the last one lasts."""
    alerts = services.ledger.entries.alerts(run.id)
    began, ended = (sum(alert.startswith(text) for alert in alerts) for text in (SILENT, BACK))
    return began, began > ended


def _alert(services: Services, run: Run, text: str, outage: int) -> None:
    services.ledger.entries.alert(run.id, "review", text if outage == 1 else f"{text} (Outage {outage}.)")
