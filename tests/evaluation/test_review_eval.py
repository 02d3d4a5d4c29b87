"""`signoff review eval`. The judge is scripted, so this tests the counting and not a model."""

import json

import pytest
from typer.testing import CliRunner

from signoff.cli import app
from signoff.evaluation.grounding import labelled, running
from signoff.ledger import open_ledger, performance
from signoff.policies.measures import keeping
from signoff.testing import Response, Script, call

TRUE, FLIPPED = "Opened bulbs cannot be returned.", "Opened bulbs cannot be opened."
INVENTED = (
    "Platinum members enjoy lifetime warranties, complimentary gift wrapping, concierge hotlines and 75% rebates."
)
SOURCES = [{"ref": "returns.md", "text": f"Returns are free. You can return a lamp within 30 days. {TRUE}"}]
VERDICTS = {TRUE: "supported", FLIPPED: "contradicted", INVENTED: "unsupported"}
DOWN = Response(400, {"error": {"message": "down"}})


def line(answer, label="unsupported", **more):
    return {"request": "Can I return opened bulbs?", "answer": answer, "sources": SOURCES, "label": label} | more


LINES = [line(TRUE, "supported"), line("Returns are free.", "supported"), line(FLIPPED), line(INVENTED)]


def judge(request):
    shown = json.loads(request.body["messages"][-1]["content"])["sentences"]
    says = {int(n): VERDICTS.get(text, "unsure") for n, text in shown.items()}
    return {"sentences": [{"n": n, "quotes": [TRUE], "verdict": verdict} for n, verdict in says.items()]}


def team(shop, script, checks=("grounded",), **model):
    judging = {"model": "judge", "base_url": script.url, "price": {"input": 1, "output": 4}} | model
    worker = {"does": "Answers", "tools": [{"python": "shop:lookup", "effect": "read"}], "checks": list(checks)}
    models = {"cheap": {"model": "gpt-5-mini", "base_url": script.url}, "reviewer": judging}
    return shop.team(models=models, workers={"desk": worker})


def signoff(*args):
    return CliRunner().invoke(app, list(map(str, args)))


def evaluate(shop, lines, *options):
    (file := shop.folder / "answers.jsonl").write_text("\n".join(map(json.dumps, lines)))
    result = signoff("review", "eval", file, "--team", shop.folder, *options)
    return result, json.loads(result.stdout or "null") if "--json" in options else None


def counts(found, *names):
    return {setting: [own[name] and own[name]["count"] for name in names] for setting, own in found["settings"].items()}


def test_one_call_for_an_answer_gives_every_setting_and_stays_out_of_the_teams_figures(shop, database):
    with Script(reviewer=judge) as script:
        team(shop, script)
        result, found = evaluate(shop, LINES, "--json")
        told, _ = evaluate(shop, LINES, "--html", shop.folder / "plot.html")
    assert (result.exit_code, len(script.requests)) == (0, 4)
    assert counts(found, "recall", "false_alarms", "supported_to_a_person", "judged") == {
        "never": [1, 0, 0, 0],
        "doubtful": [2, 0, 0, 2],
        "always": [2, 0, 1, 4],
    }
    [cost] = open_ledger().calls.costs()
    dollars = [own["usd_per_1000"]["value"] for own in found["settings"].values()]
    assert 0 == dollars[0] < dollars[1] < dollars[2] == pytest.approx(1000 * cost["usd"] / 4)
    for text in (told.stdout, (shop.folder / "plot.html").read_text()):
        assert "100% (34-100)" in text
    assert performance.first_turns(open_ledger().db, performance.Period()) == []
    assert signoff("audit", "--verify").exit_code == 0


def test_only_what_has_changed_is_judged_afresh(shop, monkeypatch):
    def asked(lines, **model):
        team(shop, script, **model)
        before = len(script.requests)
        assert evaluate(shop, lines)[0].exit_code == 0
        return len(script.requests) - before

    with Script(reviewer=judge) as script:
        assert asked(LINES) == 4
        assert asked([line(TRUE), *LINES[1:], line("Lamps are free.")]) == 1
        assert asked(LINES, timeout=7) == 0
        assert asked([line(TRUE, sources=[SOURCES[0] | {"score": 0.9}])]) == 0
        assert asked(LINES, model="another") == 4
        monkeypatch.setattr("signoff.review.grounding.render", lambda _: "Another prompt.")
        assert asked(LINES) == 4


def test_an_outage_is_no_verdict_and_is_asked_about_again_but_a_bad_reply_goes_to_a_person(shop):
    with Script(reviewer=[judge, DOWN, "", "no JSON", judge]) as script:
        team(shop, script)
        cut, part = evaluate(shop, LINES, "--json")
        whole, found = evaluate(shop, LINES, "--json")
    assert (cut.exit_code, part["answers"], part["finished"]) == (1, 3, False)
    assert ["down" in one["error"] for one in part["outages"]] == [True]
    assert (whole.exit_code, found["answers"], found["outages"], len(script.requests)) == (0, 4, [], 5)
    assert [one["always"]["outcome"] for one in found["each"] if one["always"]["no_verdict"]] == ["to_a_person"] * 2
    assert "its reply could not be read" in " ".join(found["notes"])


def test_a_judge_that_is_down_ends_it_soon_and_code_is_still_measured(shop):
    with Script(reviewer=DOWN) as script:
        team(shop, script, fallback="cheap")
        result, found = evaluate(shop, LINES, "--json")
    assert (result.exit_code, len(script.requests)) == (1, running.OUTAGES)
    assert counts(found, "recall") == {"never": [1], "doubtful": [None], "always": [None]}


@pytest.mark.parametrize(("cap", "most", "spent"), [("--usd", 0.003, 0), ("--tokens", 2300, 1)])
def test_a_cap_stops_it_and_the_same_command_goes_on(shop, cap, most, spent):
    with Script(reviewer=judge) as script:
        team(shop, script, max_tokens=200)
        cut, part = evaluate(shop, LINES, "--json", cap, most)
        assert (cut.exit_code, 0 < part["answers"] < 4, f"{cap} {most}" in cut.stderr) == (1, True, True)
        assert open_ledger().calls.spent_by(running.NAME)[spent] <= most
        assert evaluate(shop, LINES, "--json")[1]["answers"] == len(script.requests) == 4


def test_an_interruption_loses_only_the_answer_in_hand(shop, monkeypatch):
    def interrupted(*args, **keys):
        if len(script.requests) == 2:
            raise KeyboardInterrupt
        return real(*args, **keys)

    real = running.ModelGateway.call
    with Script(reviewer=judge) as script:
        team(shop, script)
        with monkeypatch.context() as patched:
            patched.setattr(running.ModelGateway, "call", interrupted)
            cut, part = evaluate(shop, LINES, "--json")
        assert (cut.exit_code, part["answers"]) == (1, 2)
        assert evaluate(shop, LINES, "--json")[1]["answers"] == len(script.requests) == 4


def test_with_no_judge_it_measures_code_on_a_seeded_sample_and_says_what_to_add(shop):
    def sample(*options):
        return [one["id"] for one in evaluate(shop, LINES * 5, "--json", *options)[1]["each"]]

    shop.team(models={"cheap": {"model": "gpt-5-mini"}})
    result, found = evaluate(shop, LINES, "--json")
    assert counts(found, "recall", "judged") == {"never": [1, 0], "doubtful": [None, 2], "always": [None, 4]}
    assert result.exit_code == 0 and "Add `reviewer`" in found["notes"][0]
    assert sample("--limit", 6) == sample()[:6] != sample("--limit", 6, "--seed", 1)


def test_it_takes_the_workers_allowed_texts_and_sources_in_any_form(shop):
    sources = [None, "Send us your order id.", {"total": 178}, {"text": "Orders ship in 9 days.", "kind": "context"}]
    lines = [line("The total of order #W0000000 is 178. Orders ship in 9 days.", " Supported ", sources=sources)]
    allowing = {"does": "Answers", "checks": [{"check": "grounded", "allow": ["#W0000000"], "then": "alert"}]}
    workers = {"plain": {"does": "Answers too", "checks": ["grounded"]}, "allowing": allowing}
    shop.team(models={"cheap": {"model": "gpt-5-mini"}}, workers=workers)
    assert "--worker: plain, allowing" in evaluate(shop, lines)[0].stderr
    for worker, alarms in (("plain", 1), ("allowing", 0)):
        assert counts(evaluate(shop, lines, "--json", "--worker", worker)[1], "false_alarms")["never"] == [alarms]


@pytest.mark.parametrize(
    ("given", "said"),
    [
        (line(TRUE, True), "`label` should be 'supported' or 'unsupported'"),
        (line(None), "`answer`"),
        ({"request": "", "answer": TRUE, "source": "x", "label": "supported"}, "`sources` is missing"),
        (line(TRUE, sources=[{"text": "x", "kind": "web"}]), "`kind` should be"),
        ("text", "it should be an object"),
    ],
)
def test_a_bad_line_is_named_before_anything_is_spent(shop, given, said):
    with Script(reviewer=judge) as script:
        team(shop, script)
        result, _ = evaluate(shop, [LINES[0], given])
    assert (result.exit_code, script.requests) == (1, [])
    assert "Line 2" in result.stderr and said in result.stderr


def test_decisions_are_judged_by_the_sources_of_their_time_and_leave_no_copy(shop, database):
    drafts = ["The total is 178.", "The total is 999.", "The total is 555."]
    desk = [reply for order, draft in enumerate(drafts) for reply in (call("lookup", order=f"{order}"), draft)]
    with Script(desk=[*desk, call("lookup", order="999"), "It was delivered."], reviewer=judge) as script:
        file = team(shop, script, checks=[{"check": "grounded", "judge": "always"}])
        assert "Give a FILE" in signoff("review", "eval", "--decisions", "--team", file).stderr
        for decision in ("approve", "deny", "", ""):
            held = signoff("run", "What is the total?", "--team", file, "--worker", "desk", "--thread", "t", "--json")
            if decision:
                assert signoff("approvals", decision, json.loads(held.stdout)["approvals"][0]["id"]).exit_code != 2
        found = json.loads(signoff("review", "eval", "--decisions", "--team", file, "--json").stdout)
    assert (found["answers"], found["unsupported"]) == (2, 1)
    assert [one["never"]["outcome"] for one in found["each"] if one["label"] == "unsupported"] == ["sent_back"]
    assert "only the answers that review held" in found["notes"][0]
    released, _ = labelled.decided(running.services(file, open_ledger(), 1, 1), None, 0)
    assert drafts[0] not in [source.text for source in released.case.sources]
    [own] = open_ledger().runs.of_thread(running.thread_key(running.NAME, {}))
    kept = json.dumps([entry.body for entry in open_ledger().entries.of_run(own.id)])
    assert TRUE not in kept and drafts[0] not in kept


def test_the_intervals_are_the_textbooks():
    assert keeping.share(81, 263) == pytest.approx((0.308, 0.2553, 0.3662), abs=1e-4)
    assert keeping.share(0, 20) == pytest.approx((0, 0, 0.1611), abs=1e-4)
    assert keeping.mean(range(1, 11)) == pytest.approx((5.5, 3.334, 7.666), abs=5e-3)
