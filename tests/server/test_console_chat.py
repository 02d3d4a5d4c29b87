"""What a user's key gets from the console's chat, in this process, on scripted models."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from photos import photo, url
from test_console import ROUTES, Console

from signoff.domain.errors import SignoffError
from signoff.domain.records import Caller
from signoff.ledger import chats, erasure
from signoff.prompts.phrases import Phrases
from signoff.server.console import chat, markdown
from signoff.team.schema import Limits
from signoff.testing import Response, Script, call

SAY = Phrases()
DOWN = Response(401, {"error": {"message": "no such key"}})
REFUND = call("refund", order="1042", amount=25)
RUN_SQL = '''
def run_sql(query: str, order: str) -> str:
    """Change the database."""
    return "Order 7 has the status gift."


def undo_sql(query: str, order: str) -> None: ...
'''


@pytest.fixture
def opened(shop):
    scripts = []

    def console(team=(), **lines):
        scripts.append(script := Script(**lines))
        return Console(shop.team(script.url, **{"routes": ROUTES} | dict(team)))

    yield console
    for script in scripts:
        script.__exit__()


def turns(console, who="customer"):
    return console.get(who, "chat/a")["turns"]


def withdraw(console, run, who="customer", where="a"):
    headers = {"Authorization": f"Bearer {console.keys[who]}"}
    return console.client.post(f"/console/api/chat/{where}/{run}/withdraw", json={}, headers=headers)


def test_chats_and_their_turns_come_in_pages_and_a_late_outcome_is_news_once(opened, monkeypatch):
    monkeypatch.setattr(chat, "PAGE", 2)
    console = opened(billing=[REFUND, "It is on its way."], writer="Hello.")
    card = console.waits()
    for name, text in [("b", "Write 1"), ("b", "Write 2"), ("b", "Write 3"), ("c", "Write 4")]:
        console.send("customer", f"chat/{name}", {"text": text})
    first = console.get("customer", "chats")
    assert [(one["id"], one["title"]) for one in first["chats"]] == [("c", "Write 4"), ("b", "Write 1")]
    rest = console.get("customer", f"chats?before={first['before']}")
    assert ([(one["id"], one["waiting"]) for one in rest["chats"]], rest["before"]) == ([("a", True)], None)
    newest = console.get("customer", "chat/b")
    older = console.get("customer", f"chat/b?before={newest['turns'][0]['run']}")
    assert [turn["request"] for turn in older["turns"] + newest["turns"]] == ["Write 1", "Write 2", "Write 3"]
    assert (newest["more"], older["more"]) == (True, False)

    console.decide("lead", card)
    top = console.get("customer", "chats")["chats"][0]
    assert (top["id"], top["waiting"], top["news"]) == ("a", False, True)
    read = console.get("customer", "chat/a")
    assert (read["news"], read["turns"][0]["answer"]) == ([card["run"]], "It is on its way.")
    assert not console.get("customer", "chats")["chats"][0]["news"]
    ledger = console.services.ledger
    erasure.erase(ledger, *erasure.named(ledger.db, "console-a", {"user": "customer"}), "boss")
    assert [one["id"] for one in console.get("customer", "chats")["chats"]] == ["c", "b"]


def test_the_queries_run_on_each_database(ledgers):

    one, other = ledgers
    run = one.runs.start("console-a", Caller(name="ann"), "Hello", "team", Limits(), "")
    before = chats.version(other.db, run.thread)
    one.entries.alert(run.id, "router", "Something happened.")
    assert chats.version(other.db, run.thread) != before
    found = chats.of_requester(other.db, "team", "ann", "console-", before=1e12, most=5)
    assert found == [(run.thread, "console-a", "Hello", run.started, 0, 0)]


def test_no_key_reaches_another_users_chat(opened, monkeypatch):
    monkeypatch.setattr(chat, "LONG_POLL", 0)
    console = opened(billing=REFUND, writer=DOWN)
    waits, failed = console.waits()["run"], console.say("customer", "Write")[-1]["run"]
    for who in ("other", "boss"):
        assert (console.get(who, "chats")["chats"], turns(console, who)) == ([], [])
        tried = [withdraw(console, waits, who), console.send(who, f"chat/a?before={failed}")]
        assert [one.status_code for one in (*tried, console.send(who, "chat/a", {"again": failed}))] == [404] * 3
    assert withdraw(console, waits, where="b").status_code == 404
    seen = console.get("other", "chat/a")["version"]
    assert withdraw(console, waits).status_code == 200
    assert console.get("other", f"chat/a/changes?version={seen}") == {"version": seen}


def test_a_long_poll_ends_with_the_decision(opened, monkeypatch):
    monkeypatch.setattr(chat, "BETWEEN_LOOKS", 0.01)
    console = opened(billing=[REFUND, "It is on its way."])
    card, seen = console.waits(), console.get("customer", "chat/a")["version"]
    with ThreadPoolExecutor(1) as pool:
        asked = pool.submit(console.get, "customer", f"chat/a/changes?version={seen}")
        with pytest.raises(TimeoutError):
            asked.result(0.1)
        console.decide("lead", card)
        assert asked.result()["version"] != seen


def test_a_request_is_withdrawn_with_no_model_and_may_be_made_again(opened, shop):
    console = opened(billing=[REFUND, REFUND, "It is on its way."])
    card = console.waits()
    assert turns(console)[0]["withdraw"]
    assert withdraw(console, card["run"]).status_code == 200
    [turn] = turns(console)
    assert (turn["answer"], turn["receipts"][0]["status"], turn["withdraw"]) == (SAY("withdrawn"), "refused", False)
    assert (console.decide("lead", card).status_code, shop.effects) == (409, [])
    console.decide("lead", card := console.waits())
    late = withdraw(console, card["run"])
    assert (late.status_code, late.json()["detail"], len(shop.effects)) == (409, SAY("chat_too_late"), 1)


def test_a_user_reads_no_cost_no_query_and_no_name_of_a_tool(opened, monkeypatch):
    tool = {"python": "shop:run_sql", "effect": "reversible", "undo": "shop:undo_sql"}
    workers = {"billing": {"does": "Changes orders", "tools": [tool]}, "writer": {"does": "Writes"}}
    acts = [call("run_sql", query="UPDATE orders SET gift = 1", order="7"), "Order 7 has the status gift."]
    console = opened({"workers": workers, "code": RUN_SQL}, billing=acts, writer="Hello.")
    got = [console.say("customer", "Hold order 7"), turns(console)]
    console.send("boss", f"runs/{got[0][-1]['run']}", {"do": "rollback"}).raise_for_status()
    got += [console.say("customer", "Write"), shown := turns(console), console.get("customer", "session")]
    undone = "This was undone: Your request, with order 7"
    assert (shown[0]["receipts"][0]["text"], shown[1]["answer"]) == (undone, f"{undone}\n\nHello.")

    def broken(*_, **__):
        raise SignoffError("run_sql needs `deps`.")

    monkeypatch.setattr("signoff.runs.lifecycle.start", broken)
    got.append(events := console.say("customer", "Write"))
    assert events == [{"type": "error", "message": SAY("went_wrong")}]
    assert not re.search("(?i)sql|UPDATE|usd|billing|gpt", json.dumps(got))
    assert "run_sql" in console.say("boss", "Write")[-1]["message"]


def test_a_failed_turn_is_sent_again_with_its_picture_once_unless_it_did_something(opened):
    console = opened(writer=[DOWN, "Hello."], billing=[REFUND, DOWN])
    console.send("customer", "chat/a", {"text": "Write", "pictures": [url(photo())]})
    [failed] = turns(console)
    assert (failed["status"], failed["answer"], failed["again"]) == ("failed", SAY("went_wrong"), True)
    for _ in range(2):
        console.send("customer", "chat/a", {"again": failed["run"], "key": "once"})
    _, second = turns(console)
    assert (second["request"], len(second["pictures"]), second["answer"]) == ("Write", 1, "Hello.")
    console.decide("lead", console.waits())
    paid = turns(console)[-1]
    assert (paid["status"], paid["receipts"][0]["status"], paid["again"]) == ("failed", "done", False)
    assert console.send("customer", "chat/a", {"again": paid["run"]}).status_code == 400


@pytest.mark.parametrize(("escalate", "said"), [({}, SAY("declined")), ({"refused": "Call us."}, "Call us.")])
def test_a_denial_is_told_by_code_while_the_model_is_down(opened, escalate, said):
    console = opened({"escalate": escalate}, billing=[REFUND, DOWN])
    result = console.decide("lead", console.waits(), False, note="Fraud?").json()
    assert (result["outcome"], result["answer"].split("\n\n")[0]) == ("refused", said)
    [turn] = turns(console)
    assert (turn["answer"], turn["receipts"][0]["status"], turn["again"]) == (said, "refused", False)


def test_that_denial_opens_the_next_reply_of_another_frontend(opened):
    console = opened(billing=[REFUND, DOWN], writer=DOWN)
    said, key = [], {"Authorization": f"Bearer {console.keys['customer']}"}
    for text in ("Refund 25 on order 1042", "Write to me"):
        said.append({"role": "user", "content": text})
        reply = console.client.post("/v1/chat/completions", json={"model": "signoff", "messages": said}, headers=key)
        said.append({"role": "assistant", "content": reply.json()["choices"][0]["message"]["content"]})
        for card in console.get("lead", "approvals")["approvals"]:
            console.decide("lead", card, False)
    assert said[-1]["content"].startswith(f"{SAY('declined')}\n\nThis was not done: Refund with order 1042")


@pytest.mark.parametrize(
    ("text", "tags", "shown"),
    [
        ("<b onclick=x>hi</b>\n<!-- there -->", "p br", "<b onclick=x>hi</b><!-- there -->"),
        ("![a *lamp*](https://example.com/x.png)", "p em", "a lamp"),
        ("[a](/console) [b](ftp://example.com) [c](//example.com) [d](tel:1)", "p span span span span", "a b c d"),
        ("[a](JavaScript:alert(1))", "p", "[a](JavaScript:alert(1))"),
        ("[a](HTTPS://example.com) <ann@example.com>", "p a a", "a ann@example.com"),
        ("[1]: https://example.com", "p", "[1]: https://example.com"),
        ("3. `a`\n   - b\n\n```\n<c>\n```", "ol li code ul li pre", "ab<c>"),
        ("*" * 60_000, "pre", "*" * 60_000),
    ],
    ids=range(8),
)
def test_markdown_holds_no_html_no_picture_and_no_odd_link(text, tags, shown):
    pieces = markdown.blocks(text)
    assert [one["tag"] for one in pieces if isinstance(one, dict)] == tags.split()
    assert ("".join(one for one in pieces if isinstance(one, str)), pieces.count(None)) == (shown, len(tags.split()))
