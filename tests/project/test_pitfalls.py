"""Situations in which supervisors commonly go wrong, each from the request to the reply, on scripted models."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from test_classifier import ROWS, TOPICS
from test_langfuse import langfuse  # noqa: F401

import signoff
from signoff.domain.records import Caller
from signoff.graphs.api import Runner
from signoff.ledger import open_ledger
from signoff.observe import tracing
from signoff.runs.services import Services
from signoff.testing import Script, call, plan

THREAD = {"configurable": {"thread_id": "t"}}
WORKERS = {"sales": {"does": "Sales figures"}, "policy": {"does": "Company policy"}}


def said(text):
    return {"messages": [("user", text)]}


def agents(script):
    return [request.agent for request in script.requests]


def test_a_classifier_that_settles_either_half_of_a_request_does_not_swallow_the_other(shop):
    hotel, recipe = "Find me a hotel in Berlin", "give me a recipe with rice"
    workers = {
        name: {"does": f"Helps with {name}", "examples": [text for text, worker in ROWS if worker == name]}
        for name in TOPICS
    }
    answers, team = {"travel": "The Adlon has rooms.", "kitchen": "Try a risotto."}, shop.team(workers=workers)
    with Script(**answers) as script:
        script.run(hotel, team)
        script.run(recipe, team)
    assert agents(script) == ["travel", "kitchen"]

    both = threading.Barrier(2, timeout=60)  # passed only if the two run at the same time
    with Script(
        router=[plan(("travel", hotel), ("kitchen", recipe))],
        synthesis=lambda request: " ".join(answer for answer in answers.values() if answer in request.text),
        **{name: lambda _, answer=answer: (both.wait(), answer)[1] for name, answer in answers.items()},
    ) as script:
        assert script.run(f"{hotel} and {recipe}", team)["answer"] == "The Adlon has rooms. Try a risotto."


def test_a_follow_up_reaches_the_last_worker_with_the_earlier_question_and_answer(shop):
    def router(request):
        """The words "and for March?" name no worker, so only what the router is told can lead it to one."""
        return plan(("sales" if "what sales last answered" in request.text else "policy", "Go on"))

    team = shop.team(workers=WORKERS)
    with Script(router=[plan(("sales", "Find")), router], sales=["We sold 40.", "We sold 52."]) as script:
        script.run("How many kettles did we sell in February?", team, thread="t")
        assert script.run("and for March?", team, thread="t")["answer"] == "We sold 52."
    assert all(text in script.requests[-1].text for text in ("kettles", "We sold 40.", "and for March?"))


@pytest.mark.parametrize("request_", ["hello", "thanks", "Write me a sonnet"])
def test_a_reply_that_needs_no_worker_is_short_and_names_all_that_the_team_does(shop, request_):
    with Script(router=plan()) as script:
        answer = script.run(request_, shop.team(workers=WORKERS))["answer"]
    assert set(agents(script)) <= {"router"}
    assert all(worker["does"] in answer for worker in WORKERS.values())
    assert len(answer) < 200


@pytest.mark.parametrize(
    ("settled", "approved", "second", "ran"),
    [
        (0, True, "reject", [10]),
        (0, False, "approve", [20]),
        (1, False, "approve", [10]),
        (1, True, "reject", [10, 20]),
    ],
)
def test_approving_the_first_of_two_cards_lands_on_its_action_whichever_was_settled_elsewhere(
    shop, settled, approved, second, ran
):
    refunds = call("refund", order="1042", amount=10) + call("refund", order="1042", amount=20)
    with Script(billing=[refunds, "That is settled."]) as script:
        team = shop.team(script.url, routes=[{"match": ".", "to": "billing"}])
        graph = signoff.build_graph(team, checkpointer=InMemorySaver())
        graph.invoke(said("Refund 10 and 20 on order 1042"), THREAD)
        Runner(Services.open(team)).decide(
            open_ledger().actions.approvals()[settled]["id"], Caller(name="bob"), approved
        )
        graph.invoke(Command(resume={"decisions": [{"type": "approve"}, {"type": second}]}), THREAD)
    assert (sorted(effect["amount"] for effect in shop.effects), open_ledger().actions.approvals()) == (ran, [])


def test_a_token_stream_shows_no_plan_summary_or_rejected_draft(shop):
    drafts, ramble = ["I have issued the refund.", "Noted."] * 4, "The weather has been mild this week. " * 12
    with Script(router=plan(("billing", "Note it")), billing=drafts, summarizer="They talked.") as script:
        team = shop.team(script.url, limits={"log_tokens": 200, "transcript_tokens": 600}, without=["classifier"])
        graph = signoff.build_graph(team, checkpointer=InMemorySaver())
        streams = [list(graph.stream(said(ramble), THREAD, stream_mode="messages", subgraphs=True)) for _ in range(4)]
    assert {"router", "summarizer"} <= set(agents(script))
    assert agents(script).count("billing") == len(drafts)
    assert ["".join(message.text for _, (message, _) in stream) for stream in streams] == ["Noted."] * 4


def test_a_run_pauses_and_resumes_without_waiting_for_a_langfuse_that_stalls(shop, langfuse, monkeypatch):  # noqa: F811
    # With these, any wait for Langfuse would outlast the test.
    monkeypatch.setenv("LANGFUSE_TIMEOUT", "3600")
    monkeypatch.setattr(tracing, "PATIENCE", 3600)
    langfuse.answering.clear()

    def pause_and_resume(team):
        paused = signoff.run("Refund 25 on order 1042", team, thread="t", worker="billing")
        assert langfuse.reached.wait(60)
        return paused["outcome"], signoff.run("yes", team, thread="t")["outcome"]

    with Script(billing=[call("refund", order="1042", amount=25), "Refunded."]) as script, ThreadPoolExecutor() as pool:
        team = shop.team(script.url, rules=[{"name": "ask", "tool": "refund", "then": "confirm"}])
        try:
            assert pool.submit(pause_and_resume, team).result(120) == ("waiting", "done")
        finally:
            monkeypatch.setattr(tracing, "PATIENCE", 30)
            langfuse.answering.set()
    assert len(langfuse.got("generation")) == 2
    assert len({span["trace"] for span in langfuse.spans}) == 1
    assert "ERROR" not in [span.get("level") for span in langfuse.spans]
