"""An operator's day in Chromium: search, pages, Back, the scorecard's links, and a server that goes away."""

import re

import pytest
from browsing import DESKTOP, PHONE, USERS_MARKUP, shows_as_text
from playwright.sync_api import expect

from signoff.domain.records import Caller, Ending
from signoff.graphs import api
from signoff.ledger import erasure
from signoff.runs.services import Services
from signoff.team import loader
from signoff.team.schema import Limits

SIZES = {"desktop": DESKTOP, "phone": PHONE}


def tab_to(page, target):
    for _ in range(90):
        if target.evaluate("it => it === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"The keyboard does not reach {target}.")


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize("size", SIZES)
def test_runs_are_searched_by_keyboard_and_the_address_keeps_the_place(site, sign_in, size):
    ledger, user = site.ledger, f"Søren-{size}"
    for number in range(52):
        text = f"Où est le COLIS {number}? {USERS_MARKUP}"
        run = ledger.runs.start(
            f"{user}{number // 2}", Caller(name=user), text, loader.identity(site.team), Limits(), ""
        )
        ledger.runs.release(run.id, Ending(status="done" if number else "failed", reason=""), told=True)
    erasure.erase(ledger, *erasure.named(ledger.db, f"{user}25", {}), "lead")
    page = sign_in(site.keys["lead"], "#runs", **SIZES[size])
    rows, search = page.locator("tbody tr"), page.get_by_role("searchbox")
    tab_to(page, search)
    page.keyboard.type(user.upper())
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile("#runs\\?q=S"))
    expect(rows).to_have_count(50)
    expect(rows.first).to_contain_text(re.compile(r"Content erased.*[A-Z][a-z]{2} \d+, .*Erased"))
    shows_as_text(page, USERS_MARKUP)
    assert fits(page)
    page.get_by_role("link", name="Older").press("Enter")
    expect(rows).to_have_count(2)
    tab_to(page, rows.first.get_by_role("link"))
    page.keyboard.press("Enter")
    page.get_by_role("link", name=f"{user}0").press("Enter")
    expect(page.get_by_role("link", name="One thread")).to_be_visible()
    expect(rows).to_have_count(2)
    page.go_back(), page.go_back(), page.reload()
    expect(search).to_have_value(user.upper())
    shows_as_text(page, "Page 2", "COLIS 1?")

    if size == "phone":
        page.get_by_role("button", name="Filters").click()
    page.get_by_label("Status").select_option("Failed")
    expect(rows).to_have_text([re.compile("COLIS 0")])
    page.get_by_label("To", exact=True).fill("2020-01-01")
    shows_as_text(page, "No run matches")
    assert fits(page)
    page.go_back(), page.go_back(), page.go_back()
    expect(page.get_by_label("Status")).to_have_value("")
    page.get_by_role("link", name="Content erased").first.click()
    shows_as_text(page, "Content erased by lead")
    page.get_by_role("link", name="← Runs").click()
    expect(search).to_have_value(user.upper())


@pytest.mark.parametrize("size", SIZES)
def test_a_figure_opens_its_runs_and_an_idle_tab_only_asks_for_the_pulse(site, sign_in, size):
    runner = api.Runner(Services.of(loader.load(site.team), site.ledger))
    waiting = runner.run("Can I return opened bulbs?", api.Order(Caller(name=f"Figured-{size}"), "desk"), None)
    runner.decide(waiting["approvals"][0]["id"], Caller(name="lead"), False)
    page = sign_in(site.keys["lead"], "#scorecard?by=worker", **SIZES[size])
    page.get_by_role("button", name="30 days").click()
    missed = page.get_by_role("row", name="desk").get_by_role("link", name="missed")
    expect(page).to_have_url(re.compile("by=worker&days=30"))
    number, spent = int(missed.inner_text().split()[0]), page.locator(".figure", has_text="Spent").locator("b")
    amount = spent.inner_text()
    assert fits(page)
    missed.press("Enter")
    shows_as_text(page, "Did not pass on the first try", f"Figured-{size}")
    expect(page.locator("tbody tr")).to_have_count(number)
    page.goto(f"{site.url}/console#costs?days=30")
    expect(spent).to_have_text(amount)

    def poll():
        """What the timer does every four seconds."""
        page.evaluate("dispatchEvent(new Event('online'))")

    page.route("**/api/**", lambda route: route.abort())
    poll()
    expect(page.get_by_role("alert")).to_contain_text("The server cannot be reached")
    page.unroute("**/api/**")
    poll()
    expect(page.get_by_text("The server cannot be reached")).to_have_count(0)
    page.wait_for_load_state("networkidle")
    asked = []
    page.on("request", lambda request: asked.append(request.url.rpartition("/")[2]))
    with page.expect_response("**/pulse"):
        poll()
    page.evaluate("Object.defineProperty(document, 'hidden', {value: true})")
    page.wait_for_timeout(200)
    seen = len(asked)
    poll()
    page.wait_for_timeout(200)
    assert (set(asked), len(asked)) == ({"pulse"}, seen)


def test_what_is_erased_leaves_an_open_page(site, sign_in):
    runner = api.Runner(Services.of(loader.load(site.team), site.ledger))
    run = runner.run("Echo my secret", api.Order(Caller(name="forgotten")), "forgotten")["run"]
    page = sign_in(site.keys["lead"], f"#handover/{site.ledger.runs.get(run).thread}")
    shows_as_text(page, "my secret")
    erasure.erase(site.ledger, *erasure.named(site.ledger.db, "forgotten", {}), "lead")
    page.evaluate("dispatchEvent(new Event('online'))")
    shows_as_text(page, "It may have been erased.", "← Handover")
    expect(page.locator("main")).not_to_contain_text("my secret", use_inner_text=True)
