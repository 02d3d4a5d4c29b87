from concurrent.futures import ThreadPoolExecutor

import pytest

import signoff
from signoff.domain.errors import SignoffError
from signoff.testing import Script, call


def test_requests_with_one_key_make_one_run_and_one_effect(shop):
    with Script(billing=[call("hold", order="1042"), "It is on hold."]) as script, ThreadPoolExecutor(3) as pool:
        team = shop.team(script.url)
        results = list(
            pool.map(lambda _: signoff.run("Hold order 1042", team, worker="billing", idempotency_key="k"), range(4))
        )
        with pytest.raises(SignoffError, match="another request"):
            signoff.run("Hold order 7", team, worker="billing", idempotency_key="k")
    assert {(result["run"], result["answer"]) for result in results} == {(results[0]["run"], "It is on hold.")}
    assert len(shop.effects) == 1


def test_a_key_is_one_users_own(shop):
    with Script(writer="Hello.") as script:
        how = {"team": shop.team(script.url), "worker": "writer", "idempotency_key": "k"}
        assert len({signoff.run("Write", context={"user": user}, **how)["run"] for user in "aab"}) == 2


def test_a_repeated_yes_does_not_confirm_the_next_action(shop):
    refunds = [call("refund", order="1042", amount=amount) for amount in (5, 6)]
    with Script(billing=refunds) as script:
        team = shop.team(script.url, rules=[{"name": "ask", "then": "confirm"}])
        signoff.run("Refund order 1042", team, thread="t", worker="billing")
        for _ in range(2):
            assert signoff.run("yes", team, thread="t", idempotency_key="k")["outcome"] == "waiting"
    assert [effect["amount"] for effect in shop.effects] == [5]
