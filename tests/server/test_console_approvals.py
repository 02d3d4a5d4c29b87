"""The console's approvals: the list, one card and a race, in this process on scripted models."""

import json
import time

import pytest
from test_console import DRAFT, ROUTES, Console, billing, writer

from signoff.domain.contracts import Message, ToolCall
from signoff.domain.records import Action, Caller
from signoff.runs import approvals, handover
from signoff.server.console import cards
from signoff.team.schema import Limits
from signoff.testing import Script


@pytest.fixture
def console(shop):
    with Script(billing=billing, writer=writer) as script:
        yield Console(shop.team(script.url, routes=ROUTES, escalate={"keywords": ["lawyers"]}))


def planted(console, name, requester="shop", request="Refund it", **args):
    ledger, caller = console.services.ledger, Caller(name=requester, context={"user": f"Jürgen {name}"})
    run = ledger.runs.start(name, caller, request, str(console.services.team.path), Limits(), "")
    call = ToolCall(tool="refund", args={"order": name, "amount": 5} | args)
    waits = {"status": "waiting", "level": "pause", "reason": "", "findings": ("big",)}
    ledger.actions.add(Action(id=name, run=run.id, worker="billing", call=call, effect="irreversible", **waits))


def test_the_list_is_searched_filtered_and_paged(database, console):
    names = [f"n{number:02}" for number in range(12)]
    for name in names:
        planted(console, name)
    planted(console, "trial", requester="trial:x")
    between = time.time()
    console.say("lead", "Write to them about 100%")
    approvals.decide(console.services, "n03", Caller(name="olga"), False, note="No receipt")

    def found(query, who="boss"):
        return [card["id"] for card in console.get(who, f"approvals?{query}")["approvals"]]

    first, (last, held) = console.get("boss", "approvals"), found("page=1")
    assert ([card["id"] for card in first["approvals"]], last) == (names[:3] + names[4:11], "n11")
    assert (first["more"], first["findings"]) == (True, ["big", "keyword"])
    for query in ("worker=writer", "finding=keyword", "q=LAWYERS+touch", "q=%25", "customer=lead", f"since={between}"):
        assert found(query) == [held], query
    assert found("customer=JÜRGEN+n05") == ["n05"]
    assert found("status=denied") == found("status=all&q=receipt") == ["n03"]
    assert found(f"status=all&until={between}")[:2] == ["n11", "n10"]
    assert found("status=approved") == found("finding=key") == found("q=trial") == found("q=n_0") == []
    assert found("q=lawyers", "lead") == found("finding=keyword", "lead") == []
    assert [console.get(who, "session")["waiting"] for who in ("boss", "lead")] == [12, 11]
    assert [console.send("boss", f"approvals?{bad}").status_code for bad in ("status=odd", "since=nan")] == [400] * 2


def test_one_card_is_for_staff_and_keeps_the_draft_from_its_requester(console):
    card = console.waits("lead", "Write to them")
    path = f"approvals/{card['id']}"
    assert [console.send("customer", path).status_code, console.send("boss", "approvals/x").status_code] == [403, 404]
    assert console.decide("lead", card, False, tell="Trust me").status_code == 403
    console.decide("boss", card, edits={"answer": "We will call."})
    decided = console.get("boss", path)
    assert (decided["decided_by"], decided["draft"], decided["args"][-1]["text"]) == ("boss", DRAFT, "We will call.")
    assert "lawyers" not in json.dumps([console.get("lead", one) for one in (path, "approvals?status=all", "chat/a")])


def test_the_loser_of_a_race_is_told_who_won(console, shop, monkeypatch):
    card, decide = console.waits(), approvals.decide

    def overtaken(*args, **how):
        monkeypatch.setattr(approvals, "decide", decide)
        console.decide("boss", card, edits={"amount": "$20"})
        return decide(*args, **how)

    monkeypatch.setattr(approvals, "decide", overtaken)
    lost = console.decide("lead", card)
    assert (lost.status_code, len(shop.effects)) == (409, 1)
    assert 'boss approved it with an edit, as refund(order="1042", amount=20.0)' in lost.json()["detail"]
    assert console.get("lead", f"approvals/{card['id']}")["args"][1] == {
        "name": "amount",
        "text": "20.0",
        "was": "25.0",
    }


def test_long_texts_keep_a_page_small_and_no_call_is_shown_in_part(console):
    for number in range(10):
        planted(console, f"n{number}", request="語" * 50_000, **({"order": "x" * 30_000} if number else {}))
    listed = console.send("boss", "approvals")
    short, long, *_ = listed.json()["approvals"]
    assert (len(listed.content) < 20_000, short["cut"], long["long"], "options" in long) == (True, True, True, False)
    assert console.get("boss", "approvals/n1")["args"][0]["text"] == "x" * 30_000


def test_a_card_says_that_staff_hold_its_conversation(console):
    card, services = console.waits(), console.services
    path, run = f"approvals/{card['id']}", services.ledger.runs.get(card["run"])
    assert card["handover"] is None
    handover.take(services, run, Caller(name="olga"))
    handover.reply(services, run, Caller(name="olga"), "I have paid it by hand.")
    held = console.get("boss", path)
    assert held["handover"] == {"id": run.thread, "by": "olga"}
    since = [one["text"] for one in held["conversation"] if one["when"] == "after"]
    assert since == ["I have paid it by hand."]
    handover.give_back(services, run, Caller(name="olga"))
    assert console.get("boss", path)["handover"] is None


@pytest.mark.parametrize(
    ("data", "shown"),
    [
        ({"rows": [["Mug", 2]]}, {"fields": [["product", "Mug"], ["many", "2"]]}),
        ({"rows": [["Mug", 2], ["Lamp", 1]]}, {"text": "As read"}),
        ({"rows": [["Mug", 2]], "cut": True}, {"text": "As read"}),
        ({"rows": []}, {"text": "As read"}),
    ],
)
def test_one_row_of_a_table_is_shown_as_a_record(data, shown):
    told = Message.model_construct(text="As read", data={"columns": ["product", "many"]} | data, answers="query")
    assert cards._record(told, 600) == {"call": "query"} | shown
