"""Turns a message into a run that holds its thread, or into consent for the run that asked for it."""

from collections.abc import Sequence

from langchain_core.messages import AnyMessage, HumanMessage

from signoff import lifecycle
from signoff.contracts import Message, digest
from signoff.errors import SignoffError
from signoff.ledger.repeats import Key
from signoff.ledger.runs import thread_key
from signoff.nodes import confirmation
from signoff.policies import pins
from signoff.policies.text import clean
from signoff.records import Caller
from signoff.services import Services

LONGEST_REQUEST = 100_000


def request_text(messages: Sequence[AnyMessage]) -> str:
    """What the user has just said. Earlier messages are the client's copy of the chat, and are not believed."""
    return messages[-1].text if messages and isinstance(messages[-1], HumanMessage) else ""


def intake(
    services: Services,
    thread: str,
    caller: Caller,
    text: str,
    worker: str = "",
    key: str = "",
    files: Sequence[Message] = (),
    seen: bool = True,
) -> str:
    """Returns the run's id. Raises Repeated for an idempotency key that has been used."""
    request = typed = clean(text).strip()
    if files:
        # Routes, rules and consent read the request, so neither a file's text nor its name is part of it.
        request = f"{typed}\n\n[{'A file is' if len(files) == 1 else 'Files are'} attached.]".strip()
    if not request:
        raise SignoffError("The request is empty. Say what you want the team to do.")
    if len(request) > LONGEST_REQUEST:
        raise SignoffError(
            f"The request has {len(request):,} characters and the limit is {LONGEST_REQUEST:,}. "
            "Give long texts to a worker as `documents`."
        )
    if worker and worker not in (*services.team.workers, *services.team.flows):
        raise SignoffError(f"The team has no worker {worker!r}. Choose one of: {', '.join(services.team.workers)}.")
    once = (
        Key(digest([key, str(services.team.path), thread_key("", caller.context)]), digest([request, worker]))
        if key
        else None
    )
    services.ledger.repeats.check(once)
    # A reply with files is more than a yes, and only a new run can hand them to a worker.
    heard = confirmation.hear(services, thread, caller, request, once, seen=seen and not files)
    if heard and heard.run:
        run, typed = heard.run, heard.consent.reply
    else:
        run = lifecycle.start(services, thread, caller, request, worker, once).id
        if heard:
            services.ledger.entries.add(run, "consent", "intake", heard.consent)
    for file in files:
        services.ledger.entries.add(run, "message", "intake", file)
    for pin in pins.worth_keeping(typed) if typed else ():
        services.ledger.entries.add(run, "pin", "intake", {"text": pin})
    return run
