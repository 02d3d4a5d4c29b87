"""A hop reads no more of a long run than of a short one. Rows and query plans are counted, and no time."""

from collections import Counter

import pytest

import signoff
from signoff.domain.contracts import Message
from signoff.domain.records import Caller
from signoff.ledger import database, open_ledger
from signoff.ledger.verify import verify
from signoff.policies.work import transcript
from signoff.team.schema import Limits
from signoff.testing import Script, plan

HOPS = 36


def test_a_late_hop_reads_as_many_rows_as_an_earlier_one_and_its_router_knows_how_many_went_before(shop, monkeypatch):
    hop, read, rows = [0], Counter(), database.Database.rows

    def counted(self, sql, /, **values):
        found = rows(self, sql, **values)
        read[hop[0]] += len(found)
        return found

    def route(_):
        hop[0] += 1
        return plan(("notes", f"Count lot {hop[0]}"), more=True) if hop[0] <= HOPS else plan()

    monkeypatch.setattr(database.Database, "rows", counted)
    workers = {"notes": {"does": "Counts"}, "other": {"does": "Writes"}}
    answer = " ".join(f"Lot {lot} is counted." for lot in range(1, HOPS + 1))
    with Script(router=route, notes=lambda _: f"Lot {hop[0]} is counted.", synthesis=answer) as script:
        result = signoff.run("Count the lots", shop.team(script.url, workers=workers, limits={"hops": HOPS}))
    assert (result["outcome"], result["answer"]) == ("done", answer)
    assert read[HOPS - 1] == read[24] > 0
    brief = [request for request in script.requests if request.agent == "router"][-1].text
    assert f"{HOPS}. notes (Count lot {HOPS})" in brief
    assert f"({HOPS - brief.count('. notes (')} other steps)" in brief


@pytest.mark.parametrize(("handoffs", "words", "folded"), [(20, 600, 0), (21, 600, 11), (100, 5, 0)])
def test_many_handoffs_that_fit_only_as_references_are_folded_but_for_the_last_ten(handoffs, words, folded):
    said = [
        Message(role=role, text="word " * length, id=2 * place + (role != "user"), handoff=f"h{place}")
        for place in range(handoffs)
        for role, length in (("user", 3), ("assistant", words))
    ]
    assert [message for turn in transcript.to_fold(said, 12_000) for message in turn] == said[: 2 * folded]


@pytest.mark.parametrize(
    ("index", "ask"),
    [
        ("unsettled_handoffs", lambda ledger: ledger.handoffs.standing("run")),
        ("unsettled_handoffs", lambda ledger: ledger.handoffs.for_review("run")),
        ("tool_results", lambda ledger: ledger.entries.tool_results("thread", 5)),
        ("untold_runs", lambda ledger: ledger.runs.tell("thread")),
    ],
)
def test_a_query_is_worded_as_its_partial_index_is(monkeypatch, index, ask):
    ledger, rows, plans = open_ledger(), database.Database.rows, []

    def explained(self, sql, /, **values):
        plans.extend(rows(self, f"EXPLAIN QUERY PLAN {sql}", **values))
        return rows(self, sql, **values)

    monkeypatch.setattr(database.Database, "rows", explained)
    ask(ledger)
    assert f"INDEX {index} " in str(plans)


def test_a_head_that_another_process_or_a_rollback_has_outdated_breaks_no_chain(ledgers):
    one, other = ledgers[:2]
    run = one.runs.start("thread", Caller(name="ann"), "Go", "team", Limits(), "").id
    other.entries.alert(run, "review", "First")
    with pytest.raises(KeyError), one.atomic(run):
        one.entries.alert(run, "review", "Lost")
        raise KeyError
    other.entries.alert(run, "review", "Second")
    one.entries.alert(run, "review", "Third")
    assert one.entries.alerts(run) == ["First", "Second", "Third"] and not verify(one.db).problems
