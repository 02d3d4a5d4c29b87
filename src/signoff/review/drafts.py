"""The review of an answer, or of a worker's progress at a checkpoint."""

from signoff.domain.contracts import Finding, Message, Report, Verdict
from signoff.domain.records import Action, HandoffStatus, Part
from signoff.policies import checks
from signoff.policies.language.text import find_json
from signoff.policies.lifecycle import receipts
from signoff.policies.review import answers, opinions, reading, rules
from signoff.policies.review.judges import Matter
from signoff.policies.routing.plans import SYNTHESIS
from signoff.prompts import render
from signoff.review import edits, grounding, probes, reader, reviewer
from signoff.review.evidence import Evidence
from signoff.review.probes import installed
from signoff.runs import approvals, interventions
from signoff.runs.node import NodeRuntime


class Answer(Matter):
    def __init__(self, node: NodeRuntime, part: Part, report: Report) -> None:
        super().__init__()
        self._node, self._services, self._team = node, node.services, node.services.team
        self._part, self._handoff, self.report = part, part.handoff, report
        self._evidence = Evidence(node.services, node.run, part.handoff)
        self._progress = report.status == "progress"
        self._others: tuple[tuple[str, str], ...] = ()
        self._asked: Action | None = None
        self.in_force = node.services.in_force()

    def check(self, others: tuple[tuple[str, str], ...]) -> None:
        """The contract, the built-in checks and the rules. `others` are the answers that it must not contradict."""
        self._others = others
        try:
            self.put_to(contract=self.contract, code=self._code)
        except Exception as error:
            self.findings.append(_broken(error))

    def settle(self) -> None:
        self._apply(self.judge())

    def judge(self) -> Verdict:
        """The judges that take time, after those of `check`."""
        try:
            self.put_to(
                own_checks=self._own,
                reader=self._read,
                isolated=self._ruling,
                sources=self._sources,
                model=self._opinion,
            )
        except Exception as error:
            self.findings.append(_broken(error))
        if self._team.isolated:
            self.findings = opinions.together(self.findings, self.signed)
        tries = 0 if self._progress else self._part.progress.tries
        verdict = answers.verdict(self._handoff, self.findings, tries, self._team.escalate, progress=self._progress)
        if self._team.isolated and verdict.decision == "terminate" and verdict.decision != rules.strictest(self.signed):
            verdict = verdict.model_copy(update={"decision": "deny"})  # its frozen checks were altered
        return verdict.model_copy(update={"by": self.by})

    def cleared(self) -> str:
        """The words beside a proposal, if nothing speaks against them. Otherwise the calls stand alone."""
        self.check(())
        verdict = self.judge().model_copy(update={"policy": self.in_force.version})
        if verdict.decision != "allow" or (self.report.reading and not self.report.reading.sure):
            return ""
        self._evidence.record(verdict)
        return self.report.answer

    def escalate(self, why: str) -> None:
        """The budget has run out, and the team wants a person to see the last draft."""
        entries = self._services.ledger.entries.of_run(self._node.run.id, "verdict")
        given = [Verdict(**entry.body) for entry in entries if entry.handoff == self._handoff.id]
        sent_back = next((verdict.findings for verdict in reversed(given) if verdict.decision == "revise"), ())
        findings = (*self.contract(), *sent_back, Finding(rule="caps", level="pause", message=why))
        self._apply(Verdict(decision="pause" if answers.releasable(findings) else "deny", findings=findings))

    def decided(self, asked: Action) -> None:
        self._asked, by = asked, asked.decided_by or "code"
        if asked.status != "done":
            refusal = Finding(rule="person", level="deny", message=asked.reason)
            return self._apply(Verdict(decision="revise" if asked.again else "deny", findings=(refusal,), by=by))
        if asked.edited:
            self.report = edits.reworded(self._services, self._part, self.report, asked.call.args[edits.ANSWER])
        return self._apply(Verdict(decision="allow", by=by))

    def contract(self) -> list[Finding]:
        report = self.report
        if not report.answer:
            return [Finding(rule="contract", level="deny", message="The reply was empty, or not a valid report.")]
        if self._handoff.checks.output is not None and report.status == "done":
            try:
                data = self._services.loaded.outputs[self._handoff.worker](find_json(report.answer))
            except ValueError as error:
                return [Finding(rule="output", level="deny", message=f"The reply does not fit the schema: {error}")]
            self.report = report.model_copy(update={"data": data})
        return []

    def _code(self) -> list[Finding]:
        report, handoff = self.report, self._handoff
        findings = installed.findings(report, self._evidence.case(self._others)) if self._team.uses("review") else []
        if handoff.worker == SYNTHESIS:
            findings += answers.left_out(report.answer, self._evidence.inputs)
        if self._progress:
            return findings
        if handoff.tools or (handoff.inputs and (handoff.step or handoff.worker == SYNTHESIS)):
            self.report = report.model_copy(update={"claims": grounding.cited(report.answer, self._evidence.sources)})
        return findings + rules.on_answer(self.in_force.rules, self._evidence.about(report))

    def _own(self) -> list[Finding]:
        own = answers.own_checks(self._handoff.checks, self.report) if self._team.uses("review") else ()
        given = self._services.loaded.functions
        found, self.settled = probes.findings(own, self._evidence.about(self.report), self._team.base, given)
        return found

    def _read(self) -> list[Finding]:
        """Has the reader say which effects the draft claims: its worker's, or those of the work that it rests on."""
        services, run, handoff = self._services, self._node.run, self._handoff
        if self._progress or not (self._team.uses("reader") and self._team.uses("review")):
            return []
        own = services.tools(handoff.worker)
        offered = [own[name] for name in handoff.tools if name in own]
        workers = {part.handoff.worker for part in self._evidence.inputs if part.run == run.id}
        offered += [tool for worker in sorted(workers) for tool in services.tools(worker).values()]
        tools = {tool.name: tool.description for tool in offered if tool.effect != "read"}
        actions = services.ledger.actions.of_thread(run.thread) if tools else []
        if not reading.due(tools, now := [action for action in actions if action.run == run.id]):
            return []
        read = reader.draft(services, run, tools, self.report.answer, amiss=bool(receipts.amiss(now)))
        read, found = reading.judge(read, self.report.answer, run.id, actions)
        self.report = self.report.model_copy(update={"reading": read})
        return checks.leveled(found, handoff.checks.terms)

    def _ruling(self) -> list[Finding]:
        if self._team.isolated:
            from signoff.review.isolation import isolated  # only such a team pays for the import

            said = isolated.ruling(self._node, self._handoff, self.report, opinion=self.open, others=self._others)
            self.by, self.signed, self.settled = said.by, said.findings, True
        return []

    def _sources(self) -> list[Finding]:
        """An isolated reviewer has the reviewer model, and has asked it already."""
        if self._team.isolated or not self._team.uses("review") or not checks.judged(self._handoff.checks.terms):
            return []
        channel = reviewer.OwnChannel(self._node, self._handoff, self.report.model)
        judged = grounding.judge(channel, self._team, self._evidence.case(), self.report)
        if judged.ruled:
            self.by, self.report = (
                "reviewer",
                self.report.model_copy(update={"claims": judged.tied(self.report.claims)}),
            )
        return judged.findings

    def _opinion(self) -> list[Finding]:
        if not (opinions.at_checkpoint(self._team, self.report) or reviewer.wanted(self._node, self._handoff)):
            return []
        self.by = "reviewer"
        return reviewer.opinion(self._node, self._handoff, self._evidence.case(), self.report)

    def _apply(self, verdict: Verdict) -> None:
        ledger, run, handoff = self._services.ledger, self._node.run.id, self._handoff
        verdict = verdict.model_copy(update={"policy": self.in_force.version})
        failed = answers.failed(verdict)
        status, reason, told = self._consequence(verdict, failed)
        with ledger.atomic(run):
            if not ledger.runs.running(run) or not ledger.handoffs.move(self._part.progress, status, reason=reason):
                return
            if self.report is not self._part.report:
                ledger.handoffs.amend(run, handoff, self.report)
            self._evidence.record(verdict)
            for message in told:
                ledger.entries.add(run, "message", handoff.worker, message, handoff.id)
            if status == "held":
                ledger.actions.add(self._question(verdict, failed))
            interventions.enforce(ledger, run, handoff.worker, verdict)
        said = ("goes on" if not failed else "redirected") if status == "ready" else status
        self._node.say("review", f"{handoff.worker}: {said}", failed)

    def _consequence(self, verdict: Verdict, failed: str) -> tuple[HandoffStatus, str, list[Message]]:
        report, worker = self.report, self._handoff.worker
        if verdict.decision == "pause":
            return "held", "", []
        if verdict.decision == "revise" or (verdict.decision == "allow" and self._progress):
            note = render("redirect" if self._progress else "revise", findings=answers.faults(verdict))
            draft = Message(role="assistant", text=report.answer or "(nothing)", aside=True)
            free = self._progress or self._asked  # Neither a redirect nor a person's word uses up a try.
            return "ready" if free else "revise", "", [draft, Message(role="user", text=note, aside=True)]
        if verdict.decision == "allow":
            return answers.passed(report), answers.flags(report), [Message(role="assistant", text=report.answer)]
        noted = f" A person withheld it, with the note: {self._asked.note}" if self._asked and self._asked.note else ""
        noted += f" They told the user: {self._asked.told}" if self._asked and self._asked.told else ""
        told = [Message(role="assistant", text=f"(I gave no answer that passed review.{noted})")]
        if verdict.decision == "deny":
            return "rejected", f"Review held back the answer of {worker}. It did not pass: {failed}.", told
        return "stopped", f"{worker} was stopped by {failed}.", told

    def _question(self, verdict: Verdict, failed: str) -> Action:
        lines = [self._evidence.for_a_person(), f"The draft: {self.report.answer}"]
        lines += [f"{finding.rule}: {finding.message}" for finding in verdict.findings]
        tool = "let_worker_go_on" if self._progress else "release_answer"
        asked = approvals.request(self._services, verdict) | {"reason": f"review leaves it to a person ({failed})"}
        return approvals.held_answer(self._node.run.id, self._handoff, tool, {}, lines, asked)


def _broken(error: Exception) -> Finding:
    return Finding(rule="check", level="deny", message=f"A check failed to run: {error!r}")
