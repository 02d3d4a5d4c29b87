"""Bedrock's Converse API, with Claude behind it. A stream is in AWS's binary event format."""

import json
import re
import struct
import zlib

from wires.anthropic import arguments, check_schema, check_thinking
from wires.standin import StandIn, pieces, require

ERRORS = {400: "Validation", 403: "AccessDenied", 429: "Throttling", 503: "ServiceUnavailable"}


def frame(name, data, kind="event"):
    named = {":message-type": kind, f":{kind}-type": name, ":content-type": "application/json"}
    headers = b"".join(
        struct.pack(f">B{len(key)}sBH", len(key), key.encode(), 7, len(value)) + value.encode()
        for key, value in named.items()
    )
    payload = json.dumps(data).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return message + struct.pack(">I", zlib.crc32(message))


class Bedrock(StandIn):
    entry = {"provider": "bedrock", "model": "us.anthropic.claude-sonnet-4-5-20250929-v1:0"}
    reasoning = {"additional_model_request_fields": {"thinking": {"type": "enabled", "budget_tokens": 1024}}}
    seller = "aws"
    stream_type = "application/vnd.amazon.eventstream"

    def streams(self, sent):
        return sent.path.endswith("/converse-stream")

    def reasons(self, sent):
        return "thinking" in sent.body.get("additionalModelRequestFields", {})

    def check(self, sent):
        body, config = sent.body, sent.body["inferenceConfig"]
        require(re.fullmatch(r"/model/[^/]+/converse(-stream)?", sent.path), "Unknown operation.")
        require(sent.text.count('"cachePoint"') <= 4, "A maximum of 4 blocks with cache_control may be provided.")
        forced = body.get("toolConfig", {}).get("toolChoice", {}).keys() & {"any", "tool"}
        thinking = body.get("additionalModelRequestFields", {}).get("thinking")
        check_thinking(thinking, config["maxTokens"], forced, config.get("temperature"))
        if "textFormat" in body.get("outputConfig", {}):
            check_schema(self.schema(sent))
        for block in body.get("system", ()):
            require(block.get("text", "-").strip(), "The text field in the system block is blank.")
        due = set()
        for place, message in enumerate(body["messages"]):
            content = message["content"]
            in_turn = message["role"] == ("user", "assistant")[place % 2]
            require(in_turn, "A conversation must start with a user message, and alternate between the roles.")
            require(content, f"The content field in the Message object at messages.{place} is empty.")
            results = {block["toolResult"]["toolUseId"] for block in content if "toolResult" in block}
            require(results == due, f"Expected toolResult blocks at messages.{place}.content for: {due}")
            due = {block["toolUse"]["toolUseId"] for block in content if "toolUse" in block}
            require(not due or "toolConfig" in body, "The toolConfig field must be defined when using toolUse blocks.")
            thought = not (due and thinking) or "reasoningContent" in content[0]
            require(thought, "When `thinking` is enabled, an `assistant` message must start with a thinking block.")
            for block in content:
                for part in block.get("toolResult", {}).get("content", [block]):
                    require(part.get("text", "-").strip(), f"The text field at messages.{place}.content is blank.")
                if said := block.get("reasoningContent", {}).get("reasoningText"):
                    signed = (said["text"], said["signature"]) in [(one.thought, one.seal) for one in self.exchanges]
                    require(signed, "Invalid `signature` in `thinking` block")
        require(len(body["messages"]) % 2, "The conversation must end with a user message.")

    def schema(self, sent):
        return json.loads(sent.body["outputConfig"]["textFormat"]["structure"]["jsonSchema"]["schema"])

    def prompt(self, sent):
        said = [block for message in sent.body["messages"] for block in message["content"]]
        every = [*sent.body.get("toolConfig", {}).get("tools", ()), *sent.body.get("system", ()), *said]
        pairs = zip(every, [*every[1:], {}], strict=True)
        return [(block, "cachePoint" in following) for block, following in pairs if "cachePoint" not in block]

    def whole(self, sent):
        say, used = sent.say, sent.usage
        reasoning = {"reasoningContent": {"reasoningText": {"text": sent.thought, "signature": sent.seal}}}
        content = [reasoning] * bool(sent.thought) + [{"text": say.text}] * bool(say.text)
        content += [{"toolUse": {"toolUseId": f"tooluse_{id}", "name": n, "input": args}} for id, n, args in sent.calls]
        stop = {"done": "tool_use" if say.calls else "end_turn", "limit": "max_tokens", "refused": "content_filtered"}
        return {
            "output": {"message": {"role": "assistant", "content": content}},
            "stopReason": stop[say.ending],
            "metrics": {"latencyMs": 1},
            "usage": {
                "inputTokens": used.fresh,
                "cacheReadInputTokens": used.read,
                "cacheWriteInputTokens": used.written,
                "cacheDetails": [{"ttl": "5m", "inputTokens": used.written}] * bool(used.written),
                "outputTokens": used.output,
                "totalTokens": used.input + used.output,
            },
        }

    def events(self, sent):
        whole = self.whole(sent)
        yield frame("messageStart", {"role": "assistant"})
        for index, block in enumerate(whole["output"]["message"]["content"]):
            at = {"contentBlockIndex": index}
            if use := block.get("toolUse"):
                deltas = [{"toolUse": {"input": piece}} for piece in arguments(use.pop("input"))]
                yield frame("contentBlockStart", at | {"start": block})
            elif "text" in block:
                deltas = [{"text": piece} for piece in pieces(block["text"])]
            else:
                deltas = [{"reasoningContent": {"text": piece}} for piece in pieces(sent.thought)]
                deltas.append({"reasoningContent": {"signature": sent.seal}})
            for delta in deltas:
                yield frame("contentBlockDelta", at | {"delta": delta})
            yield frame("contentBlockStop", at)
        yield frame("messageStop", {"stopReason": whole["stopReason"]})
        yield frame("metadata", {"usage": whole["usage"], "metrics": whole["metrics"]})

    def broken(self, sent):
        return frame("modelStreamErrorException", {"message": "The model failed."}, "exception")

    def error(self, fault):
        headers = {"x-amzn-ErrorType": f"{ERRORS.get(fault.status, 'InternalServer')}Exception"}
        headers |= {"Retry-After": str(fault.wait)} if fault.wait else {}
        return fault.status, headers, {"message": fault.message}
