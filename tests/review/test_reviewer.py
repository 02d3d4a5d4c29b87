"""The reviewer model and checkpoints. Every model here is scripted."""

import json

import pytest

import signoff
from signoff.domain.records import Caller
from signoff.graphs.api import Runner
from signoff.ledger import open_ledger
from signoff.runs.services import Services
from signoff.testing import Response, Script, call

RUBRIC = {"rubric": "Be polite."}
JUDGED = {"cheap": {"model": "gpt-5-mini"}, "reviewer": {"model": "my-judge"}}
ALLOW = [{"name": "free", "then": "allow"}]
ASK, REFUND = "Refund 25 on order 1042", call("refund", order="1042", amount=25)


def says(verdict, *severities, confidence=0.9):
    findings = [{"severity": severity, "message": f"A {severity} fault."} for severity in severities]
    return {"findings": findings, "verdict": verdict, "confidence": confidence}


def team_of(shop, review, url=None, **sections):
    tools = [{"python": "shop:lookup", "effect": "read"}]
    return shop.team(url, workers={"writer": {"does": "Writes", "tools": tools, "review": review}}, **sections)


def sent(script, agent="reviewer"):
    return [request for request in script.requests if request.agent == agent]


def test_work_with_no_rubric_and_no_named_reviewer_costs_no_review(shop):
    with Script(billing=[REFUND, "That is settled."]) as script:
        assert script.run(ASK, shop.team(rules=ALLOW), worker="billing")["outcome"] == "done"
    assert sent(script) == []


def test_a_draft_that_fails_the_rubric_goes_back_and_is_never_judged_by_its_own_model(shop):
    with Script(writer=["Go away.", "Good day."], reviewer=[says("fail", "major"), says("pass")]) as script:
        result = script.run("Greet me", team_of(shop, RUBRIC))
    assert result["answer"] == "Good day."
    assert [request.body["model"] for request in script.requests] == ["gpt-5-mini", "gpt-5", "gpt-5", "gpt-5-mini"]
    assert "Be polite." in sent(script)[0].text
    assert "A major fault." in sent(script, "writer")[1].text
    assert [row["calls"] for row in result["costs"] if row["agent"] == "reviewer"] == [1, 1]


@pytest.mark.parametrize(
    ("strictness", "opinion", "outcome"),
    [
        ("lenient", says("fail", "major"), "done"),
        ("lenient", says("fail", "critical"), "refused"),
        ("lenient", says("fail"), "refused"),
        ("normal", says("fail", "minor"), "done"),
        ("normal", says("pass", "major"), "refused"),
        ("normal", says("fail", *["minor"] * 5, "critical"), "refused"),
        ("strict", says("pass", "minor"), "refused"),
        ("lenient", says("stop", "minor"), "stopped"),
    ],
)
def test_strictness_says_which_findings_count(shop, strictness, opinion, outcome):
    with Script(writer="Hello.", reviewer=opinion) as script:
        result = script.run("Greet me", team_of(shop, RUBRIC | {"strictness": strictness}))
    assert (result["outcome"], "Hello." in result["answer"]) == (outcome, outcome == "done")


@pytest.mark.parametrize("verdict", ["pass", "fail"])
@pytest.mark.parametrize(("decision", "outcome"), [("approve", "done"), ("deny", "refused")])
def test_under_the_confidence_threshold_a_person_decides(shop, verdict, decision, outcome):
    with Script(writer=["Hello."], reviewer=[says(verdict, confidence=0.7)]) as script:
        waiting = script.run("Greet me", team_of(shop, RUBRIC | {"confidence": 0.8}))
        assert (waiting["outcome"], "Hello." in json.dumps(waiting)) == ("waiting", False)
        result = getattr(script, decision)(waiting["approvals"][0]["id"])
    assert (result["outcome"], "Hello." in result["answer"]) == (outcome, outcome == "done")


@pytest.mark.parametrize(
    "reply",
    [
        "Looks fine to me.",
        {"verdict": "pass"},
        says("pass", confidence=90),
        json.dumps(says("pass")) + json.dumps(says("fail")),
        Response(401, {"error": {"message": "no"}}),
    ],
)
def test_no_whole_verdict_is_never_a_pass_and_is_in_the_ledger(shop, reply):
    with Script(writer="Hello.", reviewer=reply) as script:
        result = signoff.run("Greet me", team_of(shop, RUBRIC, script.url))
    assert (result["outcome"], "Hello." in result["answer"]) == ("waiting", False)
    [entry] = open_ledger().entries.of_run(result["run"], "review")
    assert "Hello." in entry.body["prompt"]


def test_each_transcript_is_in_the_ledger(shop):
    opinions = [says("fail", "major"), says("pass")]
    with Script(writer=["Go away.", "Good day."], reviewer=opinions) as script:
        run = signoff.run("Greet me", team_of(shop, RUBRIC, script.url))["run"]
    entries = open_ledger().entries
    assert [json.loads(entry.body["reply"]) for entry in entries.of_run(run, "review")] == opinions
    for entry, request in zip(entries.of_run(run, "review"), sent(script), strict=True):
        assert all(message["content"] in entry.body["prompt"] for message in request.body["messages"])
    verdicts = [(entry.body["decision"], entry.body["by"]) for entry in entries.of_run(run, "verdict")]
    assert verdicts == [("revise", "reviewer"), ("allow", "reviewer")]


def test_a_rubric_with_no_other_model_goes_to_a_person_after_the_code_checks(shop):
    team = team_of(shop, RUBRIC, models={"cheap": {"model": "gpt-5-mini"}})
    with Script(writer=["I have issued the refund.", "Hello."]) as script:
        waiting = script.run("Greet me", team)
        assert script.approve(waiting["approvals"][0]["id"])["answer"] == "Hello."
    assert sent(script) == []


@pytest.mark.parametrize(("lines", "outcome"), [(700, "done"), (4000, "waiting")])
def test_a_long_draft_is_reviewed_whole_in_parts_or_goes_to_a_person(shop, lines, outcome):
    draft = "\n".join(f"This is line {number} of it." for number in range(lines))
    with Script(writer=[draft], reviewer=says("pass")) as script:
        assert script.run("Write", team_of(shop, RUBRIC))["outcome"] == outcome
    parts = [json.loads(request.body["messages"][1]["content"])["work"] for request in sent(script)]
    assert (len(parts) > 1, "".join(parts)) == ((True, draft) if outcome == "done" else (False, ""))


@pytest.mark.parametrize(
    ("opinion", "outcome"),
    [(says("pass"), "done"), (says("fail", "major"), "refused"), (says("stop"), "stopped"), ("Hmm.", "waiting")],
)
def test_the_adversarial_pass_comes_before_an_effect_that_the_rules_allow(shop, opinion, outcome):
    with Script(billing=[REFUND, "That is all."], reviewer=[opinion, says("pass")]) as script:
        result = script.run(ASK, shop.team(models=JUDGED, rules=ALLOW), worker="billing")
    assert (result["outcome"], len(shop.effects)) == (outcome, outcome == "done")
    first = sent(script)[0]
    assert (first.body["model"], "Assume that it holds a mistake" in first.text) == ("my-judge", True)


def test_the_reviewers_pass_does_not_stand_in_for_an_approver(shop):
    with Script(billing=[REFUND], reviewer=says("pass")) as script:
        assert script.run(ASK, shop.team(models=JUDGED), worker="billing")["outcome"] == "waiting"
    assert shop.effects == []


def test_a_requester_cannot_edit_an_action_past_the_reviewer(shop):
    with Script(billing=[REFUND], reviewer=says("pass")) as script:
        models = {role: model | {"base_url": script.url} for role, model in JUDGED.items()}
        team = shop.team(models=models, rules=[{"name": "ask", "then": "confirm"}])
        [asked] = signoff.run(ASK, team, worker="billing", context={"user": "ann"})["approvals"]
        ann = Caller(name="ann", approver=False, keyed=True)
        result = Runner(Services.open(team)).decide(asked["id"], ann, True, args={"amount": 900})
    assert ([one["level"] for one in result["approvals"]], shop.effects) == (["pause"], [])


LOOKUPS = [call("lookup", order=order) for order in ("1042", "1043", "1044")]
PROGRESS = "Two are looked up. Next I will look up the third."


def checkpointed(opinion):
    return Script(writer=[*LOOKUPS[:2], PROGRESS, LOOKUPS[2], "All were delivered."], reviewer=[opinion])


@pytest.mark.parametrize(("opinion", "told"), [(says("pass"), "Go on."), (says("fail", "major"), "A major fault.")])
def test_at_a_checkpoint_a_worker_goes_on_or_is_redirected_without_losing_a_try(shop, opinion, told):
    with checkpointed(opinion) as script:
        result = script.run(
            "Check orders 1042, 1043 and 1044", team_of(shop, {"checkpoint_every": 2}, limits={"tries": 1})
        )
    assert (result["outcome"], result["answer"]) == ("done", "All were delivered.")
    assert [request.agent for request in script.requests] == ["writer"] * 3 + ["reviewer"] + ["writer"] * 2
    assert PROGRESS in script.requests[3].text
    assert told in script.requests[4].body["messages"][-1]["content"]


def test_at_a_checkpoint_a_worker_is_stopped(shop):
    with checkpointed(says("stop", "critical")) as script:
        result = script.run("Check orders 1042, 1043 and 1044", team_of(shop, {"checkpoint_every": 2}))
    assert (result["outcome"], script.requests[-1].agent, PROGRESS in result["answer"]) == (
        "stopped",
        "reviewer",
        False,
    )


@pytest.mark.parametrize(("decision", "outcome"), [("approve", "done"), ("deny", "refused")])
def test_a_checkpoint_that_the_reviewer_cannot_settle_waits_for_a_person(shop, decision, outcome):
    with checkpointed("Hmm.") as script:
        [asked] = script.run("Check orders 1042, 1043 and 1044", team_of(shop, {"checkpoint_every": 2}))["approvals"]
        result = getattr(script, decision)(asked["id"])
    assert (asked["tool"], result["outcome"], PROGRESS in result["answer"]) == ("let_worker_go_on", outcome, False)


def test_a_checkpoint_with_a_rubric_and_no_other_model_waits_for_a_person(shop):
    team = team_of(shop, RUBRIC | {"checkpoint_every": 2}, models={"cheap": {"model": "gpt-5-mini"}})
    with checkpointed(says("pass")) as script:
        [asked] = script.run("Check orders 1042, 1043 and 1044", team)["approvals"]
    assert asked["tool"] == "let_worker_go_on"
