"""The console's JSON, in this process, on scripted models."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from photos import photo, url
from starlette.testclient import TestClient

from signoff.runs.services import Services
from signoff.server.app import build
from signoff.testing import Response, Script, call

ROUTES = [{"match": "Refund|Hold", "to": "billing"}, {"match": "Write", "to": "writer"}]
ROLES = {"customer": "user", "other": "user", "lead": "approver", "boss": "admin"}
DRAFT = "Our lawyers will be in touch."


def billing(request):
    last = request.body["messages"][-1]
    if last["role"] == "tool":
        return f"I was told: {last['content']}"
    return call("hold", order="7") if "Hold" in request.text else call("refund", order="1042", amount=25)


def writer(request):
    return Response(400, {"error": {"message": "no such deployment"}}) if "nothing" in request.text else DRAFT


class Console:
    def __init__(self, team):
        self.services = Services.open(team)
        self.client = TestClient(build(self.services), "http://127.0.0.1")
        keys = self.services.ledger.keys
        self.keys = {name: keys.add(name, role) for name, role in ROLES.items()}

    def send(self, who, path, body=None):
        headers = {"Authorization": f"Bearer {self.keys[who]}"}
        return self.client.request("POST" if body else "GET", f"/console/api/{path}", json=body, headers=headers)

    def get(self, who, path):
        return self.send(who, path).raise_for_status().json()

    def say(self, who, text):
        """Returns the stream's events."""
        return [json.loads(line) for line in self.send(who, "chat/a", {"text": text}).text.splitlines()]

    def waits(self, who="customer", text="Refund 25 on order 1042"):
        self.say(who, text)
        return self.get("boss", "approvals")["approvals"][-1]

    def decide(self, who, card, approve=True, **more):
        return self.send(who, f"approvals/{card['id']}", {"approve": approve, "digest": card["digest"]} | more)

    def spent(self):
        return self.get("lead", f"costs?since={int(time.time()) - 9000}&step=3600&periods=3")


@pytest.fixture
def script():
    with Script(billing=billing, writer=writer, reviewer={"verdict": "pass", "confidence": 1}) as script:
        yield script


@pytest.fixture
def opened(shop, script):
    return lambda **sections: Console(shop.team(script.url, routes=ROUTES, **sections))


def test_only_the_shell_is_served_without_a_key(opened):
    client = opened().client
    page = client.get("/console")
    assert "default-src 'none'" in page.headers["content-security-policy"]
    assert "unsafe" not in page.headers["content-security-policy"]
    files = re.findall(r'"(console/static/[\w.]+)"', page.text)
    assert [client.get(f"/{name}").status_code for name in files] == [200] * len(files)
    assert client.get("/console/").url.path == "/console"
    assert client.get("/console/static/shell.py").status_code == 404
    assert client.get("/console/api/session").status_code == 401


def test_a_user_gets_only_their_own_chat(opened):
    console = opened()
    card = console.waits()
    run = f"runs/{card['run']}"
    for path in ("approvals", "runs", run, "costs?since=0&step=60&periods=1"):
        assert console.send("customer", path).status_code == 403
    assert console.send("customer", run, {"do": "terminate"}).status_code == 403
    assert console.decide("customer", card).status_code == 403
    assert (console.get("customer", "session")["waiting"], console.get("lead", "session")["waiting"]) == (0, 1)
    assert console.get("other", "chat/a")["turns"] == []


def test_a_user_reads_neither_a_held_draft_nor_why_a_run_failed(opened):
    console = opened(escalate={"keywords": ["lawyers"]})
    events = console.say("customer", "Write to them") + console.say("customer", "Write nothing")
    turns = console.get("customer", "chat/a")["turns"]
    assert [turn["status"] for turn in turns] == ["waiting", "failed"]
    assert not re.search("lawyers|deployment", json.dumps([events, turns]))
    assert "no such deployment" in console.send("lead", f"runs/{turns[1]['run']}").text


def test_a_later_decision_shows_in_the_turn_that_waited_and_only_there(opened, shop):
    console = opened()
    assert console.decide("lead", console.waits(), edits={"amount": "20"}).json()["action"]["status"] == "done"
    assert shop.effects == [{"tool": "refund", "order": "1042", "amount": 20}]
    console.say("customer", "Write to them")
    first, second = console.get("customer", "chat/a")["turns"]
    assert "Refunded 20" in first["answer"]
    assert [one["text"] for one in first["receipts"]] == ["This was done: Your request, with order 1042, amount 20"]
    assert second["answer"] == DRAFT


def test_clicks_at_once_are_one_effect(opened, shop):
    console = opened()
    card = console.waits()
    with ThreadPoolExecutor(4) as pool:
        statuses = set(pool.map(lambda _: console.decide("lead", card).status_code, range(4)))
    assert statuses - {409} == {200}
    assert console.decide("lead", card).status_code == 409
    assert len(shop.effects) == 1


def test_a_decision_that_cannot_be_used_leaves_the_approval_waiting(opened, shop):
    console = opened()
    card = console.waits()
    for change, status, said in [
        ({"digest": "another"}, 409, "has changed"),
        ({"digest": ""}, 400, "digest"),
        ({"approve": "no"}, 400, "approve"),
        ({"edits": {"amount": "NaN"}}, 400, "as a number"),
        ({"edits": {"amount": "[]"}}, 400, "still waits"),
        ({"edits": {"colour": "red"}}, 400, "order, amount"),
    ]:
        answer = console.decide("lead", card, **change)
        assert (answer.status_code, said in answer.json()["detail"]) == (status, True), change
    assert (console.get("boss", "approvals")["approvals"], shop.effects) == ([card], [])
    assert console.decide("lead", card, False, note="No receipt").json()["action"]["reason"].endswith("No receipt")


def test_an_approver_neither_reads_nor_releases_their_own_draft(opened):
    console = opened(escalate={"keywords": ["lawyers"]})
    card = console.waits("lead", "Write to them")
    assert (card["kind"], card["draft"]) == ("answer", DRAFT)
    run = f"runs/{card['run']}?full=true"
    for path in ("approvals", "runs", run, "chat/a"):
        assert "lawyers" not in json.dumps(console.get("lead", path))
    assert DRAFT in json.dumps(console.get("boss", run)["events"])
    assert console.decide("lead", card).status_code == 403
    assert console.decide("boss", card).json()["answer"] == DRAFT


def test_an_unknown_outcome_is_another_question_and_is_only_recorded(opened, shop):
    console = opened()
    before, actions = console.waits(), console.services.ledger.actions
    for status in ("permitted", "begun", "unknown"):
        actions.move(actions.get(before["id"]), status)
    [card] = console.get("lead", "approvals")["approvals"]
    assert (card["status"], card["options"]) == ("unknown", ["approve", "reject"])
    assert console.decide("lead", before).status_code == 409
    assert (console.decide("lead", card).json()["action"]["status"], shop.effects) == ("done", [])


def test_a_confirmation_is_settled_in_the_chat(opened, shop):
    console = opened(rules=[{"name": "small", "tool": "refund", "then": "confirm"}])
    console.say("customer", "Refund 25 on order 1042")
    [turn] = console.get("customer", "chat/a")["turns"]
    assert (turn["answer"], turn["receipts"], turn["confirm"]) == ("", [], [["Refund with order 1042, amount 25"]])
    console.say("customer", "yes")
    [turn] = console.get("customer", "chat/a")["turns"]
    assert (turn["status"], turn["confirm"], len(shop.effects)) == ("done", [], 1)


def test_only_an_owner_is_offered_the_decision(opened):
    console = opened(escalate={"owner": ["lead"]})
    card = console.waits()
    assert (card["owners"], card["options"], console.decide("boss", card).status_code) == (["lead"], [], 403)
    assert console.decide("lead", card).status_code == 200


def test_another_teams_work_is_neither_shown_nor_decided(opened, shop):
    console = opened()
    card = console.waits()
    second = shop.folder / "second.yaml"
    second.write_text((shop.folder / "team.yaml").read_text())
    console.client = TestClient(build(Services.open(second)), "http://127.0.0.1")
    assert console.get("boss", "approvals")["approvals"] == console.get("boss", "runs")["runs"] == []
    assert console.spent() == {"spent": [], "alerts": []}
    assert console.decide("boss", card).status_code == 404
    assert console.send("boss", f"runs/{card['run']}", {"do": "terminate"}).status_code == 404


def test_a_run_is_paused_and_terminated(opened, shop):
    console = opened()
    run = f"runs/{console.waits()['run']}"
    console.send("lead", run, {"do": "pause"})
    paused = console.get("lead", run)
    assert (paused["steps"], [card["kind"] for card in paused["approvals"]]) == (
        ["terminate", "rollback"],
        ["call", "hold"],
    )
    assert console.send("lead", run, {"do": "terminate", "note": "A test"}).json()["outcome"] == "stopped"
    assert (console.get("lead", run)["steps"], console.get("lead", "approvals")["approvals"]) == ([], [])
    assert [len(console.get("lead", f"runs?status={one}")["runs"]) for one in ("stopped", "done")] == [1, 0]
    assert shop.effects == []


def test_an_ended_run_is_rolled_back(opened, shop):
    console = opened()
    run = f"runs/{console.say('customer', 'Hold order 7')[-1]['run']}"
    assert console.get("lead", run)["steps"] == ["rollback"]
    assert console.send("lead", run, {"do": "rollback"}).json()["notices"] == ['Undone: hold(order="7")']
    assert [effect["tool"] for effect in shop.effects] == ["hold", "unhold"]


def test_costs_are_the_ledgers_and_come_with_the_alerts(opened):
    console = opened(rules=[{"name": "watch", "tool": "refund", "then": "alert", "message": "A refund."}])
    card = console.waits()
    found, ledger = console.spent(), console.services.ledger.calls.costs()
    assert {row["agent"]: row["usd"] for row in found["spent"]} == {row["agent"]: row["usd"] for row in ledger}
    assert {row["period"] for row in found["spent"]} == {2}
    assert [(alert["run"], alert["text"]) for alert in found["alerts"]] == [(card["run"], "watch: A refund.")]


def test_reviews_alerts_are_kept_from_whoever_asked_for_the_run(opened):
    console = opened(rules=[{"name": "watch", "tool": "refund", "when": "args.amount > 17", "then": "alert"}])
    card, alert = console.waits("lead"), "watch: args.amount > 17"
    assert console.spent()["alerts"] == []
    assert console.decide("lead", card, approve=False).json()["notices"] == []
    for who, notices in (("lead", []), ("boss", [alert])):
        assert console.send(who, f"runs/{card['run']}", {"do": "rollback"}).json()["notices"] == notices


def test_an_unknown_price_is_not_nothing(opened, script):
    console = opened(models={"cheap": {"model": "home-made", "base_url": script.url}})
    console.say("boss", "Write to them")
    assert [(row["calls"], row["unpriced"]) for row in console.spent()["spent"]] == [(1, 1)]
    assert console.get("lead", "runs")["runs"][0]["usd"] is None
    assert console.get("boss", "chat/a")["turns"][0]["usd"] is None


def test_bad_input_is_named(opened):
    console = opened()
    assert "empty" in console.say("customer", " ")[-1]["message"]
    for path, said in [("runs?status=odd", "status"), ("costs?since=0&step=0&periods=1", "step"), ("runs/x", "no run")]:
        assert said in console.send("lead", path).json()["detail"]


def test_a_picture_is_served_to_its_owner_and_to_the_staff_only(opened):
    console = opened()
    console.send("customer", "chat/a", {"text": "Refund 25 on order 1042", "pictures": [url(photo())]})
    [turn], [card] = console.get("customer", "chat/a")["turns"], console.get("lead", "approvals")["approvals"]
    assert (turn["request"], turn["pictures"]) == ("Refund 25 on order 1042", card["pictures"])
    path = f"pictures/{card['pictures'][0]['id']}"
    served = {who: console.send(who, f"runs/{card['run']}/{path}") for who in ROLES}
    assert [one.status_code for one in served.values()] == [200, 404, 200, 200]
    headers = served["lead"].headers
    assert (headers["content-type"], headers["x-content-type-options"]) == ("image/jpeg", "nosniff")
    own = console.say("other", "Write a note")[-1]["run"]
    assert console.send("other", f"runs/{own}/{path}").status_code == 404
    assert console.client.get(f"/console/api/runs/{card['run']}/{path}").status_code == 401
