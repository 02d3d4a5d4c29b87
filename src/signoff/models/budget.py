"""The most that a model call can cost is set aside in the ledger before the call is made."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import Any, Protocol

from signoff.domain.contracts import Json
from signoff.domain.errors import Halted
from signoff.domain.records import Run
from signoff.ledger import Ledger
from signoff.ledger.calls import Usage
from signoff.ledger.days import DayFull
from signoff.models import pictures, prices, reasoning
from signoff.models.backends.replies import Tokens
from signoff.observe import tracing
from signoff.team.schema import DayCap, Limits, Model

FEWEST_OUTPUT_TOKENS = 200
TEMPLATE_TOKENS = 100
"""What a chat template may add to a request."""
DAY_PATIENCE = 30.0
"""Seconds for which a call waits for other runs' calls to give back some of the day's budget."""


@dataclass(frozen=True)
class Speaker:
    """On whose account a call is made."""

    run: Run
    agent: str
    handoff: str = ""


Settle = Callable[[Usage, Any, str], None]
"""Takes what a call used, its output and its error."""


class Books(Protocol):
    """Where the gateway accounts for its calls: the ledger or, from an isolated reviewer, the graph that holds it."""

    def charge(self, speaker: Speaker, model: Model, request: Json) -> AbstractContextManager[tuple[Usage, Settle]]:
        """Reserves a call's worst case, or raises Halted."""

    def check_live(self, speaker: Speaker) -> None:
        """Raises if the call is no longer wanted."""

    def alert(self, speaker: Speaker, text: str) -> None: ...


class LedgerBooks:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    @contextmanager
    def charge(self, speaker: Speaker, model: Model, request: Json) -> Iterator[tuple[Usage, Settle]]:
        call, worst = reserve(self._ledger, speaker, model, request)
        traced = tracing.generation(speaker.run, speaker.agent, model.model, pictures.taken_out(request["messages"])[0])

        def settle(used: Usage, output: Any, error: str) -> None:
            self._ledger.calls.settle(call, used, error := pictures.scrubbed(error), run=speaker.run.id)
            if error or used.input_tokens:  # otherwise a test's script stood in, and no model was called
                traced(used, output, error)

        yield worst, settle

    def check_live(self, speaker: Speaker) -> None:
        self._ledger.calls.check_live(speaker.run.id, speaker.handoff, pausable=True)

    def alert(self, speaker: Speaker, text: str) -> None:
        self._ledger.entries.alert(speaker.run.id, speaker.agent, text)


def reserve(ledger: Ledger, speaker: Speaker, model: Model, request: Json) -> tuple[int, Usage]:
    """Waits for parallel calls to give back what they did not use, and only then allows a shorter reply.

    A reply is not shortened for a day's cap, which would spend the rest of the day on answers that are cut off.
    """
    run, calls, output = speaker.run, ledger.calls, model.max_tokens
    messages, shown = pictures.taken_out(request["messages"])
    # No tokenizer makes more than a token of a byte.
    most_input = len(json.dumps(request | {"messages": messages}, ensure_ascii=False).encode(errors="replace"))
    most_input += TEMPLATE_TOKENS + shown * pictures.most_tokens(model.model)
    most_input += request.get(reasoning.RESERVED, 0)
    limits: dict[str, Limits | DayCap | None] = {
        "limits": run.limits,
        "limits.day": run.limits.day,
        "limits.user_day": run.limits.user_day,
    }
    in_dollars = [key for key, caps in limits.items() if caps and caps.usd is not None]
    until = time.monotonic() + DAY_PATIENCE
    while True:
        # All of it may be written to the cache, or none, and a team's `price` can make either the dearer.
        cases = (priced(model, Tokens(most_input, output=output, written=written)) for written in (most_input, 0))
        worst = replace(max(cases, key=lambda case: case.usd or 0), estimated=True)
        for key in in_dollars if worst.usd is None else ():
            ledger.entries.alert(run.id, speaker.agent, unpriced(model, key))
        try:
            with ledger.atomic(run.id):
                if call := calls.reserve(run, speaker.agent, speaker.handoff, model.model, worst):
                    return call, worst
                spend = calls.spend(run.id)
        except DayFull as full:
            if not full.may_ease or time.monotonic() > until:
                raise
            time.sleep(0.1)
            continue
        if spend.calls_open:
            time.sleep(0.02)
        elif output > FEWEST_OUTPUT_TOKENS:
            output = max(output * 3 // 4, FEWEST_OUTPUT_TOKENS)
        else:
            limit = "tokens" if spend.tokens + most_input + output > run.limits.tokens else "usd"
            cap = getattr(run.limits, limit)
            raise Halted(f"The next model call could pass the run's limit. Raise `limits.{limit}`, now {cap:g}.")


def priced(model: Model, tokens: Tokens) -> Usage:
    return Usage(tokens.input, tokens.cached, tokens.output, prices.usd(model, *tokens))


def unpriced(model: Model, key: str = "limits") -> str:
    return (
        f"The price of {model.model} is unknown, so `{key}.usd` cannot hold and only `{key}.tokens` bounds it. "
        "Give the model `price: {input: ..., output: ...}`, in dollars a million tokens."
    )
