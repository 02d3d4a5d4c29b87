"""Each level of intervention, by a rule, a threshold and a person, and what is escalated. The models are scripted."""

import json
import logging
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from typer.testing import CliRunner

import signoff
from signoff.cli import app
from signoff.domain.errors import SignoffError
from signoff.domain.records import Caller
from signoff.graphs.api import Runner
from signoff.graphs.boundary import Order
from signoff.ledger import open_ledger
from signoff.runs.services import Services
from signoff.testing import Script, call, plan

ASK = "Hold orders 1042 and 1043, and refund 25"
HOLD, HOLD_NEXT = call("hold", order="1042"), call("hold", order="1043")
REFUND, END = call("refund", order="1042", amount=25), "That is all."
HELD, UNDONE = ["hold 1042", "hold 1043"], ["unhold 1043", "unhold 1042"]
JAMMED = """
def unhold(order):
    if order == "1043" and not LOG.with_name("mended").exists():
        raise OSError("jammed")
    _did("unhold", order=order)
"""


def did(shop):
    return [f"{effect['tool']} {effect['order']}" for effect in shop.effects]


def cli(*args):
    return CliRunner().invoke(app, list(args), catch_exceptions=False)


def data(*args):
    return json.loads(cli(*args, "--json").stdout)


def bill(shop, script, code="", **sections):
    return signoff.run(ASK, shop.team(script.url, code, **sections), thread="t", worker="billing")


@pytest.fixture
def later(monkeypatch):
    now = time.time
    return lambda seconds: monkeypatch.setattr(time, "time", lambda: now() + seconds)


LEVELS = [
    ("log", "done", ["hold 1042", "hold 1043"]),
    ("alert", "done", ["hold 1042", "hold 1043"]),
    ("allow", "done", ["hold 1042", "hold 1043"]),
    ("confirm", "waiting", ["hold 1042"]),
    ("pause", "waiting", ["hold 1042"]),
    ("deny", "done", ["hold 1042"]),
    ("terminate", "stopped", ["hold 1042"]),
    ("rollback", "stopped", ["hold 1042", "unhold 1042"]),
]


@pytest.mark.parametrize(("level", "outcome", "effects"), LEVELS)
def test_a_rule_reaches_each_level(shop, level, outcome, effects):
    with Script(billing=[HOLD, HOLD_NEXT, END]) as script:
        result = bill(shop, script, rules=[{"name": "mine", "when": "args.order == '1043'", "then": level}])
    assert (result["outcome"], did(shop), bool(result["notices"])) == (outcome, effects, level == "alert")
    assert [asked["level"] for asked in result["approvals"]] == [level] * (outcome == "waiting")
    verdicts = open_ledger().entries.of_run(result["run"], "verdict")
    assert [found["level"] for entry in verdicts for found in entry.body["findings"]] == [level]


@pytest.mark.parametrize(("level", "outcome", "effects"), LEVELS)
def test_a_threshold_of_no_progress_reaches_each_level(shop, level, outcome, effects):
    with Script(billing=[HOLD, HOLD, END]) as script:
        result = bill(shop, script, thresholds=[{"repeats": 2, "then": level}])
    assert (result["outcome"], bool(result["notices"])) == (outcome, level == "alert")
    assert did(shop) == [effect.replace("1043", "1042") for effect in effects]


def test_repeated_findings_roll_a_worker_back(shop):
    with Script(billing=[HOLD, REFUND, call("report", status="done", answer=""), END]) as script:
        rules = [{"name": "never", "tool": "refund", "then": "deny"}]
        result = bill(shop, script, rules=rules, thresholds=[{"findings": 2, "then": "rollback"}])
    assert (result["outcome"], did(shop), len(script.requests)) == ("stopped", ["hold 1042", "unhold 1042"], 4)
    assert "threshold-findings" in result["reason"]


@pytest.mark.parametrize(
    ("spend", "outcome"),
    [({"usd": 1e-6}, "stopped"), ({"tokens": 9}, "stopped"), ({"usd": 5, "tokens": 10**5}, "done")],
)
def test_spend_stops_a_worker(shop, spend, outcome):
    with Script(billing=[HOLD, END]) as script:
        result = bill(shop, script, thresholds=[spend | {"then": "terminate"}])
    assert (result["outcome"], len(shop.effects)) == (outcome, outcome == "done")


@pytest.mark.parametrize("other", ["pause", "deny"])
def test_an_alert_on_an_answer_is_raised_whatever_becomes_of_the_answer(shop, other):
    rules = [{"name": name, "at": "answer", "then": then} for name, then in (("heads-up", "alert"), ("other", other))]
    with Script(billing=END) as script:
        assert ["heads-up" in notice for notice in bill(shop, script, rules=rules)["notices"]] == [True]


def test_a_rollback_undoes_first_what_ran_last(shop):
    rules = [{"name": "slow", "when": "args.order == '1042'", "then": "pause"}]
    with Script(billing=[HOLD + HOLD_NEXT, END]) as script:
        waiting = bill(shop, script, rules=rules)
        data("approvals", "approve", waiting["approvals"][0]["id"])
    assert cli("rollback", waiting["run"]).exit_code == 0
    assert did(shop) == ["hold 1043", "hold 1042", "unhold 1042", "unhold 1043"]


def test_a_failed_undo_is_said_loudly_does_not_stop_the_others_and_can_be_tried_again(shop):
    with Script(billing=[HOLD, HOLD_NEXT, REFUND]) as script:
        result = bill(shop, script, JAMMED, rules=[{"name": "no", "tool": "refund", "then": "rollback"}])
    assert "could not be undone: Hold with order 1043" in result["answer"]
    assert ["UNDO FAILED" in notice and "jammed" in notice for notice in result["notices"]] == [True]
    assert (cli("rollback", result["run"]).exit_code, did(shop)) == (1, [*HELD, "unhold 1042"])
    (shop.folder / "mended").touch()
    assert (cli("rollback", result["run"]).exit_code, did(shop)) == (0, [*HELD, "unhold 1042", "unhold 1043"])


def test_a_rollback_after_the_end_undoes_once_and_names_what_is_irreversible(shop):
    with Script(billing=[HOLD, HOLD_NEXT, REFUND, END]) as script:
        run = bill(shop, script, rules=[{"name": "free", "then": "allow"}])["run"]
    assert "has ended" in cli("terminate", run).output
    data("rollback", run)
    assert any("NOT UNDONE: refund" in notice for notice in data("rollback", run)["notices"])
    assert did(shop) == [*HELD, "refund 1042", *UNDONE]
    assert data("audit", "--verify")["intact"]


@pytest.mark.parametrize("only", [(), ("--worker", "billing")])
@pytest.mark.parametrize(("command", "undone"), [("terminate", []), ("rollback", UNDONE)])
def test_a_person_stops_a_run_that_has_waited_for_a_while(shop, later, command, undone, only):
    with Script(billing=[HOLD, HOLD_NEXT, REFUND]) as script:
        waiting = bill(shop, script)
        later(600)
        result = data(command, waiting["run"], "--note", "looks odd", *only)
        assert (result["outcome"], "looks odd" in result["reason"]) == ("stopped", True)
        data("approvals", "approve", waiting["approvals"][0]["id"])
    assert (did(shop), data("approvals", "list")) == (HELD + undone, [])


def interrupted_by(command):
    """A reply that arrives after a person has given the command."""

    def reply(_):
        assert cli(command, data("audit")[0]["run"]).exit_code == 0
        return HOLD_NEXT

    return reply


@pytest.mark.parametrize(("command", "undone"), [("terminate", []), ("rollback", ["unhold 1042"])])
def test_a_person_stops_a_run_at_work(shop, command, undone):
    with Script(billing=[HOLD, interrupted_by(command), END]) as script:
        assert bill(shop, script)["outcome"] == "stopped"
    assert (did(shop), len(script.requests)) == (["hold 1042", *undone], 2)
    assert ("rolled back" if undone else "stopped") in cli("audit").output


def test_a_paused_run_causes_no_effect_until_it_is_resumed(shop, later):
    with Script(billing=[HOLD, interrupted_by("pause"), END]) as script:
        paused = bill(shop, script)
        assert (paused["outcome"], did(shop)) == ("waiting", ["hold 1042"])
        later(600)
        assert (data("resume", paused["run"])["answer"], did(shop)) == (END, HELD)
    assert "not paused" in cli("resume", paused["run"]).output
    assert "nothing to pause" in cli("pause", paused["run"]).output


@pytest.mark.parametrize("first", ["approve", "resume"])
def test_a_pause_and_an_approval_do_not_stand_in_for_each_other(shop, first):
    with Script(billing=[REFUND, END]) as script:
        waiting = bill(shop, script)
        cli("pause", waiting["run"])
        steps = {
            "approve": ("approvals", "approve", waiting["approvals"][0]["id"]),
            "resume": ("resume", waiting["run"]),
        }
        assert (data(*steps.pop(first))["outcome"], did(shop)) == ("waiting", [])
        assert (data(*steps.popitem()[1])["outcome"], did(shop)) == ("done", ["refund 1042"])


@pytest.mark.parametrize("level", ["allow", "confirm"])
def test_a_threshold_never_takes_an_irreversible_action_from_its_approver(shop, level):
    with Script(billing=[REFUND, END]) as script:
        result = bill(shop, script, thresholds=[{"tokens": 1, "then": level}])
    assert ([asked["level"] for asked in result["approvals"]], did(shop)) == (["pause"], [])


@pytest.mark.parametrize(("keyed", "said"), [(False, "billing: revise (secret)"), (True, "Working on it…")])
def test_progress_names_the_rule_that_tripped_only_without_access_keys(shop, keyed, said):
    rules, events = [{"name": "secret", "at": "answer", "when": "answer == 'No.'", "then": "deny"}], []
    with Script(billing=["No.", END]) as script:
        runner = Runner(Services.open(shop.team(script.url, rules=rules)))
        runner.run(ASK, Order(Caller(name="ann", keyed=keyed), "billing"), watch=events.append)
    assert said in [event["text"] for event in events]


def reported(confidence):
    return call("report", status="done", answer=END, confidence=confidence)


@pytest.mark.parametrize(
    ("escalate", "lines", "why"),
    [
        ({"amount": 20}, [HOLD, REFUND, END], "amount"),
        ({"amount": 25}, [HOLD, REFUND, END], None),
        ({"keywords": ["HOLD"]}, [END], "keyword"),
        ({"keywords": ["lawyer", "C++"]}, ["Ask our lawyers."], "keyword"),
        ({"keywords": ["fun", "C++"]}, [END], None),
        ({"confidence": 0.5}, [reported(0.4)], "confidence"),
        ({"confidence": 0.5}, [call("hold", order="1042", confidence=0.4), END], "confidence"),
        ({"confidence": 0.5}, [call("hold", order="1042", confidence=90), END], "confidence"),
        ({"confidence": 0.5}, [reported(1)], None),
        ({"caps": True}, ["I have issued the refund."] * 3, "caps"),
    ],
)
def test_the_team_says_what_goes_to_a_person(shop, escalate, lines, why):
    with Script(billing=lines) as script:
        result = bill(shop, script, escalate=escalate, rules=[{"name": "free", "then": "allow"}])
        asked = data("approvals", "list")
        assert [why in one["reason"] and ASK in one["evidence"] for one in asked] == [True] * bool(why)
        for one in asked:
            result = data("approvals", "approve", one["id"])
    assert result["outcome"] == "done"


def test_when_the_budget_ends_the_tries_a_person_sees_the_last_draft_and_why_it_was_sent_back(shop):
    workers = {"billing": {"does": "Bills", "checks": [{"cel": "false", "message": "Not good enough."}]}}
    models = {"cheap": {"model": "gpt-5-nano"}, "strong": {"model": "dear", "price": {"input": 1e5, "output": 1e5}}}
    with Script(billing=[END]) as script:
        models = {role: model | {"base_url": script.url} for role, model in models.items()}
        bill(shop, script, workers=workers, models=models, limits={"usd": 0.1}, escalate={"caps": True})
        [asked] = data("approvals", "list")
        assert all(text in asked["evidence"] for text in (END, "Not good enough.", "limits.usd"))
        assert data("approvals", "approve", asked["id"])["answer"] == END


def test_a_draft_that_does_not_fit_the_output_schema_is_not_offered_for_release(shop):
    workers = {"billing": {"does": "Bills", "output": {"type": "object"}}}
    with Script(billing="No JSON here.") as script:
        assert bill(shop, script, workers=workers, escalate={"caps": True})["outcome"] == "refused"


@pytest.mark.parametrize("escalates", [True, False])
def test_a_disagreement_goes_to_a_person_or_raises_an_alert(shop, escalates):
    team = shop.team(escalate={"disagreement": escalates}, without=["classifier"])
    lines = {"writer": "Order 1042 has shipped.", "billing": "Order 1042 is still pending."}
    with Script(router=plan(("writer", "Say"), ("billing", "Say too")), **lines) as script:
        result = script.run("Where is order 1042?", team)
    assert ["conflict" in asked["reason"] for asked in result["approvals"]] == [True] * escalates
    assert any("conflict" in notice for notice in result["notices"]) != escalates
    assert ("pending" in json.dumps(result)) != escalates


def test_with_access_keys_only_the_owner_decides_also_after_an_edit(shop):
    big = {"name": "big", "when": "args.amount > 500", "then": "pause", "owner": "cfo"}
    with Script(billing=[REFUND, END]) as script:
        [asked] = bill(shop, script, rules=[big], escalate={"owner": "ann"})["approvals"]
        runner = Runner(Services.open(shop.folder / "team.yaml"))
        ann, bob, cfo = (Caller(name=name, keyed=True) for name in ("ann", "bob", "cfo"))
        with pytest.raises(SignoffError, match="ann, and not the requester"):
            runner.decide(asked["id"], bob, True)
        again = runner.decide(asked["id"], ann, True, args={"amount": 900})
        assert ([one["owners"] for one in again["approvals"]], did(shop)) == ([["cfo"]], [])
        assert (runner.decide(asked["id"], cfo, True)["outcome"], did(shop)) == ("done", ["refund 1042"])


WORDING = {"waiting": "One moment, please.", "refused": "Sorry, we cannot."}


@pytest.mark.parametrize("keywords", [[], ["refund"]], ids=["action", "answer"])
def test_the_customer_reads_the_teams_wording(shop, keywords):
    with Script(billing=[END] if keywords else [REFUND, END]) as script:
        waiting = bill(shop, script, escalate=WORDING | {"keywords": keywords})
        refused = data("approvals", "deny", waiting["approvals"][0]["id"])
    assert (waiting["answer"], refused["answer"], refused["outcome"]) == (*WORDING.values(), "refused")


def test_an_unanswered_request_expires_as_a_refusal_that_opens_the_next_reply(shop, later):
    with Script(billing=[REFUND, END]) as script:
        [asked] = bill(shop, script, escalate=WORDING | {"expires": 60})["approvals"]
        later(61)
        assert bill(shop, script)["answer"] == f"{WORDING['refused']}\n\n{END}"
        late = data("approvals", "approve", asked["id"])
    assert (late["outcome"], did(shop), data("approvals", "list")) == ("refused", [], [])


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.events.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_):
        """Tests print enough."""


@pytest.fixture
def hook():
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.events, server.status, server.url = [], 204, f"http://127.0.0.1:{server.server_port}/s3cret"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def delivered():
    for thread in threading.enumerate():
        if thread.name == "signoff-webhook":
            thread.join()


def test_the_webhook_hears_once_of_each_request_and_of_the_end(shop, hook):
    with Script(billing=[REFUND + call("refund", order="1043", amount=25), END]) as script:
        waiting = bill(shop, script, escalate={"webhook": hook.url, "owner": "ann"})
        delivered()
        for asked in waiting["approvals"]:
            data("approvals", "approve", asked["id"])
        delivered()
    assert [event["event"] for event in hook.events] == ["waiting", "waiting", "ended"]
    asked = hook.events[0]["approval"]
    assert (asked["tool"], asked["owners"], asked["options"]) == ("refund", ["ann"], ["approve", "edit", "reject"])
    assert "cannot be undone" in asked["reason"]
    assert ASK in asked["evidence"]
    assert (hook.events[-1]["outcome"], hook.events[-1]["run"]) == ("done", waiting["run"])


def test_a_webhook_that_fails_raises_an_alert_and_its_address_stays_secret(shop, hook, caplog):
    hook.status = 500
    with Script(billing=[REFUND]) as script, caplog.at_level(logging.INFO):
        waiting = bill(shop, script, escalate={"webhook": hook.url})
        delivered()
    story = cli("audit", waiting["run"], "--full").output
    assert (waiting["outcome"], len(hook.events), "not notified (HTTP 500)" in story) == ("waiting", 3, True)
    assert "s3cret" not in story + caplog.text
