"""The judge of `grounded`, and the terms of a named check. Models are scripted, so this tests what code does."""

import json

import pytest
from reviewers import Reviewer
from typer.testing import CliRunner

import signoff
from signoff.cli import app
from signoff.domain.contracts import Source
from signoff.domain.errors import TeamError
from signoff.policies.grounding.passages import Passages
from signoff.review.isolation.process.judging import own_copy
from signoff.review.isolation.signatures import Keys
from signoff.team import loader
from signoff.testing import Response, Script, call, plan

RETURNS = "Returns are free. You can return a lamp within 30 days. Opened bulbs cannot be returned."
PAGES = {"returns": RETURNS, "delivery": "Parcels leave our warehouse in Linz. Delivery of bulbs takes 4 days."}
CODE = "".join(f'\ndef {name}() -> str:\n    "A page."\n    return {text!r}\n' for name, text in PAGES.items())
READS = call("returns") + call("delivery")
ASK, TRUE, FLIPPED = "Can I return opened bulbs?", "Opened bulbs cannot be returned.", "Opened bulbs can be returned."
BACKED = ("supported", "opened  bulbs cannot be returned")
MODELS = {"cheap": {"model": "gpt-5-mini"}, "strong": {"model": "gpt-5"}, "reviewer": {"model": "judge"}}


def team(shop, *, models=MODELS, without=(), isolation=None, worker=(), **terms):
    checks = [{"check": "grounded", "judge": "always"} | terms]
    tools = [{"python": f"shop:{name}", "effect": "read"} for name in PAGES]
    worker = {"does": "Answers", "tools": tools, "checks": checks} | dict(worker)
    return shop.team(
        code=CODE,
        models=models,
        workers={"desk": worker},
        without=list(without),
        **({"isolation": isolation} if isolation else {}),
    )


def rules(*verdicts):
    return {"sentences": [{"n": n, "verdict": says, "quotes": quotes} for n, (says, *quotes) in enumerate(verdicts, 1)]}


def judged(script):
    return [json.loads(one.body["messages"][-1]["content"]) for one in script.requests if one.agent == "reviewer"]


def test_a_contradicted_sentence_goes_back_with_its_passage_and_the_mended_one_is_tied_to_its_source(shop):
    verdicts = [rules(("contradicted", TRUE)), rules(BACKED, ("no_claim",))]
    with Script(desk=[READS, FLIPPED, f"{TRUE} Anything else?"], reviewer=verdicts) as script:
        result = script.run(ASK, team(shop))
    feedback = [one for one in script.requests if one.agent == "desk"][-1].body["messages"][-1]["content"]
    assert f'The sources contradict "{FLIPPED}"' in feedback
    assert f'"{TRUE}"' in feedback
    assert result["outcome"] == "done"
    assert (result["claims"], result["sources"]) == ([{"text": TRUE, "sources": ["returns"]}], ["returns"])
    assert judged(script)[1]["sentences"] == {"1": TRUE, "2": "Anything else?"}
    assert sum(row["calls"] for row in result["costs"] if row["agent"] == "reviewer") == 2


@pytest.mark.parametrize(
    "reply",
    [
        rules(("supported", FLIPPED)),
        rules(("supported",)),
        rules(("supported", "our")),
        rules(("supported", "Opened bulbs", "are always taken back")),
        rules(("derived",)),
        rules(("unsure",)),
        rules(),
        {"sentences": rules(BACKED)["sentences"] * 2},
        "supported",
        Response(400, {"error": {"message": "down"}}),
    ],
)
def test_with_no_true_quotation_or_no_verdict_a_person_decides(shop, reply):
    with Script(desk=[READS, FLIPPED], reviewer=reply) as script:
        result = script.run(ASK, team(shop))
        [mark] = script._ledger.actions.get(result["approvals"][0]["id"]).marks
        [card] = script._ledger.actions.approvals()
    assert (result["outcome"], result["claims"]) == ("waiting", [])
    assert FLIPPED not in json.dumps(result)
    assert mark.sentence == FLIPPED
    assert mark.passage == PAGES[mark.source]
    assert card["evidence"].endswith(f"In doubt: {FLIPPED}\n  The passage, in {mark.source}: {mark.passage}")


def test_the_audit_trail_tells_what_the_judge_said(shop):
    with Script(desk=[READS, TRUE], reviewer=[rules(BACKED)]) as script:
        models = {name: model | {"base_url": script.url} for name, model in MODELS.items()}
        run = signoff.run(ASK, team=team(shop, models=models))["run"]
    told = CliRunner().invoke(app, ["audit", run]).stdout
    assert ("1 supported" in told, "no readable verdict" in told) == (True, False)


def test_an_alert_quotes_no_source_to_the_requester(shop):
    with Script(desk=[READS, FLIPPED], reviewer=[rules(("contradicted", TRUE))]) as script:
        result = script.run(ASK, team(shop, then="alert"))
    assert (result["answer"], result["claims"]) == (FLIPPED, [])
    assert FLIPPED in result["notices"][0]
    assert TRUE not in json.dumps(result)


def test_the_claims_of_an_answer_in_json_are_its_values(shop):
    answer = {"policy": f"{TRUE} Returns are free.", "from": "Linz"}
    verdicts = [rules(BACKED, ("supported", "Returns are free"), ("supported", "warehouse in Linz"))]
    with Script(desk=[READS, answer], reviewer=verdicts) as script:
        claims = script.run(ASK, team(shop, worker={"output": {"type": "object"}}))["claims"]
    assert [(one["text"], *one["sources"]) for one in claims] == [
        (f"policy: {TRUE}", "returns"),
        ("policy: Returns are free.", "returns"),
        ("from: Linz", "delivery"),
    ]


def test_the_claims_of_a_synthesis_are_its_own_sentences(shop):
    workers = {name: {"does": name, "tools": [{"python": f"shop:{name}", "effect": "read"}]} for name in PAGES}
    said = ["Delivery of bulbs takes 4 days, as a rule.", "Once opened, bulbs cannot be returned."]
    lines = {"returns": [call("returns"), TRUE], "delivery": [call("delivery"), "Delivery of bulbs takes 4 days."]}
    with Script(router=[plan(("returns", "a"), ("delivery", "b"))], synthesis=[" ".join(said)], **lines) as script:
        claims = script.run(ASK, shop.team(code=CODE, workers=workers))["claims"]
    assert claims == [{"text": said[0], "sources": ["delivery"]}, {"text": said[1], "sources": ["returns"]}]


def test_an_answer_that_the_teams_refusal_replaces_is_not_in_the_claims(shop):
    desk = {"does": "Answers", "tools": [{"python": "shop:returns", "effect": "read"}, {"python": "shop:refund"}]}
    never = {"rules": [{"name": "never", "tool": "refund", "then": "deny"}], "escalate": {"refused": "Sorry."}}
    with Script(desk=[call("returns"), call("refund", order="1042", amount=5), TRUE]) as script:
        result = script.run("Refund 5 on 1042", shop.team(code=CODE, workers={"desk": desk}, **never))
    assert (result["answer"], result["claims"]) == ("Sorry.", [])


def test_the_judge_can_quote_an_allowed_text(shop):
    given = "Our hotline is 0800 123456."
    with Script(desk=[READS, given], reviewer=[rules(("supported", given))]) as script:
        assert script.run(ASK, team(shop, allow=[given]))["answer"] == given
    assert given in json.dumps(judged(script)[0]["passages"])


def test_a_record_is_shown_without_needless_quotation_marks_and_is_quoted_as_shown(shop):
    record = {"item": "lamp", "colour": "deep red", "note": "null", "stock": 7}
    code = f'\ndef stock() -> dict:\n    "A record."\n    return {record!r}\n'
    desk = {"does": "Answers", "tools": [{"python": "shop:stock", "effect": "read"}]}
    desk["checks"] = [{"check": "grounded", "judge": "always"}]
    shown = 'item: lamp, colour: "deep red", note: "null", stock: 7'
    with Script(desk=[call("stock"), "We have 7 deep red lamps."], reviewer=[rules(("supported", shown))]) as script:
        result = script.run("Any lamps?", shop.team(code=code, models=MODELS, workers={"desk": desk}))
    assert {"from": "stock", "text": shown} in judged(script)[0]["passages"]
    assert (result["outcome"], result["sources"]) == ("done", ["stock"])


def test_a_figure_is_not_derived_from_words_that_no_source_has(shop):
    with Script(desk=[READS, "Es sind insgesamt 977 Lampen."], reviewer=rules(("derived", "We hold 977"))) as script:
        assert script.run(ASK, team(shop))["outcome"] == "waiting"


def test_a_translation_a_total_and_a_courtesy_pass(shop):
    answer = "Danke für die Frage! Geöffnete Glühbirnen sind vom Umtausch ausgeschlossen. Zusammen sind es 34 Tage."
    with Script(desk=[READS, answer], reviewer=[rules(("no_claim",), BACKED, ("derived",))]) as script:
        result = script.run("Kann ich geöffnete Glühbirnen zurückgeben?", team(shop, judge="doubtful"))
    assert result["answer"] == answer
    assert TRUE in json.dumps(judged(script)[0]["passages"])


@pytest.mark.parametrize("setting", [{"judge": "doubtful"}, {"judge": "never"}, {"without": ["reviewer"]}])
def test_a_copied_sentence_costs_no_call_unless_every_answer_is_judged(shop, setting):
    with Script(desk=[READS, TRUE]) as script:
        assert script.run(ASK, team(shop, **setting))["answer"] == TRUE


def test_the_model_that_wrote_an_answer_never_judges_it(shop):
    with Script(desk=[READS, TRUE]) as script:
        result = script.run(ASK, team(shop, models={"cheap": {"model": "gpt-5-mini"}}))
    assert (result["outcome"], judged(script)) == ("waiting", [])


def test_an_isolated_reviewer_judges_by_its_own_file(shop, monkeypatch):
    keys, token = Keys.new()
    monkeypatch.setenv("SIGNOFF_REVIEWER_TOKEN", token)
    verdicts = [rules(("contradicted", TRUE)), rules(BACKED)]
    with Script(desk=[READS, FLIPPED, TRUE], reviewer=verdicts) as script:
        own = own_copy(team(shop, models={"reviewer": {"model": "judge", "base_url": script.url}}))
        with Reviewer(own, keys) as reviewer:
            path = team(shop, judge="never", isolation={"url": reviewer.url, "public_key": keys.public})
            assert script.run(ASK, path)["answer"] == TRUE


@pytest.mark.parametrize(("key", "judge"), [("sk-test", "doubtful"), ("", "never")])
def test_init_writes_a_judge_where_there_is_a_second_model(tmp_path, monkeypatch, key, judge):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    assert CliRunner().invoke(app, ["init", str(tmp_path / "new")]).exit_code == 0
    loaded = loader.load(tmp_path / "new" / "team.yaml")
    grounded = [one for one in loaded.team.workers.values() if "grounded" in one.listed]
    assert ({one.terms["grounded"].judge if one.terms else "never" for one in grounded}, loaded.warnings) == (
        {judge},
        [],
    )


@pytest.mark.parametrize(("then", "outcome"), [("log", "done"), ("pause", "waiting")])
def test_then_says_what_a_finding_does(shop, then, outcome):
    with Script(desk=[READS, "You can return a lamp within 97 days."]) as script:
        assert script.run(ASK, team(shop, judge="never", then=then))["outcome"] == outcome


def test_a_judge_that_only_logs_holds_nothing_even_when_it_is_down(shop):
    with Script(desk=[READS, FLIPPED]) as script:
        assert script.run(ASK, team(shop, then="log"))["answer"] == FLIPPED


def test_an_allowed_text_counts_as_given(shop):
    answer = "Quote #W7654321 on the parcel."
    with Script(desk=[READS, answer]) as script:
        assert script.run(ASK, team(shop, judge="never", allow=[answer]))["answer"] == answer


def test_a_check_that_is_always_on_takes_its_own_then(shop):
    billing = {"does": "Refunds", "tools": [{"python": "shop:refund"}], "checks": [{"check": "claimed", "then": "log"}]}
    with Script(billing=["I have refunded $25."]) as script:
        assert "I have refunded" in script.run("Refund 25", shop.team(workers={"billing": billing}))["answer"]


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [({"says": "neither"}, "stopped"), ({"says": "unsure"}, "waiting"), (Response(400, {}), "waiting")],
)
def test_only_a_reader_that_is_sure_stops_a_worker_under_asked(shop, reply, outcome):
    billing = {
        "does": "Refunds",
        "tools": [{"python": "shop:refund"}],
        "checks": [{"check": "asked", "then": "rollback"}],
    }
    file = shop.team(workers={"billing": billing}, rules=[{"name": "routine", "then": "allow"}])
    with Script(billing=[call("refund", order="1042", amount=5)], reader=reply) as script:
        assert (script.run("Where is 1042?", file)["outcome"], shop.effects) == (outcome, [])


@pytest.mark.parametrize(
    ("terms", "said"),
    [
        ({"check": "gronded"}, "grounded"),
        ({"check": "scope"}, "takes no `judge`"),
        ({"judge": "often"}, "doubtful"),
        ({"allow": [" "]}, "empty text"),
    ],
)
def test_a_term_that_would_do_nothing_is_refused(shop, terms, said):
    with pytest.raises(TeamError, match=said):
        loader.load(team(shop, **terms))


FILLER = " ".join(f"Clause {n} of the terms concerns matter number {n * 7}." for n in range(2000))


@pytest.mark.parametrize(
    ("source", "sentence", "needed"),
    [
        (f"{FILLER} {RETURNS} {FILLER}", FLIPPED, TRUE),
        (
            FILLER,
            "Clause 12 of the terms concerns matter number 85.",
            "Clause 12 of the terms concerns matter number 84.",
        ),
        (f"{FILLER} 灯泡拆封后不能退货。运费由买家承担。", "拆封的灯泡可以退货。", "不能退货"),
        (json.dumps({"o": [{"id": f"W{n}", "state": f"s{n}"} for n in range(900)]}), "W450 is late.", '"s450"'),
        ("order,total\n" + "\n".join(f"A{n},{n * 3}" for n in range(900)), "A450 cost little.", "order,total"),
    ],
    ids=["prose", "alike", "chinese", "record", "table"],
)
def test_the_judge_is_shown_what_bears_on_a_sentence_and_no_more_than_its_budget(source, sentence, needed):
    [shown] = Passages([Source(ref="terms", text=source)], "?", [sentence]).shown([sentence], 400)
    assert needed in shown["text"]
    assert len(shown["text"].encode()) <= 1600
    assert " order,total" not in shown["text"]
