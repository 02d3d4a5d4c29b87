"""Branches, on scripted models."""

import json
import threading
import time

import pytest

from signoff.domain.contracts import Message, Report, Source, ToolCall
from signoff.domain.errors import TeamError
from signoff.domain.records import Caller
from signoff.graphs import api
from signoff.ledger import open_ledger
from signoff.observe.audit_trail import audit_trail
from signoff.policies.review import agreement
from signoff.runs import interventions
from signoff.runs.services import Services
from signoff.team import loader
from signoff.testing import Response, Script, call, plan

LOOKUP = {"python": "shop:lookup", "effect": "read"}
PASS = {"findings": [], "verdict": "pass", "confidence": 0.9}
RIGHT, AGAIN, WRONG = "The total is 178.", "It comes to $178.", "The total is 999."
SAME, DIFFERENT = ({"verdict": verdict, "confidence": 0.9} for verdict in ("same", "different"))
DOWN = Response(400, {"error": {"message": "down"}})


def team(shop, script, a=None, b=None, branches=None, **sections):
    """The workers a, b and c, each on a model of its own, and `next`. The step is a's."""
    at = {"base_url": script.url} if script else {}
    models = {name: {"model": f"model-{name}", **at} for name in ("cheap", "ma", "mb", "mc")}
    workers = {name: {"does": f"Finds totals, as {name}", "model": f"m{name}"} for name in "abc"}
    workers["a"] |= {"branches": {"workers": ["b", "c"]} | (branches or {})} | (a or {})
    workers["b"] |= b or {}
    return shop.team(models=models, workers=workers | {"next": {"does": "Goes on"}}, **sections)


def run(path, worker="a", request="What is the total of order 1042?", thread=None):
    return api.Runner(Services.open(path)).run(request, api.order_for(worker, None), thread)


def decide(path, approval, approve=True):
    return api.Runner(Services.open(path)).decide(approval["id"], Caller(name="boss"), approve)


def asked(script, agent):
    return [request for request in script.requests if request.agent == agent]


def choices(result):
    return [event for event in audit_trail(open_ledger(), result["run"]) if event.kind == "choice"]


def once(status, reply):
    """Replies when some handoff stands at `status`."""

    def line(_):
        deadline = time.time() + 30
        while not open_ledger().db.row("SELECT 1 FROM handoffs WHERE status = :status", status=status):
            assert time.time() < deadline
            time.sleep(0.01)
        return reply

    return line


def test_two_that_agree_settle_it_and_the_third_never_starts(shop):
    with Script(a=RIGHT, b=AGAIN, c=WRONG, reviewer=[SAME]) as script:
        result = run(team(shop, script))
    assert result["outcome"] == "done" and result["answer"] in (RIGHT, AGAIN)
    assert not asked(script, "c")
    [choice] = choices(result)
    assert (choice.details["why"], choice.details["stopped"]) == ("2 independent branches agree", "c (never started)")


@pytest.mark.parametrize("first", [WRONG, DOWN, call("report", status="not_mine", answer="")])
def test_a_losing_or_failed_branch_is_no_trouble(shop, first):
    with Script(a=first, b=RIGHT, c=RIGHT) as script:
        result = run(team(shop, script))
    assert (result["outcome"], result["answer"], result["notices"]) == ("done", RIGHT, [])


def test_five_agreeing_branches_on_one_model_and_one_source_count_as_one(shop):
    workers = {name: {"does": "Finds totals", "tools": [LOOKUP]} for name in "abcde"}
    workers["a"]["branches"] = {"workers": list("bcde"), "at_once": 5}
    with Script(**{name: [call("lookup", order="1042"), RIGHT] for name in workers}) as script:
        path = shop.team(script.url, workers=workers)
        result = run(path)
        assert result["outcome"] == "waiting" and "178" not in result["answer"] + result["reason"]
        answers, count = choices(result)[0].details["answers"].split(": ")
        assert (sorted(answers.split(", ")), count) == (list("abcde"), "counts as 1")
        [approval] = result["approvals"]
        assert decide(path, approval)["answer"] == RIGHT
    assert any("False diversity: a, b, c, d, e" in warning for warning in loader.load(path).warnings)


def test_one_model_on_two_sources_counts_twice(shop):
    code = "def books(order: str) -> str:\n    'Read the books.'\n    return 'Total: 178'\n"
    workers = {
        "a": {"does": "Finds totals", "tools": [LOOKUP], "branches": {"workers": "b"}},
        "b": {"does": "Finds totals", "tools": [{"python": "shop:books", "effect": "read"}]},
    }
    with Script(a=[call("lookup", order="1042"), RIGHT], b=[call("books", order="1042"), RIGHT]) as script:
        path = shop.team(script.url, code, workers=workers)
        assert run(path)["answer"] == RIGHT
    assert not any("False diversity" in warning for warning in loader.load(path).warnings)


@pytest.mark.parametrize("late", [call("lookup", order="1042"), WRONG])
def test_a_stopped_branch_makes_no_further_call(shop, late):
    begun = threading.Event()
    slow = {"tools": [LOOKUP], "review": {"rubric": "Is right."}}
    with Script(
        a=lambda _: begun.wait(30) and RIGHT, b=lambda sent: begun.set() or once("dropped", late)(sent), reviewer=PASS
    ) as script:
        result = run(team(shop, script, b=slow, branches={"agree": 1}))
    assert (result["outcome"], result["answer"]) == ("done", RIGHT)
    assert sorted(request.agent for request in script.requests) == ["a", "b"]
    assert not [event for event in audit_trail(open_ledger(), result["run"]) if event.title.startswith("Called")]


def tied(shop, script, **sections):
    path = team(shop, script, branches={"workers": ["b"]}, **sections)
    result = run(path)
    assert result["outcome"] == "waiting" and "total" not in result["answer"] + result["reason"]
    return path, result, {approval["args"]["branch"]: approval for approval in result["approvals"]}


def test_a_person_chooses_in_a_tie(shop):
    with Script(a=WRONG, b=RIGHT) as script:
        path, result, approvals = tied(shop, script)
        shown = open_ledger().actions.get(approvals["b"]["id"])
        assert shown.kind == "answer" and RIGHT in shown.evidence and WRONG in shown.evidence
        result = decide(path, approvals["b"])
    assert (result["outcome"], result["answer"], result["approvals"]) == ("done", RIGHT, [])
    assert choices(result)[-1].details["why"] == "boss chose it"
    assert sorted(request.agent for request in script.requests) == ["a", "b", "reviewer"]


def test_a_person_can_refuse_every_answer(shop):
    with Script(a=WRONG, b=RIGHT) as script:
        path, _, approvals = tied(shop, script)
        assert decide(path, approvals["a"], False)["outcome"] == "waiting"
        result = decide(path, approvals["b"], False)
    assert result["outcome"] == "refused" and "total" not in result["answer"]


@pytest.mark.parametrize("end", ["expired", "terminated", "its worker terminated"])
def test_no_branch_is_shown_when_the_run_ends_before_a_choice(shop, end):
    with Script(a=WRONG, b=RIGHT) as script:
        path, result, approvals = tied(shop, script)
        if end == "expired":
            open_ledger().db.rows("UPDATE actions SET deadline = 1")
            result = decide(path, approvals["b"])
        else:
            result = api.Runner(Services.open(path)).stop(result["run"], Caller(name="boss"), "a" * ("its" in end))
    assert result["outcome"] == ("refused" if end == "expired" else "stopped") and "total" not in result["answer"]


def test_when_every_branch_fails_the_step_does(shop):
    with Script(a=DOWN, b=DOWN, c=DOWN) as script:
        result = run(team(shop, script))
    assert result["outcome"] == "failed" and "No branch of a" in result["reason"]


@pytest.mark.parametrize("way", ["both", None])
def test_later_steps_of_a_flow_or_a_plan_get_only_the_chosen_answer(shop, way):
    flows = {"both": {"steps": [{"worker": "a"}, {"worker": "next"}]}}
    steps = plan(("a", "Find the total"), ("next", "Write it up", [1]))
    with Script(router=steps, a=WRONG, b=RIGHT, c=RIGHT, next="Noted: 178.", synthesis=DOWN) as script:
        result = run(team(shop, script, flows=flows, without="classifier"), way)
    assert result["outcome"] == "done" and "Noted: 178." in result["answer"] and "999" not in result["answer"]
    [later] = asked(script, "next")
    assert later.text.count(RIGHT) == 1 and "999" not in later.text


@pytest.mark.parametrize(("synthesis", "passed"), [("Both say 178.", "Both say 178."), (DOWN, RIGHT)])
def test_consequential_work_is_investigated_joined_and_then_gated(shop, synthesis, passed):
    tools = {"tools": [LOOKUP, {"python": "shop:refund"}]}
    refund, look = call("refund", order="1042", amount=178), call("lookup", order="1042")
    with Script(
        a=[refund, "Refunded."], b=[refund, look, RIGHT], c=RIGHT, synthesis=synthesis, reviewer=PASS
    ) as script:
        path = team(shop, script, a=tools, b=tools)
        result = run(path, request="Refund order 1042")
        [approval] = result["approvals"]
        assert (approval["worker"], approval["tool"], shop.effects) == ("a", "refund", [])
        result = decide(path, approval)
    assert (result["outcome"], result["answer"], len(shop.effects)) == ("done", "Refunded.", 1)
    assert len(asked(script, "synthesis")) == 1 and passed in asked(script, "a")[0].text
    assert "refund" not in [tool["function"]["name"] for tool in asked(script, "b")[0].body["tools"]]


@pytest.mark.parametrize(
    "guard",
    [
        {"a": {"checks": [{"cel": "!answer.contains('999')"}]}},
        {"b": {"review": {"mode": "shadow"}, "checks": [{"cel": "!answer.contains('999')"}]}},
        {"rules": [{"name": "no", "at": "answer", "when": "worker == 'a' && answer.contains('999')", "then": "deny"}]},
    ],
)
def test_a_branch_is_reviewed_first_and_by_the_standards_of_the_step_too(shop, guard):
    with Script(a=DOWN, b=WRONG, c=RIGHT) as script:
        result = run(team(shop, script, branches={"agree": 1}, limits={"tries": 1}, **guard))
    assert result["answer"] == RIGHT


def test_branches_go_on_after_a_pause(shop):
    def pause(_):
        [(running,)] = open_ledger().db.rows("SELECT id FROM runs")
        interventions.hold(open_ledger(), running, "boss")
        return WRONG

    with Script(a=pause, b=RIGHT, c=RIGHT) as script:
        path = team(shop, script)
        [hold] = run(path)["approvals"]
        assert not asked(script, "c")
        assert decide(path, hold)["answer"] == RIGHT


def test_a_branchs_question_reaches_the_user_and_the_reply_is_branched_again(shop):
    question = call("report", status="needs_input", answer="Which order?")
    with Script(a=[question, RIGHT], b=[question, RIGHT], c=question) as script:
        path = team(shop, script)
        assert run(path, request="What is the total?", thread="t")["answer"] == "Which order?"
        assert run(path, None, "Order 1042", "t")["answer"] == RIGHT
    assert len(asked(script, "b")) == 2


def test_branches_count_against_the_hops(shop):
    with Script(a=RIGHT, b=RIGHT) as script:
        assert "limits.hops" in run(team(shop, script, limits={"hops": 2}))["reason"] and not script.requests
        assert run(team(shop, script, limits={"hops": 3}))["outcome"] == "done"


@pytest.mark.parametrize("off", [{"without": "branches"}, {"branches": {"when": "uncertain"}}])
def test_otherwise_the_worker_works_alone(shop, off):
    with Script(a=WRONG) as script:
        assert run(team(shop, script, **off))["answer"] == WRONG
    assert len(script.requests) == 1


def test_an_unsure_router_makes_the_terrain_uncertain(shop):
    with Script(router=plan(("a", "")) | {"sure": False}, a=WRONG, b=RIGHT, c=RIGHT) as script:
        assert run(team(shop, script, branches={"when": "uncertain"}, without="classifier"), None)["answer"] == RIGHT


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"branches": {"workers": ["nxt"]}}, "Did you mean `next`"),
        ({"branches": {"workers": ["b", "b"]}}, "only repeat itself"),
        ({"branches": {"agree": 4}}, "Lower it"),
        ({"a": {"output": {"type": "object"}}}, "the same `output`"),
    ],
)
def test_check_names_branches_that_cannot_work(shop, fault, message):
    with pytest.raises(TeamError, match=message):
        loader.load(team(shop, None, **fault))


def test_the_reviewer_model_reads_answers_that_differ_and_is_paid_under_its_name(shop):
    yes, no = "Approve the $500 refund.", "Reject the $500 refund."
    with Script(a=yes, b=no, reviewer=[DIFFERENT]) as script:
        result = run(team(shop, script, branches={"workers": ["b"]}), request="Should we refund $500?")
    assert (result["outcome"], len(result["approvals"])) == ("waiting", 2)
    [request] = asked(script, "reviewer")
    assert sorted(json.loads(request.body["messages"][1]["content"])["answers"]) == [yes, no]
    assert "response_format" in request.body and "tools" not in request.body
    assert [(row["model"], row["calls"]) for row in result["costs"] if row["agent"] == "reviewer"] == [
        ("model-cheap", 1)
    ]


@pytest.mark.parametrize(
    "reply",
    [DOWN, PASS, "The same.", SAME | {"verdict": "unsure"}, SAME | {"confidence": 0.3}, json.dumps(SAME) * 2],
)
def test_without_a_sure_ruling_a_person_chooses_and_is_told_why(shop, reply):
    with Script(a=RIGHT, b=AGAIN, reviewer=reply) as script:
        _, result, approvals = tied(shop, script)
    assert set(approvals) == {"a", "b"} and len(asked(script, "reviewer")) == 1
    assert "no reviewer model could say" in choices(result)[0].details["why"]


@pytest.mark.parametrize(
    ("answers", "how", "outcome"),
    [
        ((RIGHT, "the TOTAL\n is 178."), {}, "done"),
        ((RIGHT, AGAIN), {"branches": {"workers": ["b"], "agree": 1}}, "done"),
        ((RIGHT, AGAIN), {"without": "reviewer"}, "waiting"),
        ((RIGHT, AGAIN + " Thanks." * 1200), {}, "waiting"),
        (({"n": 1, "m": 2}, {"m": 2, "n": 1}), {name: {"output": {"type": "object"}} for name in "ab"}, "done"),
        (({"n": 1}, {"n": 2}), {name: {"output": {"type": "object"}} for name in "ab"}, "waiting"),
    ],
)
def test_no_model_is_asked_where_code_can_tell_or_a_ruling_could_not_count(shop, answers, how, outcome):
    with Script(a=[answers[0]], b=[answers[1]], reviewer=SAME) as script:
        assert run(team(shop, script, **{"branches": {"workers": ["b"]}} | how))["outcome"] == outcome
    assert not asked(script, "reviewer")


@pytest.mark.parametrize("other", ["cheap", "strong"])
def test_branches_that_are_not_independent_are_not_compared_and_two_models_need_no_third(shop, other):
    workers = {"a": {"does": "Finds totals", "branches": {"workers": "b"}}, "b": {"does": "Too", "model": other}}
    with Script(a=RIGHT, b=AGAIN, reviewer=SAME) as script:
        result = run(shop.team(script.url, workers=workers))
    assert (result["outcome"], len(asked(script, "reviewer"))) == (("done", 1) if other == "strong" else ("waiting", 0))


def test_a_ruling_is_asked_for_once_and_still_holds_when_a_person_chooses(shop):
    def reviewer(request):
        return DIFFERENT if WRONG in request.text else SAME

    with Script(a=RIGHT, b=AGAIN, c=WRONG, reviewer=reviewer) as script:
        path = team(shop, script, branches={"agree": 3})
        both, _ = run(path)["approvals"]
        result = decide(path, both)
    assert result["answer"] in (RIGHT, AGAIN) and "counts as 2" in choices(result)[-1].details["answers"]
    assert len({request.text for request in asked(script, "reviewer")}) == len(asked(script, "reviewer")) == 3


def test_passages_of_one_file_are_one_source_and_a_primary_source_leads():
    def found(name, answer, ref, rank):
        source = Source(ref=ref, text=answer, rank=rank)
        told = Message(role="tool", answers=ToolCall(tool="search", args={}), ran=True, sources=(source,))
        report = Report(status="done", answer=answer, model="m", claims=[{"text": answer, "sources": [ref]}])
        return agreement.candidate(name, name, report, [told])

    rumours = [found("a", WRONG, "blog.md, One", "secondary"), found("b", WRONG, "blog.md, page 2", "secondary")]
    positions = agreement.positions([*rumours, found("c", RIGHT, "books.md, One", "primary")], {})
    assert [str(position) for position in positions] == ["c: counts as 1", "a, b: counts as 1"]
    assert agreement.independent(rumours[0], positions[0].lead)
