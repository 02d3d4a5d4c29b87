"""Gathers from the ledger what the policies judge by. Nothing here comes from graph state or from a worker's word."""

import json
import re
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache, cached_property
from typing import Any

from signoff.domain.contracts import Effect, Handoff, Json, Message, Report, Source, ToolCall, Verdict
from signoff.domain.records import Action, Part, Run
from signoff.ledger import action_index
from signoff.policies.checks import Case, comparing, level, tracing, vouching
from signoff.policies.language.text import clip
from signoff.policies.review import grounds, rules
from signoff.policies.review.origins import Origins
from signoff.policies.routing.plans import SYNTHESIS
from signoff.runs.services import Services

RECENT = 200
"""How many of a thread's latest tool results count as evidence."""
APART = 120
"""Past so many reports, each worker's are one source: every sentence of an answer is looked up in every source."""
_NOW = 2**62
_BEGUN = ("begun", "done", "unknown", "to_undo", "undoing", "undo_failed")


class Evidence:
    """About one handoff, at one moment. Each part is read when it is first needed."""

    def __init__(self, services: Services, run: Run, handoff: Handoff, *, before: int = _NOW) -> None:
        """`before` is an entry, for the `sources` as they were then."""
        self._services, self._ledger, self._run, self._handoff = services, services.ledger, run, handoff
        self._before = before

    def judge(self, call: ToolCall, effect: Effect, confidence: float | None = None) -> Verdict:
        """What the team's rules say about a call now."""
        facts = self.of_call(call, confidence)
        now = self._services.in_force()
        return rules.on_call(now.rules, call.tool, effect, facts).model_copy(update={"policy": now.version})

    def of_call(self, call: ToolCall, confidence: float | None) -> rules.Facts:
        args = call.shape.filled(call.args) if call.shape else call.args
        return self._facts(call, {"tool": call.tool, "args": args, "answer": "", "confidence": confidence})

    def about(self, report: Report) -> rules.Facts:
        given = {"tool": "", "args": {}, "answer": report.answer, "data": report.data, "confidence": report.confidence}
        return self._facts(None, given)

    def record(self, verdict: Verdict, call: ToolCall | None = None) -> None:
        """Writes a verdict to the ledger, and raises the notices that it holds."""
        body = verdict.model_dump(mode="json") | ({"call": call.model_dump(mode="json")} if call else {})
        self._ledger.entries.add(self._run.id, "verdict", "review", body, self._handoff.id)
        for finding in verdict.findings:
            if finding.level == "alert" and (verdict.shadow or verdict.decision != "revise"):
                # An alert may quote an answer, and the requester sees notices.
                readable = call or verdict.shadow or verdict.decision == "allow"
                text = finding.message if readable else "raised on an answer that was held back. See `signoff audit`."
                if readable and finding.mark:  # its message may quote a source, which the answer does not
                    text = f'"{clip(finding.mark.sentence, 60)}" is in doubt. See `signoff audit`.'
                if finding.rule in comparing():  # it quotes the other answer too, which may yet fail its review
                    text = f"{self._handoff.worker} contradicts another worker. See `signoff audit`."
                self._ledger.entries.alert(self._run.id, "review", f"{finding.rule}: {text}")

    def case(self, others: tuple[tuple[str, str], ...] = ()) -> Case:
        services, handoff = self._services, self._handoff
        wild = {name for name, worker in services.team.workers.items() if worker.unsupervised_effects}
        unseen: dict[str, Effect] = {
            told.answers.tool: "irreversible" for worker, told in self._results if told.answers and worker in wild
        }
        effects = map(services.effects, services.team.workers)
        declared = {name: effect for own in effects for name, effect in own.items()}
        listed = [check for check in handoff.checks.answer if isinstance(check, str)]
        return Case(
            task=handoff,
            request=self._run.request,
            checks=listed,
            consequential=handoff.terrain.consequential,
            constraints=handoff.constraints,
            sources=self.sources,
            results=[message for _, message in self._results],
            own=self.own,
            effects=unseen | declared,
            declared=tuple(declared),
            others=others,
            terms=handoff.checks.terms,
            older=self._older if tracing(listed) else (),
            harmless={name: tool.harmless for name, tool in services.tools(handoff.worker).items() if tool.harmless},
            pictures=self._pictures,
        )

    def for_a_person(self) -> str:
        run = self._run
        earlier = self._ledger.runs.of_thread(run.thread, before=run.entry, most=grounds.TURNS)
        lines = grounds.lines(earlier, run.request, (told for _, told in self._results))
        if count := self._pictures:
            pictures = "1 picture" if count == 1 else f"{count} pictures"
            lines.append(f"The user sent {pictures}, shown on this approval's card in the console of `signoff serve`.")
        return "\n".join(lines)

    @cached_property
    def sources(self) -> list[Source]:
        """Everything that an answer may rest on, oldest first. A goal that a model wrote is not among it."""
        run, handoff, found = self._run, self._handoff, []
        for turn in self._ledger.runs.of_thread(run.thread, before=self._before, most=50):
            if turn.ending and turn.ending.staff:
                found.append(Source(ref="staff", text=turn.ending.answer, kind="staff"))
                continue
            found.append(Source(ref="the user", text=turn.request, kind="user"))
            if turn.ending and turn.ending.workers and (self._before == _NOW or turn.id != run.id):
                said = turn.ending.answer.removesuffix(turn.ending.receipts)
                found.append(Source(ref="an earlier answer", text=said, kind="report"))
        found += [Source(ref="the user", text=reply, kind="user") for _, reply in self._replies]
        found = [Source(ref="the user", text=pin, kind="user") for pin in handoff.constraints] + found
        briefed = instructions(self._services, run, handoff.worker)
        found.append(Source(ref="instructions", text=briefed, kind="instructions"))
        found.append(Source(ref="context", text=json.dumps(run.context, ensure_ascii=False), kind="context"))
        inputs, reports = {part.handoff.id: part for part in map(self._author, self.inputs)}, []
        for earlier in inputs.values():
            behind = any(told.sources for _, told in self._results if told.handoff == earlier.handoff.id)
            # An answer that nobody held against its own sources does not become one by being passed on.
            own = earlier.handoff.checks
            vouched = any(name in own.answer and rules.outranks(level(name, own.terms), "alert") for name in vouching())
            if not behind or vouched or handoff.worker == SYNTHESIS:
                reports.append(Source(ref=earlier.handoff.worker, text=earlier.answer, kind="report"))
        found += reports if len(reports) <= APART else _by_worker(reports)
        seen = (told for worker, told in self._results if worker == handoff.worker or told.handoff in inputs)
        return found + [source for told in seen for source in told.sources]

    @cached_property
    def inputs(self) -> list[Part]:
        return self._ledger.handoffs.named(self._handoff.inputs)

    def _author(self, part: Part) -> Part:
        """The handoff that did the work, which for an adopted answer is the chosen branch."""
        adopted = part.handoff.fork and part.handoff.fork.adopts and part.progress.broadly == "accepted"
        return self._ledger.handoffs.part(part.handoff.inputs[-1]) if adopted else part

    @cached_property
    def _replies(self) -> list[tuple[str, str]]:
        """What the user said with a yes or a no that the reader took, each with its run."""
        read = self._services.team.consent == "read"
        heard = self._ledger.entries.of_thread(self._run.thread, "consent", "intake", most=50) if read else []
        heard = [one for one in heard if one.id < self._before]
        return [(one.run, one.body["reply"]) for one in heard if "reply" in one.body and one.body["taken"] != "unsure"]

    @cached_property
    def _pictures(self) -> int:
        return len(self._ledger.pictures.of_thread(self._run.thread))

    @cached_property
    def _results(self) -> list[tuple[str, Message]]:
        return self._ledger.entries.tool_results(self._run.thread, RECENT, before=self._before)

    @cached_property
    def _older(self) -> list[Message]:
        """A summary can carry a value for longer than its result stays among the latest."""
        if len(self._results) < RECENT:
            return []
        before = self._results[0][1].id
        return [told for _, told in self._ledger.entries.tool_results(self._run.thread, before=before)]

    @property
    def own(self) -> list[Message]:
        return [told for _, told in self._results if told.handoff == self._handoff.id]

    def _facts(self, call: ToolCall | None, given: Json) -> rules.Facts:
        run = self._run
        given |= {"worker": self._handoff.worker, "context": run.context, "now": datetime.now(UTC)}

        @cache
        def fact(name: str) -> Any:
            if name == "results":
                return rules.results(told for _, told in self._results)
            if name == "origins":
                return Origins(replace(self.case(), older=self._older)).of_call(call) if call else {}
            if name == "message":
                return "\n".join([run.request, *(reply for of, reply in self._replies if of == run.id)])
            return self._totals(call) if name == "totals" else self._measures(call) if name == "run" else given[name]

        return fact

    def in_turn(self) -> AbstractContextManager[None]:
        """Inside a run's transaction: one user's threads are judged one after the other, so each counts the last."""
        return self._ledger.atomic(f"totals of {self._user}") if self._counts_users else nullcontext()

    @cached_property
    def _user(self) -> str:
        return action_index.whose(dict(self._run))

    @cached_property
    def _counts_users(self) -> bool:
        """One caller's day may hold thousands of actions, so a call's verdict reads them only for a rule that asks."""
        asked = (rule.when for rule in self._services.rules if "totals" in rule.when)
        return bool(self._services.team.isolated) or any("user" in when for when in asked)

    def _totals(self, call: ToolCall | None) -> Json:
        """With this call and what waits ahead of it, and with every effect that has begun."""
        run, this = self._run, [call] if call else []
        counted = self._counted(self._ledger.actions.of_thread(run.thread), call)
        spans = {"run": [action for action in counted if action.run == run.id], "thread": counted}
        if self._counts_users or not call:
            spans["user"] = self._counted(self._ledger.actions.index.of_user(self._user, run.team), call, edits=True)
        return {span: rules.totals([*this, *(action.call for action in actions)]) for span, actions in spans.items()}

    def _counted(self, actions: list[Action], call: ToolCall | None, *, edits: bool = False) -> list[Action]:
        """With `edits`, an edited call also counts what other runs were permitted behind it, by its old values."""
        actions, run = [action for action in actions if action.kind == "call"], self._run.id
        places = (at for at, one in enumerate(actions) if call and (one.run, one.call.id) == (run, call.id))
        place = next(places, len(actions))
        edited = edits and any(one.edited or one.call != call for one in actions[place : place + 1])
        return [action for action in actions[:place] if action.status in ("waiting", "permitted", *_BEGUN)] + [
            action
            for action in actions[place + 1 :]
            if action.status in _BEGUN or (edited and action.status == "permitted" and action.run != run)
        ]

    def _measures(self, call: ToolCall | None) -> Json:
        ledger, run, worker = self._ledger, self._run.id, self._handoff.worker
        spend = ledger.calls.spend(run)
        sent_back = sum(handoff.tries for handoff in ledger.handoffs.progress(run) if handoff.worker == worker)
        denied = sum(action.status == "denied" and action.worker == worker for action in ledger.actions.of_run(run))
        same = sum(bool(call and told.answers and str(told.answers) == str(call)) for told in self.own)
        return {"usd": spend.usd, "tokens": spend.tokens, "findings": sent_back + denied, "repeats": same + bool(call)}


def _by_worker(reports: list[Source]) -> list[Source]:
    return [
        Source(ref=worker, text="\n\n".join(one.text for one in reports if one.ref == worker), kind="report")
        for worker in dict.fromkeys(one.ref for one in reports)
    ]


def instructions(services: Services, run: Run, worker: str) -> str:
    """The worker's instructions, filled in. `{now}` is the minute in which the run began, so that caches hit."""
    values = {f"context.{key}": value for key, value in run.context.items()}
    values["now"] = datetime.fromtimestamp(run.started).astimezone().strftime("%A %Y-%m-%d %H:%M %Z")
    text = str(services.team.workers[worker].instructions) if worker in services.team.workers else ""
    return re.sub(r"\{(now|context\.[\w-]+)\}", lambda found: str(values.get(found[1], "(not given)")), text)
