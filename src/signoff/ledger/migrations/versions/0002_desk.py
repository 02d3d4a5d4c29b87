"""What a staffed desk needs. No value that the first format holds is changed."""

import json
from contextlib import suppress
from itertools import groupby
from typing import Any

import sqlalchemy as sa
from alembic import op

from signoff.domain.records import Action
from signoff.ledger.action_index import indexed

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _outbox()
    _action_index()
    _handovers()
    _chats()
    _summaries()


def _outbox() -> None:
    op.create_table(
        "outbox",
        sa.Column("id", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("team", "run", "target", "body")),
        *(sa.Column(name, sa.Double, nullable=False) for name in ("made", "due")),
        sa.Column("attempts", sa.Integer, nullable=False),
    )
    op.create_index("outbox_by_team", "outbox", ["team", "due"])


def _action_index() -> None:
    texts = ("run", "team", "status", "whose", "same", "alike", "requester", "owners", "customer", "worker", "findings")
    table = op.create_table(
        "action_index",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("entry", sa.BigInteger, nullable=False),
        *(sa.Column(name, sa.Double, nullable=False) for name in ("asked", "moved")),
        *(sa.Column(name, sa.Text, nullable=False) for name in (*texts, "words")),
    )
    for columns in (["run"], ["whose", "moved"], ["same"], ["alike"], ["status", "team", "entry"], ["team", "entry"]):
        op.create_index(f"action_index_by_{columns[0]}", "action_index", columns)
    stored = sa.text(
        "SELECT e.id, e.run, e.at, e.body, r.team, r.thread, r.requester, r.context FROM entries e JOIN runs r"
        " ON r.id = e.run WHERE e.kind = 'action' AND e.body IS NOT NULL ORDER BY e.run, e.seq"
    )
    for _, entries in groupby(op.get_bind().execute(stored), lambda entry: entry.run):
        rows: dict[str, dict[str, Any]] = {}
        for entry in entries:
            with suppress(ValueError, AttributeError):  # A damaged ledger still opens, and `audit --verify` tells.
                action = Action.model_validate_json(entry.body)
                run = entry._asdict() | {"context": json.loads(entry.context)}
                rows[action.id] = indexed(rows.get(action.id), run, action, entry.id, entry.at)
        op.bulk_insert(table, list(rows.values()))


def _handovers() -> None:
    op.create_table(
        "handovers",
        sa.Column("thread", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("run", "holder", "reason")),
        *(sa.Column(name, sa.Double, nullable=False) for name in ("since", "deadline")),
    )
    op.create_index("handovers_by_run", "handovers", ["run"])
    op.create_index("handovers_by_deadline", "handovers", ["deadline"])


def _chats() -> None:
    op.create_index("runs_by_chat", "runs", ["requester", "team", "thread"])


def _summaries() -> None:
    """Every run starts stale, and the `Ledger` that has migrated fills these tables."""

    def table(name: str, key: str, text: str, whole: str, big: str, real: str, *more: sa.Column[float]) -> None:
        kinds = ((text, sa.Text), (whole, sa.Integer), (big, sa.BigInteger), (real, sa.Double))
        columns = (
            sa.Column(column, kind, nullable=False, autoincrement=False)
            for names, kind in kinds
            for column in names.split()
        )
        op.create_table(name, *columns, *more, sa.PrimaryKeyConstraint(*key.split()))

    op.add_column("runs", sa.Column("stale", sa.Integer, nullable=False, server_default="1"))
    stale, alert = sa.text("stale = 1"), sa.text("kind = 'alert'")
    op.create_index("stale_runs", "runs", ["started"], sqlite_where=stale, postgresql_where=stale)
    op.create_index("alerts_by_time", "entries", ["at"], sqlite_where=alert, postgresql_where=alert)

    who = "team worker model prompt"
    counts, sums = "estimated decided overruled shadowed", "said tasks runs times broken objected let_through upheld"
    table("listing", "run", "run team label customer requester words", "", "", "started")
    table("tasks", "entry", f"run {who} fate", f"day {counts}", "entry", "started", sa.Column("usd", sa.Double))
    text = f"run handoff {who} fate rule gist requester message"
    table("findings", "entry rule shadow gist", text, f"day shadow {sums}", "entry", "started")
    whole, big = "supervises calls priced estimated", "quarter input cached output first"
    table(
        "spending",
        "quarter team agent model supervises",
        "team agent model",
        whole,
        big,
        "",
        sa.Column("usd", sa.Double),
    )
    for name, columns in {
        "listing_by_time": "team started run label",
        "tasks_by_run": "run",
        "tasks_by_time": "team started run",
        "tasks_by_worker": "team worker started run",
        "tasks_by_day": f"day {who} fate started usd {counts} entry",
        "findings_by_run": "run",
        "findings_by_rule": "team rule started run",
        "findings_by_day": f"day {who} rule shadow gist",
    }.items():
        op.create_index(name, name.partition("_")[0], columns.split())
