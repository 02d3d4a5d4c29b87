"""A frontend's own errands, such as a chat's title: one call to the cheap model, which has no tool and no team data."""

import re
from collections.abc import Sequence

from signoff.domain.contracts import Message, digest, new_id
from signoff.domain.errors import Halted, ModelError
from signoff.domain.records import Ending
from signoff.graphs.boundary import Order
from signoff.ledger.repeats import Key, Repeated
from signoff.ledger.runs import thread_key
from signoff.models.dialects import Prompt
from signoff.models.gateway import Speaker
from signoff.policies.language.text import clip
from signoff.prompts import render
from signoff.runs import lifecycle, replies
from signoff.runs.services import Services
from signoff.server.openai.chat_turn import about
from signoff.server.openai.chat_wire import Reply, Said, usage
from signoff.server.refusals import Refused

AGENT = "chat-task"
TASK_TOKENS = 2000
# Open WebUI also puts "### Task:" before a real question that has files attached, so the heading is not enough.
_TASK = re.compile(
    r"### Task:\s*+"  # Giving white space back would take time in the square of its length.
    r"(?:[^\n]{0,200}\b(?:title|tags|follow-up|autocompletion)\b|.*<chat_history>)"
    r"|Analyze this conversation and provide:.{0,300}\btitle\b"
    r"|Provide a concise, 5-word-or-less title",
    re.DOTALL | re.IGNORECASE,
)


def is_task(chat: Sequence[Said]) -> bool:
    text = chat[-1][1]
    return len(chat) == 1 and "respond to the user query" not in text[:60].lower() and bool(_TASK.match(text))


def answer(services: Services, order: Order, task: str) -> Reply:
    """It is a run of its own, so that it is limited, priced and audited, and never holds up its chat's thread."""
    ledger, task = services.ledger, clip(task, TASK_TOKENS)
    whose = [AGENT, order.key, str(services.team.path), thread_key("", order.caller.context)]
    key = Key(digest(whose), digest(task)) if order.key else None
    try:
        run = lifecycle.start(services, f"task-{new_id(16)}", order.caller, task, key=key)
    except Repeated as first:
        result = lifecycle.await_result(services, first.run)
    else:
        order.run = run.id
        prompt = Prompt([Message(role="system", text=render("chat_task")), Message(role="user", text=task)])
        try:
            with ledger.holding(run.id):
                text = services.gateway.call(Speaker(run, AGENT), "cheap", prompt).text
            ending = Ending(status="done", reason="A frontend's task, answered by the cheap model.", answer=text)
        except (ModelError, Halted) as error:
            ending = Ending(status="failed", reason=str(error))
        lifecycle.release(ledger, run, ending)
        result = replies.result(ledger, run.id)
    if result["outcome"] != "done":
        raise Refused(502, "The model gave no answer." if order.caller.keyed else result["reason"])
    return Reply(result["answer"], usage(result["costs"] if order.run else []), about(result))
