"""Says one prompt in the best form that an endpoint takes, and reads the reply back into one shape."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from signoff.domain.contracts import Json, Message, Reasoning, ToolCall, new_id
from signoff.domain.errors import ModelError
from signoff.policies.language.text import clean, few_tokens, find_json, storable, without_thoughts
from signoff.prompts import render

Feature = Literal["tools", "json_schema", "max_tokens", "stream", "stream_options", "temperature", "reasoning"]
"""What an endpoint may reject. `reasoning` is reasoning in a request that offers tools."""
ANSWER = "answer"


class Unusable(ModelError):
    """The model replied, but not in a form that can be used. Asking again may help."""


@dataclass(frozen=True)
class Offer:
    """A tool as a model sees it."""

    name: str
    description: str
    parameters: Json

    @property
    def arguments(self) -> str:
        return json.dumps(self.parameters.get("properties", {}), ensure_ascii=False)


@dataclass(frozen=True)
class Prompt:
    messages: Sequence[Message]
    tools: Sequence[Offer] = ()
    must_call: bool = False
    schema: Json | None = None
    """What the reply must fit. Not for a prompt with tools."""

    @property
    def has_pictures(self) -> bool:
        return any(message.pictures for message in self.messages)


@dataclass(frozen=True)
class Completion:
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    model: str = ""
    native: bool = False
    """Tools were offered in the API's own way."""
    reasoning: Reasoning | None = field(default=None, repr=False)


_ANSWER = Offer(
    ANSWER,
    "Reply to the user.",
    {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]},
)


def encode(prompt: Prompt, lacks: Collection[Feature], *, small: bool = False) -> Json:
    """The fields of a chat completion request, but for the model and its limits."""
    if prompt.tools and "tools" not in lacks:
        tools = [{"type": "function", "function": vars(tool)} for tool in prompt.tools]
        forced = {"tool_choice": "required"} if prompt.must_call else {}
        return {"messages": [_native(message) for message in prompt.messages], "tools": tools, **forced}
    schema, guide = prompt.schema, ""
    if prompt.tools:
        offers = [*prompt.tools, *([] if prompt.must_call else [_ANSWER])]
        schema, guide = _choice(offers, bound=small), render("tools", tools=offers)
    elif schema and "json_schema" in lacks:
        guide = render("json", schema=json.dumps(schema))
    request: Json = {"messages": _plain(prompt.messages, guide)}
    if schema and "json_schema" not in lacks:
        request["response_format"] = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
    return request


def tools_dropped(request: Json, read: int) -> bool:
    """For a reply with no call: one was required, and the model `read` fewer tokens than it was sent.

    llama.cpp leaves tools out, without a word, if the model's chat template has no place for them.
    """
    return "tool_choice" in request and read < few_tokens(json.dumps(request, ensure_ascii=False))


def decode(prompt: Prompt, request: Json, text: str, calls: Sequence[tuple[str, Any]]) -> Completion:
    text = clean(without_thoughts(text))
    if prompt.tools and "tools" not in request:
        text, calls = _chosen(text)
    if not text and not calls:
        raise Unusable("The model's reply was empty.")
    return Completion(text, tuple(tool_call(name, args) for name, args in calls))


def tool_call(name: str, args: Any) -> ToolCall:
    """The id is Signoff's own: some endpoints repeat theirs, and some accept only nine letters and digits."""
    return ToolCall(id=new_id(9), tool=clean(name), args=_arguments(args))


def _arguments(args: Any) -> Json:
    try:
        value = storable(find_json(args.strip() or "{}") if isinstance(args, str) else args or {})
    except ValueError:
        value = None
    if not isinstance(value, dict):
        raise Unusable("The arguments of the model's tool call were not a JSON object.")
    return value


def _chosen(text: str) -> tuple[str, list[tuple[str, Any]]]:
    try:
        choice = find_json(text)
    except ValueError:
        choice = None
    if not isinstance(choice, dict) or not isinstance(choice.get("tool"), str):
        if '"tool"' in text:
            raise Unusable("The model's tool call was not valid JSON.")
        return text, []
    args = _arguments(choice.get("args", choice.get("arguments")))
    if choice["tool"] != ANSWER:
        return "", [(choice["tool"], args)]
    # A worker that owes JSON may give it as it is, and not as a string.
    answer = "" if args.get("text") is None else args["text"]
    return answer.strip() if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False), []


def _choice(offers: Sequence[Offer], *, bound: bool) -> Json:
    """A small model needs each tool `bound` to its arguments. That puts `anyOf` at the root, which OpenAI forbids."""
    pairs: list[tuple[Json, Json]] = [({"const": offer.name}, offer.parameters) for offer in offers]
    if not bound and len(offers) > 1:
        names = {"type": "string", "enum": [offer.name for offer in offers]}
        pairs = [(names, {"anyOf": [offer.parameters for offer in offers]})]
    options = [
        {
            "type": "object",
            "properties": {"tool": tool, "args": args},
            "required": ["tool", "args"],
            "additionalProperties": False,
        }
        for tool, args in pairs
    ]
    shared = {name: part for offer in offers for name, part in offer.parameters.get("$defs", {}).items()}
    return (options[0] if len(options) == 1 else {"anyOf": options}) | ({"$defs": shared} if shared else {})


def content(message: Message) -> str | list[str | Json]:
    """Plain text wherever that will do, since not every endpoint takes parts."""
    parts = [picture.part for picture in message.pictures]
    return [{"type": "text", "text": message.text}, *parts] if parts else message.text


def _native(message: Message) -> Json:
    said: Json = {"role": message.role, "content": content(message)}
    if message.answers:
        said["tool_call_id"] = message.answers.id
    if message.calls:
        said["content"] = message.text or None  # some refuse an empty text
        said["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.tool, "arguments": json.dumps(call.args)}}
            for call in message.calls
        ]
    return said


def _plain(messages: Sequence[Message], guide: str) -> list[Json]:
    """Calls and results as text, in turns that alternate, which every chat template accepts."""
    said: list[Message] = []
    for message in messages:
        role, text = message.role, message.text
        if role == "system" and guide:
            text = f"{text}\n\n{guide}"
        elif message.answers:
            role, text = "user", f"Result of {message.answers.tool}:\n{text}"
        elif message.calls:
            text = "\n".join(json.dumps({"tool": call.tool, "args": call.args}) for call in message.calls)
        pictures = message.pictures
        if said and said[-1].role == role:
            before = said.pop()
            text, pictures = f"{before.text}\n\n{text}", before.pictures + pictures
        said.append(Message(role=role, text=text, pictures=pictures))
    return [_native(message) for message in said]
