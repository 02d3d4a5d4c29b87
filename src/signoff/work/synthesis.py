"""Joins several results into one draft: in one call, or in stages if their figures are more than one call reads."""

import time
from collections import deque
from collections.abc import Sequence

from signoff.domain.contracts import Message, Report
from signoff.domain.errors import Halted, ModelError
from signoff.domain.records import Part
from signoff.models.dialects import Prompt, Unusable
from signoff.models.gateway import Speaker
from signoff.policies.language.text import clip, first
from signoff.policies.routing import plans
from signoff.policies.work import synthesis
from signoff.policies.work.synthesis import Result
from signoff.prompts import render
from signoff.runs.node import NodeRuntime

REQUEST_TOKENS, LISTED_TOKENS = 1000, 40


class Synthesis:
    def __init__(self, node: NodeRuntime, part: Part, deadline: float) -> None:
        self._node, self._handoff, self._deadline = node, part.handoff, deadline
        self._ledger, self._model, self._calls = node.services.ledger, "", 0
        self._size = synthesis.stage_size(node.services.team.model(part.handoff.role).max_tokens)
        said = self._ledger.entries.transcript(node.run.thread, plans.SYNTHESIS, self._handoff.id)
        self._written = deque(message.text for message in said if message.aside)
        """The stages that were paid for before a pause or a crash."""
        if not said:
            self._note(Message(role="user", text=self._handoff.goal))

    def report(self) -> Report:
        parts = self._ledger.handoffs.named(self._handoff.inputs)
        batches = synthesis.batches(parts, self._size)
        if len(batches) > 1:
            answer, notice = self._in_stages(batches)
        elif synthesis.fits([part.answer for part in parts]):
            # It has read everything, so what it leaves out is its choice. That is told, and not overruled.
            answer = self._write(batches[0])
            lost = synthesis.lost(answer, batches[0], self._handoff.goal)
            listed = first(lost, LISTED_TOKENS)
            figures = "; ".join(listed if listed == lost else [*listed, "..."])
            notice = self._node.phrases("figures_left_out", figures=figures) if lost else ""
        else:
            answer, notice = self._mended(self._write(batches[0]), batches[0])
        return Report(status="done", answer=answer, model=self._model, notice=notice)

    def _in_stages(self, batches: Sequence[Sequence[Result]]) -> tuple[str, str]:
        """A section for each batch. A text that keeps every figure cannot shrink for ever, so one join is the last."""
        sections, notice = list[str](), ""
        try:
            for batch in batches:
                section, told = self._mended(self._stage(batch, len(sections) + 1, len(batches)), batch)
                sections.append(section)
                notice = notice or told
            if synthesis.fits(sections, self._size):
                joined = self._stage([Result("an earlier stage", text) for text in sections])
                return self._mended(joined, [result for batch in batches for result in batch])
        except (ModelError, Halted):
            if not sections:
                raise
            if left := batches[len(sections) :]:
                sections, notice = [*sections, *map(synthesis.plain, left)], self._node.phrases("partly_joined")
        return "\n\n".join(sections), notice

    def _mended(self, text: str, results: Sequence[Result]) -> tuple[str, str]:
        whole = synthesis.mended(text, results)
        return whole, "" if whole == text else self._node.phrases("figures_put_back")

    def _stage(self, results: Sequence[Result], section: int = 0, sections: int = 0) -> str:
        self._calls += 1
        if self._written:
            return self._written.popleft()
        budget = self._handoff.budget
        if self._calls > budget.model_calls or time.time() > self._deadline:
            raise Halted("The synthesis reached `limits.model_calls` or `limits.seconds`.")
        text = self._write(results, section, sections)
        self._note(Message(role="assistant", text=text, aside=True))
        return text

    def _write(self, results: Sequence[Result], section: int = 0, sections: int = 0) -> str:
        node, handoff = self._node, self._handoff
        system = render("synthesis", language=node.phrases.foreign, section=section, sections=sections)
        goal = clip(handoff.goal, REQUEST_TOKENS)
        request = "" if node.run.request in handoff.goal else clip(node.run.request, REQUEST_TOKENS)
        brief = render("handoff", handoff=handoff, goal=goal, earlier="", request=request, inputs=results)
        prompt = Prompt([Message(role="system", text=system), Message(role="user", text=brief)])
        speaker, gateway = Speaker(node.run, plans.SYNTHESIS, handoff.id), node.services.gateway
        try:
            reply = gateway.call(speaker, handoff.role, prompt)
        except Unusable:
            reply = gateway.call(speaker, plans.retry_role(node.services.team, handoff), prompt)
        if not reply.text:
            raise Unusable("The synthesis called a tool, and has none.")
        self._model = reply.model
        return reply.text

    def _note(self, message: Message) -> None:
        self._ledger.entries.add(self._node.run.id, "message", plans.SYNTHESIS, message, self._handoff.id)
