"""Chat models given by `provider` or as objects. What each wire format must do is in the conformance suite."""

import base64
import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic import ValidationError

import signoff
from signoff.domain.contracts import Message, Picture, Reasoning, ToolCall, digest
from signoff.domain.errors import ModelError, TeamError
from signoff.models import dialects, prices, reasoning
from signoff.models.backends import backend_for, messages, providers
from signoff.models.backends.failures import Failure
from signoff.models.backends.replies import Tokens
from signoff.observe.tracing.masking import Mask
from signoff.team import loader
from signoff.team.schema import Model, Team
from signoff.testing import Response, Script
from signoff.testing.endpoint import Endpoint

KEY = "sk-a-key-for-tests"
BUSY = Response(503, {"error": {"message": f"Busy, {KEY}"}})
CLAUDE = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
NAMES = {"openai": "gpt-6-sol", "anthropic": "claude-sonnet-4-5", "google": "gemini-2.5-flash", "bedrock": CLAUDE}
NAMES |= {"ollama": "qwen3"}


@pytest.fixture(autouse=True)
def no_cloud(monkeypatch, tmp_path):
    for name in [
        name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "GEMINI_", "ANTHROPIC_", "OLLAMA_"))
    ]:
        monkeypatch.delenv(name)
    given = {"AWS_ACCESS_KEY_ID": "AKIDAMBIENT", "AWS_SECRET_ACCESS_KEY": "dummy", "AWS_REGION": "us-east-1"}
    given |= dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), str(tmp_path / "none"))
    for name, value in (given | {"AWS_EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def server():
    def reply(request):
        endpoint.requests.append(request)
        return endpoint.answer

    endpoint = Endpoint(reply)
    endpoint.requests, endpoint.answer = [], BUSY
    yield endpoint
    endpoint.close()


def send(model, text="Hello", **more):
    backend = backend_for(Model.model_validate(model))
    request = dialects.encode(dialects.Prompt([Message(role="user", text=text)], **more), backend.lacks)
    return backend.send(request, set(backend.lacks), "writer", 123, None)


def entry(provider, server, **more):
    return {"provider": provider, "model": NAMES[provider], "base_url": server.url} | more


@pytest.mark.parametrize("provider", NAMES)
def test_another_address_gets_the_teams_headers_and_no_key_of_the_environment(provider, server, monkeypatch):
    for name in [name for one in providers.PROVIDERS.values() for name in (*one.keys, *one.ambient)]:
        monkeypatch.setenv(name, "X-Token: ambient" if name.endswith("HEADERS") else "ambient")
    with pytest.raises(Failure, match="HTTP 503"):
        send(entry(provider, server, headers={"X-Team": "shop"}, deployment="my-own"))
    [request] = server.requests
    assert request.headers["x-team"] == "shop" and "ambient" not in str(request.headers).lower()
    assert "my-own" in request.path + json.dumps(request.body) and "123" in json.dumps(request.body)


@pytest.mark.parametrize("provider", NAMES)
def test_a_redirect_is_not_followed(provider, server):
    server.answer = Response(307, {}, {"Location": f"{server.url}/elsewhere"})
    with pytest.raises(Failure):
        send(entry(provider, server))
    assert len(server.requests) == 1


@pytest.mark.parametrize("provider", NAMES)
def test_a_picture_is_passed_on(provider, server):
    data = base64.b64encode(b"\xff\xd8\xff a picture").decode()
    picture = Message(role="user", text="Look", pictures=(Picture(id="p", width=1, height=1, data=data),))
    with pytest.raises(Failure, match="HTTP 503"):
        backend = backend_for(Model.model_validate(entry(provider, server)))
        backend.send(dialects.encode(dialects.Prompt([picture]), ()), set(), "writer", 9, None)
    assert data[4:] in json.dumps(server.requests[0].body)  # Google's library writes the start in URL-safe letters


def test_an_object_that_takes_no_tools_while_it_reasons_is_asked_for_json(server):
    server.answer = Response(400, {"error": {"message": "Function tools with reasoning_effort are not supported."}})
    with pytest.raises(Failure) as failed:
        send(given("openai", server.url), tools=[dialects.Offer("look", "Looks", {"type": "object"})])
    assert failed.value.lacks == "tools"


def given(kind, url):
    if kind == "openai":
        from langchain_openai import ChatOpenAI as Chat
    elif kind == "anthropic":
        from langchain_anthropic import ChatAnthropic as Chat
    else:
        from langchain_google_genai import ChatGoogleGenerativeAI as Chat
    return Chat(model=NAMES[kind], base_url=url, api_key=KEY, max_retries=3)


@pytest.mark.parametrize("kind", ["openai", "anthropic", "google"])
def test_an_object_is_tried_once_left_as_it_was_and_keeps_its_key(kind, server):
    chat = given(kind, server.url)
    before, model = dict(vars(chat)), Model.model_validate({"model": chat, "retries": 1})
    with pytest.raises(Failure, match="HTTP 503") as failed:
        send(model.model_copy(deep=True))
    assert len(server.requests) == 1 and KEY in str(server.requests[0].headers)
    assert vars(chat) == before
    assert (model.model, model.retries, model.max_tokens) == (NAMES[kind], 1, 4096)
    assert KEY not in f"{failed.value} {model!r} {model.model_dump_json()}"


def test_an_objects_key_and_headers_are_masked_in_traces(server):
    chat = given("openai", server.url).model_copy(update={"default_headers": {"X-Gate": "Bearer made-up-gate"}})
    team = Team.model_validate({"models": {"cheap": chat}, "workers": {"writer": {"does": "Writes"}}})
    assert Mask(team).content(f"Say {KEY}, made-up-gate") == "Say [masked], [masked]"


def test_a_bedrock_object_has_to_have_its_own_retries_off(server):
    from langchain_aws import ChatBedrockConverse

    with pytest.raises(ModelError, match="max_retries=0"):
        send(ChatBedrockConverse(model=CLAUDE, base_url=server.url))
    with pytest.raises(Failure, match="HTTP 503"):
        send(ChatBedrockConverse(model=CLAUDE, base_url=server.url, max_retries=0))
    assert len(server.requests) == 1


class Parrot(BaseChatModel):
    _llm_type = "parrot"

    def _generate(self, messages, stop=None, run_manager=None, **options):
        usage = {"input_tokens": 7, "output_tokens": options["max_tokens"], "total_tokens": 0}
        said = AIMessage(" ".join(message.text for message in messages), usage_metadata=usage)
        return ChatResult(generations=[ChatGeneration(message=said)])


def test_a_chat_model_of_ones_own_needs_only_to_answer():
    reply = send(Parrot())
    assert (reply.text, reply.fault, reply.tokens) == ("Hello", "", Tokens(7, 0, 123))
    assert backend_for(Model.model_validate(Parrot())).lacks >= {"tools", "json_schema"}
    with pytest.raises(ValidationError, match="Set it on the object"):
        Model.model_validate({"model": Parrot(), "params": {"temperature": 0}})


def test_another_integration_is_found_by_langchains_name(server, monkeypatch):
    monkeypatch.setenv("AZURE_KEY", KEY)
    server.answer = "Hi"
    model = {"provider": "azure_openai", "model": "gpt-6-sol", "api_key_env": "AZURE_KEY", "api_version": "2024-10-21"}
    assert send(model | {"base_url": server.url}).text == "Hi"
    assert "api-version=2024-10-21" in server.requests[0].path and server.requests[0].headers["api-key"] == KEY


@pytest.mark.parametrize(
    ("model", "told"),
    [
        ({"provider": "antropic"}, "Did you mean `anthropic`"),
        ({"provider": "ollama", "params": {"temprature": 0}}, "ChatOllama does not take"),
        ({"provider": "ollama", "params": {"num_predict": 9}}, "Set the model's `max_tokens`"),
        ({"provider": "openai", "params": {"max_retries": 5}}, "Set the model's `retries`"),
        ({"provider": "openai", "params": {"use_previous_response_id": True}}, "Signoff writes it"),
        ({"provider": "openai", "api_version": "1"}, "no use for `api_version`"),
        ({"provider": "google_vertexai", "api_key_env": "HOME"}, "cloud account"),
    ],
)
def test_what_a_provider_cannot_follow_is_refused_at_load(shop, model, told):
    with pytest.raises(TeamError, match=told):
        loader.load(shop.team(models={"cheap": {"model": "any"} | model}))


def test_a_missing_package_is_named_and_a_script_stands_in_without_it(shop, monkeypatch):
    monkeypatch.setitem(providers.PROVIDERS, "bedrock", replace(providers.PROVIDERS["bedrock"], module="absent"))
    team = shop.team(models={"cheap": {"provider": "bedrock_converse", "model": CLAUDE}})
    assert "pip install" in str(loader.load(team).warnings)
    assert "[bedrock]" in signoff.run("Hello", team, worker="writer")["reason"]
    with Script(writer="Hi") as script:
        result = script.run("Hello", team, worker="writer")
    assert result["answer"] == "Hi" and result["costs"][0]["usd"] > 0


def test_a_team_with_no_provider_imports_none(shop):
    code = "import signoff, sys; print(signoff.run('Hi', sys.argv[1], worker='writer')['answer'], *sys.modules)"
    with Script(writer="Hello") as script:
        said = subprocess.check_output([sys.executable, "-c", code, shop.team(script.url)], text=True).split()
    assert said[0] == "Hello"
    assert not {"openai", *(one.module for one in providers.PROVIDERS.values())} & set(said)


def test_ollamas_context_is_sized_for_the_prompt_or_the_user_is_told(server):
    long, whole = "word " * 12_000, {"message": {"role": "assistant", "content": "Hi"}, "eval_count": 1}
    whole |= {"done": True, "done_reason": "stop"}
    server.answer = Response(body=whole | {"prompt_eval_count": 12_000})
    assert send(entry("ollama", server), long).text == send(entry("ollama", server)).text == "Hi"
    first, second = (request.body["options"]["num_ctx"] for request in server.requests)
    assert first == second > 12_123
    with pytest.raises(Failure, match=f"Set `num_ctx` to {first}"):
        send(entry("ollama", server, params={"num_ctx": 4096}), long)
    server.answer = Response(body=whole | {"prompt_eval_count": 2048})
    with pytest.raises(Failure, match="read only 2048 tokens"):
        send(entry("ollama", server), long)


def test_a_schema_that_a_grammar_would_narrow_is_told_in_words(server):
    fixed = {"type": "object", "properties": {"size": {"enum": ["S", "L"]}, "n": {"type": "integer", "minimum": 1}}}
    for schema in (fixed, {"type": "object", "properties": {"args": {"type": "object"}}}):
        with pytest.raises(Failure, match="HTTP 503"):
            send(entry("anthropic", server), schema=schema)
    native, worded = (request.body for request in server.requests)
    assert native["output_config"]["format"]["schema"]["properties"]["size"]["enum"] == ["S", "L"]
    assert "output_config" not in worded and '"args"' in worded["system"][0]["text"]


def test_the_responses_api_is_told_that_a_schema_is_not_strict(server):
    with pytest.raises(Failure, match="HTTP 503"):
        send(entry("openai", server), schema={"type": "object"})
    assert server.requests[0].body["text"]["format"]["strict"] is False


def test_reasoning_goes_only_to_its_model_and_is_counted_as_it_was_written():
    kept = Reasoning(by=digest(("here", "a")), sealed=json.dumps([{"reasoning_content": "x" * 900}, {}]), tokens=40)
    said = [Message(role="assistant", calls=(ToolCall(id="1", tool="look", args={}),), reasoning=kept)]
    request = dialects.encode(dialects.Prompt(said, [dialects.Offer("look", "", {})]), ())
    whole, added = reasoning.restored(("here", "a"), said, request)
    assert (whole["messages"][0]["reasoning_content"], added) == ("x" * 900, 40)
    assert reasoning.restored(("there", "a"), said, request) == (request, 0)
    assert "xxx" not in f"{request} {said} {said[0].model_dump_json()}"


@pytest.mark.parametrize(
    "details",
    [
        {"cache_read": 50, "cache_creation": 30},
        {"cache_read": 50, "cache_creation": 0, "ephemeral_5m_input_tokens": 20, "ephemeral_1h_input_tokens": 10},
        {"flex_cache_read": 50, "flex_cache_creation": 30, "flex": 50},
    ],
)
def test_the_cache_is_counted_under_each_of_its_names(details):
    usage = {"input_tokens": 100, "output_tokens": 5, "input_token_details": details}
    assert messages.tokens(usage) == Tokens(100, 50, 5, 30)


def test_prices_go_by_the_provider_and_ollama_is_free_only_on_this_machine():
    def usd(**model):
        return prices.usd(Model(**model), 100_000, 50_000, 0, 30_000)

    assert usd(model="m", price={"input": 10, "output": 0, "cached": 1, "written": 20}) == pytest.approx(0.85)
    assert usd(model=CLAUDE, provider="bedrock") >= usd(model="claude-sonnet-4-5", provider="anthropic") > 0
    assert usd(model="qwen3", provider="ollama") == 0
    assert usd(model="gpt-oss:120b-cloud", provider="ollama") is None
    assert usd(model="qwen3", provider="ollama", base_url="https://models.example") is None
