"""Real `create_agent` agents and LangGraph graphs as workers, on a scripted model."""

import pytest

import signoff
from signoff.domain.errors import TeamError
from signoff.graphs import api
from signoff.ledger import open_ledger
from signoff.runs import interventions
from signoff.runs.services import Services
from signoff.team.loader import load
from signoff.testing import Response, Script, call, plan

AGENTS = """
from langchain.agents import create_agent
from langchain.agents.middleware import ModelRetryMiddleware, SummarizationMiddleware, wrap_tool_call
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

model = ChatOpenAI(
    model="gpt-5-nano", base_url="URL", api_key="x", use_responses_api=False,
    default_headers={"X-Signoff-Agent": "mine"},
)
plain = create_agent(model, [lookup, refund], system_prompt="You are our own agent.")
wrapped = create_agent(model, [refund], middleware=[wrap_tool_call(lambda request, run: run(request), name="w")])
summaries = SummarizationMiddleware(model, trigger=("messages", 3), keep=("messages", 2))
forgetful = create_agent(model, [lookup], middleware=[summaries])
patient = create_agent(model, [lookup], middleware=[ModelRetryMiddleware(max_retries=0, retry_on=(Exception,))])
TOTAL = {"title": "Total", "type": "object", "properties": {"total": {"type": "number"}}}
by_tool = create_agent(model, [lookup], response_format=ToolStrategy(TOTAL))
by_provider = create_agent(model, [lookup], response_format=ProviderStrategy(TOTAL))
responding = create_agent(model.model_copy(update={"use_responses_api": True}), [lookup])


async def think(state):
    return {"messages": [await model.bind_tools([lookup, refund]).ainvoke(state["messages"])]}


def by_itself(state):
    return {"messages": [("ai", tool(refund).invoke({"order": "1042", "amount": 25}))]}


def graph(node, *tools):
    builder = StateGraph(MessagesState).add_node("think", node).add_edge(START, "think")
    if tools:
        builder.add_node("tools", ToolNode(tools)).add_conditional_edges("think", tools_condition)
        builder.add_edge("tools", "think")
    return builder.compile()


own, opaque, sly = graph(think, lookup, refund), graph(by_itself), graph(by_itself, lookup)
"""
REFUND = call("refund", order="1042", amount=25)


def team(shop, url, agent, limits=None, **worker):
    workers = {"mine": {"does": "Helps", "agent": agent, "checks": ["grounded"], **worker}}
    return shop.team(code=AGENTS.replace("URL", url), workers=workers, limits=limits)


@pytest.mark.parametrize("name", ["plain", "own"])
def test_an_agent_reads_by_itself_and_its_effect_waits_for_a_permit(shop, name):
    lines = [call("lookup", order="1042"), REFUND, "The total was 999.", "I have refunded 25 of 178."]
    with Script(mine=lines) as script:
        path = team(shop, script.url, {"python": f"shop:{name}", "reads": "lookup"})
        waiting = script.run("Refund 25 on order 1042", path)
        assert (waiting["outcome"], shop.effects) == ("waiting", [])
        result = script.approve(waiting["approvals"][0]["id"])
    assert result["answer"] == "I have refunded 25 of 178."
    assert shop.effects == [{"tool": "refund", "order": "1042", "amount": 25}]
    [cost] = result["costs"]
    assert (cost["agent"], cost["model"], cost["calls"], cost["estimated"]) == ("mine", "gpt-5-nano", 4, False)
    assert cost["usd"] > 0
    assert all(request.body["max_completion_tokens"] == 4096 for request in script.requests)
    assert ("You are our own agent." in script.requests[-1].text) == (name == "plain")


def test_an_agent_that_summarizes_its_messages_still_answers_and_pays_for_the_summary(shop):
    with Script(mine=[call("lookup", order="1042"), "They ask about 1042.", "The total is 178."]) as script:
        result = script.run("Order 1042?", team(shop, script.url, {"python": "shop:forgetful", "reads": "lookup"}))
    assert (result["answer"], result["costs"][0]["calls"]) == ("The total is 178.", 3)


@pytest.mark.parametrize(("status", "outcome"), [("completed", "done"), ("incomplete", "failed")])
def test_an_agent_on_the_responses_api_is_priced_and_its_cut_reply_is_no_answer(shop, status, outcome):
    text = {"type": "output_text", "text": "It was", "annotations": []}
    message = {"type": "message", "id": "m", "role": "assistant", "status": status, "content": [text]}
    usage = {"input_tokens": 50, "output_tokens": 10, "total_tokens": 60}
    body = {"id": "r", "object": "response", "model": "m", "status": status, "output": [message], "usage": usage}
    with Script(mine=Response(body=body)) as script:
        result = script.run("Order 1042?", team(shop, script.url, "shop:responding"))
    assert (result["outcome"], result["costs"][0]["estimated"]) == (outcome, False)
    assert script.requests[0].body["max_output_tokens"] == 4096


@pytest.mark.parametrize(("name", "last"), [("by_tool", call("Total", total=178)), ("by_provider", {"total": 178})])
def test_an_agents_structured_response_is_its_answer(shop, name, last):
    with Script(mine=[call("lookup", order="1042"), last]) as script:
        agent = {"python": f"shop:{name}", "reads": "lookup"}
        result = script.run("Order 1042?", team(shop, script.url, agent, output={"type": "object"}))
    assert result["data"] == {"total": 178}


def test_an_error_that_middleware_turns_into_text_is_no_answer(shop):
    with Script(mine=Response(401, {"error": {"message": "Wrong key"}})) as script:
        result = script.run("Help me", team(shop, script.url, "shop:patient"))
    assert result["outcome"] == "failed"
    assert "gpt-5-nano failed" in result["reason"]


@pytest.mark.parametrize("name", ["plain", "patient"])
def test_a_call_that_the_budget_cannot_hold_is_not_sent(shop, name):
    with Script(mine="Hello.") as script:
        result = script.run("Help me", team(shop, script.url, f"shop:{name}", {"tokens": 3000}))
    assert (result["outcome"], script.requests) == ("stopped", [])


@pytest.mark.parametrize(("name", "why"), [("opaque", "no `ToolNode`"), ("wrapped", "middleware"), ("refund", "graph")])
def test_an_agent_whose_tools_are_out_of_reach_is_refused(shop, name, why):
    with pytest.raises(TeamError, match=why):
        load(team(shop, "http://127.0.0.1:1/v1", f"shop:{name}"))


def test_a_node_that_runs_a_tool_by_itself_is_stopped(shop):
    with Script() as script:
        result = script.run("Refund order 1042", team(shop, script.url, "shop:sly"))
    assert (result["outcome"], shop.effects) == ("failed", [])
    assert "unsupervised_effects" in result["reason"]


@pytest.mark.parametrize(("answer", "outcome"), [("I have refunded 25.", "done"), ("The total is 999.", "refused")])
def test_an_unsupervised_agent_acts_once_and_is_still_reviewed(shop, answer, outcome):
    with Script(mine=[REFUND, answer, REFUND]) as script:
        result = script.run("Refund order 1042", team(shop, script.url, "shop:wrapped", unsupervised_effects=True))
    assert (result["outcome"], len(shop.effects)) == (outcome, 1)


def test_an_unsupervised_agent_that_was_paused_does_not_start_again(shop):
    def paused_meanwhile(_):
        interventions.hold(open_ledger(), open_ledger().db.row("SELECT id FROM runs").id, "ann")
        return REFUND

    with Script(mine=[paused_meanwhile, REFUND, "I have refunded 25."]) as script:
        path = team(shop, script.url, "shop:wrapped", unsupervised_effects=True)
        [hold] = signoff.run("Refund order 1042", path)["approvals"]
        result = api.Runner(Services.open(path)).decide(hold["id"], api.local_caller(), True)
    assert (result["outcome"], len(shop.effects)) == ("stopped", 1)
    assert "could repeat" in result["reason"]


def test_no_new_plan_hands_an_unsupervised_agent_its_step_again(shop):
    mine = {"does": "Refunds", "agent": "shop:wrapped", "unsupervised_effects": True, "checks": ["grounded"]}
    workers, steps = {"mine": mine, "writer": {"does": "Writes"}}, [("mine", "Refund order 1042"), ("writer", "Greet")]
    lines = [REFUND, "The total is 999.", REFUND, "I have refunded 25."]
    with Script(router=[plan(*steps), plan(steps[0])], mine=lines, writer="Hello.") as script:
        path = shop.team(code=AGENTS.replace("URL", script.url), workers=workers, without=["classifier"])
        result = script.run("Refund order 1042 and greet me", path)
    assert (result["outcome"], len(shop.effects)) == ("refused", 1)


@pytest.mark.parametrize(("key", "unsupervised"), [("questions", False), ("checkpoint_every", True)])
def test_a_review_setting_that_an_agent_cannot_keep_is_refused(shop, key, unsupervised):
    with pytest.raises(TeamError, match=f"Remove `review.{key}`"):
        load(team(shop, "http://127.0.0.1:1/v1", "shop:plain", review={key: 2}, unsupervised_effects=unsupervised))


@pytest.mark.parametrize("status", [429, 503])
def test_an_outage_of_an_agents_model_leaves_the_days_cap_for_afterwards(shop, status):
    down = Response(status, {"error": {"message": "Busy"}}, {"x-should-retry": "false"})
    with Script(mine=[down, down, "Hello."]) as script:
        path = team(shop, script.url, "shop:plain", {"day": {"tokens": 8000}, "tries": 1}, checks=[])
        assert [script.run("Hi", path)["outcome"] for _ in range(3)] == ["failed", "failed", "done"]
