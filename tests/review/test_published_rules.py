"""Rules in the ledger, on scripted models."""

import json

import pytest
from test_cli import cli, data

from signoff.domain.errors import SignoffError
from signoff.domain.records import Caller
from signoff.evaluation.trials.grading import _used
from signoff.graphs import api
from signoff.ledger import open_ledger
from signoff.runs.services import Services
from signoff.testing import Script, call

FREE = "rules:\n  - {name: refunds, tool: refund, then: allow}\n"
NONE = "rules:\n  - {name: refunds, tool: refund, then: deny}\n"


def billing(request):
    return "That is all." if request.body["messages"][-1]["role"] == "tool" else call("refund", order="1042", amount=25)


@pytest.fixture
def script():
    with Script(billing=billing) as script:
        yield script


@pytest.fixture
def team(shop, script, monkeypatch):
    monkeypatch.chdir(shop.folder)
    return shop.team(script.url, published_rules="shop")


def publish(shop, text):
    (shop.folder / "rules.yaml").write_text(text)
    return cli("rules", "publish", "rules.yaml")


def refund(runner):
    return runner.run("Refund 25 on order 1042", api.order_for("billing", None))


def versions(result):
    return {entry.body["policy"].partition("+")[0] for entry in open_ledger().entries.of_run(result["run"], "verdict")}


def test_a_version_is_in_force_without_a_restart_and_verdicts_name_it(shop, team):
    publish(shop, FREE)
    runner = api.Runner(Services.open(team))
    first = refund(runner)
    publish(shop, NONE)
    second = refund(runner)
    cli("rules", "revert", 1)
    third = refund(runner)
    assert [(one["outcome"], versions(one)) for one in (first, second, third)] == [
        ("done", {"shop@1"}),
        ("refused", {"shop@2"}),
        ("done", {"shop@3"}),
    ]
    assert len(shop.effects) == 2 and "shop:refunds" in second["reason"]
    assert "published_rules" in _used(open_ledger().entries.of_run(second["run"]))
    listed = data("rules", "list")
    assert [one["source"] for one in listed] == ["rules.yaml", "rules.yaml", "shop@1"]
    assert all(one["by"] and one["at"] for one in listed) and "shop@3" in cli("rules", "list").stdout


def test_a_new_version_stops_an_action_that_was_approved(shop, team):
    publish(shop, "rules: []")
    runner = api.Runner(Services.open(team))
    [approval] = refund(runner)["approvals"]
    publish(shop, NONE)
    assert runner.decide(approval["id"], Caller(name="lead"), True)["outcome"] == "refused"
    assert shop.effects == []


def test_a_published_rule_cannot_loosen_one_of_the_file(shop, script, team):
    shop.team(script.url, published_rules="shop", rules=[{"name": "refunds", "tool": "refund", "then": "pause"}])
    publish(shop, FREE)
    assert refund(api.Runner(Services.open(team)))["outcome"] == "waiting"


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (FREE + "  - {name: b, tool: refnud, then: deny}", "rules.yaml:3: No worker has a tool `refnud`. Did you mean"),
        (FREE + "  - {name: b, when: 'args.amount >', then: deny}", "rules.yaml:3: The condition of `b`"),
        (FREE + "  - {name: b, then: dney}", "Did you mean `deny`"),
        (FREE + "  - {name: refunds, then: deny}", "rules.yaml:3: Two rules are called `refunds`"),
        (FREE + "  - {name: b, then: pause, owner: '${WHO}'}", "rules.yaml:3: Variables are not filled in"),
        ("rule: []", "Did you mean `rules`"),
        ("rules:", "rules.yaml:1: "),
        ("", "rules.yaml:1: A file of rules is a mapping"),
    ],
)
def test_an_invalid_set_is_refused_and_the_old_one_stays(shop, team, text, says):
    publish(shop, NONE)
    refused = publish(shop, text)
    assert refused.exit_code == 1 and says in refused.stderr
    assert open_ledger().rule_sets.in_force("shop").version == 1


def test_diff_shows_what_was_added_removed_and_changed(shop, team):
    publish(shop, FREE + "  - {name: old, then: log}\n  - {name: same, then: log}")
    publish(shop, NONE + "  - {name: same, then: log}\n  - {name: new, then: alert}")
    rows = [(one["rule"], bool(one["before"]), bool(one["after"])) for one in data("rules", "diff", 1, 2)]
    assert rows == [("refunds", True, True), ("old", True, False), ("new", False, True)]
    assert [line[0] for line in cli("rules", "diff", 1, 2).stdout.splitlines()] == list("-+-+")
    assert "no version 3. They go from 1 to 2" in cli("rules", "diff", 1, 3).stderr


def test_a_set_that_was_never_published_starts_no_run(team):
    with pytest.raises(SignoffError, match=r"`shop` were never published.*signoff rules publish"):
        Services.open(team)


@pytest.mark.parametrize("sections", [{}, {"published_rules": "shop", "without": ["published_rules"]}])
def test_a_team_that_does_not_ask_for_them_never_reads_them(shop, script, sections):
    open_ledger().db.rows("DROP TABLE rule_sets")
    assert refund(api.Runner(Services.open(shop.team(script.url, **sections))))["outcome"] == "waiting"


def test_a_team_that_names_no_set_is_told_how_to(shop, script, team):
    shop.team(script.url)
    assert "Add `published_rules: NAME`" in publish(shop, FREE).stderr


def test_replay_uses_the_version_in_force_an_earlier_one_or_a_file(shop, team):
    proposal = {"id": "a", "type": "function", "function": {"name": "refund", "arguments": '{"order": "1042"}'}}
    messages = [{"role": "user", "content": "Refund 1042"}, {"role": "assistant", "tool_calls": [proposal]}]
    (shop.folder / "log.jsonl").write_text(json.dumps({"messages": messages}))
    (shop.folder / "next.yaml").write_text(FREE.replace("allow", "confirm"))
    publish(shop, FREE)
    publish(shop, NONE)
    for option, level in (((), "deny"), (("--rules", 1), "allow"), (("--rules", "next.yaml"), "confirm")):
        [found] = data("replay", "log.jsonl", "--worker", "billing", *option)["findings"]
        assert (found["rule"], found["level"]) == ("shop:refunds", level)


def test_a_script_has_published_rules_of_its_own(shop, script, team):
    (shop.folder / "rules.yaml").write_text(NONE)
    script.publish("shop", "rules.yaml")
    assert script.run("Refund 25 on order 1042", team, worker="billing")["outcome"] == "refused"
