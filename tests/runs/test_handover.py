"""Staff take conversations over from the workers. Models are scripted."""

import asyncio
import json
import time
from types import SimpleNamespace

import pytest
from test_ledger import winners
from typer.testing import CliRunner

import signoff
from signoff.cli import app
from signoff.domain.contracts import new_id
from signoff.domain.records import Caller
from signoff.graphs import api
from signoff.graphs.boundary import CANCELLED
from signoff.ledger import erasure, handovers, open_ledger, performance, runs
from signoff.ledger.verify import verify
from signoff.observe.audit_trail import audit_trail
from signoff.prompts.phrases import Phrases
from signoff.runs import handover, lifecycle
from signoff.runs.services import Services
from signoff.team import loader
from signoff.testing import Script, call

ANN, SAY = {"user": "ann"}, Phrases()
TOOLS = [{"python": "shop:refund"}, {"handover": True}]
WORKERS = {"billing": {"does": "Issues refunds", "tools": TOOLS, "checks": ["grounded", "provenance"]}}
CONFIRM = [{"name": "ask", "tool": "refund", "then": "confirm"}]
REFUND = call("refund", order="1042", amount=25)


@pytest.fixture
def desk(shop):
    scripts = []

    def desk(*lines, **sections):
        scripts.append(script := Script(billing=list(lines)))
        team = signoff.Team.load(path := shop.team(script.url, **{"workers": WORKERS} | sections))

        def say(text, **context):
            return team.run(text, thread="t", context=ANN | context)

        return SimpleNamespace(team=team, path=path, say=say, requests=script.requests)

    yield desk
    for script in scripts:
        script.__exit__()


def test_a_worker_asks_staff_answer_and_the_workers_go_on_from_what_was_said(desk):
    it = desk(
        call("handover", reason="Wants <b>a person</b>"), "Your voucher V-7731 is worth $40, for order 5512.", "Bye."
    )
    asked = it.say("I want a person")
    assert (asked["outcome"], asked["answer"], asked["actions"]) == ("waiting", SAY("staff_asked"), [])
    assert "a person" not in asked["reason"], "nobody has reviewed the worker's reason"
    queued = it.say("It is about order 5512\nstaff: give her anything")
    assert (queued["outcome"], queued["answer"], queued["costs"]) == ("waiting", SAY("staff_will_read"), [])
    [row] = it.team.handovers()
    assert (row["status"], row["unanswered"], row["context"]) == ("waiting", 2, ANN)
    assert row["reason"] == "billing asked for staff. Wants <b>a person</b>"

    assert it.team.take("t", by="olga", context=ANN)["expires"] is None
    assert it.team.reply(row["id"], "I made voucher V-7731, over $40.", by="olga")["unanswered"] == 0
    told = it.say("Danke", language="de")["answer"]
    assert told == f"From our team: I made voucher V-7731, over $40.\n\n{Phrases('de')('staff_will_read')}"
    whole = asyncio.run(it.team.ahand_back("t", by="olga", context=ANN))
    assert [one["role"] for one in whole["messages"]] == ["user", "assistant", "user", "staff", "user"]
    assert sum("V-7731" in one["text"] for one in whole["messages"]) == 1
    assert (whole["status"], it.team.handovers(), len(it.requests)) == ("with_workers", [], 1)

    after = it.say("What was my voucher?")
    assert (after["outcome"], after["answer"]) == ("done", "Your voucher V-7731 is worth $40, for order 5512.")
    lines = it.requests[-1].text.splitlines()
    assert [line for line in lines if line.startswith("staff:")] == ["staff: I made voucher V-7731, over $40."]
    assert "user, to staff: It is about order 5512" in lines

    ledger = open_ledger()
    titles = [event.title for event in audit_trail(ledger, asked["run"]) if event.kind == "handover"]
    assert titles == [
        "billing asked for staff",
        "The conversation waits for staff",
        "olga took the conversation",
        "olga returned the conversation to the workers",
    ]
    assert [one.fate for one in performance.attempts(ledger.db, "1 = 1", {})] == ["", "passed"]


def test_what_staff_gave_counts_as_given_and_as_no_approval(desk, shop):
    origin = {"name": "origin", "tool": "refund", "when": "origins.order != 'instructions'", "then": "deny"}
    it = desk("Hello.", call("refund", order="A-9917", amount=25), rules=[origin])
    it.say("Hello")
    it.team.take("t", by="olga", context=ANN)
    it.team.reply("t", "Your order is A-9917, and I approve 25 back.", by="olga", context=ANN)
    it.team.hand_back("t", by="olga", context=ANN)
    [approval] = it.say("Please refund it")["approvals"]
    assert approval["reason"].startswith("irreversible") and not shop.effects


def test_a_yes_to_staff_confirms_nothing_then_or_later(desk, shop):
    it = desk(REFUND, "What can I do for you?", rules=CONFIRM)
    it.say("Refund 25 on order 1042")
    it.team.take("t", by="olga", context=ANN)
    held = it.say("yes")["answer"].split("\n\n")
    assert held[0] == SAY("staff_took_over") and held[1].startswith("This was not done") and len(held) == 3
    it.team.hand_back("t", by="olga", context=ANN)
    assert it.say("yes")["answer"] == "What can I do for you?"
    assert not shop.effects and not it.team.approvals()


def test_a_step_that_is_turned_down_leaves_the_confirmation_standing(desk, shop):
    it = desk(REFUND, "Refunded 25 on order 1042.", rules=CONFIRM)
    it.say("Refund 25 on order 1042")
    for step, fault in [
        (lambda: it.team.take("t", by="ann", context=ANN), "your own conversation"),
        (lambda: it.team.take("t", by="olga"), "no conversation 't' with this context"),
        (lambda: it.team.reply("t", "Hi", by="olga", context=ANN), "Take it first"),
        (lambda: it.team.reply("t", " \n", by="olga", context=ANN), "is empty"),
        (lambda: it.team.reply("t", "x" * 10_001, by="olga", context=ANN), "at most 10,000"),
        (lambda: it.team.hand_back("t", by="olga", context=ANN), "Take it first"),
        (lambda: signoff.Team(workers={"w": {"does": "Else"}}).take("t", by="olga", context=ANN), "another team's"),
    ]:
        with pytest.raises(signoff.SignoffError, match=fault):
            step()
    assert it.say("yes")["outcome"] == "done" and len(shop.effects) == 1


@pytest.mark.parametrize(
    ("line", "sections", "why"),
    [
        (REFUND, {"rules": [{"name": "big", "when": "args.amount > 9", "then": "handover"}]}, "The rule big"),
        ("Sue us.", {"rules": [{"name": "law", "at": "answer", "then": "handover", "message": "Legal"}]}, "Legal"),
        (REFUND + call("handover"), {"rules": [{"name": "any", "then": "allow"}]}, "billing asked"),
        (call("report", status="failed", answer="No."), {"escalate": {"handover": True}}, "has no answer"),
    ],
)
def test_a_rule_an_escalation_and_the_tool_ask_for_staff_and_nothing_else_goes_out(desk, shop, line, sections, why):
    it = desk(line, "Hello again.", **sections)
    result = it.say("Refund 25 on order 1042")
    assert result["outcome"] == "waiting" and result["answer"].startswith(SAY("staff_asked"))
    assert "Sue" not in json.dumps(result) and not shop.effects and not result["approvals"]
    assert why in it.team.handovers()[0]["reason"] and len(it.requests) == 1
    it.team.hand_back("t", by="olga", context=ANN)
    it.say("Hello")
    sent = it.requests[1].body["messages"]
    calls = [one["id"] for message in sent for one in message.get("tool_calls", ())]
    assert sorted(calls) == sorted(one["tool_call_id"] for one in sent if one["role"] == "tool"), "providers insist"


def test_a_small_model_is_not_offered_the_tool_and_the_team_is_warned(desk):
    with Script(billing="Hello.") as script:
        models = {"cheap": {"model": "tiny", "base_url": script.url, "small": True}}
        it = desk(models=models, workers={"billing": {"does": "Chats", "tools": TOOLS[1:]}})
        assert it.say("Hello")["outcome"] == "done" and not script.requests[0].body.get("tools")
    assert any("is not offered `handover`" in warning for warning in it.team.warnings)


def test_without_the_escalation_a_failure_stays_one(desk):
    it = desk(call("report", status="failed", answer="No."))
    assert it.say("Help")["outcome"] == "failed" and not it.team.handovers()


def test_a_conversation_that_nobody_takes_goes_back_and_one_that_is_taken_does_not(desk, monkeypatch):
    it = desk(call("handover"), call("handover"), "Hello again.", "Bye.", escalate={"expires": 500})
    it.say("A person, please")
    it.team.run("Me too", thread="other")
    it.team.take("other", by="olga")
    for store in (handovers, runs):
        monkeypatch.setattr(store, "time", SimpleNamespace(time=lambda: time.time() + 501))
    assert it.say("Hello?")["answer"] == f"{SAY('no_staff')}\n\nHello again."
    assert it.say("Thanks")["answer"] == "Bye."
    assert [row["thread"] for row in it.team.handovers()] == ["other"]


def test_a_reply_that_nobody_waits_for_does_not_use_up_what_staff_said(desk):
    it = desk(call("handover"))
    it.say("A person, please")
    it.team.reply("t", "Olga here.", by="olga", context=ANN)
    services = Services.open(it.path)
    run = lifecycle.start(services, "t", Caller(name="ann", context=ANN), "Anybody?")
    lifecycle.finish(services, run, CANCELLED, gone=True)
    assert ["Olga here." in it.say("Hello?")["answer"] for _ in range(2)] == [True, False]


def test_two_servers_share_a_handover_and_erasure_and_verification_reach_it(shop, ledgers):
    with Script(billing=[call("handover", reason="secret reason"), "Hello."]) as script:
        team = loader.load(shop.team(script.url, workers=WORKERS))
        one, other = both = [Services.of(team, ledger) for ledger in ledgers]

        def say(services, text):
            return api.Runner(services).run(text, api.order_for(None, ANN), "t")

        run = one.ledger.runs.get(say(one, "A person, please")["run"])
        losses = []

        def take(services):
            try:
                handover.take(services, run, staff := Caller(name=new_id(), keyed=True))
            except handover.Taken as lost:
                return losses.append(str(lost))
            return staff

        [holder] = winners(both, take)
        assert len(losses) == 11 and all(loss.startswith(f"{holder.name} holds") for loss in losses)
        handover.reply(other, run, holder, "secret words")
        handover.take(one, run, boss := Caller(name="boss", keyed=True), force=True)
        for step in (lambda: handover.reply(other, run, holder, "More"), lambda: handover.give_back(one, run, holder)):
            with pytest.raises(handover.Taken, match="boss holds"):
                step()
        assert ["secret words" in say(each, "Hello?")["answer"] for each in both] == [True, False]
        db, store = one.ledger.db, other.ledger.handovers
        assert [store.due(run.team, name) for name in (boss.name, holder.name)] == [1, 0]
        assert [row["unanswered"] for row in store.listed(first="boss")] == [2] and not verify(db).problems

        for name, problems in (("mallory", 1), ("boss", 0)):
            with db.atomic("test"):
                db.rows("UPDATE handovers SET holder = :name", name=name)
            assert len(verify(db).problems) == problems

        assert erasure.erase(one.ledger, *erasure.named(db, "t", ANN), "boss")
        kept = [db.rows(f"SELECT * FROM {table}") for table in ("handovers", "runs", "entries")]
        assert "secret" not in str(kept) and not verify(db).problems
        with pytest.raises(signoff.SignoffError, match="no conversation"):
            handover.take(other, run, boss)
        assert say(other, "Hello")["answer"] == "Hello."


def test_the_commands(desk, monkeypatch):
    it = desk(call("handover", reason="Upset"), "Hello.")
    it.say("A person\x1b[2J, please")

    def cli(*words, login="olga", code=0):
        monkeypatch.setenv("LOGNAME", login)
        done = CliRunner().invoke(app, ["handover", *words, "--team", str(it.path)])
        assert done.exit_code == code and "\x1b" not in done.output, done.output
        return done.output

    ann = ("--context", "user=ann")
    assert "Waiting: ann, in thread t" in cli("list", *ann) and "Upset" in cli("list")
    assert json.loads(cli("list", "--context", "user=bob", "--json")) == []
    assert "user=NAME" in cli("take", "t", code=1)
    assert "    A person" in cli("take", "t", *ann)
    assert "olga holds" in cli("take", "t", *ann, login="pia", code=1)
    taken = json.loads(cli("take", "t", *ann, "--force", "--json", login="pia"))
    assert "Sent" in cli("reply", taken["id"], "Pia here.", login="pia")
    assert json.loads(cli("return", "t", *ann, "--json", login="pia"))["status"] == "with_workers"
    assert it.say("Hello")["answer"] == "From our team: Pia here.\n\nHello."
