"""A run as its requester reads it in the chat. A user's key gets no cost, no reason and no name of a tool."""

from collections.abc import Sequence
from functools import cached_property

from signoff.domain.contracts import Json
from signoff.domain.records import Action, Ending, Run, total
from signoff.nodes.intake import note
from signoff.policies.language import describing
from signoff.policies.lifecycle import outcome, receipts
from signoff.policies.review import consent
from signoff.prompts.phrases import Phrases
from signoff.runs import replies, withdrawal
from signoff.server.console import markdown
from signoff.server.console.endpoints import ConsoleRequest

RECENT_RESULTS = 200


def typed(run: Run, pictures: int) -> str:
    return run.request.removesuffix(note(pictures)).strip()


def may_repeat(run: Run, actions: Sequence[Action]) -> bool:
    """Sending it again must not do anything a second time."""
    return run.status == "failed" and not receipts.may_stand(actions)


class Turns:
    def __init__(self, console: ConsoleRequest, thread: str) -> None:
        self._console, self._thread = console, thread
        self._services, self._ledger = console.runner.services, console.ledger
        self._customer = console.visitor.role == "user"

    def of(self, run: Run) -> Json:
        ledger = self._ledger
        say, actions, pictures = (
            ledger.runs.phrases(run.id),
            ledger.actions.of_run(run.id),
            ledger.pictures.of_run(run.id),
        )
        ending = run.ending if run.status != "running" else None
        asked = consent.asked(actions) if run.status == "waiting" else []
        answer = self._prose(ending, say, actions, asks=bool(asked)) if ending else ""
        told = [
            (action, receipts.sentences(actions, say, [self._worded(action, say)])[0])
            for action in receipts.effects(actions)
            if action not in asked
        ]
        turn = {
            "run": run.id,
            "at": run.started,
            "request": typed(run, len(pictures)),
            "pictures": [picture.model_dump() for picture in pictures],
            "status": run.status,
            "answer": answer,
            "staff": bool(ending and ending.staff),
            "blocks": markdown.verbatim(answer)
            if ending and ending.data is not None and ending.for_a_program
            else markdown.blocks(answer),
            "receipts": [
                {"status": receipts.STATUS[action.status], "text": text, "line": markdown.code_spans(text)}
                for action, text in told
            ],
            "confirm": [markdown.code_spans(describing.whole(action, say)) for action in asked],
            "withdraw": withdrawal.possible(run, actions) and not asked,
            "again": may_repeat(run, actions),
        } | self._sources(ending, say)
        return turn if self._customer else turn | self._for_staff(run, ending)

    def _for_staff(self, run: Run, ending: Ending | None) -> Json:
        cost = total(self._ledger.calls.costs(run=run.id))
        # The reason may name an endpoint or a limit. Only where there are no keys is the requester the operator too.
        explain = run.status in ("failed", "stopped") and not self._console.caller.keyed
        return {
            "usd": cost["usd"],
            "estimated": cost["estimated"],
            "reason": ending.reason if ending and explain else "",
        }

    def _worded(self, action: Action, say: Phrases) -> Action:
        """Without a `describe`, its words are the tool's name. They stay only if the requester was asked in them."""
        if not self._customer or action.level == "confirm" or action.approver_next:
            return action
        known = action.worker in self._services.team.workers
        tool = self._services.tools(action.worker).get(action.call.tool) if known else None
        if not tool:
            return action.model_copy(update={"text": say("your_request")})
        if describing.of(action, say).text != describing.plain(action.call, say, tool.bind).text:
            return action
        return action.model_copy(update={"text": describing.nameless(action.call, say, tool.bind)})

    def _prose(self, ending: Ending, say: Phrases, actions: Sequence[Action], *, asks: bool) -> str:
        """The answer without what the page draws apart: its own receipts, and the confirmation."""
        if ending.staff:
            return ending.answer
        # The page says who has the conversation once, and not after every message.
        swaps = {say("staff_will_read"): ""} if ending.for_staff else {}
        for run in ending.opens_with:
            then = self._ledger.runs.phrases(run)
            for action in receipts.effects(self._ledger.actions.of_run(run)):
                worded = self._worded(action, then)
                swaps |= dict(zip(receipts.possible(action, then), receipts.possible(worded, then), strict=True))
        swaps |= {text: "" for action in receipts.effects(actions) for text in receipts.possible(action, say)}
        texts = [swaps.get(text, text) for text in replies.without_staff(self._ledger, ending).split("\n\n")]
        if asks and texts[-1].startswith(f"{say('confirm')}\n"):
            texts.pop()
        unsaid = {"waiting": "" if asks else say("needs_approval"), "failed": say("went_wrong")}
        return outcome.paragraphs(*texts) or unsaid.get(
            ending.status, "" if actions or ending.answer else say("went_wrong")
        )

    def _sources(self, ending: Ending | None, say: Phrases) -> Json:
        cited = [ref for ref in (ending.sources if ending else ()) if ref.split("(")[0] not in self._tools]
        claims = [
            {"line": markdown.line(claim.text), "sources": named}
            for claim in (ending.claims if ending else ())
            if (named := [ref for ref in claim.sources if ref in cited])
        ]
        return {"sources": say("sources", sources=", ".join(cited)) if cited else "", "claims": claims}

    @cached_property
    def _tools(self) -> set[str]:
        """Also those that the team has lost since, and those that an agent runs by itself."""
        used = self._ledger.entries.tool_results(self._thread, RECENT_RESULTS)
        listed = {name for worker in self._services.team.workers for name in self._services.tools(worker)}
        return listed | {message.answers.tool for _, message in used if message.answers}
