"""What endpoints do and say in their own way, as data. What is not listed here is taken for a fault."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

from signoff.models.dialects import Feature
from signoff.team.schema import Model

CUT_OFF = "The model's reply was cut off at its token limit, which counts reasoning. Raise the model's `max_tokens`."
REFUSED = "The model refused to answer."

LACKS: dict[str, set[Feature]] = {
    "api.openai.com": {"max_tokens"},  # others may ignore `max_completion_tokens` in silence
    "api.anthropic.com": {"json_schema"},  # it ignores `response_format`, and so never rejects it
}
"""What the chat completions at a host are known not to take."""

_ENDINGS = {
    "": "stop tool_calls function_call end_turn stop_sequence tool_use completed complete tool_call eos eos_token end",
    CUT_OFF: "length max_tokens max_output_tokens model_length model_context_window_exceeded incomplete",
    REFUSED: "content_filter content_filtered refusal safety recitation prohibited_content blocklist spii"
    " guardrail_intervened",
    "The server broke the model's reply off.": "abort",
}
_FAULTS = {word: fault for fault, words in _ENDINGS.items() for word in words.split()}


def fault(endings: Iterable[object]) -> str:
    """Why a reply with these reasons for ending is no answer. Empty only if each that is given is a known good one."""
    for ending in (str(one) for one in endings if one):
        word = re.sub(r"\W.*", "", ending.strip().lower(), flags=re.DOTALL)  # Gemini: "content_filter: RECITATION"
        if found := _FAULTS.get(word, f"The model's reply ended with `{word[:40]}`, and may not be whole."):
            return found
    return ""


_UNSIGNED = r"thought.?signature|reasoning_(content|details)|thinking.{1,3}block"
Meaning = Literal[
    "too long", "spent", "fumbled", "no quota", "this request", "unsupported", "needs no reasoning", "picture"
]
_ERRORS: dict[Meaning, str] = {
    # OpenAI's error for a long prompt counts the tokens "in the functions", and says nothing against tools.
    "too long": r"context (length|size|window)|(?<!string )too long|too many tokens",
    "spent": r"output limit was reached",  # OpenAI, when a model has reasoned up to its limit: the work was done
    "fumbled": r"tool_use_failed|json_validate_failed|output_parse_failed|failed_generation",  # Groq: the model's slip
    "no quota": r"insufficient_quota",
    "this request": rf"{_UNSIGNED}|invalid schema|(messages|tools)\.?\[\d",
    "unsupported": r"(not |n't |un)support|requires|unknown (field|param|name)|unrecogni[sz]ed"
    r"|not (permitt|allow|enabl)|\bno (tools|response_format)\b",
    "needs no reasoning": r"reasoning_effort",  # OpenAI's newer models take tools only with reasoning off
    "picture": r"image|vision|multi-?modal|content\b.{0,40}\b(string|array)",
}


def means(said: str, meaning: Meaning) -> bool:
    return re.search(_ERRORS[meaning], said, re.IGNORECASE) is not None


class Rejection(NamedTuple):
    field: str
    """Of the request. A complaint counts only if Signoff sent it."""
    sign: str


REJECTIONS: dict[Feature, Rejection] = {
    "tools": Rejection("tools", rf"tool|function|{_UNSIGNED}"),
    "json_schema": Rejection("response_format", r"response_format|schema|structured|grammar"),
    "max_tokens": Rejection("max_tokens", r"max_completion_tokens"),
    "stream_options": Rejection("stream_options", r"stream_options|include_usage"),
    "stream": Rejection("stream", r"\bstream"),
    "temperature": Rejection("temperature", r"temperature"),
}

WAIT_HEADERS = {"retry-after-ms": 0.001, "retry-after": 1}
"""Each with its unit in seconds."""
WAIT_IN_BODY = re.compile(r"""retry_?delay['"]?:\s*['"](\d{1,9}(?:\.\d+)?)s""", re.IGNORECASE)
"""Gemini's `error.details[].retryDelay`."""


class Forgetful(NamedTuple):
    """A server that drops the oldest messages, without a word, from a prompt that is longer than its context."""

    name: str
    fingerprint: str
    port: int
    context: int
    """Its default, in tokens."""
    fix: str


FORGETFUL = Forgetful(
    "Ollama",
    "fp_ollama",
    11434,
    4096,
    "Write `provider: ollama`, which sets the context, or start the server with OLLAMA_CONTEXT_LENGTH=32768.",
)


def warning(model: Model) -> str:
    """For `signoff check`, which can go only by the port."""
    if model.provider or f":{FORGETFUL.port}/" not in f"{model.base_url}/":
        return ""
    drops = f"drops the oldest messages past its context, by default {FORGETFUL.context:,} tokens"
    return f"{model.model} seems to be served by {FORGETFUL.name}, which {drops}. {FORGETFUL.fix}"
