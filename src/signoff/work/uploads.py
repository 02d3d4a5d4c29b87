"""Files in a chat message. A worker gets them as tool results: evidence, and never the user's own word."""

import base64
import mimetypes
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from langchain_core.messages import AnyMessage, HumanMessage

from signoff.domain.contracts import Json, Message, Source, ToolCall, new_id
from signoff.domain.errors import SignoffError
from signoff.policies.work.transcript import READ_UPLOAD
from signoff.prompts.phrases import Phrases
from signoff.review.evidence import RECENT
from signoff.runs.node import NodeRuntime
from signoff.tools.documents import read_pdf, read_text
from signoff.tools.documents.sections import Note, Unreadable, clean

MOST_FILES = 5
MOST_MEGABYTES = 2
"""In base64 it has to fit in a request."""
MOST_CHARS = 100_000


class _TooLarge(Unreadable):
    """A part of it could be read."""


def attached(messages: Sequence[AnyMessage], say: Phrases) -> list[Message]:
    """The files of the message that the user has just sent. Raises Unreadable, in words for that user."""
    content = messages[-1].content if messages and isinstance(messages[-1], HumanMessage) else ""
    blocks = [block for block in content if isinstance(block, dict) and block.get("type") != "text"]
    if len(blocks) > MOST_FILES:
        raise Unreadable(say("many_files", most=MOST_FILES))
    return [_upload(block, say) for block in blocks]


def hand_over(node: NodeRuntime, worker: str, handoff: str) -> None:
    """Opens a new handoff's transcript with this request's files, and earlier ones that the worker has not seen."""
    ledger, run = node.services.ledger, node.run
    files = ledger.entries.of_thread(run.thread, "message", "intake", most=MOST_FILES)
    if not files or (part := ledger.handoffs.part(handoff)).run != run.id or part.handoff.worker != worker:
        return
    seen = {told.text for whose, told in ledger.entries.tool_results(run.thread, RECENT) if whose == worker}
    results = [Message(**file.body) for file in files if file.run == run.id or file.body["text"] not in seen]
    calls = tuple(told.answers.model_copy(update={"id": new_id(9)}) for told in results if told.answers)
    opening = [Message(role="user", text=part.handoff.goal), Message(role="assistant", calls=calls)]
    opening += [told.model_copy(update={"answers": call}) for told, call in zip(results, calls, strict=True)]
    with ledger.atomic(run.id):
        if results and not ledger.entries.transcript(run.thread, worker, handoff):
            for message in opening:
                ledger.entries.add(run.id, "message", worker, message, handoff)


def payload(block: Json) -> object:
    """The file itself, as text or in base64."""
    block = _flat(block)
    text = block.get("text")
    return text if isinstance(text, str) else block.get("base64") or block.get("data") or block.get("file_data")


def _flat(block: Json) -> Json:
    """Agent Chat UI, LangChain and OpenAI each have their own names for a file's fields."""
    for key in ("file", "metadata", "extras"):
        block = block[key] | block if isinstance(block.get(key), dict) else block
    return block


def _upload(block: Json, say: Phrases) -> Message:
    block = _flat(block)
    given = clean(str(block.get("filename") or block.get("name") or "")).replace("`", "'")
    name = " ".join(PurePosixPath(given).name.split())[-100:] or "attachment"
    try:
        sources, notes = _read(name, *_content(block, name))
    except Unreadable as error:
        why = "large_file" if isinstance(error, _TooLarge) else "unreadable_file"
        raise Unreadable(say(why, name=f"`{name}`")) from error
    text = "\n\n".join([*(source.text for source in sources), *(f"[Not read: {note}]" for note in notes)])
    call = ToolCall(tool=READ_UPLOAD, args={"name": name})
    return Message(role="tool", answers=call, ran=True, text=text, sources=tuple(sources))


def _content(block: Json, name: str) -> tuple[str, bytes]:
    kind = str(block.get("mimeType") or block.get("mime_type") or mimetypes.guess_type(name)[0] or "")
    if block.get("type") not in ("file", "text-plain") or kind.startswith(("image/", "audio/", "video/")):
        raise Unreadable("it is neither text nor a PDF")
    if isinstance(block.get("text"), str):
        return "text/plain", block["text"].encode(errors="replace")
    if not isinstance(data := payload(block), str):
        raise Unreadable("it is empty, or only a link")
    if len(data) * 3 // 4 > MOST_MEGABYTES * 2**20:
        raise _TooLarge(f"it is over {MOST_MEGABYTES} MB")
    try:
        return kind, base64.b64decode("".join(data.rpartition("base64,")[2].split()), validate=True)
    except ValueError:
        raise SignoffError(f"The content of `{name}` is not base64.") from None  # only the client can mend that


def _read(name: str, kind: str, content: bytes) -> tuple[list[Source], list[str]]:
    sources, notes, size = [], [], 0
    for found in _passages(kind, content):
        if isinstance(found, Note):
            notes += [found.text] * found.lost
        elif found.text.strip():
            if (size := size + len(found.text)) > MOST_CHARS:
                raise _TooLarge(f"it has over {MOST_CHARS:,} characters")
            sources.append(found.model_copy(update={"ref": name + found.ref}))
    if not sources:
        raise Unreadable("; ".join(notes) or "it has no text")
    return sources, notes


def _passages(kind: str, content: bytes) -> Iterator[Source | Note]:
    pdf = kind == "application/pdf" or content.startswith(b"%PDF-")
    try:
        for found in read_pdf.read(content) if pdf else read_text.text(content):
            if isinstance(found, Note):
                yield found
            else:
                yield Source(ref=f", page {found.page}" if found.page else "", text=clean(found.body))
    except Exception as error:  # The PDF parser fails in many ways.
        raise Unreadable(str(error)) from error
