"""The example shop on a real llama.cpp server, which it knows only by its address, through both backends.

It takes minutes, so only `make test-llama` runs it.
"""

import shutil
from importlib.resources import files

import pytest
from ruamel.yaml import YAML

import signoff
from signoff.domain.home import home
from signoff.models.backends import embedded


@pytest.fixture(params=[{}, {"provider": "openai"}], ids=["completions", "responses"])
def team(request, tmp_path, monkeypatch):
    server, folder = embedded.endpoint(), shutil.copytree(files("signoff") / "examples" / "shop", tmp_path / "shop")
    monkeypatch.setenv("LLAMA_KEY", server.api_key)
    model = {"model": server.name, "base_url": server.base_url, "api_key_env": "LLAMA_KEY", **request.param}
    model |= {"small": True, "max_tokens": 200, "timeout": 600, "price": {"input": 0, "output": 0}}
    YAML().dump(YAML().load(folder / "team.yaml") | {"models": {"cheap": model}}, folder / "team.yaml")
    return folder


def test_a_refund_is_proposed_confirmed_and_done_once(team):
    waiting = signoff.run("Refund 25 on order 1042", team)
    assert [one["args"] for one in waiting["approvals"]] == [{"order_id": 1042, "amount": 25}], waiting
    assert not (home() / "refunds.csv").exists()
    done = signoff.run("yes", team, thread=waiting["thread"])
    assert (done["outcome"], [action["status"] for action in done["actions"]]) == ("done", ["done"]), done
    assert (home() / "refunds.csv").read_text().count("1042") == 1
    assert all(row["input_tokens"] and not row["estimated"] for row in waiting["costs"] + done["costs"])


def test_a_question_is_answered_from_the_handbook(team):
    result = signoff.run("How many days do I have to return an item?", team)
    assert result["outcome"] == "done" and "30" in result["answer"], result
    assert result["sources"][0].startswith("returns.md")
