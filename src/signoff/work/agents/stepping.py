"""Runs an agent from its start until it wants a tool or has an answer, on a transcript that Signoff keeps."""

from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage, ToolMessage
from pydantic_core import to_json

from signoff.domain.contracts import Json, Message, Source, new_id
from signoff.domain.deadline import within
from signoff.domain.errors import SignoffError
from signoff.models.dialects import Completion, content, tool_call
from signoff.models.metering import Meter
from signoff.models.pictures import NoPictures
from signoff.policies.language.text import clean, without_thoughts
from signoff.tools.python import tool as python
from signoff.work.agents.adoption import Agent

MOST_STEPS = 200


class _NoTools(BaseCallbackHandler):
    """Stops a tool that a node runs by itself, and one that the provider would run."""

    raise_error = True

    def on_tool_start(self, serialized: Json, input_str: str, **_: Any) -> None:
        self._refuse(serialized.get("name"))

    def on_chat_model_start(self, serialized: Json, messages: Any, **given: Any) -> None:
        for tool in given.get("invocation_params", {}).get("tools") or ():
            if isinstance(tool, dict) and tool.get("type", "function") not in ("function", "custom"):
                self._refuse(tool["type"])

    def _refuse(self, tool: object) -> None:
        raise SignoffError(f"The agent would run `{tool}` with no permit. It needs `unsupervised_effects: true`.")


def step(
    agent: Agent, messages: Sequence[Message], meter: Meter, seconds: float, note: Callable[[Message], None]
) -> Completion:
    """`note` gets the calls and results of the tools that an unsupervised agent has run."""
    told = {new_id(): message for message in messages}
    given = {"messages": [_translated(message).model_copy(update={"id": mark}) for mark, message in told.items()]}
    config = {"callbacks": [meter] if agent.unsupervised else [_NoTools(), meter], "recursion_limit": MOST_STEPS}
    invoke = agent.graph.ainvoke if agent.asynchronous else agent.graph.invoke

    try:
        # `within` hides the agent from the team's graph, which would stream its drafts to the client.
        state: Any = within(seconds, lambda: python.finished(invoke(given, config, interrupt_before=agent.stops)))
    except Exception:
        if isinstance(meter.fault, NoPictures):
            raise meter.fault from None
        raise
    # By id and not by place, because middleware that trims or summarizes takes messages away.
    new = [message for message in state["messages"] if getattr(message, "id", None) not in told]
    if agent.unsupervised:
        _record(new, note)
    if meter.fault:
        raise meter.fault
    if (structured := state.get("structured_response")) is not None:
        return Completion(to_json(structured).decode(), model=meter.model)
    last = new[-1] if new else None
    if not isinstance(last, AIMessage) or (state.get("__interrupt__") and (agent.unsupervised or not last.tool_calls)):
        raise SignoffError("The agent stopped with no reply. It must end with an AI message, and not interrupt.")
    calls = tuple(tool_call(call["name"], call["args"]) for call in last.tool_calls)
    return Completion(clean(without_thoughts(last.text)), calls, model=meter.model)


def _translated(message: Message) -> AnyMessage:
    if message.answers:
        return ToolMessage(message.text, tool_call_id=message.answers.id, name=message.answers.tool)
    if message.role == "assistant":
        calls = [{"id": call.id, "name": call.tool, "args": call.args} for call in message.calls]
        return AIMessage(message.text, tool_calls=calls)
    return SystemMessage(message.text) if message.role == "system" else HumanMessage(content(message))


def _record(new: Sequence[AnyMessage], note: Callable[[Message], None]) -> None:
    asked = {call["id"]: call for message in new if isinstance(message, AIMessage) for call in message.tool_calls}
    for result in new:
        if isinstance(result, ToolMessage) and (made := asked.get(result.tool_call_id)):
            call, text = tool_call(made["name"], made["args"]), clean(result.text)
            ran = result.status == "success"
            note(Message(role="assistant", calls=(call,)))
            note(Message(role="tool", answers=call, ran=ran, text=text, sources=(Source(ref=call.tool, text=text),)))
