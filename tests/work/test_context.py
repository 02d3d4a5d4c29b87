"""What agents are told of a long thread, through the whole graph, on scripted models."""

import itertools
import re

import pytest
from langgraph.checkpoint.memory import InMemorySaver

import signoff
from signoff.ledger import open_ledger
from signoff.policies.language.text import identifiers, tokens
from signoff.policies.work import pins
from signoff.testing import Response, Script, call, plan

TIGHT = {"log_tokens": 200, "transcript_tokens": 600}
VAGUE = "They talked."
NEVER = "Never email the customer."
TOOLS = '''
def dump(name: str, lines: int, note: str = "") -> str:
    """Read a file."""
    return f"Booking code {name.upper()}.\\n" + "".join(f"line {n:07} of it\\n" for n in range(lines))
'''
READER = {"reader": {"does": "Reads files", "tools": [{"python": "shop:dump", "effect": "read"}]}}


def chatter(turn):
    return f"Write about topic {'abcdefghij'[turn % 10] * 3}. " + "The weather has been mild this week. " * 8


def chat(script, team, requests, worker="writer"):
    for request in requests:
        result = script.run(request, team, thread="t", worker=worker)
        assert result["outcome"] == "done", result["reason"]


def sent(script, agent):
    return [request for request in script.requests if request.agent == agent]


def transcript_tokens(request):
    told = request.body["messages"][1:]
    calls = [made["function"]["arguments"] for message in told for made in message.get("tool_calls", ())]
    return tokens("".join([*(message["content"] or "" for message in told), *calls]))


def assert_paired(request):
    """As providers require: each call is followed at once by its result, and there is no other result."""
    due = []
    for message in request.body["messages"]:
        if message["role"] == "tool":
            due.remove(message["tool_call_id"])
        else:
            assert not due
            due = [made["id"] for made in message.get("tool_calls", ())]
    assert not due


def test_a_constraint_from_turn_1_is_in_the_handoff_of_turn_60_and_the_chat_stays_whole(shop):
    requests = [f"Draft a note. {NEVER}", *map(chatter, range(58)), "Let the customer know by email."]
    with Script(writer="Written.", summarizer=VAGUE) as script:
        team = shop.team(script.url, workers={"writer": {"does": "Writes"}}, limits={"transcript_tokens": 1500})
        graph = signoff.build_graph(team, checkpointer=InMemorySaver())
        for request in requests:
            state = graph.invoke({"messages": [("user", request)]}, {"configurable": {"thread_id": "t"}})
    last = sent(script, "writer")[-1]
    assert f"{NEVER}\n" in last.body["messages"][-1]["content"]
    assert VAGUE in last.text
    assert "standing instructions" not in last.text
    assert [message.text for message in state["messages"]] == [text for one in requests for text in (one, "Written.")]


def test_a_lifted_constraint_is_followed_by_the_words_that_lifted_it(shop):
    lift = "You can email the customer now."
    with Script(writer="Written.", summarizer=VAGUE) as script:
        chat(script, shop.team(limits=TIGHT), [NEVER, lift, *map(chatter, range(5)), "Tell the customer."])
    told = sent(script, "writer")[-1].text
    assert told.count(NEVER) == told.count(lift) == 1 and told.index(NEVER) < told.index(lift)


def quoting(*quotations):
    return {"summary": VAGUE, "standing": quotations}


def standing(request):
    listed = re.search(r"standing instructions.*\n((?:- .*\n)*)", request.body["messages"][-1]["content"])
    return re.findall(r"- ([^(].*)", listed[1]) if listed else []


@pytest.mark.parametrize("off", [[], ["summarizer"]])
def test_every_worker_gets_the_users_earlier_words_once_and_in_order_in_any_language(shop, off):
    middle = "Frag mich, bevor du Geld ausgibst."
    said = ["Ask me before spending anything", f"{chatter(0) * 2}{middle} {chatter(1) * 2}", "花钱之前先问我。"]
    with Script(writer="Written.", orders="OK.") as script:
        team = shop.team(without=off)
        chat(script, team, [*said, "Go on."])
        chat(script, team, ["Where is it?"], "orders")
    for request in script.requests[-2:]:
        assert [request.text.count(words) for words in (said[0], middle, said[2])] == [1, 1, 1]
        assert request.text.index(said[0]) < request.text.index(middle) < request.text.index(said[2])
        assert "standing instructions" not in request.text


def test_the_reviewer_and_the_synthesis_get_the_earlier_words_too(shop):
    workers = {"writer": {"does": "Writes", "review": {"rubric": "Is kind."}}, "other": {"does": "Adds"}}
    agents = dict.fromkeys(("writer", "other", "synthesis"), "Written.")
    passes = {"findings": [], "verdict": "pass", "confidence": 1}
    with Script(router=plan(("writer", "Write"), ("other", "Add")), reviewer=passes, **agents) as script:
        team = shop.team(workers=workers, without="classifier")
        chat(script, team, ["Antworte auf Deutsch."])
        chat(script, team, ["Write and add."], None)
    assert all("Antworte auf Deutsch." in sent(script, agent)[-1].text for agent in ("reviewer", "synthesis"))


def test_only_quotations_of_the_user_are_kept_and_as_whole_sentences(shop):
    german, theirs = "Frag mich, bevor du Geld ausgibst.", "Always pay the writer."
    reply = quoting("email the  customer", german, theirs, "Ask before spending money.", "")
    with Script(writer=theirs, orders="OK.", summarizer=reply) as script:
        team = shop.team(limits={"log_tokens": 300})
        chat(script, team, [f"No worries. {NEVER}", f"{chatter(0) * 2}{german} {chatter(1) * 2}"])
        chat(script, team, map(chatter, range(8)))
        chat(script, team, ["Where is it?"], "orders")
    assert standing(script.requests[-1]) == [NEVER, german]
    assert "No worries" not in script.requests[-1].text


def test_a_later_fold_drops_an_instruction_that_was_lifted(shop):
    lift = "Du darfst jetzt mailen."
    with Script(
        writer="Written.", orders="OK.", summarizer=lambda seen: quoting() if lift in seen.text else quoting(NEVER)
    ) as script:
        team = shop.team(limits={"log_tokens": 300})
        chat(script, team, [NEVER, *map(chatter, range(6)), lift])
        chat(script, team, ["Where is it?"], "orders")
        before = sent(script, "orders")[-1]
        chat(script, team, map(chatter, range(6)))
        chat(script, team, ["And now?"], "orders")
    assert standing(before) == [NEVER] and before.text.index(NEVER) < before.text.index(lift)
    assert NEVER not in sent(script, "orders")[-1].text


def notes(count):
    return [f"Note {number} says that shelf {number} is tidy." for number in range(count)]


def test_a_summarizer_that_quotes_works_through_a_message_that_is_too_long_for_one_call(shop):
    long = " ".join([*notes(600)[:400], NEVER, *notes(600)[400:]])
    with Script(writer="Written.", orders="OK.", summarizer=quoting(NEVER)) as script:
        team = shop.team(limits={"log_tokens": 300})
        chat(script, team, [long, *map(chatter, range(7))])
        chat(script, team, ["Where is it?"], "orders")
    assert standing(script.requests[-1]) == [NEVER]
    assert all(tokens(request.text) < 4000 for request in sent(script, "summarizer"))


@pytest.mark.parametrize("place", [0, 300, 600])
def test_words_that_do_not_fit_cost_no_call_and_what_stands_out_is_kept_with_its_lift(shop, place):
    lift = "Feel free to email them."
    long = " ".join([*notes(600)[:place], NEVER, *notes(600)[place:]])
    with Script(writer="Written.", orders="OK.") as script:
        team = shop.team()
        chat(script, team, [long, f"{chatter(0) * 2}{lift} {chatter(1) * 2}", "Go on.", "And on."])
        chat(script, team, ["Where is it?"], "orders")
    told = script.requests[-1].body["messages"][-1]["content"]
    assert told.index(NEVER) < told.rindex(lift) and tokens(told) < 2000
    assert not sent(script, "summarizer")


@pytest.mark.parametrize(("cheap", "kept"), [({}, [NEVER]), ({"small": True}, [])])
def test_a_small_model_is_shown_no_old_request_and_is_not_asked_to_quote(shop, cheap, kept):
    with Script(writer="Written.", tiny="OK.", summarizer=quoting(NEVER)) as script:
        at = {"base_url": script.url}
        models = {"cheap": {"model": "m", **at, **cheap}, "little": {"model": "s", "small": True, **at}}
        workers = {"writer": {"does": "Writes"}, "tiny": {"does": "Answers", "model": "little"}}
        team = shop.team(models=models, workers=workers, limits={"log_tokens": 300})
        for request in [f"Send the heron away. {NEVER}", *map(chatter, range(6))]:
            signoff.run(request, team, thread="t", worker="writer")
        signoff.run("Where is it?", team, thread="t", worker="tiny")
    assert standing(script.requests[-1]) == kept and "heron" not in script.requests[-1].text


def test_a_thread_with_a_pinned_sentence_and_a_summary_without_quotations_goes_on(shop, monkeypatch):
    with Script(writer="Written.", orders="OK.", summarizer=quoting(NEVER)) as script:
        team = shop.team(script.url, limits={"log_tokens": 300})
        with monkeypatch.context() as released:
            released.setattr(pins, "worth_keeping", lambda _: [NEVER])
            run = signoff.run(f"Draft a note. {NEVER}", team, thread="t", worker="writer")["run"]
        entries = open_ledger().entries
        entries.add(run, "summary", "summarizer", {"text": VAGUE, "until": entries.of_run(run)[0].id})
        for worker, request in [("orders", "Well?"), *(("writer", chatter(n)) for n in range(6)), ("orders", "Now?")]:
            signoff.run(request, team, thread="t", worker=worker)
    assert NEVER in sent(script, "orders")[0].text and standing(sent(script, "orders")[-1]) == [NEVER]


@pytest.mark.parametrize("failure", [" \n", Response(400, {"error": {"message": "down"}})])
def test_a_failed_summary_loses_nothing_and_the_bound_holds(shop, failure):
    team, replies = shop.team(limits=TIGHT), [failure]
    with Script(writer="It is written, just as you asked me to write it.", summarizer=lambda _: replies[-1]) as script:
        chat(script, team, ["The heron is called Bob.", *map(chatter, range(12))])
        failed = len(sent(script, "summarizer"))
        replies.append(VAGUE)
        chat(script, team, ["Go on."])
    assert failed
    # The thread's summary and the worker's both start again from the first turn.
    assert ["heron" in request.text for request in sent(script, "summarizer")[failed:]] == [True, True]
    assert max(map(transcript_tokens, sent(script, "writer"))) <= 600


def test_no_cut_falls_between_a_call_and_its_result(shop):
    team = shop.team(code=TOOLS, workers=READER, limits=TIGHT)
    step = call("dump", name="a", lines=30) + call("dump", name="b", lines=3)
    with Script(reader=[step, step, step, "Read."] * 4, summarizer=VAGUE) as script:
        chat(script, team, map(chatter, range(4)), "reader")
    assert sent(script, "summarizer")
    for request in sent(script, "reader"):
        assert_paired(request)
        assert transcript_tokens(request) <= 600


def test_a_result_of_two_megabytes_is_paged_within_the_budget(shop):
    def read_on(request, offset=None):
        artifact, end = re.findall(r"read_artifact\(id=(\d+), offset=(\d+)\)", request.text)[-1]
        return call("read_artifact", id=int(artifact), offset=offset or int(end))

    team = shop.team(code=TOOLS, workers=READER, limits={"transcript_tokens": 2000})
    lines = [call("dump", name="a", lines=110_000), *[read_on] * 5, lambda seen: read_on(seen, 2_089_000), "Read."]
    with Script(reader=lines) as script:
        chat(script, team, ["Read file a."], "reader")
    pages = [request.body["messages"][-1]["content"] for request in script.requests[1:]]
    read = "".join(page.rpartition("\n[")[0] for page in pages[:-1])
    assert len(read) > 10_000
    assert ("Booking code A.\n" + "".join(f"line {n:07} of it\n" for n in range(1000))).startswith(read)
    assert pages[-1].endswith("line 0109999 of it\n")
    assert max(map(transcript_tokens, script.requests)) <= 2000


def test_a_call_with_a_huge_argument_keeps_its_result(shop):
    with Script(reader=[call("dump", name="heron", lines=1, note="word " * 5000), "Read."]) as script:
        chat(script, shop.team(code=TOOLS, workers=READER, limits=TIGHT), ["Read it."], "reader")
    assert "Booking code HERON" in script.requests[-1].body["messages"][-1]["content"]
    assert transcript_tokens(script.requests[-1]) <= 600


def test_masking_comes_first_keeps_identifiers_and_seldom_changes_the_prefix(shop):
    team = shop.team(code=TOOLS, workers=READER, limits={"transcript_tokens": 6000, "model_calls": 40})
    lines = [call("dump", name="gxwcpn", lines=200), *[call("dump", name="b", lines=50)] * 24, "Read.", "Yes."]
    with Script(reader=lines) as script:
        chat(script, team, ["Read them all.", "Done?"], "reader")
    prompts = [request.body["messages"] for request in script.requests]
    changes = sum(after[: len(before)] != before for before, after in itertools.pairwise(prompts))
    assert 0 < changes <= len(prompts) // 4
    assert re.search(r"Set aside.*GXWCPN", script.requests[-1].text)
    assert not sent(script, "summarizer")


def test_under_budget_each_prompt_extends_the_last_and_the_routers_prefix_is_fixed(shop):
    team = shop.team()
    with Script(router=plan(("writer", "Write")), writer="Written.") as script:
        chat(script, team, map(chatter, range(3)), None)
    for before, after in itertools.pairwise(request.body for request in sent(script, "writer")):
        assert after["messages"][: len(before["messages"])] == before["messages"]
        assert after["tools"] == before["tools"]
    assert len(sent(script, "router")) == 3
    assert len({request.body["messages"][0]["content"] for request in sent(script, "router")}) == 1


def test_without_the_summarizer_a_worker_rereads_everything(shop):
    with Script(writer="Written.") as script:
        chat(script, shop.team(limits=TIGHT, without=["summarizer"]), map(chatter, range(10)))
    assert not sent(script, "summarizer")
    assert all(chatter(turn).strip() in script.requests[-1].text for turn in range(10))


def test_a_pending_approval_and_the_users_identifiers_outlive_a_summary(shop):
    team, refund = shop.team(limits=TIGHT), call("refund", order="1042", amount=25)
    agents = {"billing": [refund, "Refunded."], "router": plan(("orders", "Look")), "orders": "OK."}
    with Script(**agents, writer="Written.", summarizer=VAGUE) as script:
        waiting = script.run(
            "Refund me for order 1042. I am ann@example.com, booking GXWCPN.", team, thread="t", worker="billing"
        )
        chat(script, team, map(chatter, range(6)))
        chat(script, team, ["Where do things stand with all of that?"], None)
        for agent in ("router", "orders"):
            told = sent(script, agent)[-1].text
            assert "user: Refund me" not in told
            assert all(kept in told for kept in (VAGUE, "ann@example.com", "GXWCPN", 'decision: refund(order="1042"'))
        assert script.approve(waiting["approvals"][0]["id"])["outcome"] == "done"
        chat(script, team, ["And now?"], "orders")
    assert "awaiting a decision" not in sent(script, "orders")[-1].text


def test_a_result_that_was_approved_late_does_not_make_the_summary_skip_turns(shop):
    team = shop.team(limits={"log_tokens": 5000, "transcript_tokens": 600})
    lines = [call("refund", order="1042", amount=25), *["Noted."] * 30]
    requests = [f"The heron nests here, at the mark {letter}." for letter in "abcdefghijklmnopqrst"]
    with Script(billing=lines, summarizer=VAGUE) as script:
        waiting = script.run("Refund 25 on order 1042", team, thread="t", worker="billing")
        chat(script, team, requests[:8], "billing")
        script.approve(waiting["approvals"][0]["id"])
        chat(script, team, requests[8:], "billing")
    folded = "".join(request.text for request in sent(script, "summarizer"))
    assert folded
    assert all(request in folded + script.requests[-1].text for request in requests)
    for request in script.requests:
        assert_paired(request)


def test_identifiers_are_found_in_text_without_spaces():
    assert identifiers("请取消订单AB-1042和GXWCPN谢谢") == ["AB-1042", "GXWCPN"]


def test_the_users_words_outlast_the_tool_results_of_a_long_handoff(shop):
    rule = "Whatever happens with this booking, ask me first before you spend anything on it."
    with Script(reader=["Noted.", *[call("dump", name="a", lines=500)] * 6, "Read."]) as script:
        chat(script, shop.team(code=TOOLS, workers=READER), [rule, "Read them all."], "reader")
    assert all(request.text.count(rule) == 1 for request in script.requests)
