"""Indexes by which a hop and a turn read no more of a long run or thread than of a short one."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for name, table, columns, which in (
        ("unsettled_handoffs", "handoffs", "run entry", "status <> 'accepted' OR reason <> '' OR deadline <> 0"),
        ("tool_results", "entries", "thread id", """kind = 'message' AND SUBSTR(body, 1, 14) = '{"role":"tool"'"""),
        ("untold_runs", "runs", "thread", "untold > 0"),
    ):
        op.create_index(name, table, columns.split(), sqlite_where=sa.text(which), postgresql_where=sa.text(which))
