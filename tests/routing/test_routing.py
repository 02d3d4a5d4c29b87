"""Who gets a request, and what that costs. The models are scripted."""

import itertools
import threading

import pytest

from signoff.domain.errors import TeamError
from signoff.policies.routing.terrain import overlap
from signoff.testing import Script, call, plan

TABLE = "| order | total |\n| --- | --- |\n" + "\n".join(f"| {1000 + row} | {row * 7} |" for row in range(40))
PLAIN = {"sales": {"does": "Sales figures"}, "policy": {"does": "Company policy"}, "billing": {"does": "Refunds"}}


def called(script):
    return [(request.agent, request.body["model"]) for request in script.requests]


def test_a_router_that_picks_the_same_worker_again_and_again_is_stopped_early(shop):
    goals, wordings = (
        itertools.count(),
        itertools.cycle(["Sales were 40.", "We had sales of 40.", "In all, 40 were sold."]),
    )
    with Script(
        router=lambda _: plan(("sales", f"Find the sales, attempt {next(goals)}"), more=True),
        sales=lambda _: next(wordings),
        synthesis=["Sales were 40."],
    ) as script:
        result = script.run("What were sales?", shop.team(workers=PLAIN))
    assert result["outcome"] == "done"
    assert result["answer"].count("40") == 1
    assert sum(request.agent == "sales" for request in script.requests) <= 3


def test_a_table_arrives_verbatim_and_once(shop):
    with Script(router=[plan(("sales", "List"))], sales=[TABLE]) as script:
        assert script.run("List the orders", shop.team(workers=PLAIN))["answer"] == TABLE


def test_a_route_does_not_swallow_half_of_a_two_part_request(shop):
    both = threading.Barrier(2, timeout=30)  # passed only if the two run at the same time
    with Script(
        router=[plan(("sales", "Check order 1042"), ("policy", "The leave policy"))],
        sales=lambda _: (both.wait(), "Order 1042 has shipped.")[1],
        policy=lambda _: (both.wait(), "Leave is 25 days.")[1],
        synthesis=["Order 1042 has shipped, and leave is 25 days."],
    ) as script:
        team = shop.team(workers=PLAIN, routes=[{"match": "(?i)order", "to": "sales"}])
        result = script.run("Check order 1042 and tell me the leave policy", team)
    assert result["answer"] == "Order 1042 has shipped, and leave is 25 days."


def test_a_route_costs_only_the_workers_call(shop):
    with Script(billing=["Noted."]) as script:
        team = shop.team(workers=PLAIN, routes=[{"match": "(?i)refund", "to": "billing"}])
        script.run("My kettle is broken. Please refund it. Never email me.", team)
    assert called(script) == [("billing", "gpt-5-mini")]


def test_a_workers_name_is_normalised(shop):
    with Script(router=[plan(("Billing Agent", "x"))], billing=["Noted."]) as script:
        assert script.run("Money back", shop.team(workers=PLAIN))["answer"] == "Noted."


def test_an_invalid_plan_gets_one_retry_and_then_the_strong_model(shop):
    with Script(router=[plan(("legal", "x")), "no JSON", plan(("policy", "x"))], policy=["Noted."]) as script:
        script.run("Is this allowed?", shop.team(workers=PLAIN))
    assert called(script)[:3] == [("router", "gpt-5-mini"), ("router", "gpt-5-mini"), ("router", "gpt-5")]
    assert "legal" in script.requests[1].text


def test_a_follow_up_is_routed_and_answered_with_the_earlier_turn(shop):
    lines = [call("lookup", order="1042"), "The total is 178.", "It is delivered."]
    with Script(router=plan(("orders", "x")), orders=lines) as script:
        script.run("Total of order 1042?", shop.team(), thread="t")
        result = script.run("and its status?", shop.team(), thread="t")
    router, worker = script.requests[-2:]
    assert "what orders last answered" in router.text
    assert '"delivered"' in worker.text
    assert result["answer"] == "It is delivered."


@pytest.mark.parametrize("question", [call("report", status="needs_input", answer="Order 7?"), "Do you mean order 7?"])
def test_the_worker_that_asked_gets_the_reply_ahead_of_any_route(shop, question):
    team = shop.team(workers=PLAIN, routes=[{"match": "refund", "to": "billing"}])
    with Script(sales=[question, "It has shipped."]) as script:
        script.run("Where is my order?", team, thread="t", worker="sales")
        assert script.run("yes, thanks, and will I get a refund?", team, thread="t")["answer"] == "It has shipped."


def test_the_worker_that_asked_may_hand_the_reply_back(shop):
    team = shop.team(workers=PLAIN, routes=[{"match": "refund", "to": "billing"}])
    with Script(sales=["Which order?", call("report", status="not_mine", answer="")], billing=["Noted."]) as script:
        script.run("Where is my order?", team, thread="t", worker="sales")
        assert script.run("Forget it, I want a refund", team, thread="t")["answer"] == "Noted."


@pytest.mark.parametrize(("request_", "calls"), [("hello", 0), ("Thanks a lot!", 0), ("Write me a sonnet", 1)])
def test_what_no_worker_covers_gets_a_short_direct_reply(shop, request_, calls):
    with Script(router=plan()) as script:
        result = script.run(request_, shop.team(workers=PLAIN))
    assert (result["outcome"], len(script.requests)) == ("done", calls)
    assert "Company policy" in result["answer"]


def test_a_missing_intent_goes_to_the_user_and_not_to_a_bigger_model(shop):
    unclear = {"steps": [], "question": "Sales or refunds?", "sure": False}
    with Script(router=[unclear, plan(("sales", "x"))], sales=["40."]) as script:
        asked = script.run("The March numbers", shop.team(workers=PLAIN), thread="t")
        script.run("The first", shop.team(workers=PLAIN), thread="t")
    assert (asked["outcome"], asked["answer"]) == ("waiting", "Sales or refunds?")
    assert {model for _, model in called(script)} == {"gpt-5-mini"}
    assert "The March numbers" in script.requests[-1].body["messages"][-1]["content"]


@pytest.mark.parametrize(("worker", "model"), [("billing", "gpt-5"), ("writer", "gpt-5-mini")])
def test_only_work_that_is_both_unclear_and_consequential_starts_on_the_strong_model(shop, worker, model):
    with Script(router=[plan((worker, "x")) | {"sure": False}, plan((worker, "x"))], **{worker: "Noted."}) as script:
        script.run("Sort it out", shop.team())
    assert called(script) == [("router", "gpt-5-mini"), ("router", "gpt-5"), (worker, model)]


def test_a_plan_is_made_once_and_passes_results_on(shop):
    steps = plan(("sales", "Find sales"), ("policy", "Find the bonus", [1]), ("billing", "Price it", [2]))
    with Script(router=[steps], sales=["Sales 40."], policy=["Bonus 4."], billing=["Cost 9."]) as script:
        script.run("What does the bonus cost?", shop.team(workers=PLAIN))
    assert [agent for agent, _ in called(script)] == ["router", "sales", "policy", "billing", "synthesis"]
    assert ["Sales 40." in request.text for request in script.requests[2:4]] == [True, False]


@pytest.mark.parametrize(
    "trouble",
    [call("report", status="failed", answer="no data"), call("report", status="done", answer="40", left_open="May")],
)
def test_a_failure_or_a_flag_has_the_strong_model_remake_the_plan(shop, trouble):
    plans = [plan(("sales", "Find sales"), ("billing", "Price it", [1])), plan(("policy", "Use the fallback"))]
    with Script(router=plans, sales=[trouble], policy=["The fallback is 7."]) as script:
        result = script.run("Price it", shop.team(workers=PLAIN))
    assert called(script)[2:4] == [("router", "gpt-5"), ("policy", "gpt-5-mini")]
    assert result["outcome"] == "done"
    assert "The fallback is 7." in result["answer"]


def test_without_the_planner_a_model_decides_every_hop(shop):
    plans = [plan(("sales", "a"), ("policy", "b")), plan(("policy", "b"))]
    with Script(router=plans, sales=["40."], policy=["25."]) as script:
        script.run("Both", shop.team(workers=PLAIN, without=["planner"]))
    assert [agent for agent, _ in called(script)][:4] == ["router", "sales", "router", "policy"]


FLOW = {
    "steps": [
        {"worker": "sales", "goal": "List products for: {request}"},
        {"worker": "policy", "for_each": "sales", "goal": "Warranty of {item}"},
        {"worker": "billing", "goal": "Write it up"},
    ]
}


def test_a_flow_needs_no_model_and_releases_only_its_last_step(shop):
    team = shop.team(workers=PLAIN, flows={"report": FLOW}, routes=[{"match": "report", "to": "report"}])
    with Script(
        sales=["Here:\n- kettle\n- lamp"],
        policy=lambda request: f"{request.text.split()[-1]}: covered",
        billing=["All covered."],
    ) as script:
        result = script.run("The weekly report", team)
    assert [agent for agent, _ in called(script)] == ["sales", "policy", "policy", "billing"]
    assert all(text in script.requests[-1].text for text in ("kettle: covered", "lamp: covered"))
    assert result["answer"] == "All covered."


def test_a_flow_goes_on_after_a_step_has_asked_the_user(shop):
    team = shop.team(workers=PLAIN, flows={"report": FLOW})
    lines = [call("report", status="needs_input", answer="Which week?"), '["kettle"]']
    with Script(sales=lines, policy=["Covered."], billing=["All covered."]) as script:
        assert script.run("The weekly report", team, worker="report", thread="t")["answer"] == "Which week?"
        assert script.run("Week 3", team, thread="t")["answer"] == "All covered."


def test_a_flow_that_names_no_earlier_step_is_refused_with_its_line(shop):
    flow = {"steps": [{"worker": "sales"}, {"worker": "policy", "after": "sale"}]}
    with Script() as script, pytest.raises(TeamError, match=r"team.yaml:\d+: No earlier step .* `sales`"):
        script.run("x", shop.team(workers=PLAIN, flows={"f": flow}))


def test_steps_whose_write_scopes_overlap_take_turns(shop):
    steps = [{"worker": "billing", "goal": goal, "after": [], "writes": "stock/**"} for goal in ("first", "second")]
    team = shop.team(flows={"both": {"steps": steps}})
    with Script(billing=[call("hold", order="1"), "Held 1.", call("hold", order="2"), "Held 2."]) as script:
        script.run("Hold 1 and 2", team, worker="both")
    assert ["second" in request.text for request in script.requests] == [False, False, True, True]


@pytest.mark.parametrize(
    ("one", "other", "meets"),
    [("src/**", "src/a.py", True), ("src", "src/a.py", True), ("*.md", "docs/a", True), ("src", "src2", False)],
)
def test_write_scopes_overlap_by_prefix(one, other, meets):
    assert overlap([one], [other]) is overlap([other], [one]) is meets


def test_an_alert_names_who_passed_their_share_of_the_cost(shop):
    team = shop.team(workers=PLAIN, alerts={"supervision_share": 0.2, "agent_share": 0.99, "from_usd": 0})
    with Script(router=[plan(("sales", "x"))], sales=["40."]) as script:
        [notice] = script.run("Sales?", team)["notices"]
    assert notice.startswith("Supervision took")
