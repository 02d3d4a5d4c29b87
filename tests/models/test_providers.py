"""What providers send: usage, forms of a reply and streams. All are scripted, but for llama.cpp in the last test."""

import json
import threading
import time

import genai_prices
import pytest
from endpoints import (
    LOOKUP,
    USAGE,
    WITH_TOOL,
    Line,
    chunk,
    cut,
    fresh_door,  # noqa: F401
    refusal,
    stream,
    team_at,
    whole,
)
from genai_prices.data_snapshot import get_snapshot

import signoff
from signoff.domain.contracts import Message
from signoff.domain.errors import Halted, ModelError
from signoff.ledger import open_ledger
from signoff.models import prices
from signoff.models.backends import backend_for, embedded
from signoff.models.dialects import Prompt, Unusable, decode
from signoff.team.schema import Model
from signoff.testing import Response, Script, call, plan

# Usage and cost


def test_a_stream_with_no_usage_is_charged_a_marked_upper_bound():
    with Script(writer=[stream(chunk(content="Hi"), chunk("stop"), "data: [DONE]\n\n")]) as script:
        line = Line(script.url, stream=True, max_tokens=100)
        assert line.call().text == "Hi"
    assert script.requests[0].body["stream_options"] == {"include_usage": True}
    assert (line.cost["estimated"], line.cost["output_tokens"]) == (True, 100)
    assert line.cost["input_tokens"] > len(script.requests[0].text)


def test_usage_that_every_chunk_repeats_counts_once():
    events = [chunk(content="a", usage=USAGE | {"completion_tokens": n}) for n in (1, 2, 3)]
    with Script(writer=[stream(*events, chunk("stop"))]) as script:
        (line := Line(script.url, stream=True)).call()
    assert (line.cost["input_tokens"], line.cost["output_tokens"], line.cost["estimated"]) == (50, 3, False)


@pytest.mark.parametrize(
    "usage",
    [
        {"completion_tokens": 100, "completion_tokens_details": {"reasoning_tokens": 80}},  # OpenAI
        {"completion_tokens": 20, "completion_tokens_details": {"reasoning_tokens": 80}},  # Gemini
    ],
)
def test_cached_and_reasoning_tokens_are_priced_once_each(usage):
    usage |= {"prompt_tokens": 1000, "total_tokens": 1100, "prompt_tokens_details": {"cached_tokens": 400}}
    with Script(writer=whole("Hi", usage=usage)) as script:
        (line := Line(script.url, model="gpt-5-mini", price=None)).call()
    assert line.cost["usd"] == pytest.approx((600 * 0.25 + 400 * 0.025 + 100 * 2) / 1e6)


def test_input_that_is_written_to_the_cache_costs_its_own_rate_and_is_within_the_worst_case():
    usage = USAGE | {"prompt_tokens_details": {"cached_tokens": 10, "cache_write_tokens": 30}}
    with Script(writer=[whole("Hi", usage=usage), whole("Hi", usage=None)]) as script:
        (line := Line(script.url, model="gpt-6-sol", price=None)).call()
        (worst := Line(script.url, model="gpt-6-sol", price=None)).call()

    def listed(**tokens):
        return pytest.approx(float(genai_prices.calc_price(genai_prices.Usage(**tokens), "gpt-6-sol").total_price))

    assert line.cost["usd"] == listed(input_tokens=50, cache_read_tokens=10, cache_write_tokens=30, output_tokens=10)
    most = worst.cost["input_tokens"]
    assert worst.cost["usd"] == listed(input_tokens=most, cache_write_tokens=most, output_tokens=4096)


def test_the_kept_rates_give_genai_prices_own_sums():
    names = {model.id for maker in get_snapshot().providers for model in maker.models}
    compared = 0
    for name in sorted(names):
        for read in (1000, 300_000):
            usage = genai_prices.Usage(input_tokens=read, cache_read_tokens=400, output_tokens=100)
            try:
                known = genai_prices.calc_price(usage, name)
            except LookupError:
                continue
            if not isinstance(known.model.prices, list):  # those that go by the clock could change in between
                assert prices.usd(Model(model=name), read, 400, 100) == pytest.approx(float(known.total_price)), name
                compared += 1
    assert compared > 200


def test_an_unknown_price_under_a_dollar_cap_is_never_zero_and_says_how_to_set_it(shop):
    with Script(writer="Hello.") as script:
        team = team_at(shop, script.url, {"cheap": {"model": "mine", "price": None}}, limits={"usd": 0.5})
        result = signoff.run("Hello", team, worker="writer")
    assert result["costs"][0]["usd"] is None
    assert "`limits.usd` cannot hold and only `limits.tokens` bounds it" in result["notices"][0]
    assert "price: {input: ..., output: ...}" in result["notices"][0]


def test_five_parallel_workers_near_the_cap_stay_under_it(shop):
    names, billed = [f"w{number}" for number in range(5)], []

    def dear(request):
        billed.append((50 + request.body["max_tokens"] * 4) / 1e6)
        time.sleep(0.05)
        return whole("Done.", usage=USAGE | {"completion_tokens": request.body["max_tokens"]})

    steps = plan(*((name, "Write") for name in names))
    with Script(router=steps, synthesis="All done.", **dict.fromkeys(names, dear)) as script:
        workers = {name: {"does": "Writes"} for name in names}
        team = team_at(shop, script.url, {"cheap": {}}, workers=workers, limits={"usd": 0.05})
        result = signoff.run("Write five texts", team)
    assert 0.04 < sum(billed) <= sum(row["usd"] for row in result["costs"]) <= 0.05


# Forms of a reply


@pytest.mark.parametrize("form", ["```json\n{}\n```", "<think>Say {} or [not].</think>\n{}", "Here you are: {}"])
def test_an_endpoint_that_rejects_tools_and_schemas_is_remembered_and_its_json_is_found(form):
    text = form.replace("{}", '{"tool": "lookup", "args": {"order": "1042"}}')
    vllm = '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'
    with Script(writer=[refusal(400, vllm), refusal(400, "json_schema is not supported"), text, text]) as script:
        for _ in range(2):
            assert str(Line(script.url).call(WITH_TOOL).calls[0]) == 'lookup(order="1042")'
    forms = [{"tools", "response_format"} & request.body.keys() for request in script.requests]
    assert forms == [{"tools"}, {"response_format"}, set(), set()]


def test_a_prompt_that_is_too_long_is_not_taken_for_a_lack_of_tools():
    said = "This model's maximum context length is 8192 tokens (9000 in the messages, 80 in the functions)."
    with Script(writer=[refusal(400, said), "Hi"]) as script:
        with pytest.raises(ModelError, match="maximum context length"):
            Line(script.url).call(WITH_TOOL)
        Line(script.url).call(WITH_TOOL)
    assert "tools" in script.requests[1].body


NO_TOOLS = (
    "Function tools with reasoning_effort are not supported. Use /v1/responses or set reasoning_effort to 'none'."
)
NO_NONE = "Unsupported value: 'reasoning_effort' does not support 'none' with this model."


@pytest.mark.parametrize(
    ("params", "refusals", "forms"),
    [
        ({}, [NO_TOOLS], [(True, None), (True, "none"), (True, "none"), (False, None)]),
        ({}, [NO_TOOLS, NO_NONE], [(True, None), (True, "none"), *[(False, None)] * 3]),
        ({"reasoning_effort": "low"}, [NO_TOOLS], [(True, "low"), *[(False, "low")] * 3]),
    ],
    ids=["reasoning goes off", "it cannot go off", "the team wants it"],
)
def test_a_model_that_takes_no_tools_while_it_reasons_still_works(params, refusals, forms):
    with Script(writer=[*(refusal(400, said) for said in refusals), *[call("lookup")] * 2, "Hi"]) as script:
        line = Line(script.url, params=params)
        assert [line.call(WITH_TOOL).calls[0].tool for _ in range(2)] == ["lookup"] * 2
        line.call()
    assert [("tools" in sent.body, sent.body.get("reasoning_effort")) for sent in script.requests] == forms


@pytest.mark.parametrize(
    "said",
    [
        "Invalid schema for function 'lookup': In context=('properties', 'ids'), array schema missing items.",
        "Invalid 'messages[2].tool_calls[0].function.name': string does not match pattern.",
        "Invalid 'tools[0].function.name': string too long. Expected a string with maximum length 64.",
    ],
)
def test_what_is_wrong_with_one_request_takes_no_feature_from_the_others(said):
    root = "Invalid schema for response_format 'reply': schema must be a JSON Schema of 'type: \"object\"'."
    with Script(writer=[refusal(400, said), refusal(400, root), "Hi", "Hi", "{}"]) as script:
        for prompt in (WITH_TOOL, WITH_TOOL, Prompt(WITH_TOOL.messages, schema={"type": "object"})):
            Line(script.url).call(prompt)
    forms = [{"tools", "response_format"} & request.body.keys() for request in script.requests]
    assert forms == [{"tools"}, {"response_format"}, set(), {"tools"}, {"response_format"}]


def test_an_outage_that_mentions_support_is_not_taken_for_a_lack_of_tools():
    with Script(writer=[refusal(500, "The function crashed. Contact support."), "Hi"]) as script:
        Line(script.url).call(WITH_TOOL)
    assert "tools" in script.requests[1].body


def test_reasoning_that_uses_up_the_limit_is_a_cut_reply_and_is_charged():
    said = "Could not finish the message because max_tokens or model output limit was reached."
    with Script(writer=refusal(400, said)) as script, pytest.raises(Unusable, match="counts reasoning"):
        (line := Line(script.url)).call()
    assert (line.cost["estimated"], line.cost["output_tokens"]) == (True, 4096)


def test_a_server_at_openai_base_url_gets_the_output_limit_under_the_name_that_all_know(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    assert backend_for(Model(model="mine")).lacks == {"max_tokens"}
    with Script(writer="Hi") as script:
        monkeypatch.setenv("OPENAI_BASE_URL", script.url)
        Line(None).call()
    assert script.requests[0].body["max_tokens"] == 4096


def test_an_answer_told_as_text_may_be_json_and_is_never_the_word_none():
    assert decode(WITH_TOOL, {}, '{"tool": "answer", "args": {"text": {"ok": true}}}', []).text == '{"ok": true}'
    with pytest.raises(Unusable, match="empty"):
        decode(WITH_TOOL, {}, '{"tool": "answer", "args": {"text": null}}', [])


def test_anthropic_is_told_a_schema_in_words_because_it_ignores_response_format():
    assert backend_for(Model(model="claude", base_url="https://api.anthropic.com/v1/")).lacks == {"json_schema"}


def test_of_a_list_of_blocks_only_the_text_is_the_answer():
    blocks = [{"type": "thinking", "text": "Hm."}, {"type": "text", "text": "Hel"}, {"type": "text", "text": "lo"}]
    with Script(writer=whole(blocks)) as script:
        assert Line(script.url).call().text == "Hello"


NATIVE = {"message": {"content": "Half"}, "finish_reason": "stop", "native_finish_reason": "MAX_TOKENS"}


@pytest.mark.parametrize(
    ("reply", "named"),
    [
        (whole("Half", "length"), "cut off at its token limit"),
        (Response(body={"choices": [NATIVE], "usage": USAGE}), "cut off at its token limit"),
        (whole("Half", "content_filter"), "refused to answer"),
        (whole(refusal="Half"), "refused to answer"),
        (whole([{"type": "text", "text": "Half"}, {"type": "refusal", "refusal": "No"}]), "refused to answer"),
        (whole(reasoning_content="Half"), "reply was empty"),
        (whole("Half", "error"), "failed while it wrote"),
        (Response(body={"error": {"code": 502, "message": "Upstream went away"}}), "Upstream went away"),
        (Response(400, '[{"error": {"message": "Bad argument"}}]'), "HTTP 400: Bad argument"),
        (refusal(404, "No such model."), "that it is still offered"),
    ],
)
def test_what_is_no_whole_answer_is_named_and_never_passed_as_one(shop, reply, named):
    with Script(writer=reply) as script:
        result = signoff.run("Hello", team_at(shop, script.url, {"cheap": {}}), worker="writer")
    assert result["outcome"] == "failed"
    assert named in result["reason"]
    assert "Half" not in result["answer"]


def test_signatures_and_reasoning_go_back_with_their_calls_and_are_not_shown(shop):
    signed = LOOKUP | {"extra_content": {"google": {"thought_signature": "signed-1"}}}
    reasoning = {
        "reasoning_content": "Look it up.",
        "reasoning_details": [{"type": "reasoning.encrypted", "data": "x"}],
    }
    with Script(orders=[whole(tool_calls=[signed], **reasoning), "The total is 178."]) as script:
        result = signoff.run("Order 1042?", shop.team(script.url), worker="orders")
    again = script.requests[1].body["messages"][-2]
    assert again["tool_calls"][0]["extra_content"] == signed["extra_content"]
    assert again.items() >= reasoning.items()
    entries = open_ledger().entries.of_run(result["run"])
    assert result["outcome"] == "done" and "signed-1" not in repr((result, entries))
    assert any("signed-1" in str(entry.reasoning) for entry in entries)


def test_calls_whose_signatures_are_lost_are_told_as_text_for_that_request_only(shop):
    unsigned = refusal(400, "Function call is missing a thought_signature in functionCall parts.")
    with Script(orders=[call("lookup", order="1042"), unsigned, "The total is 178.", "Which order?"]) as script:
        assert signoff.run("Order 1042?", shop.team(script.url), worker="orders")["answer"] == "The total is 178."
        signoff.run("Another order", shop.team(script.url), worker="orders")
    assert ["tools" in request.body for request in script.requests] == [True, True, False, True]


# Streams


def test_a_callback_gets_the_text_as_it_comes_and_hears_of_a_restart():
    heard, first = [], threading.Event()

    def slowly():
        yield ": OPENROUTER PROCESSING\n\n" + chunk(reasoning_content="Hm.") + chunk(content="Hel")
        assert first.wait(10)
        yield from cut(chunk(content="p"))

    with Script(writer=[Response(body=slowly()), "Hello there, you."]) as script:
        reply = Line(script.url).call(on_text=lambda text: (heard.append(text), first.set()))
    assert heard == ["Hel", "p", "", "Hello th", "ere, you", "."]
    assert reply.text == "Hello there, you."


def test_a_callback_that_raises_ends_the_call_and_the_call_is_settled():
    def enough(text):
        raise Halted("Enough.")

    with Script(writer="Hello.") as script, pytest.raises(Halted):
        (line := Line(script.url)).call(on_text=enough)
    assert (line.ledger.calls.spend(line.run.id).calls_open, line.cost["estimated"]) == (0, True)


@pytest.mark.parametrize("indexes", [(0, 1), (0, 0), (None, None)])
def test_streamed_tool_calls_are_put_together(indexes):
    events = []
    for index, order in zip(indexes, "12", strict=True):
        events += [chunk(tool_calls=[{"index": index, "id": order, "function": {"name": "lookup"}}])]
        events += [chunk(tool_calls=[{"index": index, "function": {"arguments": p}}]) for p in ('{"n":', order, "}")]
    text = "".join(events) + chunk("tool_calls")
    with Script(writer=[stream(*(text[at : at + 7] for at in range(0, len(text), 7)))]) as script:
        assert [one.args for one in Line(script.url, stream=True).call(WITH_TOOL).calls] == [{"n": 1}, {"n": 2}]


def test_a_stream_that_ends_early_or_at_the_token_limit_is_no_answer():
    with Script(writer=[stream(chunk(content="Hal")), stream(chunk("length", content="Hal"))]) as script:
        with pytest.raises(ModelError, match="broke"):
            Line(script.url, stream=True, retries=0).call()
        with pytest.raises(Unusable, match="cut off"):
            Line(script.url, stream=True).call()


def test_an_endpoint_that_cannot_stream_gives_the_callback_its_text_whole():
    heard = []
    with Script(writer=[refusal(400, "Unknown: stream_options"), refusal(400, "Cannot stream"), "Hello there."]) as s:
        Line(s.url).call(on_text=heard.append)
    assert [text for text in heard if text] == ["Hello there."]


@pytest.mark.embedded
def test_a_real_llama_cpp_server_streams_over_http_as_any_endpoint_does(monkeypatch):
    server, heard = embedded.endpoint(), []
    monkeypatch.setenv("LLAMA_KEY", server.api_key)
    model = {"model": server.name, "api_key_env": "LLAMA_KEY", "max_tokens": 30, "params": {"temperature": 0}}
    line = Line(server.base_url, **model)
    schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    reply = line.call(Prompt([Message(role="user", text="Capital of France?")], schema=schema), heard.append)
    assert json.loads(reply.text)["city"] == "Paris"
    assert len(heard) > 1
    assert "".join(heard).strip() == reply.text
    assert (line.cost["calls"], line.cost["estimated"]) == (1, False)
    assert 0 < line.cost["output_tokens"] < 30
