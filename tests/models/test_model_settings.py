"""What the team file says about its models, on scripted endpoints."""

import base64

import pytest
from endpoints import (
    Line,
    fresh_door,  # noqa: F401
    refusal,
    team_at,
    whole,
)

import signoff
from signoff.domain.errors import TeamError
from signoff.domain.home import home
from signoff.team import loader
from signoff.testing import Script

SECRET = "made-up-gateway-token"
PASS = {"findings": [], "verdict": "pass", "confidence": 0.9}


def sent(script):
    return [(request.agent, request.body["model"]) for request in script.requests]


def test_a_worker_keeps_its_own_model_for_a_retry_and_another_reviews_it(shop):
    workers = {"writer": {"does": "Writes", "model": "poet", "review": {"rubric": "Is it kind?"}}}
    models = {"cheap": "mini", "strong": "big", "poet": {"model": "big", "params": {"seed": 1}}}
    with Script(writer=["Go away.", "Hello."], reviewer=[PASS | {"verdict": "fail"}, PASS]) as script:
        assert script.run("Greet me", shop.team(models=models, workers=workers))["answer"] == "Hello."
    assert sent(script) == [("writer", "big"), ("reviewer", "mini")] * 2
    assert [request.body.get("seed") for request in script.requests] == [1, None, 1, None]


def test_fallbacks_stand_in_in_order_and_each_attempt_is_priced_under_its_own_model(shop):
    models = {
        "cheap": {"retries": 1, "fallback": ["keyless", "spare"]},
        "keyless": {"api_key_env": "NO_SUCH_KEY"},
        "spare": {"price": {"input": 10, "output": 40}},
    }
    with Script(writer=[refusal(429), whole("Hal", "error"), whole("Hello.")]) as script:
        result = signoff.run("Hello", team_at(shop, script.url, models), worker="writer")
    assert result["answer"] == "Hello."
    assert [(row["model"], row["calls"], row["usd"]) for row in result["costs"]] == [
        ("cheap", 2, pytest.approx(90e-6)),
        ("spare", 1, pytest.approx(900e-6)),
    ]
    assert any(notice.startswith("spare stood in") for notice in result["notices"])


def test_the_author_never_stands_in_for_its_reviewer(shop):
    workers = {"writer": {"does": "Writes", "review": {"rubric": "Is it kind?"}}}
    models = {"cheap": {}, "reviewer": {"retries": 0, "fallback": ["cheap", "spare"]}, "spare": {}}
    with Script(writer="Hello.", reviewer=[refusal(503), PASS]) as script:
        assert signoff.run("Greet me", team_at(shop, script.url, models, workers=workers))["outcome"] == "done"
    assert sent(script) == [("writer", "cheap"), ("reviewer", "reviewer"), ("reviewer", "spare")]


def test_params_and_headers_are_sent_and_a_header_is_written_nowhere(shop, caplog):
    caplog.set_level("DEBUG")
    model = {"params": {"top_k": 5}, "headers": {"X-Gateway": f"Token {SECRET}", "X-Version": 2}}
    with Script(writer=refusal(400, f"Unknown token {SECRET}")) as script:
        team = team_at(shop, script.url, {"cheap": model})
        result = signoff.run("Hello", team, worker="writer")
    [request] = script.requests
    assert (request.body["top_k"], request.headers["x-gateway"]) == (5, f"Token {SECRET}")
    assert "authorization" not in request.headers
    assert result["reason"].endswith("Unknown token [key]")
    assert SECRET not in str(result) + caplog.text + repr(loader.load(team).team)
    assert not any(SECRET.encode() in file.read_bytes() for file in home().glob("ledger*"))


@pytest.mark.parametrize(
    ("base", "version", "path", "header"),
    [
        ("/openai/v1/", "", "/openai/v1/chat/completions", ("authorization", f"Bearer {SECRET}")),
        ("", "2024-10-21", "/openai/deployments/prod/chat/completions?api-version=2024-10-21", ("api-key", SECRET)),
    ],
)
def test_azure_is_called_by_deployment_and_priced_by_model(tmp_path, monkeypatch, base, version, path, header):
    monkeypatch.setenv("AZURE_KEY", SECRET)
    with Script(writer=whole("Hello.")) as script:
        more = f"base_url: '{script.url.removesuffix('/v1')}{base}', {version and f'api_version: {version}'}"
        model = f"{{model: gpt-5-mini, deployment: prod, api_key_env: AZURE_KEY, {more}}}"
        (tmp_path / "team.yaml").write_text(f"models:\n  cheap: {model}\nworkers:\n  writer: {{does: Writes}}\n")
        [cost] = signoff.run("Hello", tmp_path / "team.yaml")["costs"]
    [request] = script.requests
    assert (request.path, request.body["model"], request.headers[header[0]]) == (path, "prod", header[1])
    assert (cost["model"], cost["usd"]) == ("gpt-5-mini", pytest.approx((50 * 0.25 + 10 * 2) / 1e6))


@pytest.mark.parametrize(
    ("cheap", "worker", "said"),
    [
        ({"params": {"max_completion_tokens": 10**6}}, "poet", "Set the model's `max_tokens`"),
        ({"params": {"n": 5}}, "poet", "cannot hold `n`"),
        ({"headers": {"X-Key": f"{SECRET}\nmore"}}, "poet", "`X-Key` must be one line"),
        ({"api_version": "2024-10-21"}, "poet", "Give the resource's address"),
        ({"fallback": "cheap"}, "poet", "no other entry `cheap`"),
        ({}, "poett", "no entry `poett` under `models`. Did you mean `poet`?"),
        ({}, "cheap", "`poet` is not a model role"),
    ],
)
def test_a_mistake_in_the_models_is_named_once(shop, cheap, worker, said):
    models = {"cheap": {"model": "mini"} | cheap, "poet": "big"}
    with pytest.raises(TeamError) as raised:
        loader.load(shop.team(models=models, workers={"writer": {"does": "Writes", "model": worker}}))
    [line] = str(raised.value).splitlines()
    assert said in line
    assert SECRET not in line


def test_a_password_in_the_address_is_sent_and_not_logged(caplog):
    caplog.set_level("DEBUG")
    with Script(writer="Hi") as script:
        Line(script.url.replace("://", f"://ann:{SECRET}@")).call()
    assert script.requests[0].headers["authorization"] == "Basic " + base64.b64encode(f"ann:{SECRET}".encode()).decode()
    assert "/chat/completions" in caplog.text
    assert SECRET not in caplog.text
