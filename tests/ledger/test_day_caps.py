"""Caps for a day hold between two processes, on both databases. Models are scripted."""

import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from test_ledger import kill, winners

from signoff.domain.contracts import new_id
from signoff.domain.records import Caller
from signoff.graphs import api
from signoff.ledger import calls
from signoff.ledger.calls import Usage
from signoff.ledger.days import DAY, DayFull
from signoff.ledger.verify import verify
from signoff.models import budget
from signoff.runs import replies
from signoff.runs.services import Services
from signoff.team import loader
from signoff.team.schema import Limits, Model
from signoff.testing import Script

WORST, USED = Usage(200, 0, 100, 0.3, True), Usage(40, 0, 10, 0.05)
WRITER = {"writer": {"does": "Writes"}}


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """Stands still, so that no test sees midnight by chance."""
    clock = SimpleNamespace(now=time.time(), time=lambda: clock.now)
    monkeypatch.setattr(calls, "time", clock)
    return clock


def start(ledger, user="ann", team="team", **limits):
    return ledger.runs.start(
        new_id(), Caller(name="frontend", context={"user": user}), "Hi", team, Limits(**limits), ""
    )


def reserve(ledger, worst=WORST, **how):
    try:
        return ledger.calls.reserve(start(ledger, **how), "writer", "", "m", worst)
    except DayFull:
        return None


@pytest.mark.parametrize("key", ["day", "user_day"])
@pytest.mark.parametrize("cap", [{"usd": 1}, {"tokens": 1000}])
def test_runs_at_once_cannot_reserve_more_than_the_day_and_get_back_what_they_do_not_use(ledgers, key, cap):
    won = winners(ledgers, lambda one: reserve(one, **{key: cap}))
    assert len(won) == 3
    for call in won:
        ledgers[1].calls.settle(call, USED)
    assert len(winners(ledgers, lambda one: reserve(one, **{key: cap}))) == 2
    assert verify(ledgers[0].db).problems == [], "a refused call leaves nothing behind"


def test_each_user_and_team_has_a_day_of_their_own(ledgers):
    caps = {"day": {"tokens": 600}, "user_day": {"tokens": 300}}
    asked = [("ann", "a"), ("ann", "a"), ("bob", "a"), ("cy", "a"), ("ann", "b")]
    fits = [bool(reserve(ledgers[at % 2], user=user, team=team, **caps)) for at, (user, team) in enumerate(asked)]
    assert fits == [True, False, True, False, True]


def test_a_call_counts_on_the_day_it_began(ledgers, clock):
    one, other = ledgers
    late = reserve(one, day={"tokens": 400})
    clock.now += DAY
    assert reserve(other, day={"tokens": 400})
    one.calls.settle(late, Usage())
    assert not reserve(other, day={"tokens": 400})


def test_a_team_without_caps_keeps_no_count(ledgers):
    ledgers[0].calls.settle(reserve(ledgers[0]), USED)
    assert not ledgers[1].db.rows("SELECT * FROM days")


def test_a_dead_process_stays_charged_against_the_day_and_is_not_waited_for(ledgers):
    one, other = ledgers
    one.calls.reserve(dead := start(one, day={"usd": 0.5}), "writer", "", "m", WORST)
    kill(other)
    [cost] = replies.result(other, dead.id)["costs"]
    assert (cost["usd"], cost["output_tokens"], cost["estimated"]) == (0.3, 100, True)
    with pytest.raises(DayFull, match=r"`limits.day.usd`, now 0.5") as full:
        other.calls.reserve(start(other, day={"usd": 0.5}), "writer", "", "m", WORST)
    assert not full.value.may_ease


def test_a_call_waits_for_an_open_one_but_not_for_ever(ledgers, monkeypatch):
    one, other = ledgers
    held = reserve(one, day={"tokens": 500})
    speaker = budget.Speaker(start(other, day={"tokens": 500}), "writer")
    asking = other, speaker, Model(model="m", max_tokens=300), {"messages": []}
    with monkeypatch.context() as patched, pytest.raises(DayFull):
        patched.setattr(budget, "DAY_PATIENCE", 0.05)
        budget.reserve(*asking)
    meanwhile = SimpleNamespace(monotonic=time.monotonic, sleep=lambda _: one.calls.settle(held, USED))
    monkeypatch.setattr(budget, "time", meanwhile)
    assert budget.reserve(*asking)[1].output_tokens == 300


@pytest.mark.parametrize(("key", "unit", "cap"), [("day", "usd", 0.004), ("user_day", "tokens", 4000)])
def test_runs_on_two_servers_stop_at_the_cap_and_name_it(shop, ledgers, key, unit, cap):
    with Script(writer="word " * 150) as script, ThreadPoolExecutor(6) as pool:
        model = {"model": "m", "base_url": script.url, "max_tokens": 400, "price": {"input": 1, "output": 1}}
        team = loader.load(shop.team(models={"cheap": model}, workers=WRITER, limits={key: {unit: cap}}))
        runners = [api.Runner(Services.of(team, ledger)) for ledger in ledgers]
        results = list(pool.map(lambda at: runners[at % 2].run("Write", api.order_for(None, None)), range(18)))
    assert {result["outcome"] for result in results} == {"done", "stopped"}
    assert all(f"`limits.{key}.{unit}`" in result["reason"] for result in results if result["outcome"] == "stopped")
    [cost] = ledgers[0].calls.costs()
    assert cost["calls"] == len(script.requests) > 1
    assert cost["usd"] <= 0.004 and cost["input_tokens"] + cost["output_tokens"] <= 4000


def test_an_unpriced_model_under_a_cap_in_dollars_raises_an_alert(shop):
    with Script(writer="Hello.") as script:
        model = {"model": "nobody-knows", "base_url": script.url}
        result = script.run("Write", shop.team(models={"cheap": model}, workers=WRITER, limits={"day": {"usd": 1}}))
    [notice] = result["notices"]
    assert result["outcome"] == "done" and "`limits.day.usd` cannot hold" in notice
