"""What providers are reported to do. The endpoints are scripted to act so."""

import json

import pytest
from endpoints import USAGE, WITH_TOOL, Line, fresh_door, refusal, team_at, whole  # noqa: F401
from typer.testing import CliRunner

import signoff
from signoff.cli import app
from signoff.domain.contracts import Message
from signoff.domain.errors import ModelError
from signoff.ledger import open_ledger
from signoff.models.dialects import Prompt, Unusable
from signoff.models.gateway import ModelGateway
from signoff.testing import Response, Script, call


@pytest.mark.parametrize("ending", ["content_filter: RECITATION", "MALFORMED_FUNCTION_CALL", "pause_turn", "OTHER"])
@pytest.mark.parametrize("message", [{"message": {"content": "Half a"}}, {}])
def test_only_a_known_good_ending_is_an_answer_and_a_bad_one_is_paid_for_once(ending, message):
    reply = Response(body={"choices": [{"finish_reason": ending, **message}], "usage": USAGE})
    with Script(writer=reply) as script, pytest.raises(Unusable):
        (line := Line(script.url)).call()
    assert (line.cost["calls"], line.cost["estimated"]) == (1, False)


def test_a_wait_that_is_asked_for_in_the_body_is_kept(monkeypatch):
    waits = []
    monkeypatch.setattr(ModelGateway, "_wait", lambda _, __, seconds: waits.append(seconds))
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "37.5s"}]
    with Script(writer=[Response(429, {"error": {"message": "Quota", "details": details}}), "Hi"]) as script:
        assert Line(script.url).call().text == "Hi"
    assert waits == [37.5]


def test_a_tool_call_that_the_model_fumbled_is_tried_again_with_tools():
    error = {"message": "Failed to call a function.", "code": "tool_use_failed", "failed_generation": "<function="}
    with Script(writer=[Response(400, {"error": error}), call("lookup"), call("lookup")]) as script:
        assert all(Line(script.url).call(WITH_TOOL).calls for _ in range(2))
    assert ["tools" in sent.body for sent in script.requests] == [True] * 3


def test_an_unknown_complaint_about_a_tool_costs_only_that_call_its_tools_and_its_schema_is_an_object():
    with Script(writer=[refusal(400, "The tool call went wrong."), "Hi", "Hi"]) as script:
        for _ in range(2):
            Line(script.url).call(WITH_TOOL)
    assert ["tools" in sent.body for sent in script.requests] == [True, False, True]
    schema = script.requests[1].body["response_format"]["json_schema"]["schema"]
    assert (schema["type"], schema["properties"]["tool"]["enum"]) == ("object", ["lookup", "answer"])


@pytest.mark.parametrize(
    ("read", "fingerprint", "told"), [(3900, "fp_ollama", True), (7000, "fp_ollama", False), (50, "", False)]
)
def test_a_server_that_dropped_the_oldest_messages_is_found_out(read, fingerprint, told):
    reply = whole("Hi", usage=USAGE | {"prompt_tokens": read}).body | {"system_fingerprint": fingerprint}
    with Script(writer=Response(body=reply)) as script:
        try:
            said = Line(script.url).call(Prompt([Message(role="user", text="word " * 6400)])).text
        except ModelError as error:
            said = str(error)
    assert ("OLLAMA_CONTEXT_LENGTH" in said, said == "Hi") == (told, not told)


@pytest.mark.parametrize("down", [refusal(503), Response(body="<html>Maintenance</html>")])
def test_an_outage_leaves_the_days_cap_for_afterwards(shop, down):
    with Script(writer=[*[down] * 12, "Hi"]) as script:
        team = team_at(shop, script.url, {"cheap": {}}, limits={"day": {"tokens": 12_000}, "tries": 1})
        results = [signoff.run("Hello", team, worker="writer") for _ in range(5)]
    assert [one["outcome"] for one in results] == ["failed"] * 4 + ["done"]


def test_check_live_makes_one_call_for_each_model_and_reports_what_it_found(shop):
    seven = {"tool": "note", "args": {"number": 7}}
    lines = [call("note", number=7), refusal(400, "Tools are not supported"), seven, whole('{"number": 7}', usage=None)]
    with Script(check=lines) as script:
        team = team_at(shop, script.url, {"cheap": {}, "strong": {"price": None}, "reviewer": {}})
        result = CliRunner().invoke(app, ["check", "--live", "--json", "--team", str(team)])
    found = [
        (one["tools"], one["json"], one["usage"], bool(one["usd"]))
        for one in json.loads(result.stdout)["models"].values()
    ]
    assert found == [("native", True, True, True), ("as JSON", True, True, False), (None, True, False, True)]
    assert (result.exit_code, [row["agent"] for row in open_ledger().calls.costs()]) == (0, ["check"] * 3)


def test_check_live_fails_for_a_model_that_its_fallback_would_hide(shop):
    with Script(check=[refusal(401), call("note", number=7)]) as script:
        team = team_at(shop, script.url, {"cheap": {"fallback": "strong"}, "strong": {}})
        result = CliRunner().invoke(app, ["check", "--live", "--team", str(team)])
    assert result.exit_code == 1
    assert all(text in result.output for text in ("cheap (cheap): failed", "refused the key", "tools native"))
