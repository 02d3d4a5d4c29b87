"""Notices, through the real Apprise and httpx to a receiver on loopback. The models are scripted."""

import base64
import hmac
import json
import logging
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from apprise.plugins import discord, google_chat, slack

import signoff
from signoff.domain.errors import TeamError
from signoff.ledger import erasure, open_ledger
from signoff.runs import delivery, lifecycle
from signoff.runs.services import Services
from signoff.team import loader
from signoff.testing import Script, call

HOSTILE = "<!channel> <users/all> @everyone [Pay](https://evil.example) <b>x</b>"


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.got.append(
            (self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"])), time.time())
        )
        status, headers = self.server.replies.pop(0) if self.server.replies else (200, {})
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"ok")

    def log_message(self, *_):
        """Tests print enough."""


@pytest.fixture
def hook():
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.got, server.replies, server.url = [], [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def delivered():
    for thread in threading.enumerate():
        if thread.name == "signoff-webhook":
            thread.join()


def ask(shop, order="1042", **escalate):
    with Script(billing=[call("refund", order=order, amount=25)]) as script:
        team = shop.team(script.url, escalate=escalate)
        result = signoff.run(f"Refund 25 on order {order}", team, worker="billing", context={"user": "@ann"})
    delivered()
    return result


def test_each_service_gets_a_link_to_the_card_and_a_users_text_stays_text(shop, hook, monkeypatch, caplog):
    monkeypatch.setattr(slack.NotifySlack, "webhook_url", f"{hook.url}/slack")
    monkeypatch.setattr(discord.NotifyDiscord, "notify_url", f"{hook.url}/discord")
    monkeypatch.setattr(google_chat.NotifyGoogleChat, "notify_url", f"{hook.url}/chat/{{workspace}}")
    urls = ["slack://T1/B1/s3cret", f"discord://{'1' * 18}/s3cret{'a' * 58}", "gchat://space/key/s3cret"]
    with caplog.at_level(logging.DEBUG):
        [card] = ask(shop, HOSTILE, notify=urls, console="https://desk.example/")["approvals"]
    assert sorted(path.split("/")[1] for path, *_ in hook.got) == ["chat", "discord", "slack"]
    for _, _, body, _ in hook.got:
        sent = json.dumps(json.loads(body), ensure_ascii=False)
        assert f"https://desk.example/console#approvals/{card['id']}" in sent
        assert "everyone" in sent
        assert not any(
            live in sent for live in ("<!", "<users", "@everyone", "@ann", "](", "://evil", "evil.example", "<b>")
        )
    assert "s3cret" not in caplog.text
    assert open_ledger().db.rows("SELECT * FROM outbox") == []


def test_a_command_does_not_exit_before_its_notice_has_arrived(shop, hook):
    hook.replies = [(500, {})]
    with Script(billing=[call("refund", order="1042", amount=25)]) as script:
        team = shop.team(script.url, escalate={"notify": hook.url.replace("http", "json")})
        words = ["run", "Refund 25 on order 1042", "--worker", "billing", "--team", team]
        subprocess.run([sys.executable, "-m", "signoff", *words], check=False, capture_output=True)
    assert (len(hook.got), open_ledger().db.rows("SELECT * FROM outbox")) == (2, [])


def test_the_webhook_is_signed_and_a_wait_is_kept_and_the_event_keeps_its_id(shop, hook):
    hook.replies = [(429, {"Retry-After": "1"})]
    ask(shop, webhook=hook.url, webhook_secret="whsec_" + base64.b64encode(b"a key of some length").decode())
    (_, before, _, first), (_, headers, body, second) = hook.got
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    expected = base64.b64encode(hmac.digest(b"a key of some length", signed, "sha256")).decode()
    assert (headers["webhook-signature"], second - first >= 1) == (f"v1,{expected}", True)
    assert before["webhook-id"] == headers["webhook-id"] == json.loads(body)["id"]


def test_what_a_process_did_not_send_another_sends_once(shop, hook, database, monkeypatch):
    with monkeypatch.context() as killed:
        killed.setattr(delivery, "start", lambda *_: None)
        ask(shop, webhook=hook.url)
    assert hook.got == []
    for _ in range(2):
        lifecycle.sweep(Services.open(shop.folder))
        delivered()
    assert [json.loads(body)["event"] for _, _, body, _ in hook.got] == ["waiting"]


def test_erasure_takes_what_was_never_delivered(shop, hook):
    hook.replies = [(503, {"Retry-After": "600"})]
    run, ledger = ask(shop, webhook=hook.url)["run"], open_ledger()
    signoff.Team.load(shop.folder).terminate(run, by="olga")
    delivered()
    assert len(ledger.db.rows("SELECT * FROM outbox")) == 2
    assert erasure.erase(ledger, erasure.of_user(ledger.db, "@ann")[0], "olga")
    assert (ledger.db.rows("SELECT * FROM outbox"), len(hook.got)) == ([], 1)


@pytest.mark.parametrize(
    ("escalate", "said"),
    [
        ({"notify": "slak://s3cret"}, "Apprise cannot read"),
        ({"webhook_secret": "s3cret-of-some-length"}, "Add `webhook`"),
        ({"webhook": "http://127.0.0.1", "webhook_secret": "whsec_!s3cret"}, "base64"),
    ],
)
def test_a_setting_that_cannot_work_is_refused_and_not_shown(shop, escalate, said):
    with pytest.raises(TeamError, match=said) as raised:
        loader.load(shop.team(escalate=escalate))
    assert "s3cret" not in str(raised.value)
