"""Parts from outside: the example package, installed as a user would, and parts that misbehave."""

import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from served import SIGNOFF

import signoff
from signoff.routing import tiers
from signoff.testing import Script, call, plan

EXAMPLE = Path(__file__).parents[2] / "docs/example"
WORKERS = {"basic": {"does": "Answers customers"}, "gold": {"does": "Answers gold customers"}}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Runs the command with the package installed in a folder of its own."""
    folder = tmp_path_factory.mktemp("example")
    source = shutil.copytree(EXAMPLE, folder / "source")
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--target", folder / "site", source], check=True)

    def command(*words):
        env = os.environ | {"PYTHONPATH": str(folder / "site")}
        return subprocess.run([*SIGNOFF, *map(str, words)], env=env, capture_output=True, text=True)

    return command


def test_a_package_adds_a_check_a_tier_and_a_kind_of_tool(shop, installed):
    (shop.folder / "terms.toml").write_text('SLA = "We reply within a day."')
    gold = WORKERS["gold"] | {"tools": [{"glossary": "terms.toml"}], "checks": ["no_card_numbers"]}
    lines = [call("define", term="SLA"), "It is on card 4111 1111 1111 1111.", "We reply within a day."]
    with Script(gold=lines) as script:
        team = shop.team(script.url, workers=WORKERS | {"gold": gold}, router={"tiers": ["by_plan", "model"]})
        done = installed("run", "What is the SLA?", "--team", team, "--context", "plan=gold", "--json")
    assert json.loads(done.stdout)["answer"] == "We reply within a day."
    assert [request.agent for request in script.requests] == ["gold"] * 3
    assert "We reply within a day." in script.requests[1].text


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ({"glossary": "terms.toml", "colour": "red"}, "Its keys are: rank, trusted, harmless, glossary"),
        ({"glossary": "absent.toml"}, "`absent.toml` does not exist"),
        ({"glossary": "terms.toml"}, "`glossary` made no tool"),
    ],
)
def test_a_bad_entry_of_an_installed_kind_is_a_problem_of_the_team_file(shop, installed, entry, said):
    (shop.folder / "terms.toml").write_text("not TOML")
    checked = installed("check", "--team", shop.team(workers={"gold": WORKERS["gold"] | {"tools": [entry]}}))
    assert checked.returncode and said in checked.stdout + checked.stderr


def with_tier(shop, body, *others):
    (shop.folder / "mine.py").write_text(f"import threading\ndef tier(request):\n    {body}\n")
    return shop.team(workers=WORKERS, router={"tiers": ["mine:tier", *others]})


@pytest.mark.parametrize(
    "body", ["raise KeyError('plan')", "threading.Event().wait(30)", "return 'gold'", "return request.to('nobody', '')"]
)
def test_a_tier_that_raises_hangs_or_makes_no_sense_lets_the_request_reach_nobody(shop, monkeypatch, body):
    monkeypatch.setattr(tiers, "SECONDS", 0.5 if "wait" in body else threading.TIMEOUT_MAX)
    with Script() as script:
        result = script.run("Help me", with_tier(shop, body, "model"))
    assert (result["outcome"], script.requests) == ("failed", [])
    assert "tier `mine:tier` failed" in result["reason"]


def test_a_request_that_every_tier_passes_on_goes_back_to_the_user(shop):
    with Script() as script:
        result = script.run("Help me", with_tier(shop, "return None"))
    assert (result["outcome"], result["answer"].splitlines()[0]) == ("waiting", "Which of these do you need?")


def test_a_worker_that_handed_a_request_back_does_not_get_it_from_the_same_tier_again(shop):
    with Script(gold=[call("report", status="not_mine")], router=plan(("basic", "Help")), basic="Here.") as script:
        result = script.run("Help me", with_tier(shop, "return request.to('gold', 'mine')", "model"))
    assert result["answer"] == "Here."


def test_a_tier_that_is_not_installed_is_named_at_load(shop):
    with pytest.raises(signoff.SignoffError, match=r"No installed package offers `clasifier`.*classifier"):
        signoff.run("Hi", shop.team(router={"tiers": ["clasifier"]}))
