"""Files and pictures in a message: evidence, and never the user's own word. A worker gets a file as a tool's result."""

import base64
import mimetypes
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from urllib.parse import unquote_to_bytes

from langchain_core.messages import AnyMessage, HumanMessage

from signoff.domain.contracts import Json, Message, Picture, Source, ToolCall, new_id
from signoff.domain.errors import SignoffError
from signoff.policies.work.transcript import READ_UPLOAD
from signoff.prompts.phrases import Phrases
from signoff.review.evidence import RECENT
from signoff.runs.node import NodeRuntime
from signoff.tools.documents import read_pdf, read_text
from signoff.tools.documents.sections import Note, Unreadable, clean
from signoff.work import pictures

MOST_FILES = 5
MOST_MEGABYTES = 2
"""In base64 it has to fit in a request."""
MOST_CHARS = 100_000
Upload = Message | Picture
Attachment = str | Path | bytes
"""A file's path, or its content."""


class _TooLarge(Unreadable):
    """A part of it could be read."""


def blocks_of(messages: Sequence[AnyMessage]) -> list[Json]:
    """All but the text of the message that the user has just sent."""
    content = messages[-1].content if messages and isinstance(messages[-1], HumanMessage) else ""
    return [block for block in content if isinstance(block, dict) and block.get("type") != "text"]


def as_block(given: Attachment) -> Json:
    """For a caller in this process. No client's message can name a path."""
    if isinstance(given, bytes):
        return {"type": "file", "base64": base64.b64encode(given).decode()}
    if str(given).lower().startswith(("http://", "https://", "data:")):
        return {"type": "image_url", "image_url": {"url": str(given)}}
    try:
        with Path(given).expanduser().open("rb") as file:
            content = file.read((pictures.MOST_MEGABYTES + 1) * 2**20)  # enough to be refused
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise SignoffError(f"Cannot attach {str(given)[:200]}: {cause}. Give the path of a file.") from None
    return as_block(content) | {"filename": Path(given).name}


def attached(blocks: Sequence[Json], say: Phrases) -> list[Upload]:
    """Raises Unreadable, in words for the user."""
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
    if isinstance(text := block.get("text"), str):
        return text
    link = block.get("url") or block.get("image_url")
    inline = link if isinstance(link, str) and link.startswith("data:") else None
    given = (block[key] for key in ("base64", "data", "file_data") if block.get(key) is not None)
    return next(given, inline)


def _flat(block: Json) -> Json:
    """Agent Chat UI, LangChain, OpenAI and Anthropic each have their own names for a file's fields."""
    for key in ("file", "image_url", "source", "metadata", "extras"):
        block = block[key] | block if isinstance(block.get(key), dict) else block
    return block


def _upload(block: Json, say: Phrases) -> Upload:
    block = _flat(block)
    given = clean(str(block.get("filename") or block.get("name") or "")).replace("`", "'")
    name = " ".join(PurePosixPath(given).name.split())[-100:] or "attachment"
    kind = str(block.get("mimeType") or block.get("mime_type") or mimetypes.guess_type(name)[0] or "")
    picture = block.get("type") in ("image", "image_url") or kind.startswith("image/")
    if picture and payload(block) is None:
        raise Unreadable(say("linked_picture"))
    try:
        content = _content(block, name, kind)
        if picture or pictures.looks_like_one(content):
            return pictures.read(content)
        sources, notes = _read(name, kind, content)
    except pictures.Undecodable as error:
        raise Unreadable(say("unreadable_picture", name=f"`{name}`")) from error
    except pictures.Oversized as error:
        raise Unreadable(say("large_picture", name=f"`{name}`")) from error
    except Unreadable as error:
        large = "large_picture" if picture else "large_file"
        why = large if isinstance(error, _TooLarge) else "unreadable_file"
        raise Unreadable(say(why, name=f"`{name}`")) from error
    text = "\n\n".join([*(source.text for source in sources), *(f"[Not read: {note}]" for note in notes)])
    call = ToolCall(tool=READ_UPLOAD, args={"name": name})
    return Message(role="tool", answers=call, ran=True, text=text, sources=tuple(sources))


def _content(block: Json, name: str, kind: str) -> bytes:
    if block.get("type") not in ("file", "text-plain", "image", "image_url") or kind.startswith(("audio/", "video/")):
        raise Unreadable("it is no text, PDF or picture")
    if isinstance(text := block.get("text"), str):
        return text.encode(errors="replace")
    if not isinstance(data := payload(block), str):
        raise Unreadable("it is empty, or only a link")
    if len(data) * 3 // 4 > pictures.MOST_MEGABYTES * 2**20:
        raise _TooLarge(f"it is over {pictures.MOST_MEGABYTES} MB")
    try:
        if data.startswith("data:") and "base64," not in data[:200]:  # as an SVG often is
            return unquote_to_bytes(data.partition(",")[2])
        return base64.b64decode("".join(data.rpartition("base64,")[2].split()), validate=True)
    except ValueError:
        raise SignoffError(f"The content of `{name}` is not base64.") from None  # only the client can mend that


def _read(name: str, kind: str, content: bytes) -> tuple[list[Source], list[str]]:
    if len(content) > MOST_MEGABYTES * 2**20:
        raise _TooLarge(f"it is over {MOST_MEGABYTES} MB")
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
                yield Source(ref=f", {found.place}" if found.place else "", text=clean(found.body))
    except Exception as error:  # The PDF parser fails in many ways.
        raise Unreadable(str(error)) from error
