"""`signoff.run` sets an unchanged team up once, and sees every change at its next call."""

import asyncio
import gc
import json
import os
import shutil
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest

import signoff
from signoff.domain.home import home
from signoff.graphs import api, kept
from signoff.ledger import open_ledger
from signoff.testing import Script, call
from signoff.tools.imports import resolve

LOOKUP = {"python": "shop:lookup", "effect": "read"}


def looking(request):
    last = request.body["messages"][-1]
    return last["content"] if last["role"] == "tool" else call("lookup", order="7")


@pytest.fixture
def script():
    with Script(writer="Hello.", orders=looking) as script:
        yield script


@pytest.fixture
def wired(monkeypatch):
    """A weak reference to each graph that is set up."""
    graphs, wire = [], api.wire

    def counted(services):
        graphs.append(weakref.ref(graph := wire(services)))
        return graph

    monkeypatch.setattr(api, "wire", counted)
    return graphs


@pytest.fixture
def sent(script):
    def sent(team):
        """What the model is sent by a second call, which would use what the first has set up."""
        seen = []
        for _ in range(2):
            assert signoff.run("Write", team, worker="writer")["outcome"] == "done"
            seen.append(json.dumps(script.requests[-1].body))
        assert seen[0] == seen[1]
        return seen[0]

    return sent


def writer(shop, script, **keys):
    return shop.team(script.url, workers={"writer": {"does": "Writes", **keys}})


def edit(path, old, new):
    """Within one tick of the clock, and to the same size."""
    was = path.stat()
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))
    os.utime(path, ns=(was.st_atime_ns, was.st_mtime_ns))
    assert path.stat().st_size == was.st_size


def test_threads_and_event_loops_share_one_set_up(shop, script, wired):
    (shop.folder / "sales.csv").write_text("a,b\n1,2\n")
    team = writer(shop, script, tools=[LOOKUP, {"tables": "sales.csv"}, {"documents": "."}, {"workspace": "."}])

    def ask(n):
        how = {"team": team, "worker": "writer"}
        return asyncio.run(signoff.arun("Write", **how)) if n % 2 else signoff.run("Write", **how)

    ask(0)
    with ThreadPoolExecutor(4) as pool:
        assert [result["answer"] for result in pool.map(ask, range(6))] == ["Hello."] * 6
    assert len(wired) == 1


@pytest.mark.parametrize("file", ["team.yaml", "told.md", ".env"])
def test_an_edit_counts_though_time_and_size_stay(shop, script, sent, monkeypatch, file):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    (shop.folder / "told.md").write_text("Say alpha.")
    (shop.folder / ".env").write_text("KEPT_WORD=alpha")
    told = {"team.yaml": "Say alpha.", "told.md": {"file": "told.md"}, ".env": "Say ${KEPT_WORD}."}[file]
    assert "Say alpha." in sent(team := writer(shop, script, instructions=told))
    edit(shop.folder / file, "alpha", "omega")
    assert "Say omega." in sent(team)


def test_variables_count_whether_set_or_from_a_new_env_file(shop, script, sent, monkeypatch):
    team = writer(shop, script, instructions="Say ${KEPT_OTHER:-nothing}.")
    assert "Say nothing." in sent(team)
    monkeypatch.setenv("KEPT_OTHER", "this")
    assert "Say this." in sent(team)
    monkeypatch.delenv("KEPT_OTHER")
    assert "Say nothing." in sent(team)
    (shop.folder / ".env").write_text("KEPT_OTHER=that")
    for _ in range(2):
        signoff.run("Write", team, worker="writer")
        assert os.environ.pop("KEPT_OTHER") == "that"


def test_a_team_that_breaks_is_refused_until_it_is_mended(shop, script, sent):
    (folder := shop.folder / "papers").mkdir()
    sent(team := writer(shop, script, tools=[{"documents": "papers"}]))
    folder.rmdir()
    with pytest.raises(signoff.SignoffError, match="`papers` does not exist"):
        sent(team)
    folder.mkdir()
    assert "search_documents" in sent(team)


def test_tables_are_described_as_they_are_now(shop, script, sent):
    (folder := shop.folder / "data").mkdir()
    (folder / "sales.csv").write_text("apples,b\n1,2\n")
    assert "apples" in sent(team := writer(shop, script, tools=[{"tables": "data"}]))
    (folder / "sales.csv").write_text("pears,b\n1,2\n")
    assert "pears" in sent(team)
    duckdb.sql("SELECT 1 AS alpha").write_parquet(str(folder / "more.parquet"))
    assert "alpha" in sent(team)
    edit(folder / "more.parquet", "alpha", "omega")
    assert "omega" in sent(team)


def test_the_working_folder_and_a_link_choose_the_team(shop, script, sent, monkeypatch, tmp_path):
    writer(shop, script, instructions="Be kind.", tools=[LOOKUP])
    shutil.copytree(shop.folder, other := tmp_path / "other")
    edit(other / "shop.py", "Look an order up", "Find an order up")
    for folder, word in ((shop.folder, "Look an"), (other, "Find an")):
        monkeypatch.chdir(folder)
        assert word in sent(None)
    for folder, word in ((shop.folder, "Look an"), (other, "Find an")):
        (link := tmp_path / "current").unlink(missing_ok=True)
        link.symlink_to(folder)
        assert word in sent(link)


def test_a_patched_tool_is_called_and_then_the_real_one_again(shop, script, monkeypatch):
    code = """
    from langchain_core.tools import tool
    wrapped = tool(lookup)
    """

    def patched(order: str) -> str:
        return "patched"

    for name, attribute in (("lookup", "lookup"), ("wrapped", "func")):
        workers = {"orders": {"does": "Looks up", "tools": [LOOKUP | {"python": f"shop:{name}"}]}}
        team = shop.team(script.url, code, workers=workers)
        found = resolve(f"shop:{name}", shop.folder)
        owner = found if name == "wrapped" else sys.modules[found.__module__]
        assert "delivered" in signoff.run("Look", team, worker="orders")["answer"]
        with monkeypatch.context() as patch:
            patch.setattr(owner, attribute, patched)
            assert "patched" in signoff.run("Look", team, worker="orders")["answer"]
        assert "delivered" in signoff.run("Look", team, worker="orders")["answer"]


def test_a_function_that_is_changed_in_place_is_described_again(shop, script, sent, monkeypatch):
    sent(team := writer(shop, script, tools=[LOOKUP]))
    monkeypatch.setattr(resolve("shop:lookup", shop.folder), "__doc__", "Other words.")
    assert "Other words." in sent(team)


def test_an_agents_patched_tool_is_seen(shop, monkeypatch):
    code = """
    from langchain_core.tools import tool
    from langgraph.graph import MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode
    wrapped = tool(lookup)
    graph = StateGraph(MessagesState).add_node("tools", ToolNode([wrapped])).set_entry_point("tools")
    agent = graph.compile()
    """
    team = shop.team(code=code, workers={"orders": {"does": "Looks up", "agent": {"python": "shop:agent"}}})
    for _ in range(2):
        api._runners.of(team)
    assert api._runners.of(team) is api._runners.of(team)
    monkeypatch.setattr(resolve("shop:wrapped", shop.folder), "description", "Other words.")
    assert api._runners.of(team).services.tools("orders")["lookup"].description == "Other words."


def test_a_script_and_the_teams_own_models_do_not_mix(shop, script):
    team = shop.team(script.url)
    for _ in range(2):
        assert signoff.run("Write", team, worker="writer")["answer"] == "Hello."
        with Script(writer="Scripted.") as other:
            assert other.run("Write", team, worker="writer")["answer"] == "Scripted."


def test_each_run_is_in_the_ledger_that_is_named_now(shop, script, monkeypatch, tmp_path, postgres):
    team = shop.team(script.url)
    for change in (
        lambda: None,
        lambda: [file.unlink() for file in home().glob("ledger.sqlite*")],
        lambda: monkeypatch.setenv("SIGNOFF_HOME", str(tmp_path / "elsewhere")),
        lambda: monkeypatch.setenv("SIGNOFF_DATABASE_URL", postgres.new_database()),
    ):
        change()
        run = signoff.run("Write", team, worker="writer")["run"]
        assert [row.id for row in open_ledger().db.rows("SELECT id FROM runs")] == [run]


def test_only_so_many_teams_are_kept_and_an_object_only_while_it_lives(shop, script, wired, monkeypatch):
    monkeypatch.setattr(kept, "MOST_FILES", 2)
    monkeypatch.setattr(api, "_runners", kept.Kept(api.Runner))
    team = signoff.Team.load(path := shop.team(script.url))
    for _ in range(2):
        signoff.run("Write", team, worker="writer")
    del team
    for n in range(3):
        signoff.run("Write", shutil.copy(path, path.with_name(f"{n}.yaml")), worker="writer")
    gc.collect()
    assert [graph() is not None for graph in wired] == [False, False, True, True]


FORKING = """
import asyncio, os, signal, sys, signoff
from signoff.graphs import api

def ask():
    signal.alarm(30)
    how = {"team": sys.argv[1], "worker": "writer"}
    assert signoff.run("Write", **how)["answer"] == asyncio.run(signoff.arun("Write", **how))["answer"] == "Hello."
    return api._runners.of(sys.argv[1])

first = ask()
if not (child := os.fork()):
    os._exit(ask() is first)
assert os.waitpid(child, 0)[1] == 0 and ask() is first
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_process_sets_up_its_own(shop, script):
    done = subprocess.run([sys.executable, "-c", FORKING, shop.team(script.url)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
