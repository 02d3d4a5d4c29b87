"""Follows a run from a terminal: shows its progress, and stops it at once on Ctrl-C or SIGTERM."""

import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import nullcontext

from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from signoff.cli.results import INTERRUPTED, unstarted
from signoff.cli.screen import Screen, inert
from signoff.domain.contracts import Json
from signoff.domain.records import Result
from signoff.graphs.api import Runner, Watcher
from signoff.graphs.boundary import Order
from signoff.models.backends import weights
from signoff.observe import tracing
from signoff.policies.language.shown import Shown
from signoff.prompts.phrases import Phrases
from signoff.runs import replies
from signoff.team.schema import EMBEDDED


def follow(screen: Screen, say: Phrases, runner: Runner, order: Order, work: Callable[[Watcher], Result]) -> Result:
    """The work has a thread of its own, so that a signal never lands while the ledger is locked.

    The result's answer is what remains to be printed: a terminal may have been shown some of it as it was written.
    Progress is in English, so one who is spoken to in another language gets only the spinner.
    """
    team, started = runner.services.team, time.monotonic()
    width = max(map(len, ("router", *team.workers)))
    spinner = Spinner("dots", style="cyan")
    live = Live(spinner, console=screen.err, transient=True) if screen.err.file.isatty() else None
    outcome: Future[Result] = Future()
    typed = _Typed(screen, live, say)

    def watch(event: Json) -> None:
        order.run = event["run"]
        if event["type"] == "text":
            typed.add(event)
            return
        typed.end_line()
        if say.foreign:
            return
        agent, text = inert(event["agent"]), inert(event["text"])
        line = Text.assemble((f"{time.monotonic() - started:5.1f}s  ", "dim"), (f"{agent:{width}}  ", "cyan"), text)
        screen.err.print(line, soft_wrap=True)

    def job() -> None:
        try:
            if live and any(model.model == EMBEDDED for model in team.models.values()):
                weights.locate()  # A download draws its own bar, which the spinner would draw over.
            with live or nullcontext():
                result = work(watch)
            outcome.set_result(typed.without(result))
        except BaseException as error:
            outcome.set_exception(error)

    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        threading.Thread(target=job, name="signoff-run", daemon=True).start()
        while not outcome.done():
            wait([outcome], 0.1)  # A signal that another thread receives does not end an endless wait.
    except KeyboardInterrupt:
        try:
            for repeated in (signal.SIGINT, signal.SIGTERM):
                signal.signal(repeated, signal.SIG_IGN)
            runner.cancel(order)
            if live:
                live.stop()
            _interrupted(screen, say, runner, order, typed)
            tracing.flush()
        finally:
            os._exit(INTERRUPTED)  # A normal exit would wait for the model call in flight.
    finally:
        signal.signal(signal.SIGTERM, before)
    return outcome.result()


class _Typed:
    """Text that is released before its review. Only a terminal gets it: a program could not tell it from the answer."""

    def __init__(self, screen: Screen, live: Live | None, say: Phrases) -> None:
        self._out, self._live, self._shown = screen.out.file, live, Shown(say)
        self._wanted, self._mid_line = not screen.as_json and self._out.isatty(), False

    def add(self, event: Json) -> None:
        if self._wanted:
            if self._live:
                self._live.stop()  # it would draw over a line that is not finished
            print(inert(self._shown.add(event["text"], event["first"])), end="", file=self._out, flush=True)
            self._mid_line = True

    def end_line(self) -> None:
        if self._mid_line:
            print(file=self._out, flush=True)
            self._mid_line = False

    def without(self, result: Result) -> Result:
        self.end_line()
        result["answer"] = self._shown.rest(result["answer"]).lstrip("\n")
        return result


def _interrupted(screen: Screen, say: Phrases, runner: Runner, order: Order, typed: _Typed) -> None:
    if order.run:
        result = typed.without(replies.result(runner.services.ledger, order.run))
        told = replies.beside(runner.services.ledger, result, every=True)
        screen.note("\n".join(["", result["answer"], *told, say("interrupted", thread=result["thread"])]), "yellow")
    else:
        result = unstarted("It was interrupted before the run began.")
        screen.note(f"\n{say('stopped')}", "yellow")
    if screen.as_json:
        screen.json(result)
