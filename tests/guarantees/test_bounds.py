"""What the router, the summarizer and a worker read is bounded, whatever the thread, the team and the script."""

import json
import tempfile
from pathlib import Path

import pytest
from conftest import Shop
from hypothesis import HealthCheck, Phase, example, given, settings
from hypothesis import strategies as st
from test_context import assert_paired, sent, transcript_tokens

import signoff
from signoff.domain.contracts import Message, ToolCall
from signoff.policies.language.text import clip, excerpt, first, head, tokens
from signoff.policies.work import transcript
from signoff.testing import Response, Script, call, plan

ECHO = '''
def echo(text: str, times: int) -> str:
    """Repeat a text."""
    return text * times
'''
PHRASES = ["Always check order A-17. ", "请核对订单。", "😀", '"\\\n', "x\x01", "word", "проверь заказ "]
QUOTES = {"summary": "好" * 9000, "standing": PHRASES}


def texts(*lengths):
    def fill(phrase, length):
        return "a " + (phrase * length)[:length]

    return st.builds(fill, st.sampled_from(PHRASES), st.sampled_from(lengths))


def wire_tokens(request):
    return len(json.dumps(request.body, ensure_ascii=False, separators=(",", ":"))) / 4


@settings(
    max_examples=5,
    deadline=None,
    derandomize=True,
    database=None,
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(
    requests=st.lists(texts(10, 600, 20_000), min_size=3, max_size=4),
    workers=st.sampled_from([2, 12, 60]),
    does=texts(20, 2000),
    answer=texts(10, 3000),
    result=st.tuples(st.sampled_from(PHRASES), st.sampled_from([1, 200, 5000])),
    summary=st.one_of(texts(20, 9000), st.just(""), st.just(Response(400)), st.just(QUOTES)),
    limit=st.sampled_from([500, 3000]),
)
@example(['a "\\\n' * 4000] * 4, 60, '"\\' * 900, '"a"\n' * 900, ("请核对订单。", 5000), '"\n' * 4000, 500)
def test_every_prompt_is_bounded(requests, workers, does, answer, result, summary, limit):
    def router(request):
        name = request.body["messages"][0]["content"].split("\n- ")[1].split(":")[0]
        return plan() if "Reported so far" in request.text else plan((name, "Look"), more=True)

    def worker(request):
        echo = call("echo", text=result[0], times=result[1])
        return answer if request.body["messages"][-1]["role"] == "tool" else echo + echo

    names = [f"the_worker_number_{number}" for number in range(workers)]
    team = {name: {"does": does, "tools": [{"python": "shop:echo", "effect": "read"}]} for name in names}
    limits = {"transcript_tokens": limit, "log_tokens": 200, "tokens": 10**7}
    with (
        tempfile.TemporaryDirectory() as folder,
        Script(router=router, summarizer=summary, **dict.fromkeys(names, worker)) as script,
    ):
        path = Shop(Path(folder)).team(script.url, ECHO, workers=team, limits=limits, without=["classifier"])
        graph = signoff.build_graph(path)
        for request in requests:
            graph.invoke({"messages": [("user", request)]}, {"configurable": {"thread_id": folder}})
    assert sum(request.agent in names for request in script.requests) >= 2 * len(requests)
    assert max(map(wire_tokens, sent(script, "router"))) <= 2000
    assert all(wire_tokens(request) <= 4000 for request in sent(script, "summarizer"))
    for request in script.requests:
        assert_paired(request)
        if request.agent in names:
            # The handoff is never cut. What it takes beyond a third of the limit comes on top.
            handoff = [told["content"] for told in request.body["messages"] if told["role"] == "user"][-1]
            assert transcript_tokens(request) <= limit + max(tokens(handoff) - limit // 3, 0)


@pytest.mark.parametrize("summary", ["好" * 9000, QUOTES], ids=["prose", "quotations"])
def test_a_long_backlog_is_summarized_a_bounded_part_at_a_time(shop, summary):
    with Script(writer='"好" ' * 300, summarizer=summary) as script:
        graph = signoff.build_graph(
            shop.team(script.url, limits={"log_tokens": 4500}, workers={"writer": {"does": "W"}})
        )
        for turn in range(34):
            graph.invoke(
                {"messages": [("user", f'"a" word {turn}.\n"' * 9 + f'"{turn}" ' * 300)]},
                {"configurable": {"thread_id": "t"}},
            )
    assert 2000 < max(map(wire_tokens, sent(script, "summarizer"))) <= 4000


@st.composite
def transcripts(draw):
    messages = []
    for turn in range(draw(st.integers(1, 25))):
        text = texts(0, 40, 900, 9000)
        calls = [
            ToolCall(id=f"{turn}.{number}", tool="echo", args={"text": draw(text)})
            for number in range(draw(st.integers(0, 3)))
        ]
        role = "assistant" if calls else draw(st.sampled_from(["user", "assistant"]))
        messages.append(Message(role=role, text=draw(text), calls=tuple(calls)))
        messages += [Message(role="tool", text=draw(text), answers=made) for made in calls if draw(st.booleans())]
    numbered = [message.model_copy(update={"id": number}) for number, message in enumerate(messages, 1)]
    return numbered[draw(st.integers(0, len(numbered) - 1)) :]


@settings(max_examples=30, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck))
@given(transcripts(), st.integers(500, 6000))
def test_any_transcript_fits_with_each_call_beside_its_result(messages, limit):
    kept = transcript.fit(messages, limit, limit // 2).kept
    assert sum(map(transcript.size, kept)) <= limit // 2
    assert [made.id for told in kept for made in told.calls] == [told.answers.id for told in kept if told.answers]


@settings(deadline=None, derandomize=True, database=None)
@given(st.one_of(st.text(), texts(50, 3000)), st.integers(0, 300))
def test_a_shortened_text_is_within_its_budget(text, budget):
    assert tokens(json.dumps(clip(text, budget), ensure_ascii=False)[1:-1]) <= budget
    assert tokens(excerpt(text, budget)) <= budget


def test_in_a_huge_team_the_router_is_shown_the_worker_that_fits(shop):
    workers = {f"desk_{number}": {"does": f"Handles the forms of office {number}"} for number in range(80)}
    team = shop.team(workers=workers | {"vet": {"does": "Treats the parrots"}}, without=["classifier"])
    with Script(router=[plan(("vet", "Treat it"))], vet="Treated.") as script:
        script.run("One of the parrots is ill", team)
    assert "- vet: Treats the parrots" in script.requests[0].text
    assert wire_tokens(script.requests[0]) <= 2000


@pytest.mark.parametrize(("letter", "hundred"), [("a", 25), ("ع", 75), ("退", 125), ("ก", 125), ("🙂", 175)])
def test_every_script_is_counted_and_cut_by_one_measure(letter, hundred):
    assert tokens(letter * 100) == hundred
    text = f"{letter * 3} a" * 100
    for budget in range(40):
        start = head(text, budget)
        assert tokens(start) <= budget < tokens(text[: len(start) + 1])
        assert tokens(clip(text, budget)) <= budget
        kept = first([letter * 3] * 99, budget)
        assert tokens(f"{letter * 3} " * len(kept)) <= budget < tokens(f"{letter * 3} " * (len(kept) + 1))
