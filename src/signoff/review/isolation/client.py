"""Gets a verified verdict on a dossier, and meanwhile pays for the reviewer's calls and passes its questions on."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict

import httpx

from signoff.domain.contracts import Json, new_id
from signoff.domain.errors import Halted, ModelError, SignoffError
from signoff.ledger.calls import Usage
from signoff.models.budget import LedgerBooks, Settle, Speaker
from signoff.review.isolation import watchdog
from signoff.review.isolation.signatures import Refused, verify
from signoff.review.isolation.wire import BEATS, Dossier, Reply, Ruling, Signed, Statement
from signoff.runs.services import Services
from signoff.team.schema import Isolation, Model

Ask = Callable[[str, str], str]
"""Puts a question about some work to the worker, and returns its answer."""


class Unheard(SignoffError):
    """No verified verdict came."""


class Hearing:
    def __init__(self, services: Services, settings: Isolation, dossier: Dossier, ask: Ask) -> None:
        self._services, self._settings, self._dossier, self._ask = services, settings, dossier, ask
        self._ledger, self._books, self._watchdog = services.ledger, LedgerBooks(services.ledger), watchdog.of(settings)
        self._speaker = Speaker(dossier.run, "reviewer", dossier.handoff.id)
        self._questions = dossier.questions
        self._open: tuple[Usage, Settle] | None = None

    def ruling(self, patience: float) -> Ruling:
        """Tries until the reviewer is back, or for `patience` seconds. Raises Unheard."""
        run, settings, deadline = self._dossier.run, self._settings, time.monotonic() + patience
        while True:
            self._watchdog.watch(self._services, run)
            try:
                if ruling := self._once(deadline + settings.silence):
                    return ruling
            except Refused as error:
                self._ledger.entries.alert(run.id, "review", f"No verdict of the reviewer was accepted: {error}.")
                raise Unheard(str(error)) from None
            if not self._ledger.runs.running(run.id) or self._stopped():
                raise Unheard("the work was stopped")
            if time.monotonic() > deadline:
                self._watchdog.alarm()
                raise Unheard("it was silent for longer than `limits.seconds`")
            time.sleep(settings.silence / BEATS)

    def _stopped(self) -> bool:
        return self._ledger.handoffs.part(self._speaker.handoff).progress.broadly in ("stopped", "dropped")

    def _once(self, deadline: float) -> Ruling | None:
        """None if the reviewer is away, or went away."""
        fresh = {"nonce": new_id(32), "questions": self._questions, "beat": self._settings.silence / BEATS}
        dossier = self._dossier.model_copy(update=fresh)
        about = dossier.binding(sent := dossier.model_dump_json().encode())
        with suppress(httpx.HTTPError), ExitStack() as stack:
            stack.callback(self._abandon)
            response = stack.enter_context(closing(self._watchdog.post("/review", sent)))
            if response.status_code >= 500:  # a proxy's word for a process that is down
                return None
            if response.status_code != 200:
                raise Refused(self._turned_away(response.status_code))
            for number, line in enumerate(response.iter_lines()):
                statement = verify(self._settings.public_key, line, about, number)
                self._watchdog.heard()
                if statement.kind == "verdict":
                    signed = Signed.model_validate_json(line).model_dump() | {"key": self._settings.public_key}
                    self._ledger.entries.add(about.run, "signature", "reviewer", signed, about.handoff)
                    return Ruling.model_validate(statement.body)
                if time.monotonic() > deadline:
                    raise Unheard("it took longer than `limits.seconds`")
                if (body := self._serve(statement, stack)) is not None:
                    reply = Reply(nonce=about.nonce, body=body)
                    self._watchdog.post("/reply", reply.model_dump_json().encode()).close()
        return None

    def _serve(self, statement: Statement, stack: ExitStack) -> Json | None:
        """The reply, if the statement wants one."""
        body, speaker = statement.body, self._speaker
        try:
            match statement.kind:
                case "reserve":
                    self._open = stack.enter_context(self._books.charge(speaker, self._model(body), body["request"]))
                    return asdict(self._open[0])
                case "settle" if self._open:
                    (_, settle), self._open = self._open, None
                    settle(Usage(**body["used"]), body["output"], body["error"])
                case "alert":
                    self._books.alert(speaker, body["text"])
                case "exchange":
                    self._ledger.entries.add(speaker.run.id, "review", "reviewer", body, speaker.handoff)
                case "question":
                    self._questions -= 1
                    if self._questions < 0:
                        raise Halted("The worker answers no more questions.")
                    return {"answer": self._ask(body["question"], body["work"])}
        except (Halted, ModelError) as error:
            return {"error": str(error)}
        return None

    def _model(self, body: Json) -> Model:
        """A price may depend on the address, which the reviewer does not send because it may hold a secret."""
        model = Model.model_validate(body["model"])
        known = (one.base_url for one in self._services.team.models.values() if one.model == model.model)
        return model.model_copy(update={"base_url": next(known, None)})

    def _abandon(self) -> None:
        """A call whose end nobody heard of stays charged in full."""
        if self._open:
            (worst, settle), self._open = self._open, None
            settle(worst, None, "The reviewer's process did not report how this call ended.")

    def _turned_away(self, status: int) -> str:
        causes = {
            400: "it could not read the dossier. Run the same version of Signoff on both sides",
            401: f"it refused the token. Check {self._settings.token_env}",
            413: "the dossier is too large for it",
        }
        return causes.get(status, f"its address answered HTTP {status}. Check `isolation.url`")
