import sqlite3

import signoff
from signoff.review.evidence import Evidence
from signoff.testing import Script, call

OWN_DATABASE = """
import sqlite3

def lookup(order: str) -> dict:
    "Look an order up."
    raise sqlite3.OperationalError("the shop's database is away")
"""


def test_a_fault_of_the_ledger_during_a_look_up_fails_the_run_and_reaches_no_model(shop, monkeypatch):
    def away(*_):
        raise sqlite3.OperationalError("the ledger is away")

    monkeypatch.setattr(Evidence, "record", away)
    with Script(orders=[call("lookup", order="1042"), "It could not be found."]) as script:
        result = signoff.run("Where is order 1042?", shop.team(script.url), worker="orders")
    assert (result["outcome"], len(script.requests)) == ("failed", 1) and "the ledger is away" in result["reason"]


def test_the_same_fault_of_a_tools_own_database_is_told_to_its_worker(shop):
    with Script(orders=[call("lookup", order="1042"), "I could not look that up."]) as script:
        result = signoff.run("Where is order 1042?", shop.team(script.url, OWN_DATABASE), worker="orders")
    assert result["outcome"] == "done" and "the shop's database is away" in script.requests[-1].text
