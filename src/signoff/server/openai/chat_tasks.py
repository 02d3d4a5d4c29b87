"""A frontend's own errands, such as a chat's title: one call to the cheap model, which has no tool and no team data."""

import re
from collections.abc import Mapping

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
from signoff.server.openai import chat_files
from signoff.server.openai.chat_turn import about
from signoff.server.openai.chat_wire import Asked, Reply, usage
from signoff.server.refusals import Refused

AGENT = "chat-task"
TASK_TOKENS = 2000
TASK_HEADER = "x-signoff-task"
EMOJI_TOKENS = 4
_WORDING = re.compile(
    r"### Task:\s*+"  # Giving white space back would take time in the square of its length.
    r"(?:[^\n]{0,200}\b(?:title|tags|follow-up|autocompletion|compacted)\b|.*<chat_history>)"
    r"|Analyze this conversation and provide:.{0,300}\btitle\b"
    r"|Provide a concise, 5-word-or-less title"
    r"|Your task is to reflect the speaker's likely facial expression"
    r"|You have been provided with a set of responses from various models",
    re.DOTALL | re.IGNORECASE,
)
_TRANSCRIPT = re.compile(r"</chat_history>|^ASSISTANT: ", re.MULTILINE)
"""What the placeholder for a chat's messages leaves in a template, whatever its words."""


def is_task(asked: Asked, headers: Mapping[str, str]) -> bool:
    """By the frontend's own word if it gives one, else by the request's shape, else by a stock prompt's wording."""
    if asked.pictures:
        return False
    if (named := headers.get(TASK_HEADER)) is not None and "{{" not in named:
        return bool(named)
    system, text = asked.prompt
    # Open WebUI also puts "### Task:" before a real question that has files, and a file may say anything.
    if len(asked.chat) > 1 or "respond to the user query" in text[:60].lower():
        return False
    opening = chat_files.before_files(text)
    if _WORDING.match(opening):
        return True
    if asked.stream:
        return False
    open_webui = any(name.startswith("x-openwebui-") for name in headers)
    if system and text.startswith(("Query: ", "History:\n")):  # which of its tools to call
        return open_webui or '"tool_calls"' in system
    shaped = asked.max_tokens == EMOJI_TOKENS or bool(_TRANSCRIPT.search(opening))
    return (open_webui and shaped) or system.startswith("You are Open WebUI's private memory reviewer")


def answer(services: Services, order: Order, system: str, asked: str) -> Reply:
    """It is a run of its own, so that it is limited, priced and audited, and never holds up its chat's thread."""
    ledger, task = services.ledger, "\n\n".join(clip(text, TASK_TOKENS) for text in (system, asked) if text)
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
