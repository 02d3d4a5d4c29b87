"""A worker's loop on one handoff. It calls read tools itself, only proposes effects, and always ends with a report."""

import time
from itertools import takewhile

from pydantic import ValidationError

from signoff.domain.contracts import Message, Reasoning, Report, Source, ToolCall, ToolResult, new_id
from signoff.domain.errors import Halted, ToolError, Unwritable
from signoff.domain.records import Action, Part
from signoff.models.dialects import Completion, Prompt, Unusable
from signoff.models.gateway import Speaker
from signoff.policies.language import describing
from signoff.policies.review import rules
from signoff.policies.routing import plans
from signoff.policies.work import small, transcript
from signoff.prompts.phrases import ENGLISH
from signoff.review.evidence import Evidence
from signoff.review.probes import installed
from signoff.runs import effects, interventions
from signoff.runs.node import NodeRuntime
from signoff.tools.base import Invocation, Tool
from signoff.work import streaming
from signoff.work.briefing import READ_ARTIFACT, Briefing, Said
from signoff.work.sight import Sight, takes_pictures


class Work:
    def __init__(self, node: NodeRuntime, part: Part, deadline: float) -> None:
        self.node, self.services, self.run, self.handoff = node, node.services, node.run, part.handoff
        self.ledger, self.name, self.deadline = node.services.ledger, part.handoff.worker, deadline
        self.sight = Sight(node, self.handoff)
        self.role = self._retry_role() if part.progress.tries else self.handoff.role
        self.said = self.ledger.entries.transcript(self.run.thread, self.name, self.handoff.id)
        self.briefing = Briefing(node, self.handoff, self.role, self.said)

    def report(self) -> Report:
        if self._cut_off():
            raise Halted(f"{self.name} was interrupted, and could repeat its effects if it began again. Check them.")
        if not self.said:
            self._note(Message(role="user", text=self.handoff.goal))
            calls = self._openings()
        else:
            self._hear_back()
            calls = ()
        reply, confidence = Completion(), None
        while True:
            proposed = self._use(calls, confidence, reply.reasoning)
            if self._hands_over():
                return Report(status="halted", answer="It left the conversation to staff.", model=reply.model)
            if proposed:
                return Report(
                    status="proposed", answer=reply.text, actions=proposed, confidence=confidence, model=reply.model
                )
            if self._checkpoint_due():
                reply = self._think(self.briefing.checkpoint(self.said))
                return Report(status="progress", answer=reply.text, model=reply.model)
            reply = self._think(self.briefing.prompt(self.said))
            calls, confidence = self.briefing.calls(reply)
            if not calls:
                return _report(reply)
            if missing := self._invented(calls):
                question = self.node.phrases("need", missing=missing)
                return Report(status="needs_input", answer=question, model=reply.model)

    def _hands_over(self) -> bool:
        for call in (told.answers for told in self.said if told.answers and told.ran):
            if (tool := self.briefing.tools.get(call.tool)) and tool.hands_over:
                interventions.hand_over(self.ledger, self.run.id, self.name, call.args.get("reason", ""))
                return True
        return False

    def _cut_off(self) -> bool:
        """An unsupervised agent that was paused or killed has left no record of the tools that it ran."""
        agent = self.services.loaded.agents.get(self.name)
        calls = self.ledger.entries.of_run(self.run.id, "call") if agent and agent.unsupervised else []
        return any(entry.handoff == self.handoff.id for entry in calls)

    def _checkpoint_due(self) -> bool:
        every = self.handoff.checks.review.get("checkpoint_every")
        since = takewhile(lambda message: not message.aside, reversed(self.said))
        return bool(every and self.services.team.uses("review") and sum(bool(told.answers) for told in since) >= every)

    def _think(self, prompt: Prompt) -> Completion:
        if sum(bool(message.calls) for message in self.said) >= (most := self.handoff.budget.model_calls):
            raise Halted(f"{self.name} made {most} model calls without answering. Raise `limits.model_calls`.")
        if time.time() > self.deadline:
            raise Halted(f"{self.name} did not report in {self.handoff.budget.seconds:g} s. Raise `limits.seconds`.")
        return self.sight.ask(prompt, self._call)

    def _retry_role(self) -> str:
        role = plans.retry_role(self.services.team, self.handoff)
        return role if not self.sight.open or takes_pictures(self.services.team, role) else self.handoff.role

    def _call(self, prompt: Prompt) -> Completion:
        speaker = Speaker(self.run, self.name, self.handoff.id)
        if prompt.tools and (agent := self.services.loaded.agents.get(self.name)):
            from signoff.models.metering import Meter
            from signoff.work.agents.stepping import step  # slow to import

            meter, left = Meter(self.services.team, self.ledger, speaker), self.deadline - time.time()
            messages = [told for told in prompt.messages if told.text or told.role != "system"]
            return step(agent, messages, meter, left, self._note)
        try:
            shown = streaming.listener(self.node, self.handoff) if prompt.tools else None
            return self.services.gateway.call(speaker, self.role, prompt, shown)
        except Unusable:
            return self.services.gateway.call(speaker, self._retry_role(), prompt)

    def _openings(self) -> tuple[ToolCall, ...]:
        tools = self.briefing.tools.values() if self.briefing.small else ()
        goal = self.handoff.goal
        return tuple(ToolCall(id=new_id(9), tool=tool.name, args=tool.opening(goal)) for tool in tools if tool.opening)

    def _invented(self, calls: tuple[ToolCall, ...]) -> str:
        tools = self.briefing.tools if self.briefing.small else {}
        acting = [call for call in calls if call.tool in tools and tools[call.tool].effect != "read"]
        known = Evidence(self.services, self.run, self.handoff).sources if acting else []
        return ", ".join(self._lacking(call, names) for call in acting if (names := small.invented(call, known)))

    def _lacking(self, call: ToolCall, names: list[str]) -> str:
        """The names of arguments are English, if they are words at all. In another language, a template shows gaps."""
        say, describer = self.node.phrases, self.briefing.tools[call.tool].describe
        if say.language == ENGLISH or not (template := describer and describer.template(say.language)):
            return ", ".join(name.replace("_", " ") for name in names)
        args = {name: value for name, value in call.args.items() if name not in names}
        return describing.filled(template, call.model_copy(update={"args": args}), say).text

    def _use(
        self, calls: tuple[ToolCall, ...], confidence: float | None, reasoning: Reasoning | None
    ) -> tuple[ToolCall, ...]:
        """Answers the calls that the worker may make by itself, and returns the others."""
        if calls:
            self._note(Message(role="assistant", calls=calls, reasoning=reasoning))
        proposed = []
        for call in calls:
            self.ledger.calls.check_live(self.run.id, self.handoff.id)
            try:
                if call.tool == READ_ARTIFACT.name:
                    self._note(Message(role="tool", answers=call, text=self._artifact(call)))
                    continue
                if not (tool := self.briefing.tools.get(call.tool)):
                    raise ToolError(f"There is no such tool. Yours are: {', '.join(self.briefing.tools) or 'none'}.")
                call = effects.complete(tool, call, self.run.context)
                evidence = Evidence(self.services, self.run, self.handoff)
                verdict = tool.effect == "read" and evidence.judge(call, "read", confidence)
                if (
                    not verdict
                    or verdict.decision != "allow"
                    or (installed.judge_read(call, self.handoff) and installed.findings(call, evidence.case()))
                ):
                    proposed.append(call)
                    continue
                evidence.record(verdict, call)
                self.node.say(self.name, f"using {call.tool}")
                self._note(self._read(tool, call))
            except (Unwritable, self.ledger.db.driver.broken):
                raise  # The ledger's own fault is no tool's result, and nothing that a model should read.
            except Exception as error:
                self._note(self._failed(call, error))
        return tuple(proposed)

    def _read(self, tool: Tool, call: ToolCall) -> Message:
        invocation = Invocation(compact=self.briefing.small)
        try:
            return _told(call, self.services.execute(tool, effects.arguments(call), invocation), tool)
        except Exception as error:  # It may be of the same type as the ledger's, from a database of the tool's own.
            return self._failed(call, error)

    def _failed(self, call: ToolCall, error: Exception) -> Message:
        self.node.say(self.name, f"{call.tool if call.tool in self.briefing.tools else 'a call'} failed")
        return Message(role="tool", answers=call, text=f"Error: {effects.cause(error) or type(error).__name__}")

    def _artifact(self, call: ToolCall) -> str:
        """A worker can read its own transcript and the reports that it was handed, and nothing else."""
        artifact, offset = int(call.args.get("id", 0)), max(int(call.args.get("offset") or 0), 0)
        entry = self.ledger.entries.get(artifact, self.run.thread)
        if entry and entry.kind == "message" and entry.agent == self.name:
            text = entry.body.get("text", "")
        elif entry and entry.kind == "report" and entry.handoff in self.handoff.inputs:
            text = self.ledger.handoffs.part(entry.handoff).answer
        else:
            raise ToolError("There is no such artifact.")
        return transcript.page(text, artifact, offset, transcript.page_size(self.briefing.budget))

    def _hear_back(self) -> None:
        """Appends what became of the proposals, so that the worker goes on from there."""
        answered = {message.answers.id for message in self.said if message.answers}
        proposed = {call.id: call for message in self.said for call in message.calls if call.id not in answered}
        for action in self.ledger.actions.of_run(self.run.id) if proposed else ():
            if action.call.id in proposed:
                self._outcome(action)

    def _outcome(self, action: Action) -> None:
        bound = tool.bind if (tool := self.briefing.tools.get(action.call.tool)) else {}
        args = {name: value for name, value in action.call.args.items() if name not in bound}
        call = str(action.call.model_copy(update={"args": args}))
        edit = f"A person changed this to {call}.\n" if action.edited else ""
        if action.status == "done" and (result := self.ledger.actions.result(action)):
            sources = (*result.sources, Source(ref=action.call.tool, text=edit.strip() or call))
            changes = {"text": edit + result.text, "sources": sources, "edited": action.edited}
            self._note(
                _told(action.call, result, tool).model_copy(update=changes), self.ledger.actions.result_entry(action)
            )
        else:
            reason = rules.discreet(action.reason, self.services.rules)
            text = f"{'Error' if action.status == 'failed' else 'Refused, and not run'}: {reason}"
            text += f"\nThe user is also given this message from staff: {action.told}" if action.told else ""
            source = Source(ref=action.call.tool, text=f"{action.call} {text}", kind="instructions")
            self._note(
                Message(role="tool", answers=action.call, edited=action.edited, text=edit + text, sources=(source,))
            )

    def _note(self, message: Message, quotes: int = 0) -> None:
        entry = self.ledger.entries.add(
            self.run.id, "message", self.name, message, self.handoff.id, quotes=quotes, reasoning=message.reasoning
        )
        self.said.append(message.model_copy(update={"id": entry}))


def _told(call: ToolCall, result: ToolResult, tool: Tool | None) -> Message:
    data = None if result.data == result.text else result.data
    told = Message(role="tool", answers=call, ran=True, text=result.text, data=data, sources=result.sources)
    return told.model_copy(update={"trusted": tool.trusted if tool else False})


def _report(reply: Completion) -> Report:
    try:
        said = Said.model_validate(reply.calls[0].args) if reply.calls else Said()
    except ValidationError:
        return Report(status="done", model=reply.model)  # with no answer, which review sends back
    answer = said.answer.strip() or reply.text
    if said.status == "failed":
        admitted = "The worker said that it could not do this."
        return Report(status="failed", answer=admitted, summary=answer, gave_up=True)
    notes = {"left_open": said.left_open or "", "substituted": said.substituted or ""}
    return Report(status=said.status, answer=answer, confidence=said.confidence, model=reply.model, **notes)
