"""The chat models that `init_chat_model` knows by name. LangChain has no public way to ask for their classes."""

from collections.abc import Callable, Mapping
from typing import Any


def integrations() -> Mapping[str, tuple[str, str, Callable[..., Any]]]:
    """Each name's module, class and maker. Raises ImportError if the package `langchain` is missing."""
    from langchain.chat_models.base import _BUILTIN_PROVIDERS

    return _BUILTIN_PROVIDERS


def speaks_responses(chat: Any, tools: object) -> bool:
    """Whether a call with these tools goes to OpenAI's Responses API. Unless told, ChatOpenAI decides for each call."""
    decide = getattr(chat, "_use_responses_api", None)
    return bool(decide(chat.model_kwargs | {"tools": tools or []}) if decide else False)
