"""What earlier releases stored still opens. A failure here needs a migration, never a new fixture."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
import sqlalchemy as sa
from fixtures import DEPLOYED, HERE, chat, cli, served, shop
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from typer.testing import CliRunner

import signoff
from signoff.cli import app
from signoff.domain.home import home
from signoff.ledger import Ledger, move, open_ledger, performance
from signoff.ledger.learned import lessons


@pytest.fixture(params=sorted(HERE.glob("[0-9]*")), ids=lambda release: release.name)
def stored(request, tmp_path):
    shutil.copytree(request.param / "home", home())
    with shop(tmp_path / "shop") as script:
        facts = json.loads((request.param / "facts.json").read_text())
        yield SimpleNamespace(**facts, script=script, folder=request.param)


def refunds():
    return Path("refunds.txt").read_text().splitlines() if Path("refunds.txt").exists() else []


def verifies(stored):
    return cli("audit", "--verify", "--head", stored.head)["problems"] == []


def last_prompt(stored, agent):
    return [request for request in stored.script.requests if request.agent == agent][-1].text


def test_the_ledger_verifies_and_tells_its_costs_and_stories(stored):
    assert verifies(stored) and cli("audit", "--verify")["erased"] == 1
    assert cli("costs")["total"].items() >= stored.costs.items()
    stories = {row["run"]: cli("audit", row["run"], "--full") for row in cli("audit")}
    assert "Refunded 25 on order 1001." in str(stories[stored.effect])
    assert "Content erased by operator" in str(stories[stored.erased])
    assert "wrong_released" in str(stories), "the trial's terms"
    assert "billing" in str(cli("scorecard"))


def test_the_waiting_action_runs_once(stored):
    assert stored.waiting in [row["id"] for row in cli("approvals", "list")]
    for _ in range(2):
        assert cli("approvals", "approve", stored.waiting, "--team", "team.yaml")["answer"] == "It is refunded."
    assert refunds() == ["1002 30"] and verifies(stored)


def test_a_thread_goes_on_under_the_published_rules_and_remembers_its_idempotency_keys(stored):
    def ask(request, **how):
        return signoff.run(request, "team.yaml", thread="main", context={"user": "ann"}, **how)

    assert ask("Write another")["outcome"] == "done"
    assert "aunt in Ålesund" in last_prompt(stored, "writer")
    again = "Refund 25 on order 1001"
    assert ask(again, idempotency_key=again)["run"] == stored.effect
    ask("Refund 900 on order 2001"), ask("Refund 2 on order 2002")
    assert refunds() == ["2002 2"] and verifies(stored)


def test_an_access_key_continues_its_chat_and_no_other_key_gets_in(stored):
    assert chat(stored.key, [*stored.chat, {"role": "user", "content": "Write another"}])[-1]["content"] == "Thank you."
    assert "Cat's uncle" in last_prompt(stored, "writer")
    assert served("so-another").get("/v1/models").status_code == 401


def test_a_checkpointed_thread_is_resumed_at_its_card(stored):
    saver, config = InMemorySaver(), {"configurable": {"thread_id": "card", "checkpoint_ns": ""}}
    for one in saver.serde.loads_typed(("msgpack", (stored.folder / "checkpoints.msgpack").read_bytes())):
        checkpoint = one["checkpoint"]
        saver.put(one["parent_config"] or config, checkpoint, one["metadata"], checkpoint["channel_versions"])
        for task in dict.fromkeys(task for task, _, _ in one["pending_writes"]):
            saver.put_writes(one["config"], [write[1:] for write in one["pending_writes"] if write[0] == task], task)
    graph = signoff.build_graph("team.yaml", checkpointer=saver)
    state = graph.invoke(Command(resume={"decisions": [{"type": "approve"}]}), config)
    said = [message.text for message in state["messages"]]
    assert (said[:2], said[-1], refunds()) == (["Write a note", "Thank you."], "It is refunded.", ["1004 40"])


def test_a_conversation_that_staff_hold_stays_theirs_and_their_words_arrive(stored):
    if stored.folder.name == "0.1.0":
        pytest.skip("This release had no handover.")
    result = signoff.run("Thanks", "team.yaml", thread="held", context={"user": "fay"})
    assert (result["outcome"], stored.script.requests) == ("waiting", [])
    assert "I will write it myself." in result["answer"] and verifies(stored)


def test_the_router_routes_by_what_it_learned(stored):
    assert signoff.run("Find me a hotel in Paris", "team.yaml")["answer"] == "Take the train."
    assert [request.agent for request in stored.script.requests] == ["travel"]


def layout(ledger):
    indexes = sa.inspect(ledger.db.driver.engine).get_indexes
    return {
        table.name: (
            {(column.name, column.nullable, column.primary_key) for column in table.columns},
            {(index["name"], bool(index["unique"]), *index["column_names"]) for index in indexes(table.name)},
        )
        for table in move.tables(ledger.db)
    }


def reports(stored):
    """Every query that only reads, by what calls it."""
    ledger, client = open_ledger(), served(stored.key)
    start = int(ledger.runs.get(stored.effect).started) - 3600
    pages = ("runs", "runs?status=done", f"runs/{stored.effect}", f"costs?since={start}&step=86400&periods=2")
    commands = (["costs"], ["costs", "--thread", "main"], ["audit"], ["scorecard"], ["approvals", "list"])
    found = [
        *(client.get(f"/console/api/{page}").raise_for_status().json() for page in pages),
        *(cli(*command) for command in (*commands, ["rules", "list"], ["rules", "diff", "1", "1"], ["keys", "list"])),
        performance.first_turns(ledger.db, performance.Period()),
        lessons(ledger.db, str(DEPLOYED), ()),
        ledger.calls.spent_by("ann"),
    ]
    # Sums of floats depend on the order of the rows.
    return json.loads(json.dumps(found, default=str), parse_float=lambda text: round(float(text), 9))


def test_in_postgres_it_has_the_same_tables_and_reports_and_goes_on(stored, postgres, monkeypatch, tmp_path):
    before, old, url = reports(stored), layout(open_ledger()), postgres.new_database()
    assert cli("ledger", "move", url)["head"] == stored.head
    monkeypatch.setenv("SIGNOFF_DATABASE_URL", url)
    assert old == layout(open_ledger()) == layout(Ledger(tmp_path / "new.sqlite"))
    assert reports(stored) == before
    assert cli("approvals", "approve", stored.waiting, "--team", "team.yaml")["outcome"] == "done"
    chat(stored.key, [*stored.chat, {"role": "user", "content": "Write another"}])
    assert "Cat's uncle" in last_prompt(stored, "writer") and verifies(stored)


@pytest.mark.parametrize("command", ["run Write", "audit --verify", "ledger prune --older-than 1d --yes"])
def test_a_ledger_of_a_newer_format_is_refused_and_not_touched(stored, command):
    with closing(sqlite3.connect(path := home() / "ledger.sqlite")) as ledger:
        ledger.executescript("UPDATE alembic_version SET version_num = '9999'")
    before = path.read_bytes()
    ran = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert ran.exit_code != 0 and "Upgrade Signoff" in " ".join(ran.stderr.split())
    assert path.read_bytes() == before and not path.with_name("ledger.sqlite-wal").exists()
