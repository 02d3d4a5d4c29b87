"""The reviewer model. It has no tools, and sees what workers and tools wrote only as quoted data."""

import json
from dataclasses import dataclass
from typing import Protocol

from signoff.domain.contracts import Finding, Handoff, Json, Message, Report, ToolCall
from signoff.domain.errors import Halted, ModelError
from signoff.models.dialects import Prompt
from signoff.models.gateway import Speaker
from signoff.policies.checks.protocol import Case
from signoff.policies.grounding.passages import Passages
from signoff.policies.language.text import clip, sentences
from signoff.policies.review import opinions, rules
from signoff.prompts import render
from signoff.runs.node import NodeRuntime
from signoff.team.schema import Review, Team
from signoff.work.briefing import Briefing


class Channel(Protocol):
    """What an opinion needs of the world, in the graph's process or in the reviewer's own."""

    def call(self, role: str, prompt: Prompt, author: str) -> str: ...

    def record(self, exchange: Json) -> None: ...

    def ask(self, question: str, work: str) -> str:
        """The worker's answer. Like `call`, it raises ModelError or Halted."""


@dataclass(frozen=True)
class OwnChannel:
    node: NodeRuntime
    handoff: Handoff
    author: str
    """The model that did the work."""

    @property
    def review(self) -> Review:
        unasked = {} if self.node.services.team.uses("probing") else {"questions": 0}
        return Review(**self.handoff.checks.review | unasked)

    def call(self, role: str, prompt: Prompt, author: str) -> str:
        self.node.say("reviewer", f"reviewing {self.handoff.worker}")
        speaker = Speaker(self.node.run, "reviewer", self.handoff.id)
        return self.node.services.gateway.call(speaker, role, prompt, judging=author).text

    def record(self, exchange: Json) -> None:
        self.node.services.ledger.entries.add(self.node.run.id, "review", "reviewer", exchange, self.handoff.id)

    def ask(self, question: str, work: str) -> str:
        """The worker is offered no tools, and its transcript does not grow."""
        services, run, handoff = self.node.services, self.node.run, self.handoff
        entries, question = services.ledger.entries, clip(question, opinions.QUESTION_TOKENS)
        role = next((name for name, model in services.team.models.items() if model.model == self.author), handoff.role)
        said = entries.transcript(run.thread, handoff.worker, handoff.id)
        asked = render("question", question=question, work=clip(work, opinions.PART_TOKENS))
        prompt = Briefing(self.node, handoff, role, said).aside(said, asked)
        self.node.say("reviewer", f"questioning {handoff.worker}")
        entries.add(run.id, "question", "reviewer", {"question": question}, handoff.id)
        reply = services.gateway.call(Speaker(run, handoff.worker, handoff.id), role, prompt)
        if not (answer := clip(reply.text, opinions.ANSWER_TOKENS)):
            raise ModelError("It called a tool, and has none here.")
        entries.add(run.id, "question", handoff.worker, {"answer": answer}, handoff.id)
        return answer


def wanted(node: NodeRuntime, handoff: Handoff) -> bool:
    review = Review(**handoff.checks.review)
    return opinions.wanted(node.services.team, review, consequential=handoff.terrain.consequential)


def opinion(
    node: NodeRuntime, handoff: Handoff, case: Case, report: Report, call: ToolCall | None = None
) -> list[Finding]:
    channel = OwnChannel(node, handoff, report.model)
    return consult(channel, node.services.team, channel.review, case, report, call)


def consult(
    channel: Channel, team: Team, review: Review, case: Case, report: Report, call: ToolCall | None
) -> list[Finding]:
    """Whatever keeps the reviewer from giving a verdict on all of the work leaves the matter to a person."""
    subject = "its progress and next steps" if report.status == "progress" else "the answer that the user would get"
    subject, work = ("an action that would be run", str(call)) if call else (subject, report.answer)
    if not (role := opinions.role(team, report.model)):
        return [opinions.undecided("this needs judgement, and the team has no model but the one that did the work")]
    if len(parts := opinions.parts(work)) > opinions.MOST_PARTS:
        return [opinions.undecided("this is too long for the reviewer model")]
    findings: list[Finding] = []
    answered: list[Json] = []
    passages = Passages(case.sources, case.request, parts)
    for number, part in enumerate(parts, 1):
        quoted = {
            "request": clip(case.request, 400),
            "task": clip(case.task.goal, 200),
            "constraints": [clip("; ".join((*case.constraints, *case.task.exclusions)), 500)],
            "evidence": passages.shown(sentences(part), opinions.EVIDENCE_TOKENS, fill=True),
            "part": f"{number} of {len(parts)}",
            "work": part,
        }
        while True:
            left = review.questions - len(answered)
            how = {"adversarial": case.consequential, "questions": left, "answered": bool(answered)}
            system = render("reviewer", subject=subject, rubric=review.rubric, pictures=case.pictures, **how)
            schema = opinions.schema(left, answered=bool(answered))
            shown = quoted | ({"answers": answered} if answered else {})
            try:
                reply = exchange(channel, role, report.model, quoting(system, shown, schema))
            except (ModelError, Halted) as error:
                return [*findings, opinions.undecided(f"it gave no verdict: {error}")]
            if not (left and (question := opinions.question(reply))):
                break
            try:
                answer = clip(channel.ask(question, part), opinions.ANSWER_TOKENS)
                answered.append({"question": question, "answer": answer})
            except (ModelError, Halted) as error:
                return [*findings, opinions.undecided(f"the worker did not answer its question: {error}")]
        try:
            found = opinions.read(reply, review)
            findings += opinions.justified(reply, found) if answered else found
        except ValueError:
            findings.append(opinions.undecided("its verdict could not be read"))
        if rules.strictest(findings):
            break
    return findings


def quoting(system: str, quoted: Json, schema: Json) -> Prompt:
    """A judge sees what others wrote only as JSON."""
    messages = [Message(role="system", text=system), Message(role="user", text=json.dumps(quoted, ensure_ascii=False))]
    return Prompt(messages, schema=schema)


def exchange(channel: Channel, role: str, author: str, prompt: Prompt) -> str:
    """One call, which is recorded however it ends."""
    said = {"prompt": "\n\n".join(message.text for message in prompt.messages), "reply": ""}
    try:
        reply = channel.call(role, prompt, author)
    except (ModelError, Halted) as error:
        channel.record(said | {"error": str(error)})
        raise
    channel.record(said | {"reply": reply})
    return reply
