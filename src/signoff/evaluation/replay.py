"""What a team's rules and checks would have said about recorded conversations. No model is asked and nothing runs."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any

from signoff.domain.contracts import Effect, Finding, Json, Message, Report, Source, Task, ToolCall, digest
from signoff.domain.errors import SignoffError
from signoff.evaluation.recordings import Conversation, Garbled
from signoff.policies import checks
from signoff.policies.language.text import find_json
from signoff.policies.review import asking, rules
from signoff.policies.review.origins import Origins
from signoff.policies.routing import terrain
from signoff.review import probes
from signoff.review.probes import installed
from signoff.team.schema import CelCheck, CommandCheck, NamedCheck, PythonCheck, SchemaCheck, Team
from signoff.tools.toolbox import stated


class Placed(Finding):
    index: int
    """The message's place in the conversation, from 0."""
    tool: str
    """Empty for an answer."""


class Replay:
    def __init__(self, team: Team, worker: str | None) -> None:
        if worker is None and len(team.workers) == 1:
            worker = next(iter(team.workers))
        if worker is None or worker not in team.workers:
            cause = f"The team has no worker {worker!r}" if worker else "The team has several workers"
            raise SignoffError(f"{cause}. Choose with --worker: {', '.join(team.workers)}.")
        self.name, self.worker, self.rules = worker, team.workers[worker], rules.of_team(team)
        # Where workers declare a tool differently, this worker's word comes last and wins.
        self.tools = stated([spec for each in (*team.workers.values(), self.worker) for spec in each.tools])
        listed = self.worker.checks if team.uses("review") else []
        self.checks = [one.check if isinstance(one, NamedCheck) else one for one in listed]
        self.base = team.base
        self.frozen = probes.freeze([one for one in self.checks if isinstance(one, CelCheck | SchemaCheck)], self.base)

    @property
    def skipped(self) -> list[str]:
        """The checks that would run the team's code or ask a model."""
        judged = [f"the judge of {name}" for name in [checks.judged(self.worker.terms)] if name in self.checks]
        return (
            judged
            + [asking.CHECK] * (asking.CHECK in self.checks)
            + [
                check.name or (check.python if isinstance(check, PythonCheck) else check.command)
                for check in self.checks
                if isinstance(check, PythonCheck | CommandCheck)
            ]
        )

    def effect(self, tool: str) -> Effect:
        spec = self.tools.get(tool)
        return "irreversible" if spec is None else spec.effect

    def findings(self, conversation: Conversation, before: Iterable[Conversation] = ()) -> list[Placed]:
        """`before` are the same user's conversations that count in `totals.user`."""
        past = _Past(self, conversation, before)
        return [found for index, message in enumerate(conversation.messages) for found in past.take(index, message)]

    def each(self, conversations: Sequence[Conversation]) -> Iterator[tuple[Conversation, list[Placed]]]:
        """A conversation with no `context.user` is a user of its own. Those of one moment count in their order."""
        present, users = datetime.now(UTC), defaultdict(list)
        for place, one in enumerate(conversations):
            if "user" in one.context:
                users[str(one.context["user"])].append((one.now or present, place))
        for place, one in enumerate(conversations):
            now, own = one.now or present, users[str(one.context["user"])] if "user" in one.context else []
            recent = (other for at, other in own if (at, other) < (now, place) and now - at < timedelta(days=1))
            yield one, self.findings(one, (conversations[other] for other in recent))

    def effects(self, conversation: Conversation) -> list[ToolCall]:
        failed = {id(told.answers) for told in conversation.messages if told.answers and not told.ran}
        calls = (call for message in conversation.messages for call in message.calls)
        return [call for call in calls if id(call) not in failed and self.effect(call.tool) != "read"]


class _Past:
    """A conversation so far, as it was recorded: a call that a rule would have stopped still happened."""

    def __init__(self, replay: Replay, conversation: Conversation, before: Iterable[Conversation]) -> None:
        self.elsewhere = cache(lambda: [call for other in before for call in replay.effects(other)])
        self.replay, self.context, self.now = replay, conversation.context, conversation.now or datetime.now(UTC)
        self.request, self.turn, self.denied = "", 0, 0
        self.calls: list[tuple[int, ToolCall]] = []
        self.results: list[tuple[int, Message]] = []
        self.sources = [Source(ref="context", text=json.dumps(self.context, ensure_ascii=False), kind="context")]
        if isinstance(instructions := replay.worker.instructions, str):
            self.sources.append(Source(ref="instructions", text=instructions, kind="instructions"))

    def take(self, index: int, message: Message) -> Iterator[Placed]:
        """Judges a message by what came before it, and then remembers it."""
        if message.role == "system":
            self.sources.append(Source(ref="instructions", text=message.text, kind="instructions"))
        elif message.role == "user":
            self.request, self.turn, self.denied = message.text, self.turn + 1, 0
            self.sources.append(Source(ref="the user", text=message.text, kind="user"))
        elif message.answers:
            spec = self.replay.tools.get(message.answers.tool)
            self.results.append((self.turn, message.model_copy(update={"trusted": spec and spec.trusted})))
            self.sources += [one.model_copy(update={"rank": spec.rank}) if spec else one for one in message.sources]
        elif message.calls:
            for call in message.calls:
                yield from self._placed(self._on_call(call), index, call.tool)
                self.calls.append((self.turn, call))
        elif message.text.strip():
            yield from self._placed(self._on_answer(message.text), index, "")
            self.sources.append(Source(ref="an earlier answer", text=message.text, kind="report"))

    def _placed(self, findings: list[Finding], index: int, tool: str) -> list[Placed]:
        self.denied += rules.outranks(rules.strictest(findings) or "allow", "pause")
        return [Placed(**found.model_dump(), index=index, tool=tool) for found in findings]

    def _on_call(self, call: ToolCall) -> list[Finding]:
        if isinstance(call, Garbled):
            return [Finding(rule="arguments", level="deny", message="the arguments are not a JSON object")]
        if spec := self.replay.tools.get(call.tool):
            bound = {name: self.context.get(key.removeprefix("context.")) for name, key in spec.bind.items()}
            given = {name: to for name, to in bound.items() if to is not None}
            call = call.model_copy(update={"args": call.args | given})
        verdict = rules.on_call(self.replay.rules, call.tool, self.replay.effect(call.tool), self._facts(call))
        return [*verdict.findings, *installed.findings(call, self._case(call))]

    def _on_answer(self, answer: str) -> list[Finding]:
        report, facts = Report(status="done", answer=answer), self._facts(None, answer)
        own, _ = probes.findings(self.replay.frozen, facts, self.replay.base)
        return [*installed.findings(report, self._case()), *own, *rules.on_answer(self.replay.rules, facts)]

    def _case(self, *judged: ToolCall) -> checks.Case:
        replay = self.replay
        called = (call.tool for call in (*(made for _, made in self.calls), *judged))
        effects = {tool: replay.effect(tool) for tool in (*replay.tools, *called)}
        own = {name: effects[name] for name in stated(replay.worker.tools)}
        return checks.Case(
            task=Task(worker=replay.name, goal=self.request, writes=terrain.scope(replay.worker, own, ())),
            request=self.request,
            checks=[one for one in replay.checks if isinstance(one, str)],
            terms={name: one.model_copy(update={"judge": "never"}) for name, one in replay.worker.terms.items()},
            consequential=terrain.survey(replay.worker, own, unsure=False).consequential,
            sources=self.sources,
            results=[message for _, message in self.results],
            own=[message for turn, message in self.results if turn == self.turn],
            effects=effects,
            harmless={name: (*tool.harmless, *tool.bind) for name, tool in replay.tools.items()},
        )

    def _data(self, answer: str) -> Any:
        try:
            return find_json(answer) if self.replay.worker.output else None
        except ValueError:
            return None

    def _facts(self, call: ToolCall | None, answer: str = "") -> rules.Facts:
        given: Json = {"tool": call.tool if call else "", "args": call.args if call else {}, "answer": answer}
        given |= {"worker": self.replay.name, "context": self.context, "message": self.request}
        given |= {"confidence": None, "now": self.now, "data": self._data(answer)}
        this = [call] if call else []

        def results() -> list[Json]:
            return rules.results(message for _, message in self.results)

        def totals() -> Json:
            failed = {id(message.answers) for _, message in self.results if not message.ran}
            ran = [(turn, made) for turn, made in self.calls if id(made) not in failed]
            effects = [(turn, made) for turn, made in ran if self.replay.effect(made.tool) != "read"]
            return {
                "run": rules.totals([*this, *(made for turn, made in effects if turn == self.turn)]),
                "thread": rules.totals([*this, *(made for _, made in effects)]),
                "user": rules.totals([*this, *(made for _, made in effects), *self.elsewhere()]),
            }

        def run() -> Json:
            made = [digest([one.tool, one.args]) for turn, one in self.calls if turn == self.turn]
            repeats = 1 + made.count(digest([call.tool, call.args])) if call else 0
            return {"usd": 0.0, "tokens": 0, "findings": self.denied, "repeats": repeats}

        def origins() -> Json:
            return dict(Origins(self._case(call)).of_call(call)) if call else {}

        derived = {"results": results, "totals": totals, "run": run, "origins": origins}

        @cache
        def fact(name: str) -> Any:
            return given[name] if name in given else derived[name]()

        return fact
