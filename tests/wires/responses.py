"""OpenAI's Responses API, for an account that may store nothing."""

import json

from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

from wires.completions import openai_error
from wires.standin import StandIn, objects, pieces, require, sse


class Responses(StandIn):
    entry = {"provider": "openai", "model": "gpt-6-sol"}
    root = "/v1"
    error = staticmethod(openai_error)

    def check(self, sent):
        body = sent.body
        require(sent.path == "/v1/responses", "Unknown request URL.")
        require(not (odd := body.keys() - ResponseCreateParamsStreaming.__annotations__), f"Unknown parameter: {odd}")
        require(body.get("store") is False and not body.get("previous_response_id"), "Nothing may be stored.")
        require(body["max_output_tokens"] >= 16, "Invalid 'max_output_tokens': below the minimum of 16.")
        forms = [(tool["parameters"], tool.get("strict")) for tool in body.get("tools", ())]
        if (form := body.get("text", {}).get("format", {})).get("type") == "json_schema":
            require(form.get("name"), "Missing required parameter: 'text.format.name'.")
            forms.append((form["schema"], form.get("strict")))
        for schema, strict in forms:
            require(schema.get("type") == "object" and "anyOf" not in schema, "Invalid schema: the root is no object.")
            for part in objects(schema) if strict else ():
                require(part.get("additionalProperties") is False, "Invalid schema: additionalProperties.")
                require(set(part.get("required", ())) == set(part["properties"]), "Invalid schema: required.")
        self._check_input(body["input"])

    def _check_input(self, items):
        due, seal = set(), None
        for item, following in zip(items, [*items[1:], {}], strict=True):
            kind = item.get("type", "message")
            require(kind != "item_reference", f"Item with id '{item.get('id')}' not found.")
            if kind == "reasoning":
                seal = item.get("encrypted_content")
                require(seal, f"Item with id '{item.get('id')}' not found. Items are not persisted.")
                require(any(seal == one.seal for one in self.exchanges), "The encrypted content could not be verified.")
                require("summary" in item, "Missing required parameter: 'summary'.")
                follows = following.get("type") == "function_call" or following.get("role") == "assistant"
                require(follows, "Item of type 'reasoning' was provided without its required following item.")
            elif kind == "function_call":
                # Without its id a call is taken as it stands, and the model has lost its reasoning.
                source = self.source(item["name"], json.loads(item["arguments"]))
                whole = not item.get("id") or (source and seal == source.seal)
                require(whole, "Item of type 'function_call' was provided without its required 'reasoning' item.")
                due.add(item["call_id"])
            elif kind == "function_call_output":
                require(item["call_id"] in due, "No tool call found for function call output.")
                due.remove(item["call_id"])
        require(not due, "No tool output found for function call.")

    def schema(self, sent):
        return sent.body["text"]["format"]["schema"]

    def prompt(self, sent):
        body = sent.body
        return [(block, True) for block in (*body.get("tools", ()), body.get("instructions"), *body["input"])]

    def whole(self, sent):
        say, used, number = sent.say, sent.usage, sent.number
        output = [{"type": "reasoning", "id": f"rs_{number}", "summary": []}]
        if "reasoning.encrypted_content" in sent.body.get("include", ()):
            output[0]["encrypted_content"] = sent.seal
        status = "incomplete" if say.ending == "limit" else "completed"
        if say.text:
            part = {"type": "output_text", "text": say.text, "annotations": [], "logprobs": []}
            part = {"type": "refusal", "refusal": say.text} if say.ending == "refused" else part
            message = {"type": "message", "id": f"msg_{number}", "role": "assistant"}
            output.append(message | {"status": status, "content": [part]})
        for id, name, args in sent.calls:
            call = {"type": "function_call", "id": f"fc_{id}", "call_id": f"call_{id}", "status": status}
            output.append(call | {"name": name, "arguments": json.dumps(args)})
        return {
            "id": f"resp_{number}",
            "object": "response",
            "created_at": 1,
            "model": sent.body["model"],
            "status": status,
            "error": None,
            "incomplete_details": {"reason": "max_output_tokens"} if say.ending == "limit" else None,
            "output": output,
            "parallel_tool_calls": True,
            "text": sent.body.get("text", {"format": {"type": "text"}}),
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": used.input,
                "input_tokens_details": {"cached_tokens": used.read, "cache_write_tokens": used.written},
                "output_tokens": used.output,
                "output_tokens_details": {"reasoning_tokens": used.reasoning},
                "total_tokens": used.input + used.output,
            },
        }

    def events(self, sent):
        for number, (name, data) in enumerate(self._events(self.whole(sent))):
            yield sse({"type": f"response.{name}", "sequence_number": number, **data}, f"response.{name}")

    def _events(self, whole):
        begun = whole | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
        yield "created", {"response": begun}
        for index, item in enumerate(whole["output"]):
            at = {"output_index": index, "item_id": item["id"]}
            # An item's content, the encrypted one too, is whole only once the item is done.
            blank = {"content": [], "arguments": "", "encrypted_content": None, "status": "in_progress"}
            yield "output_item.added", {"output_index": index, "item": {k: blank.get(k, v) for k, v in item.items()}}
            for part in item.get("content", ()):
                at["content_index"], key = 0, "refusal" if part["type"] == "refusal" else "text"
                yield "content_part.added", at | {"part": part | {key: ""}}
                for piece in pieces(part[key]):
                    yield f"{part['type']}.delta", at | {"delta": piece, "logprobs": []}
                yield f"{part['type']}.done", at | {key: part[key], "logprobs": []}
                yield "content_part.done", at | {"part": part}
            if "arguments" in item:
                for piece in pieces(item["arguments"]):
                    yield "function_call_arguments.delta", at | {"delta": piece}
                yield "function_call_arguments.done", at | {"name": item["name"], "arguments": item["arguments"]}
            yield "output_item.done", {"output_index": index, "item": item}
        yield whole["status"], {"response": whole}

    def broken(self, sent):
        error = {"code": "server_error", "message": "The model failed."}
        failed = self.whole(sent) | {"status": "failed", "error": error, "output": [], "usage": None}
        return sse({"type": "response.failed", "sequence_number": 99, "response": failed}, "response.failed")
