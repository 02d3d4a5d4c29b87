"""The gateway for model calls, against a scripted endpoint: dialects, prices and failures."""

import json
import socket
import subprocess
import sys

import pytest
from endpoints import fresh_door, refusal  # noqa: F401

import signoff
from signoff.domain.home import home
from signoff.models import prices
from signoff.team.schema import Model
from signoff.testing import Script, call, plan

KEY = "sk-made-up-for-this-test"
LOOKUP = [call("lookup", order="1042"), "The total is 178."]


def ask(shop, url, worker="orders", **model):
    team = shop.team(models={"cheap": {"model": "gpt-5-mini", "base_url": url} | model})
    return signoff.run("Total of order 1042?", team, worker=worker)


def in_new_process(team):
    """The run's result, and the modules that it loaded."""
    code = "import json, sys, signoff; print(json.dumps([signoff.run('Order 1042?', sys.argv[1]), [*sys.modules]]))"
    command = [sys.executable, "-c", code, str(team)]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def test_tools_are_called_natively_where_the_endpoint_takes_them(shop):
    with Script(orders=LOOKUP) as script:
        assert ask(shop, script.url)["answer"] == "The total is 178."
    assert "lookup" in [tool["function"]["name"] for tool in script.requests[0].body["tools"]]
    called, answered = script.requests[1].body["messages"][-2:]
    assert answered["tool_call_id"] == called["tool_calls"][0]["id"]


def test_an_endpoint_that_rejects_tools_gets_a_schema_from_then_on(shop):
    with Script(orders=[refusal(400, "tools are not supported"), *LOOKUP]) as script:
        result = ask(shop, script.url)
    assert (result["answer"], result["sources"], result["costs"][0]["calls"]) == ("The total is 178.", ["lookup"], 3)
    for request in script.requests[1:]:
        schema = request.body["response_format"]["json_schema"]["schema"]
        assert {"lookup", "answer"} <= set(schema["properties"]["tool"]["enum"])
        assert "tools" not in request.body
        assert "tool" not in [message["role"] for message in request.body["messages"]]


def test_an_endpoint_that_rejects_schemas_too_is_told_the_form_in_words(shop):
    with Script(orders=[refusal(400, "no tools"), refusal(400, "no response_format"), *LOOKUP]) as script:
        assert ask(shop, script.url)["answer"] == "The total is 178."
    assert not {"tools", "response_format"} & script.requests[-1].body.keys()


def test_the_output_limit_is_renamed_and_never_dropped(shop):
    with Script(writer=[refusal(400, "Use max_completion_tokens"), "Hello."]) as script:
        assert ask(shop, script.url, "writer", max_tokens=321)["outcome"] == "done"
    assert script.requests[0].body["max_tokens"] == script.requests[1].body["max_completion_tokens"] == 321


@pytest.mark.parametrize(
    ("model", "usd"),
    [
        ({"model": "gpt-5-mini"}, (600 * 0.25 + 400 * 0.025 + 100 * 2) / 1e6),
        ({"model": "gpt-5-mini", "price": {"input": 1, "output": 4}}, (1000 + 100 * 4) / 1e6),
        ({"model": "mine", "price": {"input": 1, "output": 4, "cached": 0.5}}, (600 + 200 + 100 * 4) / 1e6),
        ({"model": "mine"}, None),
    ],
)
def test_a_price_is_the_teams_or_a_known_one_or_unknown(model, usd):
    assert prices.usd(Model(**model), 1000, 400, 100) == pytest.approx(usd)


def test_a_passing_fault_is_retried_and_each_try_is_recorded(shop):
    with Script(writer=[refusal(429, "Slow down"), refusal(503, "Busy"), "Hello."]) as script:
        result = ask(shop, script.url, "writer")
    assert (result["answer"], result["costs"][0]["calls"]) == ("Hello.", 3)


def test_an_unreachable_endpoint_fails_with_its_address_and_the_fix(shop):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        result = ask(shop, f"http://{address}/v1")
    assert (result["outcome"], result["costs"][0]["usd"]) == ("failed", 0)
    assert result["reason"].startswith(f"Cannot reach gpt-5-mini at {address}. Check its `base_url`")


@pytest.mark.parametrize(("status", "said"), [(401, "refused the key (HTTP 401). Check SHOP_KEY."), (400, "[key]")])
def test_a_wrong_key_fails_at_once_and_is_written_nowhere(shop, monkeypatch, status, said):
    monkeypatch.setenv("SHOP_KEY", KEY)
    with Script(orders=refusal(status, f"Incorrect key: {KEY}")) as script:
        result = ask(shop, script.url, api_key_env="SHOP_KEY")
    assert (result["outcome"], len(script.requests)) == ("failed", 1)
    assert result["reason"].endswith(said)
    assert KEY not in str(result)
    assert not any(KEY.encode() in file.read_bytes() for file in home().glob("ledger*"))


def test_a_team_with_no_provider_and_no_tracing_loads_no_providers_package_local_model_or_langfuse(shop):
    with Script(router=[plan(("orders", "Total"))], orders=LOOKUP) as script:
        result, modules = in_new_process(shop.team(script.url))
    assert result["outcome"] == "done"
    assert not {"xllamacpp", "signoff.observe.tracing.sender"} & set(modules)
    clients = {"openai", "anthropic", "google.genai", "botocore", "ollama"}
    adapters = {f"langchain_{name}" for name in ("openai", "anthropic", "google_genai", "aws", "ollama")}
    assert not (clients | adapters) & set(modules)
