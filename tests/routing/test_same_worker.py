"""The tier that keeps a conversation with its worker. The models are scripted."""

import pytest

import signoff
from signoff.testing import Script, call, plan

ROUTER = {"tiers": ["routes", "follow_up", "classifier", "same_worker", "model"]}
WORKERS = {"sales": {"does": "Sales figures"}, "policy": {"does": "Company policy"}, "billing": {"does": "Refunds"}}
FIRST, VAGUE = "What were sales in March?", "Das kann nicht stimmen, schau bitte noch einmal."


def second_turn(script, team, text, **first):
    """Who was called in the second turn, and its answer."""
    script.run(FIRST, team, thread="t", **first)
    before = len(script.requests)
    answer = script.run(text, team, thread="t")["answer"]
    return [one.agent for one in script.requests[before:]], answer


@pytest.mark.parametrize(("router", "called"), [(ROUTER, ["sales"]), ({}, ["router", "sales"])])
def test_a_later_turn_costs_no_routing_call_where_the_team_lists_the_tier(shop, router, called):
    with Script(router={"steps": [{"worker": "sales"}]}, sales=["Forty.", "Still forty."]) as script:
        assert second_turn(script, shop.team(workers=WORKERS, router=router), VAGUE) == (called, "Still forty.")
    assert script.requests[-1].body["messages"][-1]["content"] == VAGUE


def test_a_request_that_is_handed_back_is_routed_and_the_conversation_stays_with_its_new_worker(shop):
    team, sales = shop.team(workers=WORKERS, router=ROUTER), ["Forty.", call("report", status="not_mine", answer="")]
    with Script(router=[plan(("billing", "x"))], sales=sales, billing=["Noted.", "Soon."]) as script:
        assert second_turn(script, team, VAGUE, worker="sales") == (["sales", "router", "billing"], "Noted.")
        assert script.run("Wann denn", team, thread="t")["answer"] == "Soon."


@pytest.mark.parametrize(
    ("text", "sections"),
    [
        ("I want refunds", {}),
        ("Give me the sales figures and tell me the company policy", {}),
        ("Look at the sales figures again and check ticket 7", {"routes": [{"match": "ticket", "to": "policy"}]}),
    ],
)
def test_what_seems_to_be_for_another_worker_goes_to_the_router(shop, text, sections):
    workers = WORKERS | {"billing": {"does": "Refunds", "examples": ["Refund my order"]}}
    team = shop.team(workers=workers, router=ROUTER, **sections)
    with Script(router=plan(("billing", "x")), sales=["Forty."], billing=["Noted."]) as script:
        assert second_turn(script, team, text, worker="sales") == (["router", "billing"], "Noted.")


def test_a_worker_that_only_writes_data_cannot_hand_back_and_so_does_not_keep_the_conversation(shop):
    team = shop.team(workers=WORKERS | {"sales": {"does": "Sales", "output": {"type": "object"}}}, router=ROUTER)
    with Script(router=plan(("billing", "x")), sales=[{"sales": 40}], billing=["Noted."]) as script:
        assert second_turn(script, team, VAGUE, worker="sales") == (["router", "billing"], "Noted.")


def test_nor_does_a_worker_on_a_small_model(shop):
    with Script(router=plan(("billing", "x")), sales=["Forty."], billing=["Noted."]) as script:
        model = {"model": "gpt-5-mini", "base_url": script.url}
        workers = WORKERS | {"sales": {"does": "Sales", "model": "tiny"}}
        team = shop.team(workers=workers, router=ROUTER, models={"cheap": model, "tiny": model | {"small": True}})
        signoff.run(FIRST, team, thread="t", worker="sales")
        assert signoff.run(VAGUE, team, thread="t")["answer"] == "Noted."


def test_the_last_worker_of_a_flow_does_not_keep_the_conversation(shop):
    flows = {"weekly": {"steps": [{"worker": "sales", "goal": "Count"}, {"worker": "policy", "goal": "Write"}]}}
    team = shop.team(workers=WORKERS, router=ROUTER, flows=flows)
    with Script(router=plan(("billing", "x")), sales=["Forty."], policy=["Forty."], billing=["Noted."]) as script:
        assert second_turn(script, team, VAGUE, worker="weekly") == (["router", "billing"], "Noted.")
