"""Keys of the team file that no test of a larger behaviour turns on."""

import sys
from pathlib import Path

import pytest
from reviewers import Reviewer

import signoff
from signoff.evaluation.trials import spec
from signoff.review.isolation.process.judging import own_copy
from signoff.review.isolation.signatures import Keys
from signoff.routing import classifier
from signoff.team import loader
from signoff.team.schema import Team
from signoff.testing import Script
from signoff.tools.base import Invocation

PASS = {"findings": [], "verdict": "pass", "confidence": 0.9}


@pytest.mark.parametrize("kind", [Team, spec.Spec, spec.Task])
def test_every_key_is_described(kind):
    schema = kind.model_json_schema()
    sections = {kind.__name__: schema, **schema.get("$defs", {})}
    keys = {f"{name}.{key}": one for name in sections for key, one in sections[name].get("properties", {}).items()}
    assert [key for key, one in keys.items() if not one.get("description")] == []


def test_a_steps_terms_reach_its_worker_and_its_name_is_what_later_steps_wait_for(shop):
    terms = {"exclusions": "order 7", "success": "it rhymes", "flag": "doubts", "stop": "it is late", "writes": "a.md"}
    steps = [
        {"worker": "writer", "name": "poem", "goal": "Rhyme", **terms},
        {"worker": "writer", "goal": "Count"},
        {"worker": "billing", "after": "poem"},
    ]
    with Script(writer=["Roses are red.", "One and two."], billing="Lovely.") as script:
        assert script.run("Go", shop.team(flows={"f": {"steps": steps}}), worker="f")["outcome"] == "done"
    assert all(text in script.requests[0].text for text in terms.values())
    [last] = (request.text for request in script.requests if request.agent == "billing")
    assert "Roses are red." in last and "One and two." not in last


@pytest.mark.parametrize(
    ("worker", "reviewed"),
    [
        ({}, False),
        ({"stakes": "high"}, True),
        ({"tools": [{"python": "shop:refund"}]}, True),
        ({"tools": [{"python": "shop:refund"}], "stakes": "low"}, False),
    ],
)
def test_stakes_decide_whether_the_reviewer_model_is_asked(shop, worker, reviewed):
    team = shop.team(models={"cheap": "gpt-5-mini", "reviewer": "gpt-5"}, workers={"a": {"does": "Helps", **worker}})
    with Script(a="Hello.", reviewer=PASS) as script:
        assert script.run("Say hello", team)["outcome"] == "done"
    assert any(request.agent == "reviewer" for request in script.requests) == reviewed


def test_a_lower_precision_takes_fewer_examples(shop):
    needs = [classifier.needs(loader.load(shop.team(router={"precision": share})).team) for share in (0.95, 0.8)]
    assert " 59 " in needs[0] and " 14 " in needs[1]


@pytest.mark.parametrize(
    ("entry", "name", "args"),
    [
        ({"workspace": "."}, "read_file", {"path": "shop.py"}),
        (
            {"mcp": [sys.executable, str(Path(__file__).parents[1].joinpath("mcp_server.py"))], "trust_hints": True},
            "server_about",
            {},
        ),
    ],
    ids=["workspace", "mcp"],
)
def test_a_tools_rank_reaches_its_sources(shop, entry, name, args):
    workers = {"a": {"does": "Reads", "tools": [entry | {"rank": "secondary"}]}}
    tool = loader.load(shop.team(workers=workers)).tools["a"][name]
    assert [source.rank for source in tool.call(tool.validate(args), Invocation()).sources] == ["secondary"]


def test_a_small_model_gets_a_shorter_prompt(shop):
    with Script(orders="Hello.") as script:
        for small in (False, True):
            team = shop.team(models={"cheap": {"model": "gpt-5-mini", "base_url": script.url, "small": small}})
            signoff.run("Say hello", team=team, worker="orders")
    assert len(str(script.requests[-1].body)) < len(str(script.requests[0].body))


def test_the_token_for_the_reviewer_comes_from_token_env(shop, monkeypatch):
    keys, token = Keys.new()
    monkeypatch.setenv("OTHER_TOKEN", token)
    copy = shop.team().rename(shop.folder / "reviewer.yaml")
    with Script(writer="Hello.") as script, Reviewer(own_copy(copy), keys) as reviewer:
        team = shop.team(isolation={"url": reviewer.url, "public_key": keys.public, "token_env": "OTHER_TOKEN"})
        assert script.run("Say hello", team, worker="writer")["outcome"] == "done"
