"""An approver's day in Chromium, at desktop and phone size, on scripted models."""

import os
import re

import httpx
import pytest
from browsing import DESKTOP, PHONE, USERS_MARKUP, refunded, shows_as_text
from playwright.sync_api import expect
from served import PATIENCE

SIZES = pytest.mark.parametrize(("size", "order"), [(DESKTOP, "7101"), (PHONE, "7202")], ids=["desktop", "phone"])


def api(site, key, path, body=None):
    sent = {"json": body, "headers": {"Authorization": f"Bearer {key}"}, "timeout": PATIENCE, "trust_env": False}
    return httpx.request("POST" if body else "GET", f"{site.url}/console/api/{path}", **sent).raise_for_status()


def tab_to(page, target):
    for _ in range(60):
        if target.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    pytest.fail(f"The keyboard does not reach {target}.")


def press(page, target):
    tab_to(page, target)
    page.keyboard.press("Enter")


def fits(page, name):
    width = page.viewport_size["width"]
    assert page.evaluate("document.documentElement.scrollWidth") == width
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}-{width}.png", full_page=True)


@SIZES
def test_duplicates_are_edited_and_denied_by_keyboard_and_found_again(site, sign_in, size, order):
    user, rival = site.ledger.keys.add(f"ann{order}", "user"), site.ledger.keys.add(f"rival{order}", "approver")
    api(site, user, "chat/a", {"text": f"{USERS_MARKUP} total of my lamp {order}"})
    for chat in "abc":
        api(site, user, f"chat/{chat}", {"text": f"Refund 25 on order {order}"})
    page = sign_in(site.keys["lead"], f"#approvals?customer=ann{order}", **size)
    first, second, third = (page.get_by_role("article").nth(place) for place in range(3))
    expect(first.locator(".duplicate")).to_contain_text(["The same action is waiting"] * 2)
    expect(first.get_by_role("group", name="Records looked up")).to_contain_text(re.compile("total178"))
    shows_as_text(page, USERS_MARKUP)

    press(page, first.get_by_role("button", name="Edit"))
    tab_to(page, first.get_by_label("amount"))
    for typed, said in [("1,234", "could be 1234"), ("25500", "it breaks most")]:
        page.keyboard.press("Control+A")
        page.keyboard.type(f"{typed}\n")
        expect(first.get_by_role("alert")).to_contain_text(said)
    fits(page, "edit")
    page.keyboard.press("Control+A")
    page.keyboard.type("$20,50\n")
    expect(first.get_by_role("status")).to_contain_text(re.compile(r"Approved and done.*amount 20.5 \(was 25.0\)"))
    expect(second.locator(".duplicate").first).to_contain_text(re.compile("was done.*approved by lead"))

    press(page, second.get_by_role("button", name="Deny"))
    for label, typed in [("Note for billing", "Paid already"), ("Message to", "Send a photo."), ("ask for this", " ")]:
        tab_to(page, second.get_by_label(label))
        page.keyboard.type(typed)
    fits(page, "deny")
    press(page, second.get_by_role("button", name="Deny"))
    expect(second.get_by_role("status")).to_contain_text(re.compile("Denied by lead.*may ask again.*Send a photo"))

    def overtake(route):
        edited = route.request.post_data_json | {"edits": {"amount": "10"}}
        api(site, rival, route.request.url.partition("/api/")[2], edited)
        route.continue_()

    page.route("**/api/approvals/*", overtake, times=1)
    press(page, third.get_by_role("button", name="Approve"))
    expect(third.get_by_role("status")).to_contain_text(re.compile(f"too late.*Approved by rival{order}.*amount 10.0"))
    expect(third).not_to_contain_text("Approved and done.")
    assert len(refunded(site, order)) == 2
    fits(page, "decided")

    if size is PHONE:
        page.get_by_role("button", name="Filters").click()
    page.get_by_label("Status").select_option("Approved")
    page.get_by_label("Search approvals").fill("rival")
    page.keyboard.press("Enter")
    expect(page.get_by_role("article")).to_have_count(1)
    fits(page, "search")
    page.get_by_role("article").get_by_role("heading", level=2).get_by_role("link").click()
    expect(page.get_by_role("group", name="Conversation")).to_contain_text(f"Refund 25 on order {order}")
    expect(page.get_by_role("article").get_by_role("status")).to_contain_text(f"Approved by rival{order}")
    fits(page, "one")
    page.go_back()
    expect(page.get_by_label("Search approvals")).to_have_value("rival")


@SIZES
def test_a_held_answer_is_edited_by_keyboard_and_the_list_has_pages(site, sign_in, size, order):
    user = site.ledger.keys.add(f"bob{order}", "user")
    api(site, user, "chat/a", {"text": "Can I return opened bulbs?"})
    page = sign_in(site.keys["lead"], f"#approvals?customer=bob{order}", **size)
    press(page, page.get_by_role("button", name="Edit"))
    expect(page.get_by_label("Your answer")).to_have_value("Returns are free. Opened bulbs can be returned.")
    page.keyboard.press("Control+A")
    page.keyboard.type("Sorry, opened bulbs stay with you.")
    fits(page, "answer")
    press(page, page.get_by_role("button", name="Release my answer"))
    expect(page.get_by_role("article")).to_contain_text("Edited and released by lead")
    assert "Sorry, opened bulbs stay with you." in api(site, user, "chat/a").text

    actions = site.ledger.actions
    [held] = api(site, site.keys["lead"], f"approvals?status=all&customer=bob{order}").json()["approvals"]
    for number in range(10):
        copy = actions.get(held["id"]).model_copy(update={"id": f"{order}-{number}", "status": "waiting"})
        actions.add(copy)
        actions.move(copy, "denied", reason="nobody decided in time", decided_by="")
    page.evaluate(f"location.hash = '#approvals?status=all&customer=bob{order}'")
    expect(page.get_by_role("article")).to_have_count(10)
    page.get_by_role("link", name="Older").click()
    expect(page.get_by_role("article").get_by_role("status")).to_contain_text(["Edited and released by lead"])
    assert page.url.endswith("page=1")
    fits(page, "page")
