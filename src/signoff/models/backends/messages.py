"""A chat completion's messages as LangChain's, and LangChain's reply as a response."""

import json
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, HumanMessage, SystemMessage, ToolMessage
from pydantic_core import to_jsonable_python

from signoff.domain.contracts import Json
from signoff.models.backends import quirks
from signoff.models.backends.providers import ENDINGS, Provider
from signoff.models.backends.replies import Response, Tokens
from signoff.policies.language.text import clean

_BOUNDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength"}
_BOUNDS |= {"minItems", "maxItems", "uniqueItems"}
_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number"}


def written(said: list[Json], guide: str, cache: Provider | None) -> list[BaseMessage]:
    """One system message and then a user's, which is the order that every provider takes."""
    system = "\n\n".join(filter(None, [*(one["content"] for one in said if one["role"] == "system"), guide]))
    ids = {call["id"]: call.get("extra_content") or call["id"] for one in said for call in one.get("tool_calls", ())}
    turns: list[BaseMessage] = []
    for one in said:
        if one["role"] == "tool":
            turns.append(ToolMessage(one["content"], tool_call_id=ids.get(one["tool_call_id"], one["tool_call_id"])))
        elif one.get("tool_calls"):
            turns.append(_calling(one, ids))
        elif one["role"] != "system" and one["content"]:
            turns.append((HumanMessage if one["role"] == "user" else AIMessage)(one["content"]))
    if not (turns and isinstance(turns[0], HumanMessage)):
        turns.insert(0, HumanMessage("..."))
    if system and cache:
        marked = [{"type": "text", "text": system} | cache.cache_mark, *filter(None, [cache.cache_block])]
        return [SystemMessage([*marked]), *turns]
    return [SystemMessage(system), *turns] if system else turns


def _calling(said: Json, ids: Mapping[str, str]) -> AIMessage:
    """With its reasoning, a reply goes back in its own order and under its own ids, but with the transcript's calls."""
    calls = {
        ids[call["id"]]: {"name": call["function"]["name"], "args": json.loads(call["function"]["arguments"])}
        for call in said["tool_calls"]
    }
    blocks: list[str | Json] = []
    for block in said.get("blocks", ()):
        if not (held := block.get("holds")):
            blocks.append(block)
        elif call := calls.get(block.get("call_id") or block["id"]):
            args = json.dumps(call["args"]) if held == "arguments" else call["args"]
            blocks.append({name: value for name, value in block.items() if name != "holds"} | {held: args})
    return AIMessage(
        blocks or said["content"] or [],
        tool_calls=[call | {"id": name} for name, call in calls.items()],
        additional_kwargs=said.get("beside", {}),
        response_metadata=said.get("origin", {}),
    )


def closed(schema: Any) -> Json:
    """The schema for a provider that makes a grammar of it. Raises ValueError if that would shut a good reply out."""
    if not isinstance(schema, dict):
        raise ValueError
    kept = {name: value for name, value in schema.items() if name not in _BOUNDS}  # Signoff checks these itself
    kinds = {_TYPES.get(type(one)) for one in ([kept["const"]] if "const" in kept else kept.get("enum", ()))}
    if "type" not in kept and len(kinds) == 1 and None not in kinds:
        kept["type"] = kinds.pop()
    if not (isinstance(kept.get("type"), str) or kept.keys() & {"anyOf", "$ref"}):
        raise ValueError
    if kept.get("type") == "object":
        if kept.get("additionalProperties", "properties" not in kept) is not False:
            raise ValueError
        kept["additionalProperties"] = False
    for name in kept.keys() & {"properties", "$defs"}:
        kept[name] = {key: closed(part) for key, part in kept[name].items()}
    if kept.get("type") == "array":
        kept["items"] = closed(kept.get("items"))
    if "anyOf" in kept:
        kept["anyOf"] = [closed(part) for part in kept["anyOf"]]
    return kept


def tokens(usage: Mapping[str, Any] | None) -> Tokens | None:
    """LangChain counts the cache's share within the input, under names that differ by provider and service tier."""
    if not usage or not 0 < (read := usage["input_tokens"]) < 10**8 or not 0 <= usage["output_tokens"] < 10**8:
        return None
    details = usage.get("input_token_details") or {}

    def count(*endings: str) -> int:
        return max(sum(value or 0 for name, value in details.items() if name.endswith(endings)), 0)

    cached = min(count("cache_read"), read)
    stored = max(count("cache_creation"), count("5m_input_tokens", "1h_input_tokens"))
    return Tokens(read, cached, usage["output_tokens"], min(stored, read - cached))


def endings(reply: BaseMessage, about: Json) -> list[Any]:
    """Why it ended, the most telling reason first."""
    blocks = [block for block in reply.content if isinstance(block, dict)]
    refused = reply.additional_kwargs.get("refusal") or any(block.get("type") == "refusal" for block in blocks)
    if refused or (about.get("prompt_feedback") or {}).get("block_reason"):
        return ["refusal"]
    return list(filter(None, [(about.get("incomplete_details") or {}).get("reason"), *map(about.get, ENDINGS)]))


def read(reply: AIMessage, about: Json, used: Tokens | None) -> Response:
    # LangChain would complete the arguments of a streamed call that stops halfway, so they are read as they came.
    streamed = reply.tool_call_chunks if isinstance(reply, AIMessageChunk) else []
    calls: list[Any] = [*streamed] or [*reply.tool_calls, *reply.invalid_tool_calls]
    ids = [call.get("id") for call in calls]
    kept = _reasoning(reply, about, ids) if calls else {}
    return Response(
        clean(str(reply.text)),
        [(call.get("name") or "", call.get("args")) for call in calls],
        used,
        quirks.fault(endings(reply, about)),
        kept,
        ids if kept and len(set(ids)) == len(ids) else [],
    )


def _reasoning(reply: AIMessage, about: Json, ids: list[str]) -> Json:
    """Whatever came beside text and calls is kept, so no list of the kinds of reasoning is needed."""
    blocks = []
    for block in (block for block in reply.content if isinstance(block, dict)):
        block = {name: value for name, value in block.items() if name not in ("index", "partial_json")}
        if (block.get("call_id") or block.get("id") or "") in ids:
            held = next((name for name in ("arguments", "args") if name in block), "input")
            block |= {"holds": held, held: None}
        if block.get("type") != "text" or block.get("text") or block.get("extras"):
            blocks.append(block)
    calls = ("tool_calls", "function_call", "parsed")
    beside = {name: value for name, value in reply.additional_kwargs.items() if value and name not in calls}
    if not beside and all(
        "holds" in block or (block.get("type") == "text" and "extras" not in block) for block in blocks
    ):
        return {}
    origin = {name: about[name] for name in ("model_provider", "model_name", "output_version") if name in about}
    kept = {"blocks": blocks, "beside": beside, "origin": origin}
    return dict(to_jsonable_python(kept, bytes_mode="base64", serialize_unknown=True))
