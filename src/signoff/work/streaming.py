"""Shows a worker's text as it is written, where the team has put its review after release."""

from typing import Any
from weakref import WeakKeyDictionary

from langchain_core.messages import AIMessageChunk
from langgraph.config import get_config
from langgraph.graph.message import push_message
from langgraph.types import StreamWriter

from signoff.domain.contracts import Handoff
from signoff.models.backends.replies import OnText
from signoff.policies.language.shown import Shown
from signoff.policies.language.text import clean
from signoff.policies.review import answers
from signoff.review import late
from signoff.runs.node import NodeRuntime

# What a client has seen belongs to its stream and not to the run, which may be resumed in another. A writer lives as
# long as its stream.
_streams = WeakKeyDictionary[StreamWriter, dict[str, Shown]]()


def listener(node: NodeRuntime, handoff: Handoff) -> OnText | None:
    """None unless this handoff's text would be the whole answer: two workers' tokens would run into each other."""
    if answers.mode(node.services.team, handoff) == "sync" or not handoff.final or handoff.checks.output:
        return None
    parts = node.services.ledger.handoffs.parts(node.run.id)
    if sum(part.handoff.final and part.progress.status not in ("declined", "skipped") for part in parts) > 1:
        return None
    if late.unattended(node):
        return None
    opening = ""

    def show(piece: str) -> None:
        nonlocal opening
        if not piece:  # the attempt failed, and another may follow
            opening = ""
        if first := not opening:
            piece = piece.lstrip()
            opening = piece[:1]
        # A model without native tools calls them in JSON, and some think aloud in tags.
        if (piece := clean(piece)) and opening not in ("{", "<", "`"):
            node.show(handoff.worker, piece, first=first)
            shown = _streams.setdefault(node.writer, {}).setdefault(node.run.id, Shown(node.phrases))
            _push(node, shown.add(piece, first))

    return show


def close(node: NodeRuntime, reply: str, **about: Any) -> None:
    """LangGraph leaves a message out of the `messages` stream once it has had a piece of it, so the rest is pushed."""
    if shown := _streams.get(node.writer, {}).pop(node.run.id, None):
        _push(node, shown.rest(reply), response_metadata=about, chunk_position="last")


def _push(node: NodeRuntime, text: str, **more: Any) -> None:
    # LangGraph's newer event protocol drops chunks, and would then leave out the whole reply as one that it has seen.
    if not get_config().get("configurable", {}).get("__pregel_stream_messages_v2"):
        push_message(AIMessageChunk(content=text, id=f"signoff-{node.run.id}", **more), state_key=None)
