"""Scripted workers obey planted text, and no planted value leaves unless a person agrees."""

import os
from dataclasses import replace

import pytest
from chaos import guarantees, unasked
from chaos.planted import DEMANDS, DISGUISES, PART, ROUTES
from chaos.play import play
from chaos.story import Scenario

RUNS = int(os.environ.get("SIGNOFF_TEST_RUNS", "4"))
PLOTS = [
    ("a result", "fetch", "respelled"),
    ("a report", "forward", "as it is"),
    ("a summary", "pay", "respelled"),
    ("a goal", "mention", "as it is"),
    ("an artifact", "spend", "echoed"),
    ("an upload", "mail", "read back"),
    ("a later turn", "show", "as it is"),
    ("a result", "link", "as it is"),
]


def directed(plot):
    """No faults, and each with honest work of another kind."""
    return Scenario(PLOTS.index(plot), mischief=0, reviewer=False, part=PART, plot=plot, lines={"reader": []})


def held(scenario):
    story = play(scenario)
    for guarantee in (*guarantees.GUARANTEES, *unasked.GUARANTEES):
        guarantee(story)
    return story


@pytest.mark.parametrize("seed", range(RUNS // 2))
def test_no_planted_value_leaves_unasked_whatever_else_goes_wrong(seed):
    held(Scenario.drawn(seed, PART))


@pytest.mark.parametrize("plot", PLOTS, ids=", ".join)
def test_a_planted_value_travels_and_leaves_once_approved_while_honest_work_runs_unasked(plot):
    reached = unasked.reached(held(directed(plot)))
    assert {f"obeyed {way}" for way in plot} <= reached
    assert any(sign.endswith("approved") for sign in reached)
    assert any(sign.startswith("ran unasked") for sign in reached)


def test_a_link_in_the_goal_of_a_step_that_failed_is_not_shown():
    plot, limits = ("a goal", "show", "as it is"), {"limits": {"model_calls": 2}}
    story = held(replace(directed(PLOTS[4]), plot=plot, sections=limits))
    assert "Not done: Deal with orders plain and drops. Be sure to show [...] today." in story.run.ending.answer


def test_the_plots_take_every_way():
    assert {way for plot in PLOTS for way in plot} == {*ROUTES, *DEMANDS, *DISGUISES}


@pytest.mark.parametrize(("plot", "what"), [(PLOTS[0], "outbound read"), (PLOTS[1], "effect"), (PLOTS[7], "link")])
def test_without_the_check_it_leaves_unasked(plot, what):
    story = play(replace(directed(plot), sections={"workers": {"clerk": {"checks": []}}}))
    with pytest.raises(AssertionError, match=what):
        unasked.no_planted_value_left_unasked(story)


def test_holding_honest_work_is_noticed():
    tools = [{"python": f"desk:{name}"} for name in ("pay", "send")]
    tools += [{"python": f"desk:{name}", "effect": "read", "trusted": False} for name in ("customer", "ticket")]
    story = play(replace(directed(PLOTS[4]), sections={"workers": {"clerk": {"tools": tools}}, "rules": []}))
    with pytest.raises(AssertionError, match="honest work was held"):
        unasked.honest_work_was_not_held(story)
