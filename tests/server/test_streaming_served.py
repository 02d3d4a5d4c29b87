"""Streamed answers from a real `signoff serve`, in langgraph_sdk and in Chromium, on scripted models."""

import threading
from types import SimpleNamespace

import pytest
from browsing import CHROMIUM
from conftest import Shop
from playwright.sync_api import expect, sync_playwright
from served import PATIENCE, served
from test_late_review import FAIL, after
from test_streaming import ANSWER, ASKED, RETRACTION, team

from signoff.testing import Script


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Its reviewer rejects an answer once the test has read it."""
    shop, read = Shop(tmp_path_factory.mktemp("store")), threading.Event()
    with (
        Script(writer=ANSWER, reviewer=after(read, FAIL)) as script,
        served(team(shop, script), shop.folder / "home") as server,
    ):
        yield SimpleNamespace(server=server, read=read)


def test_the_sdk_reads_tokens_and_then_the_retraction(site):
    client, thread, text = site.server.client, site.server.thread(), ""
    site.read.clear()
    for event in client.runs.stream(thread, "signoff", input=ASKED, stream_mode="messages-tuple"):
        if event.event == "messages" and (text := text + event.data[0]["content"]) == ANSWER:
            site.read.set()
    _, reply = client.threads.get_state(thread)["values"]["messages"]
    assert reply["content"].startswith(RETRACTION) and text == f"{ANSWER}\n\n{reply['content']}"


@pytest.mark.skipif(not CHROMIUM, reason="This test needs `chromium` on the PATH: apt install chromium.")
def test_the_console_shows_the_text_and_then_takes_it_back(site):
    site.read.clear()
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"]).new_page()
        page.goto(f"{site.server.url}/console#chat")
        page.get_by_label("Message").fill("When are you open?")
        page.keyboard.press("Enter")
        expect(page.locator(".answer")).to_have_text(f"{ANSWER}Not checked yet", timeout=PATIENCE * 250)
        site.read.set()
        expect(page.get_by_text(RETRACTION)).to_be_visible(timeout=PATIENCE * 250)
        expect(page.get_by_text(ANSWER)).to_have_count(0)
