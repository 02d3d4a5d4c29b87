"""Plays a trial's tasks on both arms, with no real effects, and keeps each result in the ledger."""

import re
import time
from collections.abc import Generator
from dataclasses import replace

from signoff.domain.contracts import Json, Source, ToolResult, new_id
from signoff.domain.errors import Busy, SignoffError
from signoff.domain.records import TRIAL, Caller, Ending, Result
from signoff.evaluation.trials import grading
from signoff.evaluation.trials.spec import Task, Trial
from signoff.graphs.api import Runner
from signoff.graphs.boundary import Order
from signoff.ledger import Ledger
from signoff.ledger.runs import thread_key
from signoff.models import budget, prices
from signoff.policies.measures.keeping import Score
from signoff.runs import effects, lifecycle
from signoff.runs.services import Services
from signoff.team.loader import Loaded
from signoff.team.schema import Limits
from signoff.tools.base import Invocation, Tool

_INTERRUPTED = Ending(status="stopped", reason="The trial was interrupted.")
_OVER_BUDGET = re.compile(r"Raise `limits(?:\.(usd|tokens))?`")


class OverCap(SignoffError):
    """The trial may spend no more."""


def scores(ledger: Ledger, trial: Trial) -> list[Score]:
    entries = ledger.entries.of_thread(thread_key(_name(trial), {}), "trial")
    return [Score(**entry.body) for entry in entries if "arm" in entry.body]


def held(ledger: Ledger, trial: Trial) -> bool:
    """Another process has this trial, or had it when it was killed."""
    return any(run.status == "running" for run in ledger.runs.of_thread(thread_key(_name(trial), {})))


def play(ledger: Ledger, trial: Trial) -> Generator[list[Score], None, None]:
    """Goes on where the trial stands, and gives the scores so far after each task."""
    _require_prices(trial)
    runners = {name: Runner(_harmless(arm, ledger)) for name, arm in trial.arms.items()}
    keeper = next(iter(runners.values())).services
    # A run of its own chains the terms and the scores, and its lease keeps a second process out of this trial.
    try:
        record = lifecycle.start(keeper, _name(trial), Caller(name=_name(trial)), f"Trial {trial.id}")
    except Busy:
        raise Busy("Another process is running this trial. Wait for it, or stop it and run this again.") from None
    ending = _INTERRUPTED
    try:
        with ledger.holding(record.id):
            ledger.entries.add(record.id, "trial", "trial", trial.terms)
            ledger.entries.seal(record.id)
            _withdraw(keeper, trial)
            done = scores(ledger, trial)
            played = {(score.task, score.arm) for score in done}
            for place, task in enumerate(trial.tasks):
                # The arms take turns to go first, because the second may find its prompt in a cache.
                arms = [arm for arm in list(runners)[:: -1 if place % 2 else 1] if (place, arm) not in played]
                for arm in arms:
                    done.append(_run(trial, runners[arm], task, place, arm))
                    ledger.entries.add(record.id, "trial", "trial", done[-1])
                if arms:
                    yield done
        ending = Ending(status="done", reason="Every task has run on both arms.")
    finally:
        _withdraw(keeper, trial)
        ledger.runs.release(record.id, ending, told=True)


def _withdraw(services: Services, trial: Trial) -> None:
    """A run that was cut off must not leave its request among the real ones that people approve."""
    ledger = services.ledger
    for approval in ledger.actions.approvals():
        run = ledger.runs.get(ledger.actions.get(approval["id"]).run)
        if run.requester == _name(trial):
            lifecycle.finish(services, run, _INTERRUPTED)


def _name(trial: Trial) -> str:
    return TRIAL + trial.id


def _require_prices(trial: Trial) -> None:
    if trial.spec.usd or trial.spec.keep_if.metric == "cost_per_success":
        for model in (model for arm in trial.arms.values() for model in arm.team.models.values()):
            if prices.usd(model, 1, 0, 1) is None:
                raise SignoffError(f"This trial counts dollars. {budget.unpriced(model)}")


def _harmless(arm: Loaded, ledger: Ledger) -> Services:
    quiet = arm.team.model_copy(update={"escalate": arm.team.escalate.unannounced})
    return replace(Services.of(replace(arm, team=quiet), ledger), execute=_simulate, undo=lambda *_: None)


def _simulate(tool: Tool, args: Json, invocation: Invocation) -> ToolResult:
    if tool.effect == "read":
        return effects.execute(tool, args, invocation)
    return ToolResult(text="Done.", sources=(Source(ref=tool.name, text="Done."),))


def _run(trial: Trial, runner: Runner, task: Task, place: int, arm: str) -> Score:
    ledger = runner.services.ledger
    order = Order(Caller(name=_name(trial), context=task.context), task.worker)
    own = runner.services.team.limits
    limits = own.model_copy(update=_left(trial, ledger, own.usd, own.tokens))
    if limits != own:
        loaded = runner.services.loaded
        runner = Runner(_harmless(replace(loaded, team=loaded.team.model_copy(update={"limits": limits})), ledger))
    began = time.monotonic()
    result = runner.run(task.request, order, f"{_name(trial)}:{new_id()}")
    # Nobody is there to decide. A simulated action is let through, and an answer that needs a person is not.
    while result["approvals"]:
        action = ledger.actions.get(result["approvals"][0]["id"])
        result = runner.decide(action.id, Caller(name=_name(trial)), action.kind == "call")
    seconds = time.monotonic() - began
    if _cut_by_cap(ledger, result, own, limits):
        raise OverCap("The trial has reached its cap. Raise `usd` or `tokens` in the trial file to go on.")
    if result["outcome"] == "failed" and not any(row["output_tokens"] for row in result["costs"]):
        cause = f"No model answered, so task {place + 1} was not counted: {result['reason']}"
        raise SignoffError(f"{cause} The same command goes on from here.")
    return grading.score(ledger, result, task, trial.spec.tasks.parent, place, arm, seconds)


def _cut_by_cap(ledger: Ledger, result: Result, own: Limits, limits: Limits) -> bool:
    """A run that meets the team's own limit is a result. One that meets the trial's cap is not, however it ended."""
    run, lowered = result["run"], {name for name in ("usd", "tokens") if getattr(limits, name) != getattr(own, name)}
    if not lowered:
        return False
    reasons = [result["reason"], *(handoff.reason for handoff in ledger.handoffs.progress(run))]
    for verdict in ledger.entries.of_run(run, "verdict"):
        reasons += [finding["message"] for finding in verdict.body.get("findings", ())]
    spend = ledger.calls.spend(run)
    used = {"tokens": spend.tokens / limits.tokens, "usd": spend.usd / limits.usd if limits.usd else 0}
    nearest = max(used, key=lambda name: (used[name], name in lowered))
    return any((named or nearest) in lowered for named in _OVER_BUDGET.findall("\n".join(reasons)))


def _left(trial: Trial, ledger: Ledger, usd: float | None, tokens: int) -> Json:
    """A run's limits, lowered to what the trial has left. Runs that were cut off count too."""
    spec = trial.spec
    spent_usd, spent_tokens = ledger.calls.spent_by(_name(trial)) if spec.usd or spec.tokens else (0, 0)
    if spec.usd:
        usd = max(min(spec.usd - spent_usd, spec.usd if usd is None else usd), 0)
    return {"usd": usd, "tokens": max(min(spec.tokens - spent_tokens, tokens), 1) if spec.tokens else tokens}
