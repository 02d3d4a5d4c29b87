"""The real Agent Chat UI in a browser, against `signoff serve` with scripted models.

Only `make test-agent-chat-ui` runs it.
"""

import os
import secrets
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect
from served import free_port
from stage import QUESTION, approve, frontend, order, refunds, runs_of, shoot, stage, tab
from test_chat import pdf


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("agent-chat-ui"), str(free_port())
    url = f"http://127.0.0.1:{port}"
    command = ["node", "node_modules/next/dist/bin/next", "start", "--hostname", "127.0.0.1", "--port", port]
    with (
        stage(folder) as site,
        frontend(command, url, {"NEXT_TELEMETRY_DISABLED": "1"}, os.environ["AGENT_CHAT_UI"]),
    ):
        site.url = url
        yield site


class Person:
    def __init__(self, site):
        self.name, self.page = secrets.token_hex(4), tab(site)
        self.page.goto(site.url)
        self.page.get_by_label("Deployment URL").fill(site.server.url)
        self.page.get_by_label("Assistant / Graph ID").fill("signoff")
        self.page.get_by_label("LangSmith API Key").fill(site.ledger.keys.add(self.name, "user"))
        self.button("Continue").click()
        self.text = self.page.locator("body")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True).last

    @contextmanager
    def answered(self, reply):
        with self.page.expect_response("**/runs/stream"):
            yield
        expect(self.text).to_contain_text(reply)
        expect(self.button("Cancel")).to_have_count(0)

    def say(self, words, reply):
        self.page.get_by_placeholder("Type your message").fill(words)
        self.press("Send", reply)

    def press(self, name, reply):
        with self.answered(reply):
            self.button(name).click()

    def edit(self, words, reply):
        """The first of the user's messages."""
        self.page.get_by_role("button", name="Edit", exact=True).first.click()
        self.page.locator("textarea").first.fill(words)
        self.press("Submit", reply)


@pytest.fixture
def ann(site):
    person = Person(site)
    with person.page:
        yield person
        shoot(person.page, os.environ["PYTEST_CURRENT_TEST"])


def test_a_pdf_a_regenerated_answer_and_an_edited_message(site, ann):
    ann.say("Say pear", "I say pear.")
    ann.press("Refresh", "I say pear.")
    assert len(runs_of(site, ann.name)) == 1
    ann.edit("Say plum", "I say plum.")
    expect(ann.text).not_to_contain_text("I say pear.")
    file = {"name": "terms.pdf", "mimeType": "application/pdf", "buffer": pdf("Warranty: two years").encode()}
    ann.page.locator("input[type=file]").set_input_files(file)
    expect(ann.text).to_contain_text("terms.pdf")
    ann.say("What does it say?", "The file says Warranty: two years")


def test_two_users_each_settle_their_own_confirmation_once(site, ann):
    bo, number = Person(site), order(4)
    with bo.page:
        for person in (ann, bo):
            person.say(f"Refund 25 on order {number}", QUESTION)
        bo.say("no", "This was not done")
        assert refunds(site, number) == []
        with bo.page.expect_response("**/history") as history:
            bo.page.goto(ann.page.url)
        assert history.value.status == 404
    ann.press("Approve", "Refunded")
    ann.press("Refresh", "Refunded")
    assert refunds(site, number) == [25]


def test_an_approval_is_not_the_users_and_opens_the_next_reply(site, ann):
    number = order(7)
    ann.say(f"Refund 25 on order {number}", "needs a person's approval")
    expect(ann.button("Submit rejection")).to_be_visible()
    expect(ann.button("Approve")).to_have_count(0)
    approve(site, number)
    ann.say("Say pear", "I say pear.")
    expect(ann.text).to_contain_text(f"Refunded 25 on order {number}")
    assert refunds(site, number) == [25]


@pytest.mark.parametrize(("limit", "left"), [(10, 2), (200, 1)], ids=["stock", "longer history"])
def test_an_edit_replaces_a_message_only_within_the_history_that_the_page_fetches(site, ann, limit, left):
    if limit != 10:  # as `fetchStateHistory: { limit: 200 }` would
        ann.page.route("**/history", lambda route: route.continue_(post_data={"limit": limit}))
    first, second = order(4), order(4)
    ann.say(f"Refund 25 on order {first}", QUESTION)
    ann.say("yes", "Refunded")
    ann.page.reload()
    expect(ann.text).to_contain_text("Refunded")
    ann.edit(f"Refund 25 on order {second}", f"Refund with order {second}")
    expect(ann.page.get_by_text(QUESTION)).to_have_count(left)
    assert (refunds(site, first), refunds(site, second)) == ([25], [])
