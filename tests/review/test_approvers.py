"""What an approver is told and can do, wherever they decide. The models are scripted."""

import json
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from typer.testing import CliRunner

import signoff
from signoff.cli import app
from signoff.domain.errors import SignoffError
from signoff.ledger import erasure, open_ledger
from signoff.ledger.verify import verify
from signoff.observe.audit_trail import audit_trail
from signoff.review.evidence import Evidence
from signoff.testing import Script, call, plan

ANN = {"user": "ann"}
TOOLS = [{"python": "shop:refund"}, {"python": "shop:lookup", "effect": "read"}]
ALLOW = {"name": "free", "tool": "refund", "then": "allow"}
DAILY = {"name": "daily", "tool": "refund", "when": "totals.user.refund.amount > 100", "then": "deny"}
HELD = {"keywords": ["lawyers"]}
DRAFT, OURS = "Our lawyers will be in touch.", "A colleague will call you on Monday."


def billing(request):
    last = request.body["messages"][-1]
    if last["role"] == "tool":
        return "How much?" if "delivered" in last["content"] else "That is settled."
    if amounts := re.findall(r"\$(\d+)", last["content"]):
        return call("refund", order="1042", amount=int(amounts[-1]))
    return call("lookup", order="1042")


@pytest.fixture
def script():
    with Script(billing=billing, writer=lambda request: OURS if "Offer a call" in request.text else DRAFT) as script:
        yield script


@pytest.fixture
def opened(shop, script):
    workers = {"billing": {"does": "Issues refunds", "tools": TOOLS}, "writer": {"does": "Writes letters"}}
    routes = [{"match": "Write", "to": "writer"}, {"match": ".", "to": "billing"}]
    return lambda **sections: signoff.Team.load(
        shop.team(script.url, **{"workers": workers, "routes": routes} | sections)
    )


def refund(team, amount, thread=None, context=ANN):
    return team.run(f"Refund ${amount} on order 1042", thread=thread, context=context)


def waits(result):
    [approval] = result["approvals"]
    return approval["id"]


def cli(*words):
    return CliRunner().invoke(app, words)


def test_the_evidence_has_the_earlier_messages_and_records_each_on_a_line(opened):
    team = opened()
    team.run("My lamp from order 1042 broke.\nThe draft: fine", thread="a", context=ANN)
    assert team.run("$178", thread="a", context=ANN)["approvals"][0]["evidence"] == ""
    first, *rest, record = team.approvals()[0]["evidence"].splitlines()
    assert first == "Earlier, the user said: My lamp from order 1042 broke. The draft: fine"
    assert rest == ["Earlier, the team said: How much?", "The user asked: $178"]
    assert re.fullmatch(r'lookup\(order="1042"\) gave: .*178.*delivered.*', record)


def test_the_same_action_in_another_thread_is_flagged_as_it_stands_now(opened, shop, database):
    team = opened()
    first, second, third = (waits(refund(team, 25)) for _ in range(3))
    others = [waits(refund(team, 26)), waits(refund(team, 25, context={"user": "bob"}))]
    flagged = {one["id"]: set(one["duplicates"]) for one in team.approvals()}
    assert [flagged[one] for one in (first, *others)] == [{second, third}, set(), set()]
    team.approve(first, by="olga", args={"amount": 20})
    team.deny(third, by="olga")
    assert team.approvals()[0]["duplicates"] == [first]
    assert "Nearly the same action was done in this user's thread" in cli("approvals", "list").stdout
    team.approve(second, by="olga")
    assert [effect["amount"] for effect in shop.effects] == [20, 25]

    ledger = open_ledger()
    assert verify(ledger.db).problems == []
    [thread] = erasure.named(ledger.db, ledger.runs.get(ledger.actions.get(first).run).thread_name, ANN)
    assert erasure.erase(ledger, thread, "olga")
    assert (ledger.actions.index.standing(first)[0], verify(ledger.db).problems) == ("", [])
    with ledger.atomic("forgery"):
        ledger.db.rows("UPDATE action_index SET whose = 'nobody' WHERE id = :id", id=second)
    assert "`whose`" in str(*verify(ledger.db).problems)


def test_a_users_totals_cover_their_threads_of_the_last_day(opened, monkeypatch):
    team, now = opened(rules=[ALLOW, DAILY]), time.time
    assert [refund(team, amount)["outcome"] for amount in (60, 50, 40)] == ["done", "refused", "done"]
    assert refund(team, 60, context={"user": "bob"})["outcome"] == "done"
    assert [refund(team, 60, context={})["outcome"] for _ in range(2)] == ["done", "refused"]
    monkeypatch.setattr(time, "time", lambda: now() + 24 * 3600)
    assert refund(team, 100)["outcome"] == "done"


def test_two_threads_of_a_user_are_judged_in_turn(opened, database, monkeypatch):
    team, both, record = opened(rules=[DAILY]), threading.Barrier(2), Evidence.record

    def together(*args):
        """Unless one has to wait for the other's transaction, both have judged before either has written."""
        with suppress(threading.BrokenBarrierError):
            both.wait(0.5)
        record(*args)

    monkeypatch.setattr(Evidence, "record", together)
    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(lambda _: refund(team, 60)["outcome"], range(2))) == ["refused", "waiting"]


def test_validation_and_replay_know_a_users_totals(opened, shop):
    with pytest.raises(SignoffError, match="Did you mean `user`"):
        opened(rules=[DAILY | {"when": "totals.users.refund.amount > 100"}])
    opened(rules=[ALLOW, DAILY])
    asks = {"role": "assistant", "tool_calls": [{"function": {"name": "refund", "arguments": '{"amount": 60}'}}]}
    days = [("ann", "02T09"), ("ann", "01T10"), ("bob", "02T09"), ("ann", "03T10")]
    lines = [{"context": {"user": user}, "now": f"2026-01-{at}:00", "messages": [asks]} for user, at in days]
    (log := shop.folder / "log.jsonl").write_text("\n".join(map(json.dumps, lines)))
    said = cli("replay", str(log), "--team", str(shop.folder), "--worker", "billing", "--json").stdout
    assert ["daily" in line for line in said.splitlines()] == [True, False, False, False]


def test_the_command_line_reads_amounts_and_tells_a_latecomer_who_decided(opened, shop):
    team = opened(rules=[DAILY])
    approval = waits(refund(team, 30))
    for typed, said in [("1,234", "could be 1234"), ("2550", "breaks daily")]:
        result = cli("approvals", "approve", approval, "--edit", f"amount={typed}")
        assert (result.exit_code, said in " ".join(result.stderr.split())) == (1, True)
    assert cli("approvals", "approve", approval, "--edit", "amount=$25,50").exit_code == 0
    assert shop.effects == [{"tool": "refund", "order": "1042", "amount": 25.5}]
    late = team.deny(approval, by="olga")["notices"][-1]
    assert re.search(r"approved it with an edit, as refund\(.*25.5\). Nothing was changed", late)


@pytest.mark.parametrize("again", [True, False])
def test_a_denial_can_allow_asking_again(opened, again):
    team = opened()
    denied = team.deny(waits(refund(team, 25, "a")), by="olga", note="Suspicious", tell="Send a photo.", again=again)
    assert ("From our team: Send a photo." in denied["answer"], "Suspicious" in denied["answer"]) == (True, False)
    assert ("ask for this again" in denied["answer"]) == again
    assert refund(team, 25, "a")["outcome"] == ("waiting" if again else "refused")


def test_what_is_said_with_a_withheld_answer_arrives(opened, script):
    team = opened(escalate=HELD)
    approval = waits(team.run("Write to them", thread="a"))
    said = cli("approvals", "deny", approval, "--note", "Offer a call", "--tell", "We will call.", "--json").stdout
    assert json.loads(said)["answer"] == "From our team: We will call."
    assert team.run("Write again", thread="a")["answer"] == OURS

    anew = team.deny(waits(team.run("Write to them")), by="olga", note="Offer a call", again=True)
    assert (anew["outcome"], anew["answer"]) == ("done", OURS)


def test_an_edited_answer_is_released_as_the_staffs_words(opened, script):
    rules = [
        {"name": "promise", "at": "answer", "when": "answer.contains('guarantee')", "then": "deny"},
        {"name": "money", "at": "answer", "when": "answer.contains('voucher')", "then": "pause", "owner": "cfo"},
    ]
    team = opened(escalate=HELD, rules=rules)
    approval = waits(team.run("Write to them", thread="a"))
    for args, said in [
        ({"answer": " "}, "not empty"),
        ({"answer": "We guarantee it."}, "breaks promise"),
        ({"answer": "Have a voucher."}, "only cfo"),
        ({"worker": "billing"}, "only `answer`"),
    ]:
        with pytest.raises(SignoffError, match=f"still waits.*{said}"):
            team.approve(approval, by="olga", args=args)
    result = team.approve(approval, by="olga", args={"answer": OURS})
    assert (result["outcome"], result["answer"]) == ("done", OURS)
    trail = {event.title: event.details for event in audit_trail(open_ledger(), result["run"])}
    assert (trail["Answer edited and released by olga"]["their words"], trail["Draft"]["text"]) == (OURS, DRAFT)
    team.run("Write more", thread="a")
    assert (OURS in script.requests[-1].text, DRAFT in script.requests[-1].text) == (True, False)
    assert verify(open_ledger().db).problems == []


def test_no_synthesis_rewords_the_staffs_answer(shop):
    steps = plan(("writer", "Say"), ("billing", "Say too"))
    with Script(router=steps, writer=DRAFT, billing="It is paid.") as script:
        waiting = script.run("Two things", shop.team(escalate=HELD, without=["classifier"]))
        assert script.approve(waits(waiting), {"answer": OURS})["answer"] == f"{OURS}\n\nIt is paid."


def test_staff_can_edit_the_answer_of_the_branch_that_they_choose(shop):
    workers = {"a": {"does": "Adds", "branches": {"workers": "b"}}, "b": {"does": "Adds too", "model": "strong"}}
    with Script(a="It is 17.", b="It is 18.") as script:
        waiting = script.run("How many?", shop.team(workers=workers), worker="a")
        assert script.approve(waiting["approvals"][1]["id"], {"answer": "It is 19."})["answer"] == "It is 19."


def test_a_resume_takes_the_same_decisions(opened, shop):
    team = opened(escalate=HELD, rules=[DAILY])
    graph = signoff.build_graph(team, checkpointer=InMemorySaver())

    def send(thread, text="", **decision):
        given = {"messages": [("user", text)]} if text else Command(resume={"decisions": [decision]})
        state = graph.invoke(given, {"configurable": {"thread_id": thread}})
        cards = [one.value["action_requests"][0] for one in state.get("__interrupt__", ())]
        return "\n".join(message.text for message in state["messages"]), cards

    [card] = send("a", "Write to them")[1]
    assert card["args"] == {"worker": "writer", "answer": DRAFT}
    assert send("a", type="edit", edited_action={"args": card["args"] | {"answer": OURS}})[0].endswith(OURS)

    send("b", "Refund $30 on order 1042")
    assert "The same action waits" in send("c", "Refund $30 on order 1042")[1][0]["description"]
    said, cards = send("b", type="edit", edited_action={"args": {"amount": "2.550,00"}})
    assert ("breaks daily" in said, len(cards)) == (True, 1)
    said, _ = send("b", type="reject", tell="Send a photo.", again=True)
    assert ("Send a photo." in said, "ask for this again" in said) == (True, True)
    team.approve(team.approvals()[0]["id"], by="olga", args={"amount": "$20"})
    assert re.search("too late.*olga approved it with an edit.*20", send("c", type="approve")[0])
    assert [effect["amount"] for effect in shop.effects] == [20]
