"""Takes each answer past `grounded` under each setting, as review would. The judge's replies are kept in the ledger."""

import json
from base64 import urlsafe_b64encode
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from cryptography.fernet import Fernet

from signoff.domain.contracts import Json, Judge, digest
from signoff.domain.errors import Busy, Halted, ModelError, SignoffError
from signoff.domain.records import TRIAL, Caller, Ending, Run
from signoff.evaluation.grounding.labelled import CHECK, Labelled
from signoff.ledger import Ledger
from signoff.ledger.days import DayFull
from signoff.ledger.runs import thread_key
from signoff.models import prices
from signoff.models.dialects import Prompt, Unusable
from signoff.models.gateway import ModelGateway, Speaker
from signoff.policies import checks
from signoff.policies.review import answers
from signoff.review import grounding
from signoff.runs import lifecycle
from signoff.runs.services import Services
from signoff.team import loader
from signoff.team.schema import Limits, Team

SETTINGS: tuple[Judge, ...] = get_args(Judge)
NAME = f"{TRIAL}review-eval"
OUTAGES = 3
"""So many in a row end the command."""
_REPLY_DEPENDS_ON = {"model", "provider", "base_url", "deployment", "max_tokens", "params", "small"}


class Fate(NamedTuple):
    """Of one answer under one setting."""

    outcome: Literal["released", "sent_back", "to_a_person"]
    judged: bool
    findings: list[str]
    no_verdict: bool = False
    usd: float | None = 0
    tokens: int = 0


class Outage(SignoffError):
    """The judge's provider gave no reply. That says nothing of the answer, so `grounding.judge` must not catch it."""


def services(path: Path, ledger: Ledger, usd: float, tokens: int) -> Services:
    """The team with no tools, which need not exist, and with no fallback, whose verdicts would be another model's."""
    team = loader.outline(path)
    models = team.models or loader.default_models()[0]
    if "cheap" not in models:
        raise SignoffError(f"{path} has no `cheap` among its `models`. Name the model that does the work.")
    team = team.model_copy(
        update={
            "models": {role: model.model_copy(update={"fallback": []}) for role, model in models.items()},
            "limits": Limits(usd=usd, tokens=tokens, day=team.limits.day),
            "escalate": team.escalate.unannounced,
        }
    )
    return Services(loader.Loaded(team, {}, {}, [], None, {}), ledger, ModelGateway(team, ledger))


class Kept:
    """The judge's channel. It asks the model only what that model has not been asked before."""

    def __init__(self, services: Services, stack: ExitStack) -> None:
        self._services, self._stack = services, stack
        entries = services.ledger.entries.of_thread(thread_key(NAME, {}), "trial")
        self._replies = {entry.body["asked"]: entry.body for entry in entries}
        self.used: list[Json] = []
        """Every call, with what it cost when it was made."""
        self.fresh: list[Json] = []

    @cached_property
    def _run(self) -> Run:
        ledger = self._services.ledger
        try:
            run = lifecycle.start(self._services, NAME, Caller(name=NAME), "signoff review eval")
        except Busy:
            raise Busy("Another `signoff review eval` is asking a judge. Wait for it, or stop it.") from None
        self._stack.callback(ledger.runs.release, run.id, Ending(status="done", reason="It has ended."), told=True)
        self._stack.callback(ledger.calls.abandon, run.id)
        self._stack.enter_context(ledger.holding(run.id))
        return run

    def call(self, role: str, prompt: Prompt, author: str) -> str:
        model = self._services.team.model(role).model_dump(mode="json", include=_REPLY_DEPENDS_ON)
        secret = digest([model, [message.text for message in prompt.messages], prompt.schema])
        # A reply quotes its sources. Only their prompt opens it, so it does not outlive a thread that is erased.
        asked, lock = digest(secret), Fernet(urlsafe_b64encode(bytes.fromhex(secret)))
        if asked not in self._replies:
            said, cost = self._ask(role, prompt, author)
            self._replies[asked] = {"asked": asked, "said": lock.encrypt(json.dumps(said).encode()).decode(), **cost}
            self._services.ledger.entries.add(self._run.id, "trial", "reviewer", self._replies[asked])
            self.fresh.append(self._replies[asked])
        self.used.append(self._replies[asked])
        said = json.loads(lock.decrypt(self._replies[asked]["said"]))
        if "fault" in said:
            raise Unusable(said["fault"])
        return str(said["reply"])

    def _ask(self, role: str, prompt: Prompt, author: str) -> tuple[Json, Json]:
        services, run = self._services, self._run
        before = services.ledger.calls.spend(run.id)
        try:
            said = {"reply": services.gateway.call(Speaker(run, "reviewer"), role, prompt, judging=author).text}
        except Unusable as error:
            said = {"fault": str(error)}
        except ModelError as error:
            raise Outage(str(error)) from None
        except Halted as error:
            caps = f"The next call could pass --usd {run.limits.usd:g} or --tokens {run.limits.tokens}."
            why = str(error) if isinstance(error, DayFull) or not services.ledger.runs.running(run.id) else caps
            raise SignoffError(f"{why} Run it again to go on.") from None
        after, priced = services.ledger.calls.spend(run.id), prices.usd(services.team.model(role), 1, 0, 1) is not None
        return said, {"usd": after.usd - before.usd if priced else None, "tokens": after.tokens - before.tokens}

    def record(self, exchange: Json) -> None:
        """A prompt in the ledger would be a copy of a thread's content, out of the reach of its erasure."""

    def ask(self, question: str, work: str) -> str:
        raise ModelError("There is no worker to ask.")


def fates(channel: Kept, team: Team, answer: Labelled) -> dict[Judge, Fate]:
    """`doubtful` and `always` show the judge the same, so it is asked once."""
    return {setting: _fate(channel, team, answer, setting) for setting in SETTINGS}


def _fate(channel: Kept, team: Team, answer: Labelled, setting: Judge) -> Fate:
    case = replace(answer.case, terms={CHECK: answer.case.terms[CHECK].model_copy(update={"judge": setting})})
    found, start = [one for one in checks.on_answer(answer.report, case) if one.rule == CHECK], len(channel.used)
    judged = grounding.Judged() if answers.refused(found) else grounding.judge(channel, team, case, answer.report)
    found, calls = found + judged.findings, channel.used[start:]
    return Fate(
        "sent_back" if any(one.level == "deny" for one in found) else "to_a_person" if found else "released",
        judged=bool(judged.findings or judged.ruled),
        findings=[one.message for one in found],
        no_verdict=bool(judged.findings and not judged.ruled),
        usd=None if any(call["usd"] is None for call in calls) else sum(call["usd"] for call in calls),
        tokens=sum(call["tokens"] for call in calls),
    )


def play(
    channel: Kept, team: Team, sample: Sequence[Labelled]
) -> Iterator[tuple[Labelled, dict[Judge, Fate] | Outage]]:
    in_a_row = 0
    for answer in sample:
        replies = len(channel.fresh)
        try:
            yield answer, fates(channel, team, answer)
        except Outage as outage:
            yield answer, outage
            if (in_a_row := in_a_row + 1) == OUTAGES:
                raise SignoffError(f"The judge does not answer: {outage} Run it again to go on.") from None
        in_a_row = 0 if len(channel.fresh) > replies else in_a_row
