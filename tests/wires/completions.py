"""Chat completions, from an endpoint that wants `reasoning_content` back with its tool calls, as DeepSeek does."""

import json

from wires.standin import StandIn, pieces, require, sse


def openai_error(fault):
    kind = {400: "invalid_request_error", 429: "rate_limit_exceeded"}.get(fault.status, "server_error")
    headers = {"retry-after": str(fault.wait)} if fault.wait else {}
    return fault.status, headers, {"error": {"message": fault.message, "type": kind, "param": None, "code": kind}}


class Completions(StandIn):
    entry = {"model": "gpt-6-sol"}
    root = "/v1"
    error = staticmethod(openai_error)

    def check(self, sent):
        require(sent.path == "/v1/chat/completions", "Unknown request URL.")
        require(sent.body.get("stream") or "stream_options" not in sent.body, "stream_options needs stream.")
        due = set()
        for message in sent.body["messages"]:
            if message["role"] == "tool":
                require(message["tool_call_id"] in due, "A 'tool' message must answer a preceding 'tool_calls'.")
                due.remove(message["tool_call_id"])
                continue
            require(not due, "A message with 'tool_calls' must be followed by a tool message for each.")
            for call in message.get("tool_calls", ()):
                due.add(call["id"])
                source = self.source(call["function"]["name"], json.loads(call["function"]["arguments"]))
                require(source and message.get("reasoning_content") == source.thought, "Missing reasoning_content.")
        require(not due, "A message with 'tool_calls' must be followed by a tool message for each.")

    def schema(self, sent):
        return sent.body["response_format"]["json_schema"]["schema"]

    def prompt(self, sent):
        return [(block, True) for block in (*sent.body.get("tools", ()), *sent.body["messages"])]

    def whole(self, sent):
        say, used = sent.say, sent.usage
        message = {"role": "assistant", "content": say.text or None, "reasoning_content": sent.thought}
        if say.calls:
            message["tool_calls"] = [
                {"id": f"call_{id}", "type": "function", "function": {"name": name, "arguments": json.dumps(args)}}
                for id, name, args in sent.calls
            ]
        finish = {"done": "tool_calls" if say.calls else "stop", "limit": "length", "refused": "content_filter"}
        return {
            "id": f"chatcmpl-{sent.number}",
            "object": "chat.completion",
            "created": 1,
            "model": sent.body["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": finish[say.ending]}],
            "usage": {
                "prompt_tokens": used.input,
                "prompt_tokens_details": {"cached_tokens": used.read, "cache_write_tokens": used.written},
                "completion_tokens": used.output,
                "completion_tokens_details": {"reasoning_tokens": used.reasoning},
                "total_tokens": used.input + used.output,
            },
        }

    def events(self, sent):
        whole = self.whole(sent)
        [choice], head = whole["choices"], whole | {"object": "chat.completion.chunk", "usage": None}
        deltas = [{"role": "assistant"}, *({"reasoning_content": piece} for piece in pieces(sent.thought))]
        deltas += [{"content": piece} for piece in pieces(sent.say.text)]
        for index, call in enumerate(choice["message"].get("tool_calls", ())):
            deltas.append({"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]})
            for piece in pieces(call["function"]["arguments"]):
                deltas.append({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
        for delta in deltas:
            yield sse(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]})
        yield sse(head | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]})
        if sent.body.get("stream_options", {}).get("include_usage"):
            yield sse(head | {"choices": [], "usage": whole["usage"]})
        yield b"data: [DONE]\n\n"

    def broken(self, sent):
        return sse({"error": {"message": "The server had an error.", "type": "server_error"}})
