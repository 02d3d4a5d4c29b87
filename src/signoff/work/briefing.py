"""Builds a worker's prompt: its instructions, what it remembers, the handoff, and its work so far."""

import json
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel, Field, field_validator

from signoff.domain.contracts import Handoff, Message, ToolCall
from signoff.domain.records import Part
from signoff.models.dialects import Completion, Offer, Prompt
from signoff.policies.language.text import clip, excerpt, first, tokens
from signoff.policies.work import small, transcript
from signoff.prompts import render
from signoff.review import evidence
from signoff.runs.node import NodeRuntime
from signoff.tools.base import Tool
from signoff.work import memory


class Said(BaseModel):
    """What a model fills in of its report. Code fills in the rest."""

    status: Literal["done", "needs_input", "not_mine", "failed"] = "done"
    answer: str = ""
    confidence: float | None = Field(None, ge=0, le=1)
    left_open: str | None = ""
    substituted: str | None = ""

    @field_validator("answer", mode="before")
    @classmethod
    def _as_text(cls, answer: object) -> object:
        """Asked for JSON or for a figure, models often give the value itself."""
        return answer if isinstance(answer, str) else "" if answer is None else json.dumps(answer, ensure_ascii=False)


REPORT = Offer(
    "report",
    "End your work. needs_input: `answer` asks the user. not_mine: it is another worker's job.",
    {
        "type": "object",
        "properties": {
            "status": {"type": "string", "enum": ["done", "needs_input", "not_mine", "failed"]},
            "answer": {"type": "string"},
            "left_open": {"type": "string", "description": "What you could not settle."},
            "substituted": {"type": "string", "description": "What you used instead of what was asked."},
        },
        "required": ["status", "answer"],
    },
)
_SURE = {"confidence": {"type": "number", "description": "From 0 to 1."}}
_SURE_REPORT = Offer(
    REPORT.name, REPORT.description, REPORT.parameters | {"properties": REPORT.parameters["properties"] | _SURE}
)
READ_ARTIFACT = Offer(
    transcript.READ_ARTIFACT,
    "Read a long text that is shown by reference, one page at a time.",
    {"type": "object", "properties": {"id": {"type": "integer"}, "offset": {"type": "integer"}}, "required": ["id"]},
)


class Briefing:
    def __init__(self, node: NodeRuntime, handoff: Handoff, role: str, said: Sequence[Message]) -> None:
        services, run = node.services, node.run
        self._handoff, self._language = handoff, node.phrases.foreign
        self._bounded = services.team.uses("summarizer")
        self._confidence = any("confidence" in rule.when for rule in services.rules)
        self._adopted = handoff.worker in services.loaded.agents
        self.small = services.team.model(role).small and not self._adopted
        self.budget = min(run.limits.transcript_tokens, small.TRANSCRIPT_TOKENS if self.small else 10**9)
        self.tools = {name: tool for name, tool in services.tools(handoff.worker).items() if name in handoff.tools}
        if self.small:  # it is made to call a tool, and would call this one for want of a better
            self.tools = {name: tool for name, tool in self.tools.items() if not tool.hands_over}
        inputs = services.ledger.handoffs.named(handoff.inputs)
        self._system = render(
            "agent" if self._adopted else "worker",
            name=handoff.worker,
            does=services.team.workers[handoff.worker].does,
            instructions=evidence.instructions(services, run, handoff.worker),
            small=self.small,
            confidence=self._confidence,
            confirmed=[name for name in self.tools if services.always_confirms(name)],
            language=self._language,
            has_tools=bool(self.tools or not handoff.checks.output),
            output=handoff.checks.output and json.dumps(handoff.checks.output, ensure_ascii=False),
        )
        self._summary, self._history = memory.history(services, run, handoff, self.budget)
        room = 100 if self.small else run.limits.log_tokens
        earlier = memory.log(services, run).told(room, handoff.worker, _replies(said))
        shown = _excerpts(inputs, self.budget // 4, refer=not self.small)
        whole = "" if self.small or run.request in handoff.goal else clip(run.request, self.budget // 4)
        self._brief = render(
            "handoff", handoff=handoff, goal=handoff.goal, earlier=earlier, request=whole, inputs=shown
        )

    def prompt(self, said: Sequence[Message]) -> Prompt:
        """`said` is this handoff's transcript, which starts with its goal."""
        offers = [self._offer(tool) for tool in self.tools.values()]
        output = self._handoff.checks.output
        if self.small:
            called = {message.answers.tool for message in said if message.answers}
            effects = {name: tool.effect for name, tool in self.tools.items()}
            move = small.move(effects, bool(effects.keys() - called), said)
            if move != "answer":
                return Prompt(self._messages(said), offers, must_call=move == "call")
            return Prompt(self._answer_only(said) if called else self._messages(said), schema=output)
        messages = self._messages(said)
        if any(f"{transcript.READ_ARTIFACT}(id=" in message.text for message in messages):
            offers.append(READ_ARTIFACT)
        if output and not offers and not self._adopted:
            return Prompt(messages, schema=output)
        return Prompt(messages, [*offers, _SURE_REPORT if self._confidence else REPORT])

    def checkpoint(self, said: Sequence[Message]) -> Prompt:
        return self.aside(said, render("checkpoint"))

    def aside(self, said: Sequence[Message], text: str) -> Prompt:
        """Asks about the work so far, with no tools."""
        return Prompt([*self._messages(said), Message(role="user", text=text)])

    def calls(self, reply: Completion) -> tuple[tuple[ToolCall, ...], float | None]:
        """The reply's tool calls, and the least confidence that it gave with any of them."""
        calls, stated = [], []
        for call in (call for call in reply.calls if call.tool != REPORT.name):
            args = dict(call.args)
            if call.tool in self.tools and self._asks_confidence(self.tools[call.tool]):
                stated.append(args.pop("confidence", None))
            calls.append(call.model_copy(update={"args": args}))
        numbers = [value for value in stated if isinstance(value, int | float)]
        # Such as 90 or true, which a rule would take for certainty.
        return tuple(calls), min((one if one is not True and 0 <= one <= 1 else 0 for one in numbers), default=None)

    def _asks_confidence(self, tool: Tool) -> bool:
        return self._confidence and "confidence" not in tool.parameters.get("properties", {})

    def _offer(self, tool: Tool) -> Offer:
        schema = tool.parameters
        if self._asks_confidence(tool):
            sure = {"confidence": {"type": "number", "description": "From 0 to 1: how sure you are of this call."}}
            schema = schema | {
                "properties": schema.get("properties", {}) | sure,
                "required": [*schema.get("required", ()), *sure],
            }
        return Offer(tool.name, tool.description, schema)

    def _messages(self, said: Sequence[Message]) -> list[Message]:
        goal = said[0].model_copy(update={"text": self._brief})
        everything = [*self._history, goal, *said[1:]]
        system = Message(role="system", text=self._system)
        if not self._bounded:
            whole = [message for turn in transcript.turns(everything) for message in turn]
            return [system, *(transcript.paged(told, self.budget) if told.answers else told for told in whole)]
        summary = clip(self._summary.text, self.budget // 12)
        # The handoff is never cut, and a long one does not crowd out the work on it.
        room = self.budget - min(transcript.size(goal), self.budget // 3) - tokens(summary) - self.budget // 8
        fitted = transcript.fit(everything, self.budget, room, pinned=goal.id)
        # The handoff leaves out the user's words that the history had, and this work may have crowded them out since.
        had, has = ("\n".join(told.text for told in part) for part in (self._history, fitted.kept))
        lost = [text for text in self._handoff.constraints if text in had and text not in has and not self.small]
        lost = [*(clip(text, self.budget // 25) for text in _replies(said) if text not in has), *lost]
        words = "".join(f"\nThe user said: {text}" for text in first(lost, self.budget // 24)[: self.budget // 120])
        summary += words
        known = transcript.remembered(self._summary.identifiers, fitted.dropped, self.budget // 8 - 20 - tokens(words))
        if summary or known or (fitted.kept and fitted.kept[0].role != "user"):
            recap = Message(role="user", text=f"Earlier: {summary}\nIdentifiers seen: {' '.join(known)}")
            return [system, recap, *fitted.kept]
        return [system, *fitted.kept]

    def _answer_only(self, said: Sequence[Message]) -> list[Message]:
        """The results and then the question, with no trace of tools, is what a small model answers best."""
        results = [message for message in said if message.answers]
        shown = [message for message in results if message.ran] or results[-1:]
        acting = {name for name, tool in self.tools.items() if tool.effect != "read"}
        effects = [told for told in results if told.answers and told.answers.tool in acting]
        texts = [clip(message.text, self.budget // 2 // len(effects or shown)) for message in effects or shown]
        task = render("answer_small", results=texts, task=self._brief, acted=bool(effects), language=self._language)
        retry = [message for message in said if message.aside][-2:]
        return [Message(role="system", text=self._system), Message(role="user", text=task), *retry]


def _replies(said: Sequence[Message]) -> list[str]:
    """What the user said with a confirmation. It stands in the transcript, after the call that it answers."""
    return [message.text for message in said[1:] if message.role == "user" and not message.aside]


def _excerpts(inputs: Sequence[Part], budget: int, *, refer: bool) -> list[tuple[str, str]]:
    """Short results whole, and an equal share of what is left for each of the long ones."""
    inputs, shown = inputs[-budget // 25 :], {}
    for done, part in enumerate(sorted(inputs, key=lambda part: len(part.answer))):
        share = budget // (len(inputs) - done) - 8
        text = part.answer
        if tokens(text) > share:
            reference = f" [{transcript.READ_ARTIFACT}(id={part.entry}) has all of it.]" if refer else ""
            text = excerpt(text, share - tokens(reference)) + reference
        shown[part.handoff.id] = text
        budget -= tokens(text) + 8
    return [(part.handoff.worker, shown[part.handoff.id]) for part in inputs]
