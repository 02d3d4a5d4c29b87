"""What a real frontend is run against: `signoff serve` with keys and scripted models, and a browser."""

import itertools
import json
import os
import re
import signal
import sqlite3
import subprocess
import time
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import httpx
from browsing import CHROMIUM, DESKTOP
from conftest import Shop
from playwright.sync_api import sync_playwright
from served import SIGNOFF, running

from signoff.ledger import Ledger
from signoff.testing import Script, call

SHOTS = Path(__file__).parents[2] / "build/frontends"
START = 600
"""Seconds. A first start compiles the frontend's code."""
QUESTION = "Shall I do this? Reply yes or no."
TITLE = "A scripted title"
_numbers = itertools.count(100)


def billing(request):
    last = request.body["messages"][-1]
    if last["role"] == "tool" and "Warranty" not in last["content"]:
        return last["content"] if "Refunded" in last["content"] else "That was not possible."
    return call("refund", order=re.findall(r"on order (\d+)", request.text)[-1], amount=25)


def writer(request):
    """Quotes a file that it was given as a tool's result, or else the latest word that it was told to say."""
    given = " ".join(one["content"] for one in request.body["messages"] if one["role"] == "tool")
    if quoted := re.search(r"Warranty: [\w ]+", given):
        return f"The file says {quoted[0]}."
    return f"I say {['nothing', *re.findall(r'Say ([a-z]+)', request.text)][-1]}."


@contextmanager
def stage(folder):
    """A refund needs the user's yes if its order begins with 4, and otherwise an approver."""
    shop, home = Shop(folder), {"SIGNOFF_HOME": str(folder / "home")}
    routes = [{"match": "Refund", "to": "billing"}, {"match": ".", "to": "writer"}]
    rules = [{"name": "ask", "tool": "refund", "when": "args.order.startsWith('4')", "then": "confirm"}]
    task = f'{{"title": "{TITLE}", "tags": ["shop"], "follow_ups": ["Say more"], "queries": ["warranty"]}}'
    with Script(billing=billing, writer=writer, **{"chat-task": task}) as script:
        team = str(shop.team(script.url, routes=routes, rules=rules))
        ledger = Ledger(folder / "home/ledger.sqlite")
        ledger.keys.add("lead", "approver")  # from the first key on, the server asks for one
        with running([*SIGNOFF, "serve", "--team", team], home) as server, sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"])
            yield SimpleNamespace(server=server, script=script, shop=shop, ledger=ledger, browser=browser)


@contextmanager
def frontend(command, url, env, cwd):
    """It inherits none of the developer's settings. Its log is in the captured output."""
    process = subprocess.Popen(command, env={"PATH": os.environ["PATH"]} | env, cwd=cwd, start_new_session=True)
    try:
        deadline = time.monotonic() + START
        while not _answers(url):
            assert process.poll() is None, "The frontend has ended."
            assert time.monotonic() < deadline, "The frontend did not start."
            time.sleep(0.5)
        yield
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _answers(url):
    with suppress(httpx.TransportError):
        return httpx.get(url, trust_env=False).is_success


def tab(site):
    """A browser profile of its own, which reaches only this machine."""
    page = site.browser.new_page(**DESKTOP, locale="en-US", reduced_motion="reduce")
    page.route(re.compile(r"^https?://(?!127\.0\.0\.1:)"), lambda route: route.abort())
    return page


def shoot(page, test):
    page.screenshot(path=SHOTS / f"{re.sub('[^a-z]+', '-', test.removesuffix(' (teardown)').split('/')[-1])}.png")


def order(first):
    """A number that no other test has."""
    return f"{first}{next(_numbers)}"


def refunds(site, number):
    return [effect["amount"] for effect in site.shop.effects if effect["order"] == number]


def approve(site, number):
    """On the command line."""
    env = os.environ | {"SIGNOFF_HOME": str(site.shop.folder / "home")}
    run = partial(subprocess.check_output, env=env, cwd=site.shop.folder)
    listed = json.loads(run([*SIGNOFF, "approvals", "list", "--json"]))
    (waiting,) = (one for one in listed if f'"order": "{number}"' in json.dumps(one))
    run([*SIGNOFF, "approvals", "approve", waiting["id"]])


def runs_of(site, requester):
    with closing(sqlite3.connect(site.shop.folder / "home/ledger.sqlite")) as db:
        found = db.execute("SELECT id FROM runs WHERE requester = ? ORDER BY started", [requester])
        return [site.ledger.runs.get(run) for (run,) in found]
