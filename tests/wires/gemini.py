"""The Gemini API's generateContent, with the thought signatures that Gemini 3 requires."""

import base64
import re

from wires.standin import Fault, StandIn, pieces, require, sse

FIELDS = {"contents", "systemInstruction", "generationConfig", "tools", "toolConfig", "safetySettings"}
STATUSES = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 429: "RESOURCE_EXHAUSTED", 503: "UNAVAILABLE"}
UNSIGNED = "skip_thought_signature_validator"
"""What Google says to send for a call that Gemini did not make."""


class Gemini(StandIn):
    entry = {"provider": "google", "model": "gemini-3-flash-preview"}
    reports_writes = False

    def streams(self, sent):
        return ":streamGenerateContent" in sent.path

    def check(self, sent):
        body = sent.body
        known = re.fullmatch(r"/v1beta/models/[\w.-]+:(generateContent|streamGenerateContent\?alt=sse)", sent.path)
        require(known, "Not found.")
        require(not (odd := body.keys() - FIELDS), f"Invalid JSON payload received. Unknown name {odd}")
        require(body["generationConfig"]["maxOutputTokens"] > 0, "max_output_tokens must be positive.")
        require(body["contents"], "contents is not specified")
        due, before = [], None
        for content in body["contents"]:
            parts, role = content["parts"], content["role"]
            require(parts, "contents.parts must not be empty.")
            require(role in ("user", "model"), "Please use a valid role: user, model.")
            require({"text": ""} not in parts, "Unable to submit request because it must have a text parameter.")
            answered = [part["functionResponse"]["name"] for part in parts if "functionResponse" in part]
            require(answered == due, "The function response parts must equal the function call parts of the turn.")
            calls = [part for part in parts if "functionCall" in part]
            due = [part["functionCall"]["name"] for part in calls]
            if calls:
                require(before == "user", "A function call turn comes immediately after a user turn.")
                self._check_signature(calls[0])
            before = role
        require(before == "user", "Please ensure that single turn requests end with a user role.")

    def _check_signature(self, part):
        require(signature := part.get("thoughtSignature"), "Function call is missing a thought_signature.")
        source = self.source(part["functionCall"]["name"], part["functionCall"]["args"])
        allowed = [UNSIGNED, base64.urlsafe_b64encode(UNSIGNED.encode()).decode(), source and source.seal]
        require(signature in allowed, "Corrupted thought signature.")

    def schema(self, sent):
        config = sent.body["generationConfig"]
        return config["responseMimeType"] == "application/json" and config["responseJsonSchema"]

    def prompt(self, sent):
        body = sent.body
        return [(block, True) for block in (body.get("systemInstruction"), body.get("tools"), *body["contents"])]

    def whole(self, sent):
        return self._reply(sent, self._parts(sent, [sent.say.text] * bool(sent.say.text)), last=True)

    def events(self, sent):
        parts = self._parts(sent, pieces(sent.say.text))
        return (sse(self._reply(sent, [part], last=part is parts[-1])) for part in parts)

    def _parts(self, sent, texts):
        """The signature is on the first call, or else on the last part."""
        parts = [{"text": text} for text in texts]
        parts += [{"functionCall": {"name": name, "args": args}} for _, name, args in sent.calls]
        parts[len(texts) if sent.calls else -1]["thoughtSignature"] = sent.seal
        return parts

    def _reply(self, sent, parts, last):
        """Each piece of a stream repeats the usage so far."""
        used, candidate = sent.usage, {"content": {"role": "model", "parts": parts}, "index": 0}
        if last:
            candidate["finishReason"] = {"done": "STOP", "limit": "MAX_TOKENS", "refused": "SAFETY"}[sent.say.ending]
        wrote = used.output - used.reasoning if last else 1
        usage = {
            "promptTokenCount": used.input,
            "candidatesTokenCount": wrote,
            "thoughtsTokenCount": used.reasoning,
            "totalTokenCount": used.input + wrote + used.reasoning,
        }
        usage |= {"cachedContentTokenCount": used.read} if used.read else {}
        return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": self.entry["model"]}

    def broken(self, sent):
        return sse(self.error(Fault(503, "The model is overloaded."))[2])

    def error(self, fault):
        error = {"code": fault.status, "message": fault.message, "status": STATUSES.get(fault.status, "INTERNAL")}
        if fault.wait:
            error["details"] = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": f"{fault.wait}s"}]
        return fault.status, {}, {"error": error}
