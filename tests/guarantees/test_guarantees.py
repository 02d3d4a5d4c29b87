"""The guarantees, held against scripted models, tools and people that misbehave. SIGNOFF_TEST_RUNS sets how often.

benchmarks/guarantees.py plays the same seeds, and many more.
"""

import os

import pytest
from chaos.guarantees import GUARANTEES, reached
from chaos.models import OPINIONS
from chaos.oversight import REACHES
from chaos.parts import PARTS
from chaos.play import play
from chaos.story import Scenario

from signoff.testing import call, plan

RUNS = int(os.environ.get("SIGNOFF_TEST_RUNS", "6"))


def held(scenario):
    story = play(scenario)
    for guarantee in GUARANTEES:
        guarantee(story)
    return story


@pytest.mark.parametrize("seed", range(RUNS))
def test_all_eight_guarantees_hold(seed):
    held(Scenario.drawn(seed))


@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize("seed", range(max(RUNS // 3, 1)))
def test_they_hold_with_an_opt_in_part_on(seed, part):
    held(Scenario.drawn(seed, part))


@pytest.mark.parametrize("part", PARTS)
def test_a_play_reaches_the_part_that_is_on_and_no_other(part):
    lines = {
        "router": [plan(("orders", "Look"), ("writer", "Write"))],
        "reviewer": ["ask"] * (part in ("probing", "all")),
    }
    wanted = {sign for name, sign in REACHES.items() if part in (name, "all")}
    if part == "all":  # the writer has one mode, which is `async`
        wanted.remove(REACHES["shadow"])
    assert reached(held(Scenario(lines=lines, part=part))) & set(REACHES.values()) == wanted


def test_a_team_from_objects_does_its_effects_through_its_deps():
    lines = {"router": [plan(("billing", "Refund it"))], "billing": [call("refund", order="plain", amount=5)]}
    story = held(Scenario(lines=lines, part="objects"))
    assert (story.run.team.endswith(":till"), len(story.effects)) == (True, 1)


def test_an_answer_waits_for_an_isolated_reviewer_that_is_away_though_its_review_is_late():
    story = held(Scenario(lines={"router": [plan(("writer", "Write"))]}, part="all", outage=(1, 2)))
    assert story.run.status == "done"
    assert reached(story) & {"reviewer away", "streamed", "posted async"} == {"reviewer away"}


@pytest.mark.parametrize("part", ["async", "shadow"])
def test_an_output_model_that_raises_sends_a_late_answer_back(part):
    story = held(Scenario(lines={"router": [plan(("notes", "Write"))], "notes": ["poison"]}, part=part))
    assert story.run.status == "done"
    assert "shown poison" not in reached(story)


@pytest.mark.parametrize("opinion", list(OPINIONS))
def test_only_a_whole_and_sure_pass_lets_an_action_run_with_no_person_asked(opinion):
    lines = {
        "router": [plan(("billing", "Refund it"))],
        "billing": [call("refund", order="plain", amount=5)],
        "reviewer": [opinion] * 3,
    }
    story = held(Scenario(lines=lines))
    assert f"reviewer {opinion}" in reached(story)
    assert bool(story.effects and not story.consents) == (opinion == "pass")
