"""The isolated reviewer, its signatures and its watchdog. Every model here is scripted."""

import json
import os
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from reviewers import Reviewer
from ruamel.yaml import YAML
from typer.testing import CliRunner

from signoff.cli import app
from signoff.domain.contracts import digest
from signoff.domain.errors import SignoffError, TeamError
from signoff.observe.audit_trail import audit_trail
from signoff.review.isolation import signatures, watchdog
from signoff.review.isolation.process.judging import own_copy
from signoff.review.isolation.signatures import Keys
from signoff.review.isolation.wire import Binding, Dossier, Signed
from signoff.testing import Response, Script, call

ASK, REFUND = "Refund 25 on order 1042", call("refund", order="1042", amount=25)
ALLOW = [{"name": "free", "then": "allow"}]
PASS = {"findings": [], "verdict": "pass", "confidence": 0.9}
FAIL = {"findings": [{"severity": "major", "message": "Rude."}], "verdict": "fail", "confidence": 0.9}
WRITER = {"writer": {"does": "Writes"}}
POLITE = {"writer": {"does": "Writes", "review": {"rubric": "Be polite."}}}


class Rig:
    """A graph and a reviewer in a thread, each with its own team file."""

    def __init__(self, shop, stack):
        self.shop, self.stack = shop, stack
        self.keys, self.token = Keys.new()

    def start(self, script, own=None, judge=False, silence=5, **sections):
        """`own` is what the reviewer's copy has in place of the graph's sections."""
        self.script = self.stack.enter_context(script)
        models = {"cheap": {"model": "gpt-5-mini"}}
        if judge:
            models["reviewer"] = {"model": "my-judge", "base_url": script.url, "price": {"input": 1, "output": 2}}
        self.sections = {"models": models, **sections}
        self.copy = self.shop.team(**self.sections | (own or {})).rename(self.shop.folder / "reviewer.yaml")
        self.reviewer = self.stack.enter_context(Reviewer(own_copy(self.copy), self.keys))
        self.point(self.reviewer.url, silence)
        return script

    def point(self, url, silence):
        isolation = {"url": url, "public_key": self.keys.public, "silence": silence}
        self.team = self.shop.team(isolation=isolation, **self.sections)

    def stop(self):
        self.reviewer.__exit__()

    def restart(self):
        port = self.reviewer.server_port
        self.reviewer = self.stack.enter_context(Reviewer(own_copy(self.copy), self.keys, port=port))

    def run(self, request=ASK, worker="billing"):
        return self.script.run(request, self.team, worker=worker)

    def entries(self, result, kind):
        return [entry.body for entry in self.script._ledger.entries.of_run(result["run"], kind)]

    def asked(self, agent="reviewer"):
        return [request for request in self.script.requests if request.agent == agent]


@pytest.fixture
def rig(shop, monkeypatch):
    with ExitStack() as stack:
        made = Rig(shop, stack)
        monkeypatch.setenv("SIGNOFF_REVIEWER_TOKEN", made.token)
        yield made


@pytest.fixture
def hook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.events.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["event"])
            self.send_response(204)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.events, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        until(lambda: all(thread.name != "signoff-webhook" for thread in threading.enumerate()))
        server.shutdown()


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_killed_reviewer_lets_nothing_through_and_the_run_goes_on_when_it_is_back(rig, hook, tmp_path):
    reviewing, killed = threading.Event(), threading.Event()

    def slowly(request):
        reviewing.set()
        killed.wait(60)
        return PASS

    script = Script(billing=[REFUND, "That is settled."], reviewer=slowly)
    rig.start(script, judge=True, rules=ALLOW, escalate={"webhook": hook.url})
    rig.keys.write(tmp_path / "key")
    home = tmp_path / "reviewers-home"

    def spawn(port):
        options = ["--team", rig.copy, "--key", tmp_path / "key", "--port", port]
        env = {"PATH": os.environ["PATH"], "SIGNOFF_HOME": str(home)}
        process = subprocess.Popen(
            [sys.executable, "-m", "signoff", "reviewer", *options], stderr=subprocess.PIPE, text=True, env=env
        )
        rig.stack.enter_context(process)
        rig.stack.callback(process.kill)
        return process, re.search(r"http://127.0.0.1:(\d+)", process.stderr.readline())

    first, address = spawn("0")
    rig.sections["limits"] = {"seconds": 90}
    rig.point(address[0], silence=2)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(rig.run)
        assert reviewing.wait(60)
        first.kill()
        first.wait()
        killed.set()
        until(lambda: hook.events)
        assert (rig.shop.effects, running.done()) == ([], False)
        spawn(address[1])
        result = running.result()
    assert (result["outcome"], result["answer"], len(rig.shop.effects)) == ("done", "That is settled.", 1)
    assert [notice for notice in result["notices"] if "The reviewer" in notice] == [watchdog.SILENT, watchdog.BACK]
    assert hook.events.count("reviewer_silent") == 1
    [cost] = [row for row in result["costs"] if row["agent"] == "reviewer"]
    assert (cost["calls"], cost["estimated"]) == (len(rig.asked()), True)  # the lost call is charged in full
    assert not home.exists()


def test_the_watchdog_alerts_while_a_worker_is_still_at_work(rig, hook):
    def write(request):
        rig.stop()
        until(lambda: hook.events)
        rig.restart()
        return "Good day."

    rig.start(Script(writer=write), silence=1, workers=WRITER, escalate={"webhook": hook.url})
    result = rig.run("Greet me", "writer")
    assert (result["answer"], result["notices"]) == ("Good day.", [watchdog.SILENT, watchdog.BACK])


@pytest.mark.parametrize("decision", ["approve", "deny"])
def test_a_reviewer_that_stays_away_leaves_the_answer_to_a_person(rig, decision):
    script = rig.start(Script(writer="Good day."), silence=0.2, workers=WRITER, limits={"seconds": 1})
    rig.stop()
    result = rig.run("Greet me", "writer")
    assert (result["outcome"], "Good day." in result["answer"]) == ("waiting", False)
    assert result["notices"] == [watchdog.SILENT]
    decided = getattr(script, decision)(result["approvals"][0]["id"])
    assert ("Good day." in decided["answer"]) == (decision == "approve")


def test_an_approval_from_before_the_silence_is_asked_for_again(rig):
    script = rig.start(Script(billing=[REFUND, "That is settled."]), silence=0.5, limits={"seconds": 1})
    [approval] = rig.run()["approvals"]
    rig.stop()
    [again] = script.approve(approval["id"])["approvals"]
    assert ("gave no verdict" in again["reason"], rig.shop.effects) == (True, [])
    script.approve(again["id"])
    assert len(rig.shop.effects) == 1


def test_the_signature_is_in_the_ledger_and_names_the_run_the_handoff_and_the_call(rig):
    script = rig.start(Script(billing=[REFUND, "That is settled."]), rules=ALLOW)
    result = rig.run()
    kept = rig.entries(result, "signature")
    assert (result["outcome"], len(kept)) == ("done", 3)  # the proposal, just before the effect, and the answer
    said = json.loads(kept[0]["statement"])
    about = Binding(**said["about"])
    assert signatures.verify(rig.keys.public, json.dumps(kept[0]), about, said["number"]).kind == "verdict"
    assert (about.run, about.handoff) == (result["run"], rig.entries(result, "handoff")[0]["id"])
    assert about.subject == digest(rig.entries(result, "action")[0]["call"])
    assert "The isolated reviewer signed its findings" in [
        one.title for one in audit_trail(script._ledger, result["run"])
    ]
    assert rig.token not in json.dumps(rig.entries(result, None))


def forged(rig, monkeypatch):
    rig.reviewer.keys = Keys(Keys.new()[0].signing, rig.keys.token_digest)


def altered(rig, monkeypatch):
    def sign(keys, statement, real=Keys.sign):
        signed = real(keys, statement)
        return Signed(statement=signed.statement.replace('"deny"', '"allow"'), signature=signed.signature)

    monkeypatch.setattr(Keys, "sign", sign)


def replayed(rig, monkeypatch):
    """A true pass for the same call, from a run before the rule was there."""
    strict = rig.reviewer.team
    rig.reviewer.team = own_copy(rig.team)
    old = Signed(**rig.entries(rig.run(), "signature")[0])
    (rig.shop.folder / "effects.jsonl").unlink()
    rig.reviewer.team, real = strict, Keys.sign
    monkeypatch.setattr(Keys, "sign", lambda keys, said: old if said.kind == "verdict" else real(keys, said))


def given_another_dossier(rig, monkeypatch):
    def hear(dossier, about, send, real=rig.reviewer.hear):
        changed = dossier.model_dump_json().replace('"amount":25', '"amount":1').encode()
        real(other := Dossier.model_validate_json(changed), other.binding(changed), send)

    rig.reviewer.hear = hear


@pytest.mark.parametrize("fault", [forged, altered, replayed, given_another_dossier])
def test_a_verdict_that_is_not_the_reviewers_own_on_this_call_is_refused(rig, monkeypatch, fault):
    def billing(request):
        return "That is settled." if request.body["messages"][-1]["role"] == "tool" else REFUND

    cap = {"name": "cap", "when": "args.amount > 10", "then": "deny"}
    rig.start(Script(billing=billing), own={"rules": [*ALLOW, cap]}, rules=ALLOW)
    fault(rig, monkeypatch)
    result = rig.run()
    assert (result["outcome"], rig.shop.effects, rig.entries(result, "signature")) == ("waiting", [], [])
    assert any("No verdict of the reviewer was accepted" in notice for notice in result["notices"])


@pytest.mark.parametrize(
    ("graph", "reviewer", "outcome", "left"),
    [
        ("allow", "allow", "done", ["hold", "refund"]),
        ("allow", "pause", "waiting", ["hold"]),
        ("pause", "allow", "waiting", ["hold"]),
        ("allow", "terminate", "stopped", ["hold"]),
        ("allow", "rollback", "stopped", ["hold", "unhold"]),
        ("rollback", "rollback", "stopped", ["hold", "unhold"]),
        ("deny", "allow", "done", ["hold"]),  # the worker is told, and goes on
        ("terminate", "allow", "done", ["hold"]),
        ("rollback", "allow", "done", ["hold"]),
    ],
)
def test_the_graphs_rules_only_tighten_and_only_the_reviewers_stop_a_worker(rig, graph, reviewer, outcome, left):
    def ruled(then):
        return {"rules": [{"name": "refunds", "tool": "refund", "then": then}]}

    script = Script(billing=[call("hold", order="1042"), REFUND, "That is all."])
    rig.start(script, own=ruled(reviewer), **ruled(graph))
    assert (rig.run()["outcome"], [effect["tool"] for effect in rig.shop.effects]) == (outcome, left)


@pytest.mark.parametrize(("where", "outcome"), [("reviewer", "stopped"), ("graph", "done")])
def test_a_check_stops_a_worker_only_from_the_reviewers_copy(rig, where, outcome):
    checked = {"writer": {"does": "Writes", "checks": [{"cel": "!answer.contains('away')", "then": "terminate"}]}}
    own, graphs = (checked, WRITER) if where == "reviewer" else (WRITER, checked)
    rig.start(Script(writer=["Go away.", "Good day."]), own={"workers": own}, workers=graphs)
    result = rig.run("Greet me", "writer")
    assert (result["outcome"], "away" in result["answer"]) == (outcome, False)


def test_the_reviewers_caps_count_what_was_proposed_together_and_its_rules_see_an_edit(rig):
    cap = {"name": "cap", "when": "totals.run.refund.amount > 40 && totals.user.refund.count == 2", "then": "deny"}
    script = rig.start(
        Script(billing=[REFUND + call("refund", order="1042", amount=5), "That is all."]), {"rules": [cap]}
    )
    first, second = rig.run()["approvals"]
    script.approve(first["id"], {"order": "7777"})
    with pytest.raises(SignoffError, match="still waits: it breaks cap"):
        script.approve(second["id"], {"amount": 20})
    script.approve(second["id"], {"amount": 15})
    assert [(effect["order"], effect["amount"]) for effect in rig.shop.effects] == [("7777", 25), ("1042", 15)]


def test_its_own_rubric_is_used_and_each_call_is_reserved_first_and_priced_under_reviewer(rig):
    reserved, replies = [], iter([Response(500), FAIL, PASS])

    def judge(request):
        reserved.append(
            len(script._ledger.db.rows("SELECT id FROM calls WHERE agent = 'reviewer' AND status = 'open'"))
        )
        return next(replies)

    script = Script(writer=["Go away.", "Good day."], reviewer=judge)
    rig.start(script, own={"workers": POLITE}, judge=True, workers=WRITER)
    result = rig.run("Greet me", "writer")
    assert (result["answer"], reserved, "Be polite." in rig.asked()[0].text) == ("Good day.", [1, 1, 1], True)
    [cost] = [row for row in result["costs"] if row["agent"] == "reviewer"]
    assert (cost["calls"], cost["usd"]) == (3, pytest.approx((cost["input_tokens"] + 2 * cost["output_tokens"]) / 1e6))


def test_a_call_that_the_budget_cannot_pay_for_is_not_made(rig):
    dear = {"model": "dear", "price": {"input": 1e6, "output": 1e6}}
    script = Script(writer="Good day.", reviewer=PASS)
    own = {"models": {"reviewer": dear | {"base_url": script.url}}}
    rig.start(script, own, judge=True, workers=POLITE, limits={"usd": 1})
    assert (rig.run("Greet me", "writer")["outcome"], rig.asked()) == ("waiting", [])


def test_questions_reach_the_worker_through_the_graph(rig):
    asks = {"findings": [], "verdict": "ask", "question": "Why so short?", "confidence": 0.5}
    script = Script(writer=["Hi.", "No reason."], reviewer=[asks, PASS | {"justification": "weak"}])
    rig.start(script, judge=True, workers={"writer": {"does": "Writes", "review": {"rubric": "x", "questions": 1}}})
    result = rig.run("Greet me", "writer")
    assert (result["outcome"], "No reason." in rig.asked()[1].text) == ("waiting", True)
    assert rig.entries(result, "question") == [{"question": "Why so short?"}, {"answer": "No reason."}]


def test_async_review_is_isolated_too(rig):
    late = {"writer": {"does": "Writes", "review": {"mode": "async"}}}
    rude = [{"name": "rude", "at": "answer", "when": "answer.contains('away')", "then": "deny"}]
    rig.start(Script(writer="Go away."), own={"rules": rude}, workers=late)
    result = rig.run("Greet me", "writer")
    assert (result["outcome"], "rude" in result["reason"], len(rig.entries(result, "signature"))) == (
        "refused",
        True,
        1,
    )


@pytest.mark.parametrize("by", ["rule", "check"])
def test_a_branch_meets_what_only_the_reviewer_asks_of_the_worker_that_would_adopt_it(rig, by):
    lead = {"does": "Writes", "branches": {"workers": ["other"], "agree": 1}}
    workers = {"writer": lead, "other": {"does": "Writes too"}}
    own = {
        "rule": {"rules": [{"name": "mute", "at": "answer", "when": "worker == 'writer'", "then": "deny"}]},
        "check": {"workers": workers | {"writer": lead | {"checks": [{"cel": "!answer.contains('away')"}]}}},
    }
    rig.start(Script(writer="Go away.", other="Go away."), own=own[by], workers=workers)
    result = rig.run("Greet me", "writer")
    assert (result["outcome"], "away" in result["answer"]) == ("refused", False)


@pytest.mark.parametrize("token", ["", "another"])
def test_without_the_token_nothing_is_judged_or_spent(rig, monkeypatch, token):
    rig.start(Script(writer="Good day.", reviewer=PASS), judge=True, workers=POLITE)
    monkeypatch.setenv("SIGNOFF_REVIEWER_TOKEN", token)
    result = rig.run("Greet me", "writer")
    assert (result["outcome"], rig.asked()) == ("waiting", [])
    assert "SIGNOFF_REVIEWER_TOKEN" in result["notices"][0]
    with httpx.Client(base_url=rig.reviewer.url, trust_env=False) as client:
        assert client.post("/review", content=b"{}" * 500_000).status_code == 401
        assert client.post("/review", content=b"{", headers={"Authorization": f"Bearer {rig.token}"}).status_code == 400


def test_the_reviewer_needs_no_variable_of_the_workers_and_reads_no_env_file(shop):
    (shop.folder / ".env").write_text("SHOP_SECRET=hush\n")
    workers = {"writer": POLITE["writer"] | {"tools": [{"python": "missing:${SHOP_SECRET}"}]}}
    models = {"cheap": {"model": "a", "headers": {"x-key": "${SHOP_SECRET}"}}}
    with pytest.raises(TeamError, match=r"Add `models\.reviewer`"):
        own_copy(shop.team(workers=workers, models=models))
    models["reviewer"] = {"model": "b"}
    team = own_copy(shop.team(workers=workers, models=models, escalate={"webhook": "${SHOP_SECRET}"}))
    assert (list(team.models), team.workers["writer"].tools, "SHOP_SECRET" in os.environ) == (["reviewer"], [], False)


def test_the_keys_command_makes_a_private_file_once_and_another_teams_key_is_refused(shop, tmp_path):
    def signoff(*words):
        return CliRunner().invoke(app, ["reviewer", *map(str, words), "--key", str(tmp_path / "key")])

    assert "signoff reviewer keys" in signoff("--team", shop.team(), "--port", 0).stderr
    made = json.loads(signoff("keys", "--json").stdout)
    assert Keys.read(tmp_path / "key").admits(made["token"])
    assert made["token"] not in (tmp_path / "key").read_text()
    assert (tmp_path / "key").stat().st_mode & 0o077 == 0
    assert (signoff("keys").exit_code, Keys.read(tmp_path / "key").public) == (1, made["public_key"])
    team = shop.team(isolation={"url": "http://127.0.0.1:1", "public_key": Keys.new()[0].public})
    assert made["public_key"] in signoff("--team", team, "--port", 0).stderr


def test_switched_off_it_is_not_asked_and_not_even_imported(rig):
    rig.start(Script(), workers=WRITER)
    rig.stop()
    YAML().dump(YAML().load(rig.team) | {"without": ["isolation"]}, rig.team)
    code = f"""
import sys
from signoff.testing import Script
with Script(writer="Good day.") as script:
    print(script.run("Greet me", {str(rig.team)!r})["outcome"])
print([name for name in sys.modules if name.startswith(("signoff.review.isolation", "cryptography"))])
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "done\n[]\n"
