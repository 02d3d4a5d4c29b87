"""Keeps what is too large or unreadable from the LangGraph server, which would copy it into every later checkpoint."""

import json

from langchain_core.messages import HumanMessage

from signoff.domain.contracts import Json, Picture
from signoff.domain.errors import SignoffError
from signoff.nodes.intake import LONGEST_REQUEST, REFUSAL, as_request
from signoff.policies.language.text import clean
from signoff.prompts.phrases import Phrases
from signoff.server.refusals import Refused
from signoff.work import uploads

MOST_BESIDE = 32_000
"""Characters of JSON beside a message's text and files: metadata, ids, and the other fields of its blocks."""
MOST_RESUME = 200_000
"""An edit holds all of a call's arguments."""
EXCERPT = 200


def lightened(request: Json, say: Phrases) -> Json:
    """Takes a request as the allow-list has rewritten it. Raises Refused."""
    fields = request.get("params", request)
    said = fields.get("input") or fields.get("values")
    message = said["messages"][0] if said else {}
    content = message.pop("content", "")
    resume = sum(_size(fields[name]) for name in ("command", "response", "responses") if name in fields)
    if resume > MOST_RESUME:
        raise Refused(413, say("long_message"))
    if _size(request) - resume > MOST_BESIDE:
        raise Refused(413, f"Metadata, ids and settings may take {MOST_BESIDE:,} characters of JSON. Send less.")
    if said:
        message |= _content(content, say)
    return request


def _content(content: str | list[str | Json], say: Phrases) -> Json:
    """Of a refused message the graph gets the beginning and the reason, because a chat shows no HTTP error."""
    whole = HumanMessage(content)
    text = str(whole.text)
    try:
        if len(text) > LONGEST_REQUEST + MOST_BESIDE:  # mostly blanks, if the request in it is short enough
            raise SignoffError(say("long_message"))
        read = uploads.attached(files := uploads.blocks_of([whole]), say)
        as_request(clean(text).strip(), read, say)
        if _size(content) - _size(text) - sum(_size(uploads.payload(file)) for file in files) > MOST_BESIDE:
            raise SignoffError(say("long_message"))
    except SignoffError as refusal:
        excerpt = clean(text[:EXCERPT]) + ("\N{HORIZONTAL ELLIPSIS}" if len(text) > EXCERPT or not text else "")
        return {"content": excerpt, "additional_kwargs": {REFUSAL: str(refusal)}}
    # The server saves a run's input as it is, so it gets a picture only scaled down and without its metadata.
    plain = {id(block): one.part for block, one in zip(files, read, strict=True) if isinstance(one, Picture)}
    return {"content": [plain.get(id(block), block) for block in whole.content] if plain else content}


def _size(value: object) -> int:
    return len(json.dumps(value, ensure_ascii=False))
