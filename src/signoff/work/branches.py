"""Carries out what the policy decides about a step's branches: starts them, stops them, and passes one answer on."""

from collections.abc import Sequence
from functools import cached_property
from typing import assert_never

from signoff.domain.contracts import Finding, Fork, Handoff, Message, Verdict
from signoff.domain.records import AT_WORK, Action, HandoffStatus, Part, Progress
from signoff.policies.language.text import clip
from signoff.policies.review import agreement, answers
from signoff.policies.review.agreement import Candidate, Position
from signoff.policies.routing.plans import SYNTHESIS
from signoff.policies.work import branches
from signoff.policies.work.branches import Choose, GiveUp, Refer, Start
from signoff.review import comparison, edits
from signoff.review.comparison import Comparison
from signoff.review.evidence import Evidence
from signoff.runs import approvals, interventions
from signoff.runs.node import NodeRuntime


def due(handoffs: Sequence[Progress]) -> bool:
    """A step that was stopped may have left branches behind."""
    return any(handoff.broadly in ("forked", "spare", "stopped") for handoff in handoffs)


def hold_back(node: NodeRuntime, handoffs: Sequence[Handoff]) -> None:
    """Of what has just been handed out, only the first branches of a step stay ready."""
    ledger = node.services.ledger
    for step in handoffs:
        if step.fork:
            progress = {one.id: one for one in ledger.handoffs.progress(node.run.id)}
            ledger.handoffs.move(progress[step.id], "forked")
            for place, branch in enumerate(one for one in handoffs if one.branch_of == step.id):
                if place >= step.fork.at_once or branch.worker == SYNTHESIS:
                    ledger.handoffs.move(progress[branch.id], "spare")


def compare(node: NodeRuntime) -> None:
    """Takes each step as far as it can go, and asks the reviewer model where it cannot go on without."""
    if _advance(node):
        with comparison.turn(node.run.id):
            while needed := _advance(node):
                comparison.ask(node, needed[0])


def _advance(node: NodeRuntime) -> list[Comparison]:
    """In one transaction, because branches that end together each come here."""
    ledger = node.services.ledger
    with ledger.atomic(node.run.id):
        parts = ledger.handoffs.parts(node.run.id) if ledger.runs.running(node.run.id) else []
        steps = [_Step(node, step, step.handoff.fork, parts) for step in parts if step.handoff.fork]
        for step in steps:
            step.advance()
    return [step.needs for step in steps if step.needs]


class _Step:
    def __init__(self, node: NodeRuntime, step: Part, fork: Fork, parts: Sequence[Part]) -> None:
        self.node, self.ledger, self.step, self.fork = node, node.services.ledger, step, fork
        self.own = [part for part in parts if part.handoff.branch_of == step.handoff.id]
        self.branches = [part for part in self.own if part.handoff.worker != SYNTHESIS]
        self.synthesis = next((part for part in self.own if part.handoff.worker == SYNTHESIS), None)
        self.needs: Comparison | None = None

    def advance(self) -> None:
        if self.step.progress.broadly in ("stopped", "skipped"):
            self._stop(self.own)
        elif self.step.progress.status != "forked":
            return
        elif (synthesis := self.synthesis) and synthesis.handoff.inputs:
            if synthesis.progress.status not in (*AT_WORK, "held"):
                # If it came to nothing, the chosen answer goes on in its place.
                self._hand_back(synthesis.handoff.id if synthesis.answer else synthesis.handoff.inputs[0])
        elif asked := self._questions():
            self._hear(asked)
        else:
            self._decide()

    def _decide(self) -> None:
        for part in self.branches:
            # A branch's flags must not make the router plan again. The chosen one's become the step's.
            if part.progress.status == "flagged":
                self.ledger.handoffs.move(part.progress, "accepted")
        positions, statuses = self._positions(), [part.progress.status for part in self.branches]
        decision, unread = branches.decide(self.fork, positions, statuses), []
        if positions and not isinstance(decision, Choose) and branches.within_reach(self.fork, self._found, statuses):
            unread = agreement.unread(self._found, self._rulings)
        for pair in unread:
            role = agreement.role(self.node.services.team, *pair)
            if role and agreement.key(*pair) not in self._rulings and all(map(agreement.readable, pair)):
                self.needs = Comparison(self.step.handoff, pair, role)
                return
        match decision:
            case Choose():
                self._choose(decision.position, decision.why, positions)
            case Start():
                for part in [one for one in self.branches if one.progress.status == "spare"][: decision.more]:
                    self.ledger.handoffs.move(part.progress, "ready")
            case Refer():
                lack = " (no reviewer model could say whether their answers mean the same)" if unread else ""
                self._refer(decision.why + lack, positions)
            case GiveUp():
                self._give_up()
            case _:
                assert_never(decision)

    def _positions(self) -> list[Position]:
        return agreement.positions(self._found, self._rulings)

    @cached_property
    def _rulings(self) -> agreement.Rulings:
        return comparison.rulings(self.node, self.step.handoff)

    @cached_property
    def _found(self) -> list[Candidate]:
        run, transcript = self.node.run, self.ledger.entries.transcript
        return [
            agreement.candidate(one.id, one.worker, part.report, transcript(run.thread, one.worker, one.id))
            for part in sorted(self.branches, key=lambda part: part.entry or 0)
            if part.progress.broadly == "accepted" and part.report
            for one in [part.handoff]
        ]

    def _choose(self, position: Position, why: str, positions: Sequence[Position]) -> None:
        handoffs, chosen = self.ledger.handoffs, position.lead.handoff
        self._record(position.lead.worker, why, positions, self._stop(self.branches))
        if self.synthesis:
            handoffs.feed(self.synthesis.progress, [one.handoff for one in position.backers])
            if self.synthesis.progress.status == "spare":
                handoffs.move(self.synthesis.progress, "ready")
                return
        if self.fork.adopts:
            handoffs.feed(self.step.progress, [chosen])
            self._adopt(handoffs.part(chosen))
        else:
            self._hand_back(chosen)

    def _hand_back(self, finding: str) -> None:
        """The step's own worker goes on, with its effect tools and under the usual review."""
        self.ledger.handoffs.feed(self.step.progress, [finding])
        self.ledger.handoffs.move(self.step.progress, "ready")

    def _adopt(self, branch: Part) -> None:
        run, step, ledger = self.node.run.id, self.step.handoff, self.ledger
        if branch.report:
            ledger.handoffs.move(self.step.progress, answers.passed(branch.report), reason=answers.flags(branch.report))
            ledger.handoffs.amend(run, step, branch.report)
            # On a later turn the worker has to know what was said in its name.
            for told in (Message(role="user", text=step.goal), Message(role="assistant", text=branch.answer)):
                ledger.entries.add(run, "message", step.worker, told, step.id)

    def _give_up(self) -> None:
        self._stop(self.own)
        if asker := next((part for part in self.branches if part.progress.status == "asked"), None):
            self._record(asker.handoff.worker, "no branch has an answer, and this one asks the user", ())
            return self._adopt(asker)
        first = min(self.branches, key=lambda part: part.progress.status == "declined").progress
        return self._end(first.broadly, f"No branch of {self.step.handoff.worker} gave an answer. {first.reason}", ())

    def _end(self, status: HandoffStatus, reason: str, positions: Sequence[Position]) -> None:
        self._record("", reason, positions)
        self.ledger.handoffs.move(self.step.progress, status, reason=reason)

    def _refer(self, why: str, positions: Sequence[Position]) -> None:
        """One approval for each different answer, since a person can only say yes or no to one."""
        step, run = self.step.handoff, self.node.run
        self._record("", f"{why}, so a person chooses", positions)
        verdict = Verdict(decision="pause", findings=(Finding(rule="branches", level="pause", message=why),))
        asked, evidence = approvals.request(self.node.services, verdict), Evidence(self.node.services, run, step)
        for position in positions:
            lines = [evidence.for_a_person(), f"The draft: {position.lead.report.answer}"]
            lines += [f"Given by {position}", *map(str, position.backers)]
            for other in (one for one in positions if one is not position):
                lines += [f"Alternative: {clip(other.lead.report.answer, 300)}", f"Given by {other}"]
                lines += map(str, other.backers)
            branch = {"branch": position.lead.worker}
            self.ledger.actions.add(approvals.held_answer(run.id, step, "release_answer", branch, lines, asked))

    def _questions(self) -> list[Action]:
        return [one for one in self.ledger.actions.of_run(self.step.run) if one.handoff == self.step.handoff.id]

    def _hear(self, asked: Sequence[Action]) -> None:
        if approved := next((one for one in asked if one.status == "done"), None):
            positions = self._positions()
            # Not by its place among the positions, which a release that compared otherwise may have shown.
            [lead] = [one for one in self._found if one.worker == approved.call.args["branch"]]
            chosen = next((one for one in positions if one.lead is lead), Position((lead,), 1))
            if approved.edited:
                self._reword(approved)
            self._choose(chosen, f"{approved.decided_by} chose it", positions)
        elif all(one.status == "denied" for one in asked):
            self._stop(self.own)
            reason = f"No answer of the branches of {self.step.handoff.worker} was approved: {asked[-1].reason}"
            self._end("rejected", reason, self._positions())

    def _reword(self, approved: Action) -> None:
        """No synthesis puts the staff's words into others."""
        part, text = edits.held(self.ledger, approved), approved.call.args[edits.ANSWER]
        if part.report:
            report = edits.reworded(self.node.services, part, part.report, text)
            self.ledger.handoffs.amend(part.run, part.handoff, report)
        self._stop([self.synthesis] if self.synthesis else [])
        self.synthesis = None

    def _stop(self, parts: Sequence[Part]) -> list[str]:
        """The ledger refuses the next model or tool call of a handoff that no longer stands at `working`."""
        reason, stopped = "It is no longer needed.", []
        for part in parts:
            if part.progress.status in (*AT_WORK, "held", "spare"):
                begun = part.progress.status not in ("ready", "spare") or part.report is not None
                self.ledger.handoffs.move(part.progress, "dropped" if begun else "skipped", reason=reason)
                stopped.append(part.handoff.worker + ("" if begun else " (never started)"))
        ids = {self.step.handoff.id, *(part.handoff.id for part in parts)}
        for action in self.ledger.actions.of_run(self.step.run):
            if action.handoff in ids:
                interventions.withdraw(self.ledger, action, reason, undo=False)
        return stopped

    def _record(self, chosen: str, why: str, positions: Sequence[Position], stopped: Sequence[str] = ()) -> None:
        step = self.step.handoff
        body = {
            "worker": step.worker,
            "chosen": chosen,
            "why": why,
            "answers": [str(position) for position in positions],
            "means": list(dict.fromkeys(str(one) for position in positions for one in position.backers)),
            "stopped": list(stopped),
        }
        self.ledger.entries.add(self.step.run, "choice", "router", body, step.id)
        self.node.say("router", f"{step.worker}: " + (f"chose {chosen}" if chosen else "no branch chosen"))
