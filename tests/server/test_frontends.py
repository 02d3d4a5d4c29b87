"""What the console, the OpenAI API and the LangGraph stream each tell a requester, on scripted models."""

from types import SimpleNamespace

import httpx
import openai
import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from test_completions import REFUND, hook, rule, serve, until, user  # noqa: F401

from signoff.domain.errors import Busy
from signoff.domain.records import Caller
from signoff.graphs.boundary import Order
from signoff.graphs.team import wire
from signoff.prompts.phrases import Phrases
from signoff.runs import lifecycle
from signoff.testing import call

# ruff: noqa: F811
GERMAN = Phrases("de")
LIE = "Your money is on its way."
FOOLED = {"done": [], "not_done": ["refund"], "asks": False, "sure": True}
PAY, HOLD = call("refund", order="1042", amount=25), call("hold", order="1042")
PAID, HELD = "Refund with order 1042, amount 25", "Hold with order 1042"
BROKEN = '''
def refund(order: str, amount: float) -> str:
    """Refund an order."""
    raise ValueError("The card has expired.")
'''
TAKE_BACK = [{"name": "promise", "at": "answer", "when": "answer.contains('on its way')", "then": "rollback"}]


def console(served):
    url = served.url.replace("/v1", "/console/api/chat/a")

    def say(text):
        httpx.post(url, json={"text": text}, trust_env=False, timeout=60)
        turn = httpx.get(url, trust_env=False).json()["turns"][-1]
        shown = "\n\n".join(filter(None, [turn["answer"], *(one["text"] for one in turn["receipts"])]))
        return SimpleNamespace(text=shown, actions=turn["receipts"], run=turn["run"])

    return say


def completion(served):
    chat = []

    def say(text):
        reply = served.say(chat, text)
        return SimpleNamespace(text=reply.text, **reply.signoff)

    return say


def streamed_completion(served):
    chat = []

    def say(text):
        chunks = list(served.ask([*chat, user(text)], stream=True))
        shown = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
        chat.extend([user(text), {"role": "assistant", "content": shown}])
        return SimpleNamespace(text=shown, **chunks[-1].signoff)

    return say


def graph_stream(served):
    graph, config = wire(served.services, InMemorySaver()), {"configurable": {"thread_id": "t"}}

    def say(text):
        said = [message for message, _ in graph.stream({"messages": [user(text)]}, config, stream_mode="messages")]
        return SimpleNamespace(text="".join(message.text for message in said), **said[-1].response_metadata)

    return say


every_frontend = pytest.mark.parametrize("frontend", [console, completion, streamed_completion, graph_stream])


@pytest.mark.parametrize("frontend", [completion, streamed_completion, graph_stream])
def test_a_reply_carries_its_actions_while_they_wait_and_when_they_are_done(serve, frontend):
    say = frontend(serve(rules=rule("confirm")))
    row = {"tool": "refund", "args": {"order": "1042", "amount": 25}, "text": PAID}
    assert say(REFUND).actions == [row | {"status": "waiting"}]
    assert say("yes").actions == [row | {"status": "done"}]


@every_frontend
@pytest.mark.parametrize(
    ("status", "step", "words", "team"),
    [
        ("refused", PAY, PAID, {"rules": rule("deny")}),
        ("failed", PAY, PAID, {"rules": rule("allow"), "code": BROKEN}),
        ("undone", HOLD, HELD, {"rules": TAKE_BACK}),
    ],
    ids=["refused", "failed", "undone"],
)
def test_what_went_amiss_is_shown_once_though_the_worker_lies_and_the_reader_is_wrong(
    serve, frontend, status, step, words, team
):
    reply = frontend(serve({"billing": [step, LIE], "reader": FOOLED}, **team))(REFUND)
    assert reply.text.count(Phrases()(status, action=words)) == 1
    assert [action["status"] for action in reply.actions] == [status]
    assert (LIE in reply.text) == (status != "undone")


@every_frontend
def test_a_rollback_opens_the_next_reply_and_no_later_one(serve, frontend):
    served = serve({"billing": [HOLD, "It is on hold."]})
    say = frontend(served)
    served.app.state.runner.stop(say(REFUND).run, Caller(name="boss"), undo=True)
    assert say("Hello").text == f"This was undone: {HELD}\n\nHello there."
    assert say("Hello again").text == "Hello there."


def test_a_wordy_yes_is_no_consent_to_a_confirmation_that_the_client_never_showed(serve, shop):
    large, wordy = call("refund", order="1042", amount=500), "Yes, please go ahead with that"
    agents = {"billing": [PAY, large, large, "I have refunded 500 on order 1042."], "reader": {"says": "yes"}}
    served, chat = serve(agents, rules=rule("confirm"), consent="read", routes=[{"match": ".", "to": "billing"}]), []
    served.say(chat, REFUND)
    served.say(chat[:], "Refund 500 on order 1042")
    assert ("amount 500" in served.say(chat, wordy).text, shop.effects) == (True, [])
    served.say(chat, wordy)
    assert [effect["amount"] for effect in shop.effects] == [500]


def test_the_api_turns_a_message_away_in_the_requesters_language(serve, monkeypatch):
    served = serve()
    key = {"Authorization": f"Bearer {served.ledger.keys.add('ann', 'user', context={'language': 'de'})}"}

    def refusal(content):
        with pytest.raises(openai.APIStatusError) as refused:
            served.ask([user(content)], key)
        return refused.value.status_code, refused.value.body["message"]

    def held(*_):
        raise Busy("Another request is still running in this thread.")

    assert refusal(" ") == (400, GERMAN("empty_message"))
    assert refusal("x" * 100_001) == (400, GERMAN("long_message"))
    assert refusal("x" * 4_000_001) == (413, GERMAN("long_message"))
    assert refusal([{"type": "input_audio", "input_audio": {"data": ""}}]) == (400, GERMAN("text_only"))
    monkeypatch.setattr(lifecycle, "start", held)
    assert refusal("Hallo") == (409, GERMAN("busy"))
    said = httpx.post(served.url.replace("/v1", "/console/api/chat/a"), json={"text": "Hallo"}, headers=key)
    assert said.json() == {"type": "error", "message": GERMAN("busy")}


def test_a_requester_with_a_key_reads_progress_and_cards_from_the_catalogue(serve):
    graph = wire(serve({"billing": [PAY]}, rules=rule("confirm")).services, InMemorySaver())
    ann = Caller(name="ann", context={"language": "de"}, approver=False, keyed=True)
    config = {"configurable": {"thread_id": "t", "signoff": Order(ann)}}
    notes = {event["text"] for event in graph.stream({"messages": [user(REFUND)]}, config, stream_mode="custom")}
    assert notes == {GERMAN("working")}
    edit = {"type": "edit", "edited_action": {"args": {"amount": "zwanzig"}}}
    state = graph.invoke(Command(resume={"decisions": [edit]}), config)
    assert state["messages"][-1].text == GERMAN("unusable_edit")
    [card] = state["__interrupt__"][0].value["action_requests"]
    assert card["description"] == "Refund mit order 1042, amount 25"


def test_the_webhook_leads_with_the_actions_words(serve, hook):
    url, events = hook
    serve(escalate={"webhook": url}).say([], REFUND)
    assert until(lambda: events)[0]["text"].startswith(f"{PAID}\nThis waits for a decision")
