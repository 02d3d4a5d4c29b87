"""One request to a LangChain chat model."""

import json
import logging
import re
import threading
import time
from collections.abc import Collection, Generator
from contextlib import closing, suppress
from contextvars import Context
from queue import Empty, SimpleQueue
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.messages.ai import add_ai_message_chunks
from langsmith import tracing_context

from signoff.compat.integrations import speaks_responses
from signoff.domain.contracts import Json
from signoff.domain.errors import ModelError
from signoff.models import pictures
from signoff.models.backends import clients, failures, messages, providers, quirks, threads
from signoff.models.backends.failures import Failure
from signoff.models.backends.replies import CUT_OFF, OnText, Response
from signoff.models.dialects import Feature
from signoff.policies.language.text import clean, tokens
from signoff.prompts import render
from signoff.team.schema import Model, secrets_of

SMALLEST_CONTEXT = 8192
_THREAD = "signoff-model"
_contexts: dict[tuple[str, str], int] = {}
"""The largest that each model was asked for. A server loads the model again whenever the size changes."""


class Chat:
    def __init__(self, model: Model) -> None:
        self.model, self._provider = model, clients.check(model)
        provider, key = self._provider, clients.key_for(model, self._provider)
        headers = [value.get_secret_value() for value in model.headers.values()]
        self._secrets = [key, *headers]
        try:
            chat = self._chat = clients.build(model, provider, key)
        except ModelError:
            raise
        except Exception as error:
            raise ModelError(f"{model.model} cannot be set up: {self._shown(_first_lines(error))}") from None
        self._secrets += secrets_of(chat)
        address = clients.address(model, provider)
        self._who = f"{model.model} at {clients.host(address) or model.provider}"
        self.identity = (f"{provider.chat or model.provider} {address}", model.deployment or model.model)
        if provider.chatter:
            logging.getLogger(provider.chatter).addFilter(_not_ours)
        self._profile = chat.profile or {}
        absent: dict[Feature, bool] = {
            "tools": type(chat).bind_tools is BaseChatModel.bind_tools or (model.small and not provider.forces_calls),
            "json_schema": provider.schemas == "none" or self._profile.get("structured_output") is False,
            "temperature": "temperature" not in type(chat).model_fields or self._profile.get("temperature") is False,
        }
        self.lacks = frozenset(feature for feature, lacking in absent.items() if lacking)

    def send(self, request: Json, lacks: set[Feature], agent: str, max_tokens: int, on_text: OnText | None) -> Response:
        provider = self._provider
        wanted = self.model.stream or on_text or provider.always_streams or getattr(self._chat, "streaming", False)
        stream = bool(wanted) and "stream" not in lacks
        try:
            runnable, said, sent = self._prepared(request, lacks, max_tokens)
        except (ValueError, TypeError) as error:
            message = f"{self._who} cannot be sent this request: {self._shown(str(error))}"
            raise Failure(message, False, lacks="tools" if "tools" in request else None, lasting=False) from None
        pieces: list[Any] = []
        about: Json = {}
        with closing(self._arrivals(runnable, said, stream, {*sent, *["stream"] * stream})) as arrivals:
            try:
                for piece in arrivals:
                    pieces.append(piece)
                    about |= {name: value for name, value in piece.response_metadata.items() if value}
                    if on_text and (text := clean(str(piece.text))):
                        on_text(text)
            except Failure as failure:
                if quirks.means(failure.message, "spent"):
                    return Response("", fault=CUT_OFF)
                raise
        reply = add_ai_message_chunks(*pieces) if len(pieces) > 1 else next(iter(pieces), AIMessage(""))
        if provider.ends and not messages.endings(reply, about):
            raise Failure(f"The connection to {self._who} broke.", billed=True, passing=True)
        counts = [piece.usage_metadata for piece in pieces if piece.usage_metadata]
        used = messages.tokens(counts[-1] if counts and provider.running_usage else reply.usage_metadata)
        if provider.context and used and used.input * 2 < (size := _size(request)) and size > SMALLEST_CONTEXT // 2:
            read = f"{self._who} read only {used.input} tokens of a longer prompt, and dropped the rest."
            raise Failure(f"{read} Name a model with a longer context.", billed=True, tokens=used)
        return messages.read(reply, about, used)

    def _prepared(self, request: Json, lacks: set[Feature], max_tokens: int) -> tuple[Any, list[BaseMessage], set[str]]:
        """The model to call, its messages, and the fields of a chat completion that they stand for."""
        provider, chat, guide = self._provider, self._chat, ""
        options: Json = {}
        changes: Json = {provider.context: self._context(request, max_tokens)} if provider.context else {}
        if limit := clients.field_for(type(chat), "max_tokens"):
            changes[limit] = max_tokens
        else:
            options["max_tokens"] = max_tokens
        chosen = "temperature" in self.model.params or getattr(self.model.chat, "temperature", None) is not None
        if self.model.small and "temperature" not in lacks and not chosen:
            changes["temperature"] = 0
        responses = speaks_responses(chat, request.get("tools"))
        if form := request.get("response_format"):
            schema = form["json_schema"]["schema"]
            try:
                fitted = messages.closed(schema) if provider.schemas == "closed" else schema
                asked = form["json_schema"] | {"schema": fitted} | ({"strict": False} if responses else {})
                options["response_format"] = form | {"json_schema": asked}
            except ValueError:
                guide = render("json", schema=json.dumps(schema))
        if responses:  # a user's object was not made with these
            changes |= {name: value for name, value in provider.defaults.items() if getattr(chat, name) is None}
        if responses and self._profile.get("reasoning_output", True):
            for name, more in provider.reasoning_options.items():
                options[name] = list(dict.fromkeys([*(getattr(chat, name) or ()), *more]))
        own_cache = "cache_control" in (getattr(chat, "model_kwargs", None) or {})
        caches = bool(provider.caches and re.search(provider.caches, self.model.model)) and not own_cache
        runnable = chat.model_copy(update=changes)
        if "tools" in request:
            runnable = self._with_tools(runnable, request)
            if caches:  # Only a worker's turns are sent again. To cache another prompt whole would cost more.
                options["cache_control"] = {"type": "ephemeral"}
        said = messages.written(request["messages"], guide, provider if caches else None)
        return runnable.bind(**options), said, {*request.keys() & {"tools"}, *options, *changes} - {"max_tokens"}

    def _with_tools(self, chat: Any, request: Json) -> Any:
        if "tool_choice" in request and self._profile.get("tool_choice", True):
            with suppress(ValueError):  # not every model can be made to call one
                return chat.bind_tools(request["tools"], tool_choice="any")
        return chat.bind_tools(request["tools"])

    def _context(self, request: Json, max_tokens: int) -> int:
        name = self._provider.context
        needed = _size(request) * 5 // 4 + max_tokens
        # What a picture takes is known only as a bound, which may size a context but refuses none.
        shown = pictures.taken_out(request["messages"])[1] * pictures.most_tokens(self.model.model)
        fitting = max(SMALLEST_CONTEXT, 1 << (needed + shown - 1).bit_length())
        if not (fixed := getattr(self._chat, name)):
            _contexts[self.identity] = size = max(fitting, _contexts.get(self.identity, 0))
            return size
        if needed - max_tokens > fixed:
            fix = f"Set `{name}` to {fitting}, or remove it."
            raise Failure(f"{self._who} would drop the start of a prompt that is longer than {fixed}. {fix}", False)
        return int(fixed)

    def _arrivals(
        self, runnable: Any, said: list[BaseMessage], stream: bool, sent: Collection[str]
    ) -> Generator[AIMessage, None, None]:
        """The libraries' time-outs are for each read, so a thread calls and this one keeps time.

        The thread's context is empty. Else the graph's callbacks, and whoever streams from it, would see the draft.
        """
        deadline, left = time.monotonic() + self.model.timeout, threading.Event()
        queue: SimpleQueue[AIMessage | Failure | None] = SimpleQueue()

        def call() -> None:
            begun = wrote = False
            try:
                with tracing_context(enabled=False):
                    for piece in runnable.stream(said) if stream else [runnable.invoke(said)]:
                        if left.is_set():
                            return
                        begun, wrote = True, wrote or bool(piece.text or piece.tool_calls)
                        queue.put(piece)
                queue.put(None)
            except Exception as error:
                queue.put(self._explain(error, sent, begun=begun, wrote=wrote))

        threading.Thread(target=Context().run, args=(call,), name=_THREAD, daemon=True).start()
        try:
            while (arrival := threads.take(queue, deadline)) is not None:
                if isinstance(arrival, Failure):
                    raise arrival
                yield arrival
        except Empty:
            raise failures.late(self._who, self.model.timeout) from None
        finally:
            left.set()

    def _explain(self, error: Exception, sent: Collection[str], *, begun: bool, wrote: bool) -> Failure:
        who, kinds = self._who, failures.kinds(error)
        if not begun and (answer := failures.http_error(error)):
            status, headers, said = answer
            if status == 401:
                name = clients.variable(self.model, self._provider)
                return failures.wrong_key(who, name, "Give it a key that is valid there.")
            fix = " Check the model's name, that it is still offered, and its address." if status == 404 else ""
            message = f"{who} answered HTTP {status}: {self._shown(said)}{fix}"
            # How much it reasons is the user's choice here. If that rules tools out, they are asked for as JSON.
            chosen = {"reasoning_effort"}
            return failures.refusal(message, status, said, headers or clients.HEARD.get({}), sent, chosen)
        if not begun and kinds & providers.UNREACHABLE:
            away = f"Cannot reach {who}. Check its address, and that the server is running."
            return Failure(away, billed=False, passing=True)
        if not begun and kinds & providers.UNSENT:
            return Failure(f"{who} was not called: {self._shown(str(error))}", billed=False)
        if any("Timeout" in kind for kind in kinds):
            return failures.late(who, self.model.timeout)
        said = f"{who} failed with {type(error).__name__}: {self._shown(_first_lines(error))}"
        # A provider that is overloaded may open its stream first, and say so there.
        at_work = wrote or (begun and kinds & providers.BROKEN)
        return Failure(said, billed=True, passing=True, outage=not at_work)

    def _shown(self, said: str) -> str:
        return failures.shown(said, [one for one in self._secrets if one != clients.NO_KEY])


def _not_ours(record: logging.LogRecord) -> bool:
    return record.threadName != _THREAD


def _size(request: Json) -> int:
    """An estimate of its tokens, without pictures."""
    texts = [json.dumps(request.get("tools", ""), ensure_ascii=False)]
    for one in request["messages"]:
        parts = one["content"] if isinstance(one["content"], list) else [{"text": one["content"] or ""}]
        texts += [part.get("text", "") for part in parts]
        texts += [call["function"]["arguments"] for call in one.get("tool_calls", ())]
    return sum(map(tokens, texts))


def _first_lines(error: Exception) -> str:
    """Pydantic goes on to quote its input, which may be a key or a draft."""
    return re.sub(r"\[type=.*", "", str(error), flags=re.DOTALL)
