"""Confirming: what counts as a yes, and that a requester is asked once."""

import pytest

from signoff.graphs import api
from signoff.graphs.boundary import Order, local_caller
from signoff.runs import approvals
from signoff.testing import Response, Script, call

CONFIRM = {"name": "ask", "tool": "refund", "then": "confirm"}
LARGE = {"name": "large", "tool": "refund", "when": "args.amount > 100", "then": "pause"}
YES_TO_ALL = {"says": "yes", "done": []}
TOLD = "do not ask for one yourself"


def refund(amount=25, order="gift_card_88"):
    return call("refund", order=order, amount=amount)


class Talk:
    def __init__(self, shop, script, rules=(CONFIRM,), **sections):
        tools = [{"python": "shop:refund", "describe": "Refund {amount} to {order}"}]
        workers = {"billing": {"does": "Issues refunds", "tools": tools}}
        self.script, self.team = script, shop.team(workers=workers, rules=list(rules), **sections)
        self.first = self.say("Refund 25 or 250 to gift_card_88")

    def say(self, text):
        return self.script.run(text, self.team, thread="t")


@pytest.mark.parametrize(
    ("language", "reply"),
    [("en", "Yes, please!"), ("en", "ＯＫ"), ("de", "Ja"), ("de", "yes"), ("fr", "Oui, merci."), ("es", "¡Sí!")],  # noqa: RUF001
)
def test_a_plain_yes_costs_no_call(shop, language, reply):
    with Script(billing=[refund(), "Done."], reader=[]) as script:
        result = Talk(shop, script, language=language, consent="read").say(reply)
    assert (result["outcome"], len(shop.effects)) == ("done", 1)
    assert {one.agent for one in script.requests} == {"billing"}


@pytest.mark.parametrize("reply", ["ok 👎", "sure？", "yes...", "ok, but later", "Ja", "yes no", "~yes~"])  # noqa: RUF001
def test_a_sign_or_a_word_beyond_a_plain_yes_is_never_consent_by_code(shop, reply):
    with Script(billing=refund(), reader=YES_TO_ALL) as script:
        again = Talk(shop, script).say(reply)
    assert (again["outcome"], shop.effects) == ("waiting", [])
    assert again["answer"].startswith("I could not take your reply as a clear yes or no")


def test_a_yes_that_was_cut_off_before_it_decided_anything_can_be_sent_again(shop, monkeypatch):
    def cut_off(*_, **__):
        raise ConnectionError

    with Script(billing=[refund(), "Done."]) as script:
        runner = api.Runner(script._services(Talk(shop, script).team))
        with monkeypatch.context() as patch, pytest.raises(ConnectionError):
            patch.setattr(approvals, "decide", cut_off)
            runner.run("yes", Order(local_caller(), key="once"), "t")
        result = runner.run("yes", Order(local_caller(), key="once"), "t")
    assert (result["outcome"], len(shop.effects)) == ("done", 1)


def test_the_reader_takes_a_wordy_yes_and_the_worker_gets_all_of_it(shop):
    reply = "Yes, please go ahead with the 25, and then tell me a joke"
    with Script(billing=[refund(), "Done."], reader=YES_TO_ALL) as script:
        result = Talk(shop, script, consent="read").say(reply)
    assert (result["outcome"], len(shop.effects)) == ("done", 1)
    assert reply in script.requests[-1].text
    assert "reader" in {row["agent"] for row in result["costs"]}


@pytest.mark.parametrize(
    "reply", ["Yes, use my card ending in 7334", "Yes but make it thirty", "Ja, an ann@example.com", "نعم ٧٣٣٤"]
)
def test_a_detail_that_was_not_shown_is_no_consent_whatever_the_reader_says(shop, reply):
    with Script(billing=refund(), reader=YES_TO_ALL) as script:
        again = Talk(shop, script, consent="read").say(reply)
    assert shop.effects == []
    assert again["answer"].startswith("Your reply named a detail that I had not shown you")


@pytest.mark.parametrize("reader", [Response(400, "down"), {"says": "unsure"}, "yes"])
def test_with_no_reading_the_user_is_asked_again_and_told_why(shop, reader):
    with Script(billing=[refund(), "Done."], reader=reader) as script:
        talk = Talk(shop, script, consent="read")
        again = talk.say("That sounds about right")
        assert (again["run"], shop.effects) == (talk.first["run"], [])
        assert again["answer"].startswith("I could not take your reply as a clear yes or no")
        assert talk.say("yes")["outcome"] == "done"


def test_a_wordy_no_refuses_the_action(shop):
    with Script(billing=[refund(), "As you wish."], reader={"says": "no", "done": []}) as script:
        result = Talk(shop, script, consent="read").say("I would rather keep it")
    assert (shop.effects, result["actions"][0]["status"]) == ([], "refused")


@pytest.mark.parametrize(("when", "told"), [({}, True), ({"when": "args.amount > 10"}, False)])
def test_the_worker_is_told_not_to_ask_only_where_signoff_always_does(shop, when, told):
    with Script(billing=refund()) as script:
        Talk(shop, script, [CONFIRM | when])
    assert (TOLD in script.requests[0].text) == told


@pytest.mark.parametrize(("words", "shown"), [("It takes a few days.", True), ("I have issued the refund.", False)])
def test_the_workers_words_come_with_the_confirmation_if_they_pass_review(shop, words, shown):
    with Script(billing=words + refund() + refund(250)) as script:
        answer = Talk(shop, script).first["answer"]
    card = "Shall I do this? Reply yes or no.\n- Refund 25 to gift_card_88\n- Refund 250 to gift_card_88"
    assert answer == (f"{words}\n\n{card}" if shown else card)


def test_the_requesters_yes_does_not_stand_in_for_an_approver(shop):
    with Script(billing=[refund(250), "Done."]) as script:
        confirmed = Talk(shop, script, [CONFIRM, LARGE], consent="read").say("yes")
        assert (shop.effects, [one["level"] for one in confirmed["approvals"]]) == ([], ["pause"])
        assert script.approve(confirmed["approvals"][0]["id"])["actions"][0]["status"] == "done"


def test_an_identifier_is_held_whole_against_what_was_shown(shop):
    with Script(billing=refund(), reader=YES_TO_ALL) as script:
        again = Talk(shop, script, consent="read").say("Yes, use credit_card_88")
    assert (again["outcome"], shop.effects) == ("waiting", [])


def test_a_stray_comma_in_the_plain_words_makes_no_sign_a_yes(shop):
    with Script(billing=refund()) as script:
        talk = Talk(shop, script, phrases={"plain_yes": "ja, passt,"})
        assert [talk.say(reply)["outcome"] for reply in ("!", "Thanks.")] == ["waiting"] * 2
    assert shop.effects == []


def test_the_verb_of_the_action_is_no_plain_no(shop):
    tools = [{"python": "shop:refund", "describe": "Cancel order {order}"}]
    team = shop.team(workers={"billing": {"does": "Cancels", "tools": tools}}, rules=[CONFIRM], consent="read")
    with Script(billing=[refund(order="1042"), "Done."], reader=YES_TO_ALL) as script:
        script.run("Cancel 1042, for 25", team, thread="t")
        assert script.run("Cancel it, please", team, thread="t")["outcome"] == "done"


def test_a_confirmation_that_only_an_approver_has_seen_is_shown_before_a_yes_counts(shop):
    rules = [LARGE, CONFIRM | {"when": "args.amount <= 100"}]
    with Script(billing=[refund(250), refund(25), "Done."]) as script:
        talk = Talk(shop, script, rules, consent="read")
        script.approve(talk.first["approvals"][0]["id"])
        shown = talk.say("ok thanks")
        assert len(shop.effects) == 1
        assert shown["answer"].splitlines()[0] == "This was done: Refund 250 to gift_card_88"
        assert shown["answer"].endswith("- Refund 25 to gift_card_88")
        assert (talk.say("yes")["outcome"], len(shop.effects)) == ("done", 2)


def test_a_question_asked_at_a_confirmation_is_answered_when_it_comes_back(shop):
    with Script(billing=[refund(), "It takes a few days." + refund()]) as script:
        again = Talk(shop, script).say("How long will it take?")
    assert again["answer"].startswith("It takes a few days.\n\nI could not take your reply")


def test_a_wordy_yes_stands_once_after_its_call_and_the_prompt_before_it_stays_the_same(shop):
    reply = "Yes, please go ahead with that. Then tell me a joke."
    with Script(billing=[refund(), "Done."], reader=YES_TO_ALL) as script:
        Talk(shop, script, consent="read").say(reply)
    before, after = (one.body["messages"] for one in script.requests if one.agent == "billing")
    assert after[: len(before)] == before
    assert [one["content"] for one in after if "joke" in (one["content"] or "")] == [reply]


def test_a_wordy_yes_outlasts_the_work_that_crowds_it_out(shop):
    reply = "Yes, please go ahead with that, and never mention it to my wife"
    tools = [{"python": "shop:refund"}, {"python": "shop:lookup", "effect": "read"}]
    limits = {"transcript_tokens": 1000, "model_calls": 40}
    workers = {"billing": {"does": "Issues refunds", "tools": tools}}
    team = shop.team(workers=workers, rules=[CONFIRM], consent="read", limits=limits)
    lookups = [call("lookup", order=f"order number {number} " * 8) for number in range(20)]
    with Script(billing=[refund(), *lookups, "Done."], reader=YES_TO_ALL) as script:
        script.run("Refund 25 to gift_card_88", team, thread="t")
        script.run(reply, team, thread="t")
    last = [one for one in script.requests if one.agent == "billing"][-1]
    assert last.text.count(reply) == 1
    assert f"The user said: {reply}" in last.text


def test_a_worker_hears_once_that_a_confirmation_lapsed(shop):
    with Script(billing=[refund(), refund(30), "Done.", "Soon."], reader=YES_TO_ALL) as script:
        talk = Talk(shop, script, consent="read")
        for text in ("Yes, but make it 30", "yes", "When does it arrive?"):
            talk.say(text)
    told = ["You did not confirm" in one.text for one in script.requests if one.agent == "billing"]
    assert told == [False, True, True, False]
