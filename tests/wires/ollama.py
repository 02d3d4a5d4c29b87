"""Ollama's /api/chat. It streams lines of JSON unless told not to, and reports nothing of its cache."""

import json

from wires.standin import StandIn, pieces, require

PICTURE_TOKENS = 3000
"""Qwen2.5-VL's for 1,536 pixels square."""


def line(data):
    return json.dumps(data).encode() + b"\n"


class Ollama(StandIn):
    entry = {"provider": "ollama", "model": "qwen3", "price": {"input": 1, "output": 4}}
    reasoning = {"reasoning": True}
    stream_type = "application/x-ndjson"

    def streams(self, sent):
        return sent.body.get("stream", True)

    def reasons(self, sent):
        return sent.body.get("think") is not False

    def check(self, sent):
        options = sent.body["options"]
        require(sent.path == "/api/chat", "404 page not found")
        # The real one takes both of these in silence: it writes without end, and it drops the oldest messages.
        require(options["num_predict"] > 0, "No output limit was set.")
        images = [image for message in sent.body["messages"] for image in message.get("images") or ()]
        size = (len(sent.text) - sum(map(len, images))) // 4 + PICTURE_TOKENS * len(images)
        require(size < options.get("num_ctx", 4096), "The prompt would be truncated.")
        for message in sent.body["messages"]:
            require(message["role"] in ("system", "user", "assistant", "tool"), "invalid role")
            require(isinstance(message.get("content", ""), str), "cannot unmarshal array into content of type string")
            for call in message.get("tool_calls") or ():
                require(isinstance(call["function"]["arguments"], dict), "cannot unmarshal string into arguments")

    def schema(self, sent):
        return sent.body["format"]

    def prompt(self, sent):
        return [(block, False) for block in (sent.body.get("tools"), *sent.body["messages"])]

    def whole(self, sent):
        calls = [{"function": {"name": name, "arguments": args}} for _, name, args in sent.calls]
        return self._part(sent, content=sent.say.text, thinking=sent.thought, tool_calls=calls) | {
            "done": True,
            "done_reason": "length" if sent.say.ending == "limit" else "stop",
            "prompt_eval_count": sent.usage.input,
            "eval_count": sent.usage.output,
        }

    def events(self, sent):
        whole = self.whole(sent)
        yield from (line(self._part(sent, thinking=piece)) for piece in pieces(sent.thought))
        yield from (line(self._part(sent, content=piece)) for piece in pieces(sent.say.text))
        yield from (line(self._part(sent, tool_calls=[call])) for call in whole["message"].get("tool_calls", ()))
        yield line(whole | {"message": self._part(sent)["message"]})

    def _part(self, sent, **said):
        message = {"role": "assistant", "content": ""} | {name: value for name, value in said.items() if value}
        return {"model": sent.body["model"], "created_at": "2026-01-01T00:00:00Z", "message": message, "done": False}

    def broken(self, sent):
        return line({"error": "an error was encountered while running the model"})

    def error(self, fault):
        return fault.status, {"Retry-After": str(fault.wait)} if fault.wait else {}, {"error": fault.message}
