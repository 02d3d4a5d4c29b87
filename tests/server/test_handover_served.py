"""Handover through the console and the chat APIs, in a browser too. Models are scripted."""

import httpx
import pytest
from browsing import DESKTOP, PHONE, USERS_MARKUP, expect, refunded, shows_as_text
from langgraph_sdk import get_sync_client
from served import PATIENCE, message
from starlette.testclient import TestClient
from test_console import ROUTES, Console

from signoff.prompts.phrases import Phrases
from signoff.runs.services import Services
from signoff.server.app import build
from signoff.server.console import handover
from signoff.testing import Script

SAY, FRAUD = Phrases(), "Refund 25 on order 8686"
ALWAYS = [{"name": "people", "at": "answer", "then": "handover"}]


@pytest.fixture
def console(shop):
    with Script(writer="A draft.") as script:
        yield Console(shop.team(script.url, routes=ROUTES, rules=ALWAYS))


def test_a_conversation_is_for_other_staff_of_its_team_only(console, shop):
    console.say("customer", "Write to me")
    console.say("boss", "Write to me")
    ids = {row["requester"]: row["id"] for row in console.get("lead", "handover")["handovers"]}
    at, own = (f"handover/{ids[name]}" for name in ("customer", "boss"))
    for who, path in [("customer", at), ("other", at), ("boss", own)]:
        for body in (None, *({"do": step} for step in ("take", "take_over", "return")), {"do": "reply", "text": "Hi"}):
            assert console.send(who, path, body).status_code == 403
    assert console.send("other", "handover").status_code == 403
    assert [console.get(who, "session")["handovers"] for who in ("other", "boss", "lead")] == [0, 1, 2]
    assert [row["requester"] for row in console.get("boss", "handover")["handovers"]] == ["customer"]

    assert console.send("lead", at, {"do": "take"}).status_code == 200
    lost = console.send("boss", at, {"do": "take"})
    assert (lost.status_code, lost.json()["detail"].split()[0]) == (409, "lead")
    for body in ({"do": "reply"}, {"do": "return", "text": "Bye"}, {"do": "burn"}):
        assert console.send("lead", at, body).status_code == 400
    assert console.send("lead", "handover/none").status_code == 404

    team = console.services.team.path
    (moved := team.with_name("other.yaml")).write_text(team.read_text())
    console.client = TestClient(build(Services.open(moved)), "http://127.0.0.1")
    assert console.get("lead", "handover")["handovers"] == []
    assert [console.send("lead", at, body).status_code for body in (None, {"do": "return"})] == [404, 404]


def test_the_queue_and_a_long_conversation_come_in_pages(console, monkeypatch):
    monkeypatch.setattr(handover, "PAGE", 2)
    for who, text in [("other", "Write"), ("boss", "Write"), *(("customer", f"Write {n}") for n in range(3))]:
        console.say(who, text)
    first, second = (console.get("lead", f"handover?page={page}") for page in range(2))
    assert [(len(one["handovers"]), one["more"]) for one in (first, second)] == [(2, True), (1, False)]
    latest = console.get("lead", at := f"handover/{second['handovers'][0]['id']}")
    earlier = console.get("lead", f"{at}?before={latest['earlier']}")
    said = [one["text"] for part in (earlier, latest) for one in part["messages"] if one["role"] == "user"]
    assert (said, earlier["earlier"]) == (["Write 0", "Write 1", "Write 2"], None)


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def test_each_frontend_gets_what_staff_said_once(site):
    keys = {name: site.ledger.keys.add(name, "user") for name in ("by-graph", "by-openai")}
    chat = []

    def openai(text):
        chat.append({"role": "user", "content": text})
        body, headers = {"model": "signoff", "messages": chat}, bearer(keys["by-openai"])
        sent = httpx.post(f"{site.url}/v1/chat/completions", json=body, headers=headers, timeout=PATIENCE)
        chat.append({"role": "assistant", "content": sent.json()["choices"][0]["message"]["content"]})
        return chat[-1]["content"]

    with get_sync_client(url=site.url, api_key=None, headers=bearer(keys["by-graph"]), timeout=PATIENCE) as client:
        thread = client.threads.create()["thread_id"]

        def graph(text):
            return client.runs.wait(thread, "signoff", input=message(text))["messages"][-1]["content"]

        assert all(say(FRAUD).startswith(SAY("staff_asked")) for say in (graph, openai))
        with httpx.Client(
            base_url=f"{site.url}/console/api", headers=bearer(site.keys["lead"]), timeout=PATIENCE
        ) as staff:
            for row in (row for row in staff.get("handover").json()["handovers"] if row["requester"] in keys):
                staff.post(f"handover/{row['id']}", json={"do": "reply", "text": "Lea here."}).raise_for_status()
        told = f"From our team: Lea here.\n\n{SAY('staff_will_read')}"
        assert [say("yes") for say in (graph, openai)] == [told] * 2
        del chat[-2:]
        assert openai("yes") == told, "a regenerated reply takes the place of the one that had it"
        assert [say("Thanks") for say in (graph, openai)] == [SAY("staff_will_read")] * 2
    assert not refunded(site, "8686")


def press(page, name):
    """By keyboard alone."""
    for _ in range(150):
        page.keyboard.press("Tab")
        if name in page.evaluate("document.activeElement.matches('a, button') ? document.activeElement.innerText : ''"):
            return page.keyboard.press("Enter")
    raise AssertionError(f"Tab does not reach {name!r}.")


@pytest.mark.parametrize(("name", "size"), [("hanna", DESKTOP), ("hugo", PHONE)])
def test_staff_take_answer_and_return_a_conversation_by_keyboard(site, sign_in, name, size, tmp_path):
    customer = sign_in(site.ledger.keys.add(name, "user"), **size)

    def write(text, then):
        customer.get_by_label("Message").fill(text)
        customer.keyboard.press("Enter")
        expect(customer.locator("main")).to_contain_text(then)

    write(f"{FRAUD} {USERS_MARKUP}", SAY("staff_asked"))
    staff = sign_in(site.ledger.keys.add(f"{name}'s helper", "approver"), "#handover", **size)
    expect(staff.locator("nav a", has_text="Handover").locator(".badge")).not_to_be_empty()
    expect(staff.locator(".queued", has_text=name)).to_contain_text("The rule fraud asked for staff")
    shows_as_text(staff, USERS_MARKUP)
    staff.screenshot(path=tmp_path / "queue.png")
    press(staff, name)
    expect(staff.get_by_role("log")).to_contain_text("This was not done")
    press(staff, "Take")
    expect(staff.get_by_label("Reply")).to_be_focused()
    staff.keyboard.type(said := f"I am on it. {USERS_MARKUP}")
    staff.keyboard.press("Enter")
    expect(staff.get_by_label("Reply")).to_have_value("")
    shows_as_text(customer, said)
    write("yes", "yes")
    expect(staff.locator(".by-user").last).to_contain_text("yes")
    assert customer.locator("main").inner_text().count("I am on it.") == 1
    shows_as_text(staff, said)
    assert staff.evaluate("document.documentElement.scrollWidth <= innerWidth")
    staff.screenshot(path=tmp_path / "held.png")
    customer.screenshot(path=tmp_path / "customer.png")

    staff.keyboard.type("Half a thought")
    lead = sign_in(site.keys["lead"], f"#{staff.url.split('#')[1]}", **size)
    lead.get_by_role("button", name=f"Take over from {name}'s helper").click()
    expect(lead.get_by_label("Reply")).to_be_focused()
    staff.keyboard.press("Enter")
    expect(staff.locator(".desk").get_by_role("alert")).to_contain_text("lead holds this conversation")
    expect(staff.get_by_label("Reply")).to_have_value("Half a thought")
    press(lead, "Return to the workers")
    expect(lead.locator("main")).to_contain_text("With the workers")
    write("Refund 25 on order 4686", SAY("confirm"))

    run = site.ledger.runs.of_thread(staff.url.rpartition("/")[2], most=1)[0]
    lead.get_by_role("link", name="Its runs").click()
    expect(lead.locator("tbody")).to_contain_text("Left to staff")
    lead.get_by_role("link", name="Refund 25 on order 4686").click()
    lead.get_by_role("link", name="Take the conversation").click()
    lead.get_by_role("button", name="Take", exact=True).click()
    expect(lead.get_by_role("log")).to_contain_text(SAY("staff_took_over"))
    assert not refunded(site, "8686") and not site.ledger.actions.approvals(run.id)
