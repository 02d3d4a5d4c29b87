"""Several answers become one in bounded calls, and no figure is lost without a word."""

import json
import re
from itertools import pairwise

import pytest
from typer.testing import CliRunner

import signoff
from signoff.cli import app
from signoff.policies.language import exact
from signoff.policies.language.text import tokens
from signoff.prompts.phrases import Phrases
from signoff.testing import Response, Script, plan

SAY, DOWN = Phrases(), Response(400)
FACT = re.compile(r"Lot K\d+ came to \d+ units\.")
PROSE = "The carrier and the depot went over the papers together, and nothing in them was found to be out of order."


def facts(report, count):
    return [f"Lot K{report + 1}{lot:03} came to {50_000 + 997 * report + 7 * lot} units." for lot in range(count)]


def reports(number=4, count=120, prose=""):
    return [" ".join(f"{fact} {prose}".strip() for fact in facts(report, count)) for report in range(number)]


def faithful(request):
    return " ".join(FACT.findall(request.text))


def careless(request):
    return " ".join(fact for place, fact in enumerate(FACT.findall(request.text)) if place % 10)


def play(shop, said, synthesis, chained=False, **sections):
    names = ["north", "south"]
    steps = [(names[at % 2], f"Audit {at}", [at] if chained and at else []) for at in range(len(said))]

    def worker(request):
        return said[int(request.text.split()[-1])]

    limits = {"hops": 200, "tokens": 10**7} | sections.pop("limits", {})
    team = shop.team(workers={name: {"does": "Audits"} for name in names}, limits=limits, **sections)
    with Script(router=[plan(*steps)], north=worker, south=worker, synthesis=synthesis) as script:
        result = script.run("Audit every lot", team)
    assert result["outcome"] == "done"
    calls = [request for request in script.requests if request.agent == "synthesis"]
    assert all(tokens(request.text) < 3200 for request in calls)
    return result, calls, [notice for notice in result["notices"] if "supervision" not in notice.lower()]


def test_reports_full_of_figures_are_joined_in_bounded_stages_and_priced(shop):
    said = reports(prose=PROSE)
    result, calls, notices = play(shop, said, faithful)
    assert FACT.findall(result["answer"]) == FACT.findall(" ".join(said))
    assert (PROSE in result["answer"], notices) == (False, [])
    assert [row["calls"] for row in result["costs"] if row["agent"] == "synthesis"] == [len(calls)] != [1]


@pytest.mark.parametrize("said", [reports(), reports(count=40, prose=PROSE)], ids=["stages", "one call"])
def test_a_figure_that_the_model_drops_is_put_back_and_that_is_said(shop, said):
    result, _, notices = play(shop, said, careless)
    assert sorted(FACT.findall(result["answer"])) == sorted(FACT.findall(" ".join(said)))
    assert notices == [SAY("figures_put_back")]


def test_sections_that_fit_one_call_are_joined_and_checked_again(shop):
    def terse(request):
        rows = re.findall(r"(K\d+)(?: came to |: )(\d+)", request.text)
        return "\n".join(f"{lot}: {units}" for lot, units in (rows if "only part" in request.text else rows[1:]))

    result, calls, _ = play(shop, reports(), terse)
    assert "K1000: 50000" in calls[-1].text and "K4119" in calls[-1].text
    assert result["answer"].startswith("K1001: 50007") and result["answer"].endswith("\n\n" + facts(0, 1)[0])


def test_more_than_120_reports_are_all_read(shop):
    said = reports(130, 1, PROSE)
    result, _, notices = play(shop, said, faithful)
    assert (result["answer"], notices) == (" ".join(FACT.findall(" ".join(said))), [])


@pytest.mark.parametrize("cut", [{"synthesis": [faithful]}, {"synthesis": faithful, "limits": {"model_calls": 1}}])
def test_stages_that_end_early_keep_every_figure_and_say_so(shop, cut):
    result, calls, notices = play(shop, reports(6), **cut)
    assert FACT.findall(result["answer"]) == FACT.findall(" ".join(reports(6)))
    assert notices == [SAY("partly_joined")] and len(calls) <= 2


@pytest.mark.parametrize("synthesis", [DOWN, lambda request: faithful(request) + " Lot Z99999 is lost."])
def test_raw_reports_come_with_a_notice_in_the_requesters_language(shop, synthesis):
    result, _, notices = play(shop, reports(), synthesis, language="de")
    assert (result["answer"], notices) == ("\n\n".join(reports()), [Phrases("de")("not_joined")])


def test_long_tables_go_out_as_they_are_with_the_notice(shop):
    _, calls, notices = play(shop, [f"{one}\n| a | b |" for one in reports()], faithful)
    assert (calls, notices) == ([], [SAY("not_joined")])


def test_a_short_synthesis_stands_and_the_notice_names_what_it_left_out(shop):
    said = ["1. North has 40 crates.\n2. They weigh 1,250 kg.", "South has 75 crates."]
    result, _, notices = play(shop, said, "North has 40 crates, and South has 75.")
    assert result["answer"] == "North has 40 crates, and South has 75."
    assert notices == [SAY("figures_left_out", figures="1,250")]


def test_a_rewording_in_a_script_without_spaces_is_accepted(shop):
    joined = "北库存有4821箱。南库存有7359箱。"
    result, _, notices = play(shop, ["北库目前共有4821箱。", "南库目前共有7359箱。"], joined)
    assert (result["answer"], notices) == (joined, [])


def test_a_report_that_a_later_one_builds_on_gives_its_figures_with_their_heading_and_less_prose(shop):
    said = [f"{PROSE * 20}\nDepot {name}:\n{facts(at, 1)[0]} " + f"{PROSE} " * 50 for at, name in enumerate("ABC")]
    [apart], [chained] = (play(shop, said, faithful, chained)[1] for chained in (False, True))
    assert tokens(chained.text) < 0.6 * tokens(apart.text)
    assert all(f"Depot {name}:\n{facts(at, 1)[0]}" in chained.text for at, name in enumerate("ABC"))


def test_a_paused_synthesis_does_not_pay_for_a_stage_twice(shop):
    def cli(*args):
        return json.loads(CliRunner().invoke(app, [*args, "--json"]).stdout)

    def pausing(request):
        CliRunner().invoke(app, ["pause", cli("audit")[0]["run"]])
        return faithful(request)

    said, lines = reports(6), [pausing, *[faithful] * 9]
    steps = plan(("north", "Audit"), ("south", "Audit"))
    with Script(router=[steps], north=" ".join(said[:3]), south=" ".join(said[3:]), synthesis=lines) as script:
        team = shop.team(script.url, workers={name: {"does": "Audits"} for name in ("north", "south")})
        paused = signoff.run("Audit every lot", team)
        assert paused["outcome"] == "waiting"
        answer = cli("resume", paused["run"])["answer"]
    read = [fact for one in script.requests if one.agent == "synthesis" for fact in FACT.findall(one.text)]
    assert read == FACT.findall(answer) == FACT.findall(" ".join(said))


@pytest.mark.parametrize(
    ("source", "keeps", "loses"),
    [
        ("It cost 1,234.50.", "Es kostete 1.234,5.", "It cost 1,235."),
        ("Es sind 7,25 kg.", "7.25 kg", "7 kg and 25 g"),
        ("Il y a 12 500 colis.", "12500 parcels", "12 parcels of 500"),
        ("Due 2031-05-03.", "fällig am 3. Mai 2031", "due in May 2031"),
        ("المجموع ٤٥٧ دينارا", "457 dinars", "٤٥ دينارا"),
        ("कुल १,२३,४५६ रुपये।", "123456 rupees", "१२३ रुपये"),
        ("合计三百五十箱。一起发货。", "共三百五十箱", "共三百箱"),
        ("合計は１２８円です。", "128円", "182円"),
        ("ยอดรวม๔๒บาท", "42 baht", "บาท"),
        ("Order AB1042 has 3 lines.", "ab1042 has three lines", "Order 1042 has 3 lines."),
        ("It is 1.2 million.", "1,200,000", "1.2"),
    ],
)
def test_a_figure_is_followed_through_any_script_and_spelling(source, keeps, loses):
    assert not exact.Stated(keeps).lacks(source)
    assert exact.Stated(loses).lacks(source)


@pytest.mark.parametrize("unit", ["ยอดรวม12345บาท", "total 12 345 and ", "12345,", "x"])
def test_a_text_with_no_sentences_is_cut_between_its_figures(unit):
    text = unit * 900
    pieces = exact.pieces(text)
    assert "".join(pieces) == text and max(map(tokens, pieces)) <= exact.LONGEST
    assert not any(re.search(r"\d ?$", a) and b[0].isdecimal() for a, b in pairwise(pieces))
