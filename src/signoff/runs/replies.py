"""What a requester is given, read from the ledger as it stands now: a run's result, its receipts, and news."""

from copy import deepcopy

from signoff.domain.records import FOR_A_PERSON, Action, Consent, Ending, Result, Run
from signoff.ledger import Ledger
from signoff.policies.lifecycle import labels, outcome, receipts
from signoff.prompts.phrases import Phrases
from signoff.runs.services import Services


def result(ledger: Ledger, run_id: str) -> Result:
    run, actions = ledger.runs.get(run_id), ledger.actions.of_run(run_id)
    ending = run.ending or Ending(status="running", reason="It is still running.")
    waiting = ledger.actions.approvals(run.id) if any(action.status in FOR_A_PERSON for action in actions) else []
    return Result(
        outcome="waiting" if run.status in ("running", "asked") else run.status,
        answer=outcome.paragraphs(ending.answer, *(() if ending.for_a_program else _since(ledger, run, actions))),
        data=deepcopy(ending.data),  # the caller may change it, and the ledger keeps the ending for others
        reason=ending.reason,
        thread=run.thread_name,
        run=run.id,
        costs=ledger.calls.costs(run=run.id),
        sources=list(ending.sources),
        claims=[{"text": claim.text, "sources": list(claim.sources)} for claim in ending.claims],
        actions=receipts.rows(actions, ledger.runs.phrases(run.id)) if actions else [],
        approvals=[{**approval, "evidence": "", "duplicates": []} for approval in waiting],
        notices=[alert for alert in ledger.entries.alerts(run.id) if not labels.outdated(alert, actions)],
    )


def _since(ledger: Ledger, run: Run, actions: list[Action]) -> list[str]:
    if not actions or not run.ending or run.status in ("running", "waiting"):
        return []
    return receipts.since(run.ending, actions, ledger.runs.phrases(run.id))


def news(ledger: Ledger, thread: str, *, but: str = "") -> dict[str, str]:
    """By run, what the requester has yet to hear: endings that came elsewhere, and rollbacks. Each is given once."""
    return {
        run.id: outcome.paragraphs(
            _told(run.ending, ledger.runs.phrases(run.id)) if whole else "",
            *_since(ledger, run, ledger.actions.of_run(run.id)),
        )
        for run, whole in ledger.runs.tell(thread)
        if run.ending and run.id != but
    }


def _told(ending: Ending, say: Phrases) -> str:
    return say("staff_said", text=ending.answer) if ending.staff else ending.answer


def without_staff(ledger: Ledger, ending: Ending) -> str:
    """The answer for a page that shows what staff said in turns of their own."""
    text = ending.answer
    for run in map(ledger.runs.get, ending.opens_with):
        if run.ending and run.ending.staff:
            text = text.replace(f"{_told(run.ending, ledger.runs.phrases(run.id))}\n\n", "", 1)
    return text


def beside(ledger: Ledger, given: Result, *, every: bool = False) -> list[str]:
    """The receipts that a frontend shows with an answer that does not hold them: the unexpected, or `every` one.

    They cover the earlier runs that the answer tells of, and a confirmation that this request let lapse.
    """
    return _beside(ledger, ledger.runs.get(given["run"]), ledger.runs.phrases(given["run"]), given, every=every)


def _beside(ledger: Ledger, run: Run, say: Phrases, given: Result, *, every: bool = False) -> list[str]:
    heard, actions = ledger.entries.latest(run.id, "consent"), ledger.actions.of_run(run.id)
    again = {action.digest for action in actions}
    asked = map(ledger.actions.get, Consent(**heard).actions if heard else ())
    groups = [ledger.actions.of_run(other) for other in (run.ending.opens_with if run.ending else ())]
    groups += [[action for action in asked if action.digest not in again], actions]
    told = [
        line
        for group in filter(None, groups)
        for line in receipts.sentences(group, say, group if every else receipts.unexpected(group))
    ]
    return [line for line in dict.fromkeys(told) if line not in given["answer"].splitlines()]


def for_chat(services: Services, given: Result, *, keyed: bool) -> str:
    ledger, tools = services.ledger, {name for worker in services.team.workers for name in services.tools(worker)}
    run, say = ledger.runs.get(given["run"]), ledger.runs.phrases(given["run"])
    # A program finds them in `actions`.
    told = () if run.ending and run.ending.for_a_program else _beside(ledger, run, say, given)
    return outcome.for_chat(say, given, told, tools, keyed=keyed)
