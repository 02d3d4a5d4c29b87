"""The one place that calls a model. Each request is recorded, limited and paid for before it is sent."""

import math
import random
import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise

from signoff.domain.errors import Halted, ModelError
from signoff.ledger import Ledger
from signoff.ledger.calls import Usage
from signoff.models import dialects, pictures, reasoning
from signoff.models.backends import backend_for
from signoff.models.backends.failures import Failure
from signoff.models.backends.protocol import Backend
from signoff.models.backends.replies import CUT_OFF, OnText, Tokens
from signoff.models.budget import Books, LedgerBooks, Speaker, priced
from signoff.models.dialects import Completion, Feature, Prompt, Unusable
from signoff.team.schema import Limits, Model, Team

__all__ = ["ModelGateway", "Speaker"]

BACKOFF = 0.25
"""Seconds, doubled before each retry."""
LONGEST_WAIT = 60
"""An endpoint that asks for more seconds than this is not tried again."""
GLANCE = 0.1
"""How often a call that waits looks whether its run was stopped."""
WASTE = 0.25
"""The share of a run's limit that a call's failed attempts may take before a fallback is preferred to a retry."""
_lacking: defaultdict[tuple[str, str], set[Feature]] = defaultdict(set)
"""What each model has rejected, remembered for the life of the process."""
_slots: dict[tuple[str, str, int], threading.Semaphore] = {}
"""Kept for the process too: a limit on concurrent calls holds across runs."""


class ModelGateway:
    def __init__(self, team: Team, books: Ledger | Books) -> None:
        self._team = team
        self._books = LedgerBooks(books) if isinstance(books, Ledger) else books
        self._backends: dict[int, Backend] = {}
        self._failing: deque[tuple[str, int]] = deque(maxlen=1000)
        """Runs, each with a model that failed in it at a cost. To try it first at every call would drain the run."""
        self._lock = threading.Lock()

    def call(
        self, speaker: Speaker, role: str, prompt: Prompt, on_text: OnText | None = None, *, judging: str = ""
    ) -> Completion:
        """Raises ModelError if nothing usable comes back, and Halted if the run may not pay for it.

        `on_text` turns streaming on, and gets the model's raw text piece by piece. An empty piece means that the
        attempt failed, so that the text so far is void. What it raises ends the call.
        `judging` names the model whose work this call reviews, which is then no fallback.
        """
        models = [self._team.model(role)]
        for spare in (self._team.models[name] for name in models[0].fallback):
            if not (judging and (spare.model == judging or (spare.small and role != "reviewer"))):
                models.append(spare)
        if prompt.has_pictures and not (models := [model for model in models if model.pictures is not False]):
            raise pictures.NoPictures.declared(self._team.model(role).model)
        with self._lock:
            models.sort(key=lambda model: (speaker.run.id, id(model)) in self._failing)
        fault = None
        for model, spare in pairwise(models):
            try:
                return self._persist(speaker, self._backend(model), prompt, on_text, WASTE)
            except Unusable:
                raise
            except ModelError as error:
                self._books.alert(speaker, f"{spare.model} stood in. {error}")
                fault = fault if isinstance(error, pictures.NoPictures) else error
                if isinstance(error, Failure) and error.share:
                    with self._lock:
                        self._failing.append((speaker.run.id, id(model)))
        try:
            return self._persist(speaker, self._backend(models[-1]), prompt, on_text, math.inf)
        except pictures.NoPictures as error:
            raise fault or error from None  # a model that may take them is only down

    def _backend(self, model: Model) -> Backend:
        with self._lock:
            if id(model) not in self._backends:
                self._backends[id(model)] = backend_for(model)
            return self._backends[id(model)]

    def _persist(
        self, speaker: Speaker, backend: Backend, prompt: Prompt, on_text: OnText | None, most_waste: float
    ) -> Completion:
        failures, waste, costly, this_time = 0, 0.0, "", set[Feature]()
        while True:
            try:
                with self._turn(speaker, backend):
                    return self._attempt(
                        speaker, backend, prompt, {*backend.lacks, *_lacking[backend.identity], *this_time}, on_text
                    )
            except Halted as halt:
                if costly:
                    raise Halted(f"{halt} Failed attempts took part of the budget: {costly}") from None
                raise
            except Failure as failure:
                if failure.share:
                    waste, costly = waste + failure.share, failure.message
                if on_text:
                    on_text("")
                if prompt.has_pictures:
                    failure.message, explained = pictures.scrubbed(failure.message), bool(failure.lacks)
                    if pictures.is_rejection(backend.model, failure.status, failure.message, explained=explained):
                        raise pictures.NoPictures.rejected(failure.message) from None
                if failure.lacks:
                    (_lacking[backend.identity] if failure.lasting else this_time).add(failure.lacks)
                elif not failure.passing or failures >= backend.model.retries or waste > most_waste:
                    raise replace(failure, share=waste) from None
                elif failure.wait > LONGEST_WAIT:
                    said = f"{failure} It asks for a wait of {failure.wait:.0f} s. Try again then."
                    raise replace(failure, message=said, share=waste) from None
                else:
                    failures += 1
                    # Parallel workers that failed together should not come back together.
                    backoff = min(BACKOFF * 2**failures, LONGEST_WAIT) * random.uniform(0.75, 1)
                    self._wait(speaker, max(failure.wait, backoff))

    def _wait(self, speaker: Speaker, seconds: float) -> None:
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            self._books.check_live(speaker)
            time.sleep(min(left, GLANCE))

    @contextmanager
    def _turn(self, speaker: Speaker, backend: Backend) -> Iterator[None]:
        """A call that waits for its turn holds none of the budget."""
        most = backend.model.concurrency
        slots = _slots.setdefault((*backend.identity, most), threading.Semaphore(most)) if most else None
        while slots and not slots.acquire(timeout=GLANCE):
            self._books.check_live(speaker)
        try:
            yield
        finally:
            if slots:
                slots.release()

    def _attempt(
        self, speaker: Speaker, backend: Backend, prompt: Prompt, lacks: set[Feature], on_text: OnText | None
    ) -> Completion:
        model, request = backend.model, dialects.encode(prompt, lacks, small=backend.model.small)
        whole, thought = reasoning.restored(backend.identity, prompt.messages, request)
        booked = request | model.params | ({reasoning.RESERVED: thought} if thought else {})
        with self._books.charge(speaker, model, booked) as (worst, settle):
            try:
                response = backend.send(whole, lacks, speaker.agent, worst.output_tokens, on_text)
                used = priced(model, response.tokens) if response.tokens else worst
            except Exception as error:  # a call left open would keep the others waiting for its reservation
                used = worst
                if isinstance(error, Failure):
                    if error.tokens or not error.billed:
                        used = priced(model, error.tokens or Tokens())
                    elif error.outage:
                        used = replace(worst, outage=True)
                    error.share = _share(used, speaker.run.limits)
                settle(used, None, str(error) or type(error).__name__)
                raise
            settle(used, response.calls or response.text, response.fault)
        if not response.calls and response.tokens and dialects.tools_dropped(request, response.tokens.input):
            raise Failure(f"{model.model} was not shown its tools.", billed=True, lacks="tools")
        if response.fault == CUT_OFF and worst.output_tokens < model.max_tokens:
            raise Halted("What is left of the run's budget is too little for a whole reply. Raise `limits`.")
        if response.fault:
            raise Unusable(response.fault)
        completion = dialects.decode(prompt, request, response.text, response.calls)
        kept = reasoning.of(backend.identity, completion.calls, response)
        return replace(completion, model=model.model, native="tools" in request, reasoning=kept)


def _share(used: Usage, limits: Limits) -> float:
    dollars = (used.usd or 0) / limits.usd if limits.usd else 0
    return max((used.input_tokens + used.output_tokens) / limits.tokens, dollars)
