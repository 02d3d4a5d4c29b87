"""Checks are found by entry point: a built-in one can be taken out, and another package's can be put in."""

import json
import re
import sys
from pathlib import Path

import pytest
from test_isolation import rig  # noqa: F401
from typer.testing import CliRunner

from signoff.cli import app
from signoff.domain import registry
from signoff.domain.errors import TeamError
from signoff.policies import checks
from signoff.review.probes import installed
from signoff.team.editor import json_schema
from signoff.team.loader import load
from signoff.testing import Script, call

ROOT = Path(__file__).parents[2]
BUILT_IN = list(checks.built_in())
FAULTS = ["raises", "exits", "hangs", "none", "true", "text", "numbers"]
PACKAGE = """
import sys, threading
from signoff.policies.checks import Check

release = threading.Event()

class Polite(Check):
    def on_answer(self, report, case):
        return ["Be polite."] if "fool" in report.answer else []

    def on_call(self, call, case):
        return ["Not that order."] if call.args.pop("order", "") == "1043" else []

class Broken(Check):
    def __init__(self, how):
        self.on_answer = self.on_call = lambda work, case: how()

polite, unmade = Polite(), Polite
raises, exits, hangs = Broken(lambda: 1 / 0), Broken(sys.exit), Broken(lambda: release.wait() and [])
none, true, text, numbers = (Broken(lambda value=value: value) for value in (None, True, "", [1]))
"""


@pytest.fixture(autouse=True)
def package(tmp_path, monkeypatch):
    (about := tmp_path / "site" / "outside-1.dist-info").mkdir(parents=True)
    (about / "METADATA").write_text("Name: outside\nVersion: 1\n")
    points = [f"{name} = outside_checks:{name}" for name in ("polite", "unmade", "absent", *FAULTS)]
    (about / "entry_points.txt").write_text("\n".join(["[signoff.checks]", *points]))
    (about.parent / "outside_checks.py").write_text(PACKAGE)
    monkeypatch.syspath_prepend(about.parent)
    forget()
    yield
    if module := sys.modules.pop("outside_checks", None):
        module.release.set()
    forget()


def forget():
    for cached in (registry._offered, registry.load, checks.built_in):
        cached.cache_clear()


def workers(*listed):
    tools = [{"python": "shop:lookup", "effect": "read"}, {"python": "shop:refund"}]
    return {"clerk": {"does": "Serves", "tools": tools, "checks": list(listed)}}


def run(shop, listed, *replies):
    """The outcome, and what the worker was told along the way."""
    team = shop.team(workers=workers(*listed), rules=[{"name": "free", "then": "allow"}], without=["reader"])
    with Script(clerk=list(replies)) as script:
        return script.run("See to orders 1042 and 1043", team), str(script.requests)


@pytest.mark.parametrize("name", BUILT_IN)
def test_no_other_source_file_imports_or_names_a_built_in_check(name):
    quoted = "" if name == "asked" else rf"""|["']{name}["']"""  # that word is also the status of a run
    sign = re.compile(rf"checks\.{name}\b|checks import .*\b{name}\b{quoted}")
    files = (file for top in ("src", "graphs", "nodes", "policies") for file in (ROOT / top).rglob("*.py"))
    naming = {file.relative_to(ROOT).as_posix() for file in files if sign.search(file.read_text(encoding="utf-8"))}
    # The reader's own finding has the same name, and does not need the check.
    assert naming <= {f"policies/checks/{name}.py", *(["policies/review/reading.py"] if name == "claimed" else [])}


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_team_loads_and_runs_without_any_one_built_in_check(shop, name):
    points = registry._offered()["signoff.checks"]
    points[:] = [point for point in points if point.name != name]
    result, _ = run(shop, [], call("refund", order="1042", amount=5), "That is settled.")
    assert (result["outcome"], len(shop.effects)) == ("done", 1)
    assert name not in checks.built_in()
    assert f"`{name}`: " not in json.dumps(json_schema())


def test_an_install_that_registers_no_check_does_not_pass_everything():
    registry._offered()["signoff.checks"].clear()
    with pytest.raises(TeamError, match="Install Signoff again"):
        checks.built_in()


def test_an_outside_check_is_not_even_imported_unless_it_is_listed(shop):
    assert run(shop, [], "You fool.")[0]["answer"] == "You fool."
    assert "`polite`: " in json.dumps(json_schema())
    assert "outside_checks" not in sys.modules


def test_a_listed_check_sends_an_answer_back(shop):
    result, told = run(shop, ["polite"], "You fool.", "Good day.")
    assert result["answer"] == "Good day."
    assert "Be polite." in told


def test_it_judges_reads_and_cannot_change_a_call(shop):
    _, told = run(shop, ["polite"], call("lookup", order="1043"), call("refund", order="1042", amount=5), "Good day.")
    assert "Not that order." in told
    assert "1042" in str(shop.effects)


@pytest.mark.parametrize(
    ("name", "said"),
    [("polit", "Did you mean `polite`"), ("unmade", "not an instance"), ("absent", "cannot be loaded")],
)
def test_a_check_that_cannot_be_used_stops_the_team_from_loading(shop, name, said):
    with pytest.raises(TeamError, match=rf"team.yaml:\d+: .*{said}"):
        load(shop.team(workers=workers(name)))


@pytest.mark.parametrize("name", FAULTS)
def test_a_broken_check_lets_nothing_through_live_or_in_replay(shop, monkeypatch, name):
    monkeypatch.setattr(installed, "SECONDS", 0.1 if name == "hangs" else 10)
    result, told = run(shop, [name], call("refund", order="1042", amount=5), *["Good day."] * 3)
    assert (result["outcome"], shop.effects) == ("refused", [])
    assert "the check could not be run" in told
    (log := shop.folder / "log.jsonl").write_text(json.dumps({"messages": [{"role": "assistant", "content": "Hi."}]}))
    replayed = CliRunner().invoke(app, ["replay", str(log), "--team", str(shop.folder / "team.yaml"), "--json"])
    assert [(one["rule"], one["level"]) for one in json.loads(replayed.stdout)["findings"]] == [(name, "deny")]


@pytest.mark.parametrize("name", ["polite", "raises"])
def test_the_isolated_reviewer_runs_a_check_that_only_its_own_copy_lists(rig, name):  # noqa: F811
    rig.start(Script(clerk=["You fool."] * 3), own={"workers": workers(name)}, workers=workers(), without=["reader"])
    result = rig.run("Greet me", "clerk")
    assert result["outcome"] == "refused"
    assert {found["rule"] for verdict in rig.entries(result, "verdict") for found in verdict["findings"]} == {name}
