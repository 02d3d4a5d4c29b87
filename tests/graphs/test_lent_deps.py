"""Who has a call's deps, and until when. The models are scripted."""

from __future__ import annotations

import asyncio
import os
import sys
import threading
from typing import TYPE_CHECKING

import anyio
import pytest
from manual import ROOT
from typer.testing import CliRunner

import signoff
from signoff import Deps
from signoff.cli import app
from signoff.ledger import open_ledger
from signoff.testing import Script, call

if TYPE_CHECKING:
    from sqlalchemy import orm
    from sqlalchemy.orm import Session


def team(script, *tools, worker="desk", effect="read", timeout=None, checks=(), **more):
    tools = [one if isinstance(one, dict) else signoff.tool(one, effect=effect, timeout=timeout) for one in tools]
    models = {"cheap": {"model": "gpt-5-mini", "base_url": script.url}}
    return signoff.Team(models=models, workers={worker: {"does": "Helps", "tools": tools, "checks": checks}}, **more)


def test_the_type_of_deps_may_be_imported_for_type_checkers_only():
    def look(order: int, db: Deps[orm.Session | None]) -> Session:
        db.append(order)

    def check(answer: Session, db: Deps[list[Session]] = None):
        db.append(answer)

    def unmarked(db: Session): ...

    with Script(desk=[call("look", order="7"), "Seen."]) as script:
        team(script, look, checks=[check]).run("Look at 7", deps=(did := []))
        with pytest.raises(signoff.SignoffError, match="'Session' is not defined"):
            team(script, unmarked)
    assert did == [7, "Seen."]


@pytest.mark.parametrize("how", ["run", "graph"])
def test_a_team_that_a_tool_calls_has_its_own_deps(how):
    def note(db: Deps[list]):
        db.append("inner")

    def ask(db: Deps[list]):
        db.append("outer")
        return inner.run("Note it")["answer"] if how == "run" else str(graph.invoke({"messages": ["Note it"]}))

    with Script(desk=[call("ask"), "Asked."], back=[call("note"), "Noted."]) as script:
        graph = signoff.build_graph(inner := team(script, note, worker="back", deps=(own := [])))
        team(script, ask, timeout=20).run("Ask", deps=(lent := []))
    assert (own, lent, "Noted." in script.requests[-1].text) == (["inner"], ["outer"], True)


def test_no_tool_gets_deps_that_one_that_timed_out_still_has():
    def look(order: int, db: Deps[list]):
        db.append(order)
        over.wait(20)

    over = threading.Event()
    with Script(desk=[call("look", order=1), call("look", order=2), "It is down."]) as script:
        team(script, look, timeout=0.2).run("Look", deps=(did := []))
        over.set()
    assert (did, "It was not started" in script.requests[-1].text) == ([1], True)


@pytest.mark.parametrize("how", ["arun", "astream", "aapprove"])
def test_a_cancelled_call_returns_only_when_its_tool_has_let_go_of_the_deps(how):
    async def main(script, did):
        async def work(db: Deps[list]):
            scope.cancel()  # as a web framework does when its client leaves
            await asyncio.sleep(0.3)
            db.append("worked")

        made = team(script, work, effect="irreversible" if how == "aapprove" else "read")
        with anyio.CancelScope() as scope:
            if how == "astream":
                [_ async for _ in made.astream("Work", deps=did)]
            for approval in (await made.arun("Work", deps=did))["approvals"]:
                await made.aapprove(approval["id"], by="olga", deps=did)
        did.append("closed" if scope.cancelled_caught else "not cancelled")

    with Script(desk=[call("work"), "Done."]) as script:
        asyncio.run(main(script, did := []))
    assert did == ["worked", "closed"]
    assert open_ledger().db.row("SELECT status FROM runs").status == ("done" if how == "aapprove" else "stopped")


def test_the_tool_command_lends_the_teams_own_deps(tmp_path):
    (tmp_path / "lender.py").write_text("""
import signoff
def look(db: signoff.Deps[str]): return db
desk = {"does": "Helps", "tools": [signoff.tool(look, effect="read")]}
team = signoff.Team(workers={"desk": desk}, deps="the shelf")
""")
    assert "the shelf" in CliRunner().invoke(app, ["tool", "look", "--team", f"{tmp_path}/lender:team"]).stdout


def test_closing_a_team_ends_its_mcp_server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    server = {"mcp": [sys.executable, str(ROOT / "tests/mcp_server.py")], "tools": {"server_about": {"effect": "read"}}}
    with Script(desk=[call("server_about"), "Seen."]) as script, team(script, server) as made:
        made.run("Look")
        os.kill(pid := int(script.requests[-1].text.partition('"pid":')[2].partition(",")[0]), 0)
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


def test_history_is_stored_with_its_thread_and_erased_with_it(database, shop):
    said = [{"role": "user", "content": "I live at 9 Quince Row."}, {"role": "assistant", "content": "Quince, noted."}]
    with Script(writer="Hello.") as script, signoff.Team.load(shop.team(script.url)) as made:
        made.run("Hi", worker="writer", context={"user": "ann"}, history=said)
    assert "Quince Row" in script.requests[0].text
    assert CliRunner().invoke(app, ["ledger", "erase", "--user", "ann", "--yes"]).exit_code == 0
    rows = [open_ledger().db.rows(f"SELECT * FROM {table}") for table in ("runs", "entries")]
    assert "Quince" not in str(rows)
    assert CliRunner().invoke(app, ["audit", "--verify"]).exit_code == 0
