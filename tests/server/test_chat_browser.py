"""A customer's chats in Chromium, at phone and desktop size, on scripted models."""

import re

import httpx
import pytest
from browsing import DESKTOP, PHONE, USERS_MARKUP, refunded, shows_as_text
from playwright.sync_api import expect

from signoff.domain.records import Caller, Ending
from signoff.runs import handover
from signoff.runs.services import Services
from signoff.team.schema import Limits

SIZES = pytest.mark.parametrize(
    "size", [PHONE | {"has_touch": True, "is_mobile": True}, DESKTOP], ids=["phone", "desktop"]
)
MARKDOWN = f"""## Lamps
We have **two**:
see [the list](https://example.com/lamps), not [this](/console). ![A lamp](https://example.com/a.png)

1. Desk, as `{USERS_MARKUP}`
2. Floor {USERS_MARKUP}

| Lamp | Colour | Socket | Warranty | Availability | Price |
|---|---|---|---|---|--:|
| Desk | Anthracite | E27 | Twenty-four months | Immediately | $25 |

```
{"order --lamp desk " * 6}
```"""


def say(page, text):
    page.get_by_label("Message", exact=True).fill(text)
    page.keyboard.press("Enter")


def press(page, name):
    """By keyboard alone. What a chat offers lies before the place where one types."""
    for _ in range(12):
        page.keyboard.press("Shift+Tab")
        if name in page.evaluate("document.activeElement.matches('a, button') ? document.activeElement.innerText : ''"):
            return page.keyboard.press("Enter")
    raise AssertionError(f"The keyboard does not reach {name!r}.")


def api(site, key, path, body=None):
    sent = {"json": body, "headers": {"X-Api-Key": key}, "trust_env": False, "timeout": 60}
    return httpx.request("POST" if body else "GET", f"{site.url}/console/api/{path}", **sent).raise_for_status()


def decide(site, order, approve):
    [card] = [one for one in site.ledger.actions.approvals() if one["args"].get("order") == order]
    api(site, site.keys["lead"], f"approvals/{card['id']}", {"approve": approve, "digest": card["digest"]})


@SIZES
def test_a_request_is_withdrawn_and_anothers_outcome_is_found_on_another_device(site, sign_in, size):
    orders = f"71{size['viewport']['width']}"
    key = site.ledger.keys.add(f"ann{orders}", "user")
    page = sign_in(key, **size)
    say(page, f"Refund 25 on order {orders}1")
    expect(page.get_by_role("button", name="Withdraw request")).to_be_visible()
    press(page, "Withdraw request")
    press(page, "Withdraw request")
    shows_as_text(page, "You have withdrawn this request.", "This was not done")
    say(page, f"Refund 25 on order {orders}2")
    expect(page.locator(".receipts").last).to_contain_text("has not been done yet")
    address = page.url
    assert re.search(r"#chat/\w+$", address)
    page.close()

    decide(site, f"{orders}2", approve=True)
    page = sign_in(key, **size)
    expect(page.locator(".chats li")).to_have_text([re.compile(f"{orders}1.*New reply")])
    page.get_by_label("Message", exact=True).focus()
    press(page, "Refund 25")
    shows_as_text(page, f"Refunded 25 on order {orders}2.", "This was done")
    assert (page.url, refunded(site, orders)) == (address, [f"{orders}2"])
    assert not re.search(r"\$0|refund\b|billing", page.locator("body").inner_text())
    page.go_back()
    expect(page.locator(".chats li")).not_to_contain_text("New reply")


@SIZES
def test_markdown_a_failed_turn_an_outcome_out_of_sight_and_a_persons_words(site, sign_in, monkeypatch, size):
    order = f"72{size['viewport']['width']}"
    page = sign_in(site.ledger.keys.add(f"bob{order}", "user"), **size)
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    say(page, f"Refund 25 on order {order}")
    shows_as_text(page, "has not been done yet")
    say(page, f"Echo {MARKDOWN}")
    prose = page.locator(".turn").nth(1).locator(".prose")
    expect(prose.locator("h3, strong, li > code, td.right")).to_have_text(["Lamps", "two", USERS_MARKUP, "$25"])
    links = prose.locator("a").evaluate_all("all => all.map(a => [a.href, a.rel])")
    assert links == [["https://example.com/lamps", "noopener noreferrer nofollow"]]
    expect(page.locator(".asked").last).to_have_text(f"Echo {MARKDOWN}")
    shows_as_text(page, "A lamp", f"Floor {USERS_MARKUP}")
    assert page.evaluate("document.documentElement.scrollWidth") == size["viewport"]["width"]

    say(page, "Echo outage")
    expect(page.locator(".answer.failed")).to_contain_text("Something went wrong")
    press(page, "Send again")
    expect(page.locator(".turn .answer").last).to_have_text("outage")
    expect(page.get_by_role("button", name="Send again")).to_have_count(0)

    decide(site, order, approve=False)
    expect(page.get_by_role("button", name="New reply")).to_be_visible()
    page.get_by_role("button", name="New reply").click()
    expect(page.get_by_text("This was not done")).to_be_in_viewport()
    assert all(one.startswith(site.url) for one in asked)

    monkeypatch.setenv("SIGNOFF_HOME", str(site.shop.folder / "home"))
    desk, lead = Services.open(site.team), Caller(name="lead", keyed=True)
    run = handover.find(desk.ledger, f"console-{page.url.rpartition('/')[2]}", {"user": f"bob{order}"})
    handover.take(desk, run, lead)
    expect(page.locator(".holder")).to_have_text("You are talking to a person from our team.")
    say(page, "Is anybody there?")
    expect(page.locator(".turn").last).to_have_text("Is anybody there?")
    handover.reply(desk, run, lead, f"I am. {USERS_MARKUP}")
    expect(page.locator(".answer.person")).to_have_text(f"A person from our teamI am. {USERS_MARKUP}")
    expect(page.locator(".answer.person")).to_be_in_viewport()
    handover.give_back(desk, run, lead)
    expect(page.locator(".holder")).to_be_hidden()
    say(page, "Echo back")
    expect(page.locator(".turn .answer").last).to_have_text("back")


def test_a_hidden_tab_stops_asking_and_a_lost_connection_is_said_and_mended(site, sign_in):
    key, carla = site.ledger.keys.add("carla", "user"), Caller(name="carla", context={"user": "carla"})
    for number in range(21):
        run = site.ledger.runs.start("console-long", carla, f"Echo {number}", str(site.team), Limits(), "")
        site.ledger.runs.release(run.id, Ending(status="done", reason="", answer=str(number)), told=True)
    page = sign_in(key, "#chat/long", **PHONE)
    with page.expect_request(re.compile("/changes")):
        expect(page.locator(".turn")).to_have_count(20)
    page.get_by_role("button", name="Earlier messages").click()
    expect(page.locator(".turn").first).to_contain_text("Echo 0")
    hide = "hidden => { Object.defineProperty(document, 'hidden', { value: hidden, configurable: true }); "
    hide += "document.dispatchEvent(new Event('visibilitychange')) }"
    with page.expect_event("requestfailed"):
        page.evaluate(hide, True)
    api(site, key, "chat/long", {"text": "Echo elsewhere"})
    page.wait_for_timeout(1000)
    assert page.locator(".turn").count() == 21
    page.context.set_offline(True)
    page.evaluate(hide, False)
    say(page, "Echo unsent")
    expect(page.locator(".dock")).to_contain_text("There is no connection")
    expect(page.get_by_label("Message", exact=True)).to_have_value("Echo unsent")
    page.context.set_offline(False)
    expect(page.locator(".turn")).to_have_count(22)
    expect(page.locator(".dock")).not_to_contain_text("There is no connection")
