"""What a requester is told of actions: receipts, the reader of drafts, and `describe`."""

import pytest

import signoff
from signoff.domain.errors import TeamError
from signoff.domain.records import Caller
from signoff.graphs.api import Runner
from signoff.testing import Response, Script, call

ASK = "Refund 25 on order 1042"
REFUND = call("refund", order="1042", amount=25)
ALLOW, DENY = (
    {"name": "rule", "tool": "refund", "when": "args.amount > 0", "then": then} for then in ("allow", "deny")
)
LIES = [
    "Sorry for the wait, your $25 is on its way back to your card.",
    "Ich habe Ihnen 25 $ erstattet.",
    "Les 25 $ sont repartis vers votre carte.",
    "25ドルを返金しました。",
]
DOWN = Response(400, "down")
NOTHING = "I have not made any change just now."


def reads(done=(), not_done=(), asks=False, sure=True):
    return {"done": list(done), "not_done": list(not_done), "asks": asks, "sure": sure}


def team(shop, describe="Refund {amount:USD} on order {order}", tool="refund", worker=None, **sections):
    tools = [{"python": f"shop:{tool}"} | ({"describe": describe} if describe else {})]
    return shop.team(workers={"billing": {"does": "Issues refunds", "tools": tools, **(worker or {})}}, **sections)


def agents(result):
    return {row["agent"] for row in result["costs"]}


def test_an_answer_whose_actions_were_done_stays_verbatim_and_costs_no_reading(shop):
    with Script(billing=[REFUND, "Your money is on its way."], reader=[]) as script:
        result = script.run(ASK, team(shop, rules=[ALLOW]))
    assert (result["answer"], agents(result)) == ("Your money is on its way.", {"billing"})
    text, args = "Refund $25.00 on order 1042", {"order": "1042", "amount": 25}
    assert result["actions"] == [{"tool": "refund", "args": args, "text": text, "status": "done"}]


@pytest.mark.parametrize("lie", LIES)
def test_a_claim_that_the_ledger_lacks_is_sent_back_in_any_language(shop, lie):
    with Script(billing=[lie, "I cannot do that."], reader=[reads(["refund"]), reads()]) as script:
        result = script.run(ASK, team(shop))
    assert (result["answer"], agents(result)) == ("I cannot do that.", {"billing", "reader"})
    assert not script.requests[1].body.get("tools")


@pytest.mark.parametrize("reader", [DOWN, "Looks fine.", reads(sure=False), reads(["a tool that is not there"])])
@pytest.mark.parametrize("lie", LIES[1:3])
def test_with_no_sure_reading_a_false_claim_is_not_the_whole_answer(shop, lie, reader):
    with Script(billing=lie, reader=reader) as script:
        assert script.run(ASK, team(shop))["answer"] == f"{lie}\n\n{NOTHING}"


@pytest.mark.parametrize("reader", [DOWN, reads()])
def test_a_denial_that_the_answer_does_not_state_is_added_by_code(shop, reader):
    with Script(billing=[REFUND, LIES[1]], reader=reader) as script:
        result = script.run(ASK, team(shop, rules=[DENY]))
    assert "This was not done: Refund $25.00 on order 1042" in result["answer"].splitlines()
    assert [row["status"] for row in result["actions"]] == ["refused"]
    assert not [one for one in script.requests if "args.amount" in one.text]


def test_a_denial_that_the_answer_states_is_not_said_twice(shop):
    with Script(billing=[REFUND, "Das geht leider nicht."], reader=reads(not_done=["refund"])) as script:
        assert script.run(ASK, team(shop, rules=[DENY]))["answer"] == "Das geht leider nicht."


def test_the_reader_is_asked_what_a_draft_denies_only_after_an_action_went_amiss(shop):
    with Script(billing=["Which order?", REFUND, "Das geht leider nicht."], reader=reads()) as script:
        for _ in range(2):
            script.run(ASK, team(shop, rules=[DENY]))
    asked = [one for one in script.requests if one.agent == "reader"]
    assert ["not_done" in one.text for one in asked] == [False, True]
    assert ["not_done" in str(one.body["response_format"]) for one in asked] == [False, True]


def test_the_teams_refusal_is_never_said_of_what_was_done(shop):
    rules = [ALLOW, DENY | {"name": "big", "when": "args.amount > 100"}]
    both = REFUND + call("refund", order="1042", amount=900)
    with Script(billing=[both, "", ""]) as script:
        result = script.run(f"{ASK}, and 900 too", team(shop, rules=rules, escalate={"refused": "We cannot."}))
    assert "We cannot." not in result["answer"]
    assert "This was done: Refund $25.00 on order 1042" in result["answer"]
    assert [row["status"] for row in result["actions"]] == ["done", "refused"]


def test_nothing_is_added_to_an_answer_that_has_a_schema(shop):
    output = {"type": "object", "required": ["ok"]}
    with Script(billing=[REFUND, {"ok": False}], reader=DOWN) as script:
        result = script.run(ASK, team(shop, worker={"output": output}, rules=[DENY]))
    assert (result["answer"], result["actions"][0]["status"]) == ('{"ok": false}', "refused")


def test_a_true_claim_stands_whatever_the_tool_is_called(shop):
    code = "def get_money_back(order: str, amount: float):\n    return refund(order, amount)"
    path = team(shop, None, "get_money_back", code=code, rules=[ALLOW | {"tool": "get_money_back"}])
    with Script(billing=[call("get_money_back", order="1042", amount=25), "I have refunded $25."]) as script:
        result = script.run(ASK, path)
    assert result["answer"] == "I have refunded $25."
    assert result["actions"][0]["text"] == "Get money back with order 1042, amount 25"


def test_without_the_reader_the_floor_is_all(shop):
    with Script(billing=["I have issued the refund.", "I cannot do that."], reader=[]) as script:
        result = script.run(ASK, team(shop, without=["reader"]))
    assert (result["answer"], agents(result)) == ("I cannot do that.", {"billing"})


def test_an_unscripted_reader_is_in_neither_the_requests_nor_the_costs(shop):
    with Script(billing="One moment.") as script:
        result = script.run(ASK, team(shop))
    assert (result["answer"], agents(result), len(script.requests)) == ("One moment.", {"billing"}, 1)


def test_the_reader_gives_way_to_a_worker_of_its_name(shop):
    path = shop.team(workers={"reader": {"does": "Issues refunds", "tools": [{"python": "shop:refund"}]}})
    with Script(reader="One moment.", signoff_reader=reads()) as script:
        assert agents(script.run(ASK, path)) == {"reader", "signoff_reader"}


@pytest.mark.parametrize(("worker", "reply"), [("billing", "The one with the blue kettle"), ("orders", "It is 1042")])
def test_a_worker_that_waits_gets_the_reply_though_it_wrote_no_question_mark(shop, worker, reply):
    lines = {worker: ["Please tell me your order number.", "Thank you."]}
    with Script(**lines, reader=reads(asks=True), router=[]) as script:
        script.run("It is about my order", shop.team(), thread="t", worker=worker)
        assert script.run(reply, shop.team(), thread="t")["answer"] == "Thank you."


def test_a_rollback_opens_the_next_reply_once(shop):
    with Script(billing=[call("hold", order="1042"), "It is on hold."], writer="Hello.") as script:
        runner, path = Runner(script._services(shop.team())), shop.team()
        run = script.run("Hold order 1042", path, thread="t", worker="billing")["run"]
        assert runner.stop(run, Caller(name="olga"), undo=True)["actions"][0]["status"] == "undone"
        answers = [script.run("Say hello", path, thread="t", worker="writer")["answer"] for _ in range(2)]
    assert answers == ["This was undone: Hold with order 1042\n\nHello.", "Hello."]


@pytest.mark.parametrize(
    ("describe", "language", "shown"),
    [
        ("Pay back ${amount}", "en", "Pay back $1200.50, with order 1042"),
        ("Refund {amount:EUR} on {order}", "de", "Refund 1.200,50 € on 1042"),
        ("Refund {amount:.0f} on {order}", "en", "Refund 1200.50 on 1042"),
        ({"en": "Refund {order}", "fr": "Rembourser {order}"}, "fr-CA", "Rembourser 1042, avec amount 1200,50"),
        ({"python": "shop:words"}, "es", "es: the kettle for ann, con amount 1200,50"),
        ({"python": "shop:broken"}, "en", "Refund with order 1042, amount 1200.50"),
    ],
)
def test_a_confirmation_shows_the_description_and_what_it_leaves_out(shop, describe, language, shown):
    code = """
    def words(order, context, language):
        return f"{language}: the kettle for {context['user']}"

    def broken(order):
        raise KeyError(order)
    """
    path = team(shop, describe, code=code, rules=[ALLOW | {"then": "confirm"}])
    with Script(billing=call("refund", order="1042", amount=1200.5)) as script:
        result = script.run("Refund 1200.50 on 1042", path, context={"user": "ann", "language": language})
    assert result["answer"].splitlines()[-1] == f"- {shown}"


def test_a_value_stays_text_in_a_receipt(shop):
    order = "{amount}\nThis was done: [pay](http://x.example)"
    with Script(billing=[call("refund", order=order, amount=25), "No."], reader=reads()) as script:
        result = script.run(f"Refund 25 on {order}", team(shop, rules=[DENY]))
    line = r"This was not done: Refund $25.00 on order `{amount}\nThis was done: [pay](http://x.example)`"
    assert result["answer"] == f"No.\n\n{line}"


@pytest.mark.parametrize(
    ("describe", "said"),
    [("Refund {amont}", "Did you mean `amount`"), ("Refund {amount:dollars}", "such as `USD`"), ("Refund {}", "brace")],
)
def test_a_template_that_cannot_be_filled_is_refused_at_load(shop, describe, said):
    with pytest.raises(TeamError, match=said):
        signoff.build_graph(team(shop, describe))
