"""One request to one OpenAI-compatible endpoint."""

import json
import os
from collections.abc import Collection
from contextlib import closing, suppress
from dataclasses import replace
from itertools import chain
from typing import Any
from urllib.parse import quote

import httpx

from signoff.domain.contracts import Json
from signoff.domain.errors import ModelError
from signoff.models.backends import clients, failures, providers, quirks, replies, transport
from signoff.models.backends.failures import Failure
from signoff.models.backends.protocol import AGENT_HEADER
from signoff.models.backends.replies import CUT_OFF, OnText, Response
from signoff.models.dialects import Feature
from signoff.policies.language.text import few_tokens
from signoff.team.schema import EMBEDDED, Model

_ACCOUNT = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}


class Completions:
    def __init__(self, model: Model) -> None:
        self.model, self._name, base_url = model, model.deployment or model.model, model.base_url
        openai = providers.PROVIDERS["openai"]
        self._variable = clients.variable(model, openai)
        self._headers = {"content-type": "application/json", "user-agent": "signoff"}
        known: set[Feature] = set()
        if model.model == EMBEDDED and not base_url:
            from signoff.models.backends import embedded

            local = embedded.endpoint()
            self._name, base_url, key, known = local.name, local.base_url, local.api_key, {"tools"}
        else:
            key = clients.key_for(model, openai)
        if not base_url:
            base_url = clients.address(model, openai)
            self._headers |= {header: os.environ[name] for header, name in _ACCOUNT.items() if os.environ.get(name)}
        self._url = _address(model, base_url, self._name)
        known |= quirks.LACKS.get(self._url.host, set())
        if key:
            self._headers |= {"api-key": key} if model.api_version else {"authorization": f"Bearer {key}"}
        extra = {name.lower(): value.get_secret_value() for name, value in model.headers.items()}
        self._headers |= extra
        self._secrets = [key, self._url.password, *extra.values()]
        self._who = f"{model.model} at {self._url.netloc.decode()}"
        self.identity = (str(self._url), self._name)
        self.lacks = frozenset(known)

    def send(self, request: Json, lacks: set[Feature], agent: str, max_tokens: int, on_text: OnText | None) -> Response:
        body = self._body(request, lacks, max_tokens, stream=self.model.stream or on_text is not None)
        content = json.dumps(body | self.model.params, ensure_ascii=False).encode(errors="replace")
        sent, completion, streamed = body.keys() - self.model.params.keys(), {}, False
        try:
            head, pieces = transport.post(self._url, self._headers | {AGENT_HEADER: agent}, content, self.model.timeout)
            with closing(pieces):
                if not head.is_success:
                    refusal = self._refusal(head, b"".join(pieces), sent)
                    if quirks.means(refusal.message, "spent"):
                        return Response("", tokens=refusal.tokens, fault=CUT_OFF)
                    raise refusal
                # Some stream under the wrong content type, and some answer whole when asked to stream.
                first = next((piece for piece in pieces if piece.strip()), b"")
                streamed = "stream" in body and not first.lstrip().startswith((b"{", b"[", b"<"))
                whole = chain([first], pieces)
                completion = replies.join(whole, on_text) if streamed else replies.parse(b"".join(whole))
            if error := replies.error(completion):
                said = f"{self._who} failed: {self._shown(_message(error))}"
                raise Failure(said, billed=True, passing=True, outage=True, tokens=replies.tokens(completion))
            response = replies.read(completion)
        except (httpx.RequestError, replies.Garbled, replies.Cut, transport.TooLong) as error:
            raise self._explain(error, completion, answering=streamed) from None
        if response.tokens and _forgot(completion, request, response.tokens.input):
            read = f"{self._who} read only {response.tokens.input} tokens of a longer prompt, and dropped the rest."
            raise Failure(f"{read} {quirks.FORGETFUL.fix}", billed=True, tokens=response.tokens)
        if on_text and response.text and not streamed:
            on_text(response.text)
        return response

    def _body(self, request: Json, lacks: set[Feature], max_tokens: int, *, stream: bool) -> Json:
        limit = "max_completion_tokens" if "max_tokens" in lacks else "max_tokens"
        body = {"model": self._name, **request, limit: max_tokens}
        if self.model.small and "temperature" not in lacks:
            body["temperature"] = 0
        if "tools" in request and "reasoning" in lacks:
            body["reasoning_effort"] = "none"
        if stream and "stream" not in lacks:
            body["stream"] = True
            if "stream_options" not in lacks:
                body["stream_options"] = {"include_usage": True}
        return body

    def _explain(self, error: Exception, completion: Json, *, answering: bool) -> Failure:
        who = self._who
        if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
            away = f"Cannot reach {who}. Check its `base_url`, and that the server is running."
            return Failure(away, billed=False, passing=True)
        if isinstance(error, httpx.TimeoutException):
            return failures.late(who, self.model.timeout)
        if isinstance(error, httpx.RequestError | replies.Cut):
            said = f"The connection to {who} broke."
        else:
            said = f"{who} did not answer with a chat completion. Check that its `base_url` is the API's, often /v1."
        at_work = isinstance(error, replies.Cut | transport.TooLong) or answering
        return Failure(said, billed=True, passing=True, outage=not at_work, tokens=replies.tokens(completion))

    def _refusal(self, head: httpx.Response, content: bytes, sent: Collection[str]) -> Failure:
        status, whole, used = head.status_code, content[:20_000].decode(errors="replace"), None
        if status == 401:
            return failures.wrong_key(self._who, self._variable, "Name the key's variable in `api_key_env`.")
        said = whole
        with suppress(replies.Garbled):
            body = replies.parse(content)
            said, used = _message(body.get("error") or body), replies.tokens(body)
        fix = " Check the model's name, that it is still offered, and its `base_url`." if status == 404 else ""
        message = f"{self._who} answered HTTP {status}: {self._shown(said)}{fix}"
        failure = failures.refusal(message, status, whole, head.headers, sent, self.model.params, words=said)
        return replace(failure, tokens=used)

    def _shown(self, said: str) -> str:
        return failures.shown(said, self._secrets)


def _forgot(completion: Json, request: Json, read: int) -> bool:
    """Only the count shows it. The margins allow for a tokenizer that makes fewer tokens than the estimate."""
    server = quirks.FORGETFUL
    if completion.get("system_fingerprint") != server.fingerprint:
        return False
    sent = sum(few_tokens(one["content"]) for one in request["messages"] if isinstance(one["content"], str))
    return sent > server.context and read < sent * (0.8 if read <= server.context else 0.5)


def _message(error: Any) -> str:
    said = error.get("message", error) if isinstance(error, dict) else error
    # OpenRouter says "Provider returned error", and keeps the provider's own words beside that.
    metadata = error.get("metadata") if isinstance(error, dict) else None
    raw = metadata.get("raw", "") if isinstance(metadata, dict) else ""
    return f"{said if isinstance(said, str) else json.dumps(said)} {raw}".strip()


def _address(model: Model, base_url: str, name: str) -> httpx.URL:
    try:
        url = httpx.URL(base_url)
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise ModelError(f"The address of {model.model} is not a URL. Mend its `base_url`.")
    path = url.path.rstrip("/").removesuffix("/chat/completions")
    if model.api_version:
        if "/deployments/" not in path:
            path = f"{path.removesuffix('/openai')}/openai/deployments/{quote(name, safe='')}"
        url = url.copy_set_param("api-version", model.api_version)
    return url.copy_with(path=f"{path}/chat/completions")
