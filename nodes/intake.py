"""Turns a message into a run that holds its thread, or into consent for the run that asked for it."""

from collections.abc import Sequence
from functools import partial

from langchain_core.messages import AnyMessage, HumanMessage

from signoff.domain.contracts import Picture, digest
from signoff.domain.errors import Busy, SignoffError
from signoff.domain.records import Caller
from signoff.ledger.repeats import Key
from signoff.ledger.runs import thread_key
from signoff.policies.language.text import clean
from signoff.policies.work import pins
from signoff.prompts.phrases import Phrases
from signoff.review import confirmation
from signoff.runs import handover, lifecycle
from signoff.runs.history import Turn
from signoff.runs.services import Services
from signoff.work import sight
from signoff.work.uploads import Upload

LONGEST_REQUEST = 100_000
REFUSAL = "signoff_refusal"
"""In a message's `additional_kwargs`: why the server's guard has passed on only its beginning."""


def request_text(messages: Sequence[AnyMessage]) -> str:
    """What the user has just said. Earlier messages are the client's copy of the chat, and are not believed."""
    if not messages or not isinstance(said := messages[-1], HumanMessage):
        return ""
    if refusal := said.additional_kwargs.get(REFUSAL):
        raise SignoffError(refusal)
    return said.text


def note(pictures: int) -> str:
    """All that the router, the reader, the summarizer and the reviewer get of them."""
    return f"[{'A picture is' if pictures == 1 else 'Pictures are'} attached.]" if pictures else ""


def as_request(typed: str, files: Sequence[Upload], say: Phrases) -> str:
    """Raises SignoffError, in words for the user, if it cannot be taken."""
    pictures = sum(isinstance(file, Picture) for file in files)
    # Routes, rules and consent read the request, so neither a file's text nor its name is part of it.
    others = f"[{'A file is' if len(files) - pictures == 1 else 'Files are'} attached.]" if files[pictures:] else ""
    request = "\n\n".join(filter(None, (typed, others, note(pictures))))
    if not request:
        raise SignoffError(say("empty_message"))
    if len(request) > LONGEST_REQUEST:
        raise SignoffError(say("long_message"))
    return request


def intake(
    services: Services,
    thread: str,
    caller: Caller,
    text: str,
    worker: str = "",
    key: str = "",
    files: Sequence[Upload] = (),
    seen: bool = True,
    past: Sequence[Turn] = (),
    carried: bool = False,
) -> str:
    """Returns the run's id. Raises Repeated for an idempotency key that has been used."""
    typed = clean(text).strip()
    say = services.phrases(caller.context)
    request = as_request(typed, files, say)
    if worker and worker not in (*services.team.workers, *services.team.flows):
        raise SignoffError(f"The team has no worker {worker!r}. Choose one of: {', '.join(services.team.workers)}.")
    whose = [key, str(services.team.path), thread_key("", caller.context)]
    pictures = [file for file in files if isinstance(file, Picture)]
    once = Key(digest(whose), digest([request, worker, *(picture.id for picture in pictures)])) if key else None
    services.ledger.repeats.check(once)
    held = partial(services.ledger.handovers.of, thread_key(thread, caller.context))
    try:
        # A reply with files is more than a yes, and only a new run can hand them to a worker.
        reply, readable = (typed, seen) if carried and typed else (request, seen and not files)
        heard = None if held() else confirmation.hear(services, thread, caller, reply, once, seen=readable)
        run = (heard and heard.run) or lifecycle.start(services, thread, caller, request, worker, once, past).id
    except Busy:
        raise Busy(say("busy")) from None
    if heard and heard.run:
        typed = heard.consent.reply
    elif heard:
        # A message that was regenerated or edited is no reply to the question that it drops.
        taken = heard.consent if seen else heard.consent.model_copy(update={"taken": "unseen"})
        services.ledger.entries.add(run, "consent", "intake", taken)
    for_staff = not (heard and heard.run) and held()  # asked again, now that the run has the thread
    if pictures and not for_staff and (why := sight.blind(services.team)):
        lifecycle.finish(services, services.ledger.runs.get(run), sight.refusal(why, say))
        return run
    for file in files:
        if isinstance(file, Picture):
            services.ledger.pictures.add(services.ledger.runs.get(run), file)
        else:
            services.ledger.entries.add(run, "message", "intake", file)
    for pin in pins.worth_keeping(typed) if typed else ():
        services.ledger.entries.add(run, "pin", "intake", {"text": pin})
    if for_staff:
        handover.keep(services, services.ledger.runs.get(run))
    return run
