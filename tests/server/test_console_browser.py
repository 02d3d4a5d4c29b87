"""A real `signoff serve` with keys, driven by langgraph_sdk, the `openai` client and Chromium, on scripted models."""

import re
import time

import openai
import pytest
from browsing import MODELS_MARKUP, RETURNS, USERS_MARKUP, refunded, shows_as_text
from langgraph_sdk import get_sync_client
from photos import photo
from playwright.sync_api import expect
from served import PATIENCE, message


def test_customers_wait_an_approver_approves_they_are_told_and_the_cost_shows(site, sign_in):
    graph = get_sync_client(url=site.url, api_key=site.keys["first"], timeout=PATIENCE)
    thread = graph.threads.create()["thread_id"]
    state = graph.runs.wait(thread, "signoff", input=message(f"Refund 25 on order 1001 {USERS_MARKUP}"))
    assert state["__interrupt__"][0]["value"]["review_configs"][0]["allowed_decisions"] == ["reject"]
    assert [action["status"] for action in state["messages"][-1]["response_metadata"]["actions"]] == ["waiting"]
    once = {"max_retries": 0, "default_headers": {"Connection": "close"}}  # The server drops one that lies idle.
    chat = openai.OpenAI(base_url=f"{site.url}/v1", api_key=site.keys["second"], **once).chat.completions
    said = message("Refund 25 on order 1002")["messages"]
    waiting = chat.create(model="signoff", messages=said).choices[0].message.content
    assert ("needs a person's approval" in waiting, refunded(site, "100")) == (True, [])

    page = sign_in(site.keys["lead"])
    shows_as_text(page, USERS_MARKUP)
    for name in ("first", "second"):
        card = page.get_by_role("article").filter(has_text=f"Asked by {name}")
        card.get_by_role("button", name="Approve").dblclick()
        expect(card).to_contain_text("Approved and done.")
    assert refunded(site, "100") == ["1001", "1002"]
    shows_as_text(page, MODELS_MARKUP)

    state = graph.runs.wait(thread, "signoff", command={"resume": {"decisions": []}})
    assert state["messages"][-1]["content"] == f"Refunded 25 on order 1001. {MODELS_MARKUP}"
    said += [{"role": "assistant", "content": waiting}, {"role": "user", "content": "Refund 25 on order 1003"}]
    told = chat.create(model="signoff", messages=said).choices[0].message.content
    assert told.startswith("Refunded 25 on order 1002.")
    assert len(refunded(site, "100")) == 2

    page.get_by_role("link", name="Runs").click()
    page.get_by_role("link", name=f"order 1001 {USERS_MARKUP}").click()
    page.get_by_role("button", name="With transcripts").click()
    shows_as_text(page, "Routed to billing at tier 0", "Approved by lead", "Transcript:", USERS_MARKUP, MODELS_MARKUP)
    page.get_by_role("link", name="Costs").click()
    shown = page.get_by_role("row", name="billing").get_by_role("cell").last.inner_text()
    paid = sum(row["usd"] for row in site.ledger.calls.costs() if row["agent"] == "billing")
    assert float(shown.removeprefix("$")) == pytest.approx(paid, rel=0.01)
    expect(page.locator("figure rect").first).to_be_visible()
    page.set_viewport_size({"width": 360, "height": 740})
    spilling = "cards => cards.filter(card => card.scrollWidth > card.clientWidth).map(card => card.innerText)"
    assert page.locator(".card").evaluate_all(spilling) == []


def test_a_user_on_a_phone_chats_and_sees_an_edited_approval_arrive(site, sign_in):
    phone = sign_in("so-wrong", viewport={"width": 360, "height": 740})
    expect(phone.get_by_role("alert")).to_have_text("That key was not accepted.")
    phone.get_by_label("Access key").fill(site.keys["third"])
    phone.keyboard.press("Enter")
    phone.get_by_label("Message").fill(f"Refund 25 on order 2001 {USERS_MARKUP}")
    phone.keyboard.press("Enter")
    shows_as_text(phone, "needs a person's approval", USERS_MARKUP)
    expect(phone.get_by_role("link")).to_have_text(["Your chats", "New chat"])

    desk = sign_in(site.keys["lead"])
    card = desk.get_by_role("article").filter(has_text="Asked by third")
    expect(card.get_by_role("heading", level=2)).to_have_text("Refund with order 2001, amount 25")
    expect(card.locator(".args dd")).to_have_text(["refund", "2001", "25.0"])
    card.get_by_role("button", name="Edit").click()
    card.get_by_label("amount").fill("twenty")
    desk.keyboard.press("Enter")
    expect(card.get_by_role("alert")).to_contain_text("Write amount as a number")
    card.get_by_label("amount").fill("20")
    desk.keyboard.press("Enter")
    shows_as_text(phone, "Refunded 20 on order 2001.", MODELS_MARKUP)
    assert phone.evaluate("() => document.documentElement.scrollWidth") == 360


def test_a_held_answers_card_marks_the_sentence_beside_its_passage_and_the_chat_ties_it_to_its_source(site, sign_in):
    chat = sign_in(site.keys["fifth"])
    chat.get_by_label("Message").fill("Can I return opened bulbs?")
    chat.keyboard.press("Enter")
    page = sign_in(site.keys["lead"])
    card = page.get_by_role("article").filter(has_text="Asked by fifth")
    marked = ["Opened bulbs can be returned."] * 2 + ["Opened bulbs cannot be returned."]
    expect(card.locator("mark")).to_have_text(marked)
    expect(card.locator(".beside")).to_contain_text(re.compile(f"in returns.md.*{RETURNS}"))
    card.get_by_role("button", name="Release").click()
    chat.get_by_text("Sources:").click()
    expect(chat.locator(".cited li").first).to_contain_text("Returns are free. returns.md")


def test_a_run_is_paused_resumed_and_its_action_denied_from_its_page(site, sign_in):
    page = sign_in(site.keys["lead"])
    graph = get_sync_client(url=site.url, api_key=site.keys["first"], timeout=PATIENCE)
    graph.runs.wait(graph.threads.create()["thread_id"], "signoff", input=message("Refund 25 on order 3001"))
    page.get_by_role("link", name="Runs").click()
    page.get_by_role("link", name="order 3001").click()
    page.get_by_role("button", name="Pause").click()
    page.get_by_role("dialog").get_by_label("Note").fill("Checking the receipt")
    page.keyboard.press("Enter")
    hold = page.get_by_role("article").filter(has_text="lead paused it: Checking the receipt")
    hold.get_by_role("button", name="Resume").click()
    expect(hold).to_contain_text("Resumed.")
    page.get_by_role("button", name="Deny").click()
    page.get_by_label("Note").fill("No receipt")
    page.keyboard.press("Enter")
    shows_as_text(page, "Denied.", "Denied by lead", "lead refused it: No receipt")
    assert refunded(site, "3001") == []


def test_a_german_user_confirms_with_buttons_and_gets_receipts(site, sign_in):
    page = sign_in(site.keys["vierte"])
    for order, label, told in [("4001", "Nein", "Nicht ausgeführt"), ("4002", "Ja", "Erledigt")]:
        words = f"Refund mit order {order}, amount 25"
        page.get_by_label("Nachricht").fill(f"Refund 25 on order {order}")
        page.get_by_role("button", name="Senden").click()
        expect(page.locator(".confirmation li")).to_have_text(words)
        page.get_by_role("button", name=label, exact=True).click()
        expect(page.locator(".receipts span").last).to_have_text(f"{told}: {words}")
    assert refunded(site, "400") == ["4002"]


def test_a_phones_photo_is_sent_from_the_chat_and_shown_on_the_card(site, sign_in):
    page = sign_in(site.keys["sixth"], viewport={"width": 375, "height": 700})
    large = photo((4000, 3000), grain=True, orientation=6)
    assert len(large) > 4_000_000
    heic = {"name": "a.heic", "mimeType": "image/heic", "buffer": b"\0\0\0\x18ftypheic"}
    page.locator("input[type=file]").set_input_files(
        [heic, {"name": "a.jpg", "mimeType": "image/jpeg", "buffer": large}]
    )
    expect(page.get_by_role("alert").first).to_contain_text("could not read a.heic as a picture")
    page.evaluate(
        """async () => {
            const canvas = new OffscreenCanvas(30, 20), clipboardData = new DataTransfer();
            canvas.getContext("2d");
            clipboardData.items.add(new File([await canvas.convertToBlob()], "pasted.png"));
            document.querySelector("textarea").dispatchEvent(new ClipboardEvent("paste", { clipboardData }));
        }"""
    )
    page.get_by_role("button", name="Remove: Picture 2").click()
    page.get_by_label("Message").fill("Refund this")
    page.get_by_role("button", name="Send").click()
    expect(page.locator(".turn .picture canvas")).to_have_attribute("height", "1536")
    expect(page.locator(".turn .asked")).to_have_text("Refund this")
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    inbox = sign_in(site.keys["lead"])
    canvas = inbox.locator(".approval", has_text="9001").locator("canvas")
    expect(canvas).to_have_attribute("width", "1152")
    drawn = "canvas => canvas.getContext('2d').getImageData(9, 9, 1, 1).data[3] > 0"
    until = time.monotonic() + PATIENCE
    while not canvas.evaluate(drawn):
        assert time.monotonic() < until
