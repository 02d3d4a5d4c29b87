"""Anthropic's Messages API."""

import json
import re
from itertools import groupby

from wires.standin import StandIn, objects, pieces, require, sse

FIELDS = {"model", "messages", "system", "max_tokens", "stream", "tools", "tool_choice", "thinking", "output_config"}
FIELDS |= {"cache_control", "temperature", "top_k", "top_p", "stop_sequences", "metadata", "service_tier"}
ERRORS = {400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error", 529: "overloaded_error"}


def blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def arguments(args):
    """As they are streamed: the first piece is empty, and for no arguments it is the only one."""
    return ["", *pieces(json.dumps(args) if args else "")]


def check_thinking(thinking, max_tokens, forced, temperature):
    """Claude's own rules, which hold on Bedrock too."""
    if thinking:
        require(1024 <= thinking["budget_tokens"] < max_tokens, "`max_tokens` must be greater than `budget_tokens`.")
        require(not forced, "Thinking may not be enabled when tool_choice forces tool use.")
        require(temperature in (None, 1), "`temperature` may only be set to 1 when thinking is enabled.")


def check_schema(schema):
    for part in objects(schema):
        closed = part.get("additionalProperties") is False
        require(closed, "output_config.format.schema: For 'object' type, 'additionalProperties' must be set to false")
    bounded = re.search(r'"(minimum|maximum|maxItems)": \d', json.dumps(schema))
    require(not bounded, "output_config.format.schema: numerical constraints are not supported")


class Anthropic(StandIn):
    entry = {"provider": "anthropic", "model": "claude-sonnet-4-5"}
    reasoning = {"thinking": {"type": "enabled", "budget_tokens": 1024}}

    def reasons(self, sent):
        return "thinking" in sent.body

    def check(self, sent):
        body = sent.body
        require(sent.path.partition("?")[0] == "/v1/messages", "Not found.")
        require("anthropic-version" in sent.headers, "anthropic-version: header is required")
        require(not (odd := body.keys() - FIELDS), f"{odd}: Extra inputs are not permitted")
        require(sent.text.count('"cache_control"') <= 4, "A maximum of 4 blocks with cache_control may be provided.")
        forced = body.get("tool_choice", {}).get("type") in ("any", "tool")
        check_thinking(body.get("thinking"), body["max_tokens"], forced, body.get("temperature"))
        for tool in body.get("tools", ()):
            require(tool["input_schema"].get("type") == "object", "tools.0.input_schema.type: should be 'object'")
        check_schema(body.get("output_config", {}).get("format", {}).get("schema"))
        for block in blocks(body.get("system", [])):
            require(block["text"].strip(), "system: text content blocks must contain non-whitespace text")
        due = set()
        for role, messages in groupby(body["messages"], lambda message: message["role"]):
            require(role in ("user", "assistant"), f'messages: Unexpected role "{role}".')
            content = [block for message in messages for block in blocks(message["content"])]
            require(content, "messages: all messages must have non-empty content")
            results = [block["tool_use_id"] for block in content if block["type"] == "tool_result"]
            require(set(results) == due, "Each `tool_use` block must have its `tool_result` in the next message.")
            require(all("tool_use_id" in block for block in content[: len(due)]), "`tool_result` must come first.")
            due = {block["id"] for block in content if block["type"] == "tool_use"}
            for block in content:
                self._check_block(sent, block, content[0])
        require(role == "user", "The conversation must end with a user message.")

    def _check_block(self, sent, block, first):
        if block["type"] == "text":
            require(block["text"].strip(), "messages: text content blocks must be non-empty")
        elif block["type"] == "thinking":
            require(block.keys() == {"type", "thinking", "signature"}, "thinking: Extra inputs are not permitted")
            signed = (block["thinking"], block["signature"]) in [(one.thought, one.seal) for one in self.exchanges]
            require(signed, "Invalid `signature` in `thinking` block")
        elif block["type"] == "tool_use":
            require(block.keys() <= {"type", "id", "name", "input", "cache_control", "caller"}, "tool_use: Extra input")
            require(re.fullmatch(r"[\w-]+", block["id"]), "tool_use.id: String should match pattern")
            thought = first["type"] == "thinking" or not self.reasons(sent)
            require(thought, "When `thinking` is enabled, an `assistant` message must start with a thinking block.")

    def schema(self, sent):
        return sent.body["output_config"]["format"]["schema"]

    def prompt(self, sent):
        body = sent.body
        said = [block for message in body["messages"] for block in blocks(message["content"])]
        for block in (every := [*body.get("tools", ()), *blocks(body.get("system", [])), *said]):
            marked = block.get("cache_control") or (block is every[-1] and body.get("cache_control"))
            yield {key: value for key, value in block.items() if key != "cache_control"}, marked

    def whole(self, sent):
        say, used = sent.say, sent.usage
        content = [{"type": "thinking", "thinking": sent.thought, "signature": sent.seal}] * bool(sent.thought)
        content += [{"type": "text", "text": say.text}] * bool(say.text)
        content += [{"type": "tool_use", "id": f"toolu_{id}", "name": n, "input": args} for id, n, args in sent.calls]
        stop = {"done": "tool_use" if say.calls else "end_turn", "limit": "max_tokens", "refused": "refusal"}
        return {
            "id": f"msg_{sent.number}",
            "type": "message",
            "role": "assistant",
            "model": sent.body["model"],
            "content": content,
            "stop_reason": stop[say.ending],
            "stop_sequence": None,
            "usage": {
                "input_tokens": used.fresh,
                "cache_read_input_tokens": used.read,
                "cache_creation_input_tokens": used.written,
                "cache_creation": {"ephemeral_5m_input_tokens": used.written, "ephemeral_1h_input_tokens": 0},
                "output_tokens": used.output,
            },
        }

    def events(self, sent):
        return (sse({"type": name, **data}, name) for name, data in self._events(self.whole(sent)))

    def _events(self, whole):
        begun = whole | {"content": [], "stop_reason": None, "usage": whole["usage"] | {"output_tokens": 1}}
        yield "message_start", {"message": begun}
        yield "ping", {}
        for index, block in enumerate(whole["content"]):
            blank = {"text": "", "thinking": "", "signature": "", "input": {}}
            start = {key: blank.get(key, value) for key, value in block.items()}
            yield "content_block_start", {"index": index, "content_block": start}
            if (kind := block["type"]) == "tool_use":
                deltas = [{"type": "input_json_delta", "partial_json": p} for p in arguments(block["input"])]
            else:
                deltas = [{"type": f"{kind}_delta", kind: piece} for piece in pieces(block[kind])]
            if kind == "thinking":
                deltas.append({"type": "signature_delta", "signature": block["signature"]})
            for delta in deltas:
                yield "content_block_delta", {"index": index, "delta": delta}
            yield "content_block_stop", {"index": index}
        totals = {name: count for name, count in whole["usage"].items() if name != "cache_creation"}
        yield "message_delta", {"delta": {"stop_reason": whole["stop_reason"], "stop_sequence": None}, "usage": totals}
        yield "message_stop", {}

    def broken(self, sent):
        return sse({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}, "error")

    def error(self, fault):
        error = {"type": ERRORS.get(fault.status, "api_error"), "message": fault.message}
        return fault.status, {"retry-after": str(fault.wait)} if fault.wait else {}, {"type": "error", "error": error}
