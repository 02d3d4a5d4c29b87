"""Graph state. Any client can read it and can try to write it, so it holds the visible chat and ids, and no more."""

from collections.abc import Sequence
from typing import Annotated, Any, NotRequired

from langchain_core.messages import AnyMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.graph.message import add_messages
from typing_extensions import TypedDict


def _added(chat: Any, writes: Sequence[Any]) -> Any:
    return add_messages(chat, [one for write in writes for one in (write if isinstance(write, list) else [write])])


class Input(TypedDict):
    # A plain channel is saved whole at every step, so a thread's bytes would grow with the square of its turns.
    # Each turn walks the checkpoints since the last whole copy, so those are made every 100 turns.
    messages: Annotated[list[AnyMessage], DeltaChannel(_added, snapshot_frequency=200)]


class State(Input):
    run: NotRequired[str]
