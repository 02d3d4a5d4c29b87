"""The one server and browser of all the console's browser tests, behind the fixtures `site` and `sign_in`.

Tests share its ledger, in any order, so each makes keys of its own: `site.ledger.keys.add("ann", "user")`.
"""

import asyncio
import re
import shutil
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from conftest import Shop
from playwright.sync_api import expect, sync_playwright
from served import PATIENCE, served

from signoff.ledger import Ledger
from signoff.testing import Response, Script, call

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
expect.set_options(timeout=PATIENCE * 250)
USERS_MARKUP = "<img src=x onerror=\"document.title='ran'\">"
MODELS_MARKUP = "<mark>Thanks</mark><script>document.title='ran'</script>"
RETURNS = "Returns are free. You can return a lamp within 30 days. Opened bulbs cannot be returned."
ROLES = {"sixth": "user", "fifth": "user", "first": "user", "second": "user", "third": "user", "lead": "approver"}
PHONE, DESKTOP = {"viewport": {"width": 360, "height": 740}}, {"viewport": {"width": 1280, "height": 800}}


def billing(request):
    last = request.body["messages"][-1]
    if last["role"] == "tool":
        return f"{last['content']} {MODELS_MARKUP}"
    if "Refund 25" not in request.text and (asked := re.search(r"total of my lamp (\d+)", request.text)):
        return call("lookup", order=asked[1])
    if "[picture]" in request.text:
        return call("refund", order="9001", amount=25)
    return call("refund", order=re.findall(r"on order (\d+)", request.text)[-1], amount=25)


def desk(request):
    read = request.body["messages"][-1]["role"] == "tool"
    return "Returns are free. Opened bulbs can be returned." if read else call("read_file", path="returns.md")


def echo(request):
    """Says what follows the latest "Echo". It is down the first time that it is asked for an outage."""
    said = request.text.rpartition("Echo ")[2]
    down = said.startswith("outage") and request.text.count("Echo outage") == 1
    return Response(400, {"error": {"message": "no such deployment"}}) if down else said


def judge(_):
    backed = {"n": 1, "verdict": "supported", "quotes": ["Returns are free."]}
    return {"sentences": [backed, {"n": 2, "verdict": "unsure"}]}


@contextmanager
def site(folder):
    if not CHROMIUM:
        pytest.skip("These tests need `chromium` on the PATH: apt install chromium.")
    shop = Shop(folder)
    ledger = Ledger(shop.folder / "home/ledger.sqlite")
    keys = {name: ledger.keys.add(name, role) for name, role in ROLES.items()}
    keys["vierte"] = ledger.keys.add("vierte", "user", context={"language": "de"})
    rules = [{"name": "ask", "tool": "refund", "when": "args.order.startsWith('4')", "then": "confirm"}]
    rules += [{"name": "fraud", "when": "tool == 'refund' && args.order == '8686'", "then": "handover"}]
    rules += [{"name": "most", "tool": "refund", "when": "args.amount > 5000", "then": "deny"}]
    tools = [{"python": "shop:refund"}, {"python": "shop:lookup", "effect": "read"}]
    (shop.folder / "pages").mkdir()
    (shop.folder / "pages/returns.md").write_text(RETURNS)
    judged = [{"check": "grounded", "judge": "always"}]
    workers = {
        "billing": {"does": "Issues refunds", "tools": tools},
        "desk": {"does": "Knows the policy", "tools": [{"workspace": "./pages"}], "checks": judged},
        "echo": {"does": "Repeats what it is told"},
    }
    routes = [
        {"match": "^Echo", "to": "echo"},
        {"match": "Refund|total of my", "to": "billing"},
        {"match": "bulbs", "to": "desk"},
    ]
    with Script(billing=billing, desk=desk, echo=echo, reviewer=judge) as script:
        team = shop.team(script.url, workers=workers, routes=routes, rules=rules)
        with served(team, shop.folder / "home") as server, sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"])
            # Playwright leaves its loop marked as running, which would fail `asyncio.run` in every later test.
            loop = asyncio.get_running_loop()
            asyncio._set_running_loop(None)
            yield SimpleNamespace(
                url=server.url, keys=keys, shop=shop, ledger=ledger, browser=browser, loop=loop, team=team
            )
            asyncio._set_running_loop(loop)
            browser.close()


@contextmanager
def tabs(site):
    """Opens a tab and types a key. A script's error or a breach of the content policy fails the test."""
    pages, faults = [], []

    def sign_in(key, at="", **how):
        pages.append(page := site.browser.new_page(**how))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
        page.goto(f"{site.url}/console{at}")
        page.get_by_label("Access key").fill(key)
        page.keyboard.press("Enter")
        return page

    asyncio._set_running_loop(site.loop)
    try:
        yield sign_in
        for page in pages:
            page.close()
    finally:
        asyncio._set_running_loop(None)
    assert faults == []


def shows_as_text(page, *texts):
    for text in texts:
        expect(page.locator("main")).to_contain_text(text)
    assert (page.locator("main :is(img, mark, script)").count(), page.title() == "ran") == (0, False)


def refunded(site, start):
    """The orders that were refunded, of those whose number has this start."""
    return [effect["order"] for effect in site.shop.effects if effect["order"].startswith(start)]
