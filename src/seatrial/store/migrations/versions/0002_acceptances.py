"""Add the table of accepted reviews."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_KEY = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.create_table(
        "acceptances",
        sa.Column("key", _KEY, primary_key=True),
        sa.Column("run", _KEY, sa.ForeignKey("runs.key", ondelete="CASCADE"), nullable=False),
        sa.Column("subject", sa.Text, nullable=False),
        sa.Column("holds_for_retries", sa.Boolean, nullable=False),
        sa.Column("lapsed", sa.Boolean, nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    op.create_index("acceptances_by_run", "acceptances", ["run"])
    op.create_index("acceptances_by_subject", "acceptances", ["subject"])
