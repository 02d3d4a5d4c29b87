"""What a staffed desk needs. Nothing that the first format holds is changed."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _outbox()


def _outbox() -> None:
    op.create_table(
        "outbox",
        sa.Column("id", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("team", "run", "target", "body")),
        *(sa.Column(name, sa.Double, nullable=False) for name in ("made", "due")),
        sa.Column("attempts", sa.Integer, nullable=False),
    )
    op.create_index("outbox_by_team", "outbox", ["team", "due"])
