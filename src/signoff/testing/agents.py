"""Has a script answer for the model inside a user's own agent."""

from dataclasses import dataclass
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.utils.function_calling import convert_to_openai_tool

from signoff.domain.contracts import Json
from signoff.models.backends.protocol import AGENT_HEADER


@dataclass
class _Asked(BaseException):  # which no retrying middleware catches
    messages: list[BaseMessage]
    model: str
    tools: list[Json]


class _Catch(BaseCallbackHandler):
    raise_error = run_inline = True

    def on_chat_model_start(self, serialized: Json, messages: list[list[BaseMessage]], **given: Any) -> None:
        if AGENT_HEADER.lower() not in repr(serialized).lower():  # or the test has pointed it at the script itself
            name = (given.get("metadata") or {}).get("ls_model_name") or "scripted"
            raise _Asked(messages[0], name, (given.get("invocation_params") or {}).get("tools") or [])


@dataclass(frozen=True)
class Scripted:
    """The agent runs up to its model call, so the script is sent its real prompt. Its own model is never reached."""

    graph: Any
    worker: str
    url: str

    def invoke(self, given: Json, config: Json, **how: Any) -> Any:
        try:
            return self.graph.invoke(given, config | {"callbacks": [_Catch(), *config["callbacks"]]}, **how)
        except _Asked as asked:
            return self._answered(asked, given, config)

    async def ainvoke(self, given: Json, config: Json, **how: Any) -> Any:
        try:
            return await self.graph.ainvoke(given, config | {"callbacks": [_Catch(), *config["callbacks"]]}, **how)
        except _Asked as asked:
            return self._answered(asked, given, config)

    def _answered(self, asked: _Asked, given: Json, config: Any) -> Json:
        from langchain_openai import ChatOpenAI  # slow to import

        here: Json = {"base_url": self.url, "api_key": "scripted", "default_headers": {AGENT_HEADER: self.worker}}
        model = ChatOpenAI(
            model=asked.model, max_completion_tokens=4096, max_retries=0, use_responses_api=False, **here
        )
        offered = [convert_to_openai_tool(one) for one in asked.tools if one.keys() & {"function", "name"}]
        reply = model.invoke(asked.messages, config, **({"tools": offered} if offered else {}))  # type: ignore[arg-type]
        return {"messages": [*given["messages"], reply]}
