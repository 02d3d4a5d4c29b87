"""A request through the whole graph, on scripted models."""

import asyncio

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

import signoff
from signoff.testing import Script, call, plan

REFUND = call("refund", order="1042", amount=25)
THREE = {
    "router": [plan(("writer", "Write a thank-you"), ("orders", "Total of order 1042"), ("billing", "Refund 25"))],
    "writer": ["Thank you for shopping with us."],
    "orders": [call("lookup", order="1042"), "The total is 999.", "The total is 178."],
    "billing": [REFUND, "I have refunded 25."],
    "synthesis": ["Thank you for shopping with us. The total is 178. I have refunded 25."],
}


def test_one_workers_answer_is_released_verbatim_with_its_source_and_cost(shop):
    lines = [call("lookup", order="1042"), "The total is 178."]
    with Script(router=[plan(("orders", "reworded"))], orders=lines) as script:
        result = script.run("What is the total of order 1042?", shop.team())
    assert (result["outcome"], result["answer"], result["sources"]) == ("done", "The total is 178.", ["lookup"])
    assert [(row["agent"], row["calls"]) for row in result["costs"]] == [("router", 1), ("orders", 2)]
    row = result["costs"][1]
    assert row["usd"] == pytest.approx((row["input_tokens"] * 0.25 + row["output_tokens"] * 2) / 1e6)
    assert script.requests[1].body["messages"][-1]["content"] == "What is the total of order 1042?"


def test_a_retry_carries_the_draft_and_the_findings_to_the_strong_model(shop):
    with Script(orders=THREE["orders"]) as script:
        result = script.run("Total of order 1042?", shop.team(), worker="orders")
    assert result["answer"] == "The total is 178."
    assert [request.body["model"] for request in script.requests] == ["gpt-5-mini", "gpt-5-mini", "gpt-5"]
    draft, findings = script.requests[-1].body["messages"][-2:]
    assert draft["content"] == "The total is 999."
    assert "999" in findings["content"]


def test_an_answer_that_never_passes_is_held_back_and_shown_nowhere(shop):
    with Script(orders="The total is 98765.") as script:
        result = script.run("Total of order 1042?", shop.team(), worker="orders")
    assert result["outcome"] == "refused"
    assert len(script.requests) == 3
    assert "98765" not in str(result)


def test_independent_work_finishes_before_the_pause_and_the_resume_gives_one_reply(shop):
    with Script(**THREE) as script:
        graph = signoff.build_graph(shop.team(script.url), checkpointer=InMemorySaver())
        config = {"configurable": {"thread_id": "t"}}
        paused = graph.invoke({"messages": [("user", "Thank them, look up order 1042, refund 25")]}, config)
        agents = [request.agent for request in script.requests]
        assert (agents.count("writer"), agents.count("orders"), agents.count("billing")) == (1, 3, 1)
        [card] = paused["__interrupt__"][0].value["action_requests"]
        assert (card["name"], card["args"], shop.effects) == ("refund", {"order": "1042", "amount": 25}, [])

        state = graph.invoke(Command(resume={"decisions": [{"type": "approve"}]}), config)
    assert [message.text for message in state["messages"][2:]] == THREE["synthesis"]
    assert len(shop.effects) == 1


def test_a_synthesis_that_drops_a_result_gives_way_to_the_answers_themselves(shop):
    with Script(**THREE | {"synthesis": ["Thank you for shopping with us."]}) as script:
        waiting = script.run("Thank them, look up order 1042, refund 25", shop.team())
        result = script.approve(waiting["approvals"][0]["id"])
    assert result["answer"] == "Thank you for shopping with us.\n\nThe total is 178.\n\nI have refunded 25."


def test_approving_twice_runs_the_action_once(shop):
    with Script(billing=[REFUND, "Refunded."]) as script:
        waiting = script.run("Refund 25 on order 1042", shop.team(), worker="billing")
        assert (waiting["outcome"], shop.effects) == ("waiting", [])
        first, second = (script.approve(waiting["approvals"][0]["id"]) for _ in range(2))
    assert first["outcome"] == second["outcome"] == "done"
    assert "settled before" in second["notices"][-1]
    assert shop.effects == [{"tool": "refund", "order": "1042", "amount": 25}]


def test_a_denied_action_is_not_run_and_the_worker_is_told(shop):
    with Script(billing=[REFUND, "I could not refund that."]) as script:
        result = script.deny(script.run("Refund 25 on order 1042", shop.team(), worker="billing")["approvals"][0]["id"])
    assert (result["outcome"], result["answer"], shop.effects) == ("refused", "I could not refund that.", [])
    assert "refused it" in script.requests[-1].text


@pytest.mark.parametrize(("reply", "runs"), [("Yes, please", 1), ("no", 0), ("yes, but make it 30", 0), ("ok?", 0)])
def test_only_a_plain_yes_confirms(shop, reply, runs):
    team = shop.team(rules=[{"name": "small", "tool": "refund", "when": "args.amount <= 50", "then": "confirm"}])
    with Script(billing=[REFUND, "Understood.", "Understood."]) as script:
        asked = script.run("Refund 25 on order 1042", team, thread="t", worker="billing")
        assert "Refund with order 1042, amount 25" in asked["answer"]
        script.run(reply, team, thread="t", worker="billing")
        script.run("yes", team, thread="t", worker="billing")
    assert len(shop.effects) == runs


def test_a_bound_argument_comes_from_the_context_and_is_hidden_from_the_model(shop):
    tools = [{"python": "shop:refund", "bind": {"order": "context.order"}}]
    worker = {"does": "Refunds", "tools": tools, "instructions": "You serve {context.user}. JSON: {a}"}
    team = shop.team(workers={"billing": worker}, rules=[{"name": "free", "then": "allow"}])
    with Script(billing=[call("refund", order="other", amount=5), "Done."]) as script:
        script.run("Refund 5", team, context={"user": "ann", "order": "77"})
    assert shop.effects == [{"tool": "refund", "order": "77", "amount": 5}]
    assert list(script.requests[0].body["tools"][0]["function"]["parameters"]["properties"]) == ["amount"]
    assert "You serve ann. JSON: {a}" in script.requests[0].text


def test_thoughts_whose_opening_tag_was_in_the_prompt_are_not_the_answer(shop):
    with Script(writer=["They want a greeting.\n</think>\n\nHello."]) as script:
        assert script.run("Greet me", shop.team(), worker="writer")["answer"] == "Hello."


def test_an_answer_may_be_reported_as_a_json_value(shop):
    workers = {
        "sums": {"does": "Adds", "output": {"type": "object"}, "tools": [{"python": "shop:lookup", "effect": "read"}]}
    }
    with Script(sums=[call("report", status="done", answer={"sum": 3})]) as script:
        assert script.run("1 + 2", shop.team(workers=workers))["data"] == {"sum": 3}


def test_output_is_checked_against_its_schema_and_returned_as_data(shop):
    schema = {"type": "object", "properties": {"total": {"type": "number"}}, "required": ["total"]}
    with Script(sums=['{"sum": 3}', '```json\n{"total": 3}\n```']) as script:
        result = script.run("1 + 2", shop.team(workers={"sums": {"does": "Adds", "output": schema}}))
    assert (result["outcome"], result["data"]) == ("done", {"total": 3})


def test_a_thread_is_remembered_for_its_own_user_only(shop):
    team = shop.team(workers={"writer": {"does": "Writes"}})
    with Script(writer="Noted.") as script:
        for user, request in [("ann", "My code word is heron."), ("ann", "What is it?"), ("bob", "What is it?")]:
            script.run(request, team, thread="t", context={"user": user})
    assert ["heron" in request.text for request in script.requests] == [True, True, False]


def test_rollback_stops_the_worker_and_undoes_its_actions_newest_first(shop):
    team = shop.team(rules=[{"name": "never", "tool": "refund", "then": "rollback"}])
    with Script(billing=[call("hold", order="1") + call("hold", order="2"), REFUND]) as script:
        result = script.run("Hold orders 1 and 2, then refund", team, worker="billing")
    assert result["outcome"] == "stopped"
    assert [f"{done['tool']} {done['order']}" for done in shop.effects] == ["hold 1", "hold 2", "unhold 2", "unhold 1"]


def test_arun_returns_what_run_does(shop):
    with Script(writer="Hello.") as script:
        team = shop.team(script.url)
        results = [signoff.run("Hi", team, worker="writer"), asyncio.run(signoff.arun("Hi", team, worker="writer"))]
    assert [(result["outcome"], result["answer"]) for result in results] == [("done", "Hello.")] * 2
