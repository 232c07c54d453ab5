"""What the queue keeps beside Procrastinate's jobs. Results are never here: they are in the store's tables."""

import sqlalchemy as sa

from seatrial.store.schema import AnyText, runs

metadata = sa.MetaData()

# One for each run that was given to the workers. A resume replaces it, which voids the old one's jobs.
# It holds what a resume needs, so it lasts until its run is pruned.
tickets = sa.Table(
    "queue_tickets",
    metadata,
    sa.Column("key", sa.BigInteger, primary_key=True),
    sa.Column("team", AnyText, nullable=False),
    sa.Column("run_id", AnyText, nullable=False),
    sa.Column("order", sa.LargeBinary, nullable=False),
    sa.Column("ended", sa.Boolean, nullable=False, default=False),
    sa.Column("stop", sa.LargeBinary),
    sa.Column("notes", sa.ARRAY(AnyText), nullable=False, default=[]),
    sa.Column("budget", sa.LargeBinary),
    # Set, with `budget`, once a worker has set the run up.
    sa.Column("begun_at", sa.DateTime(timezone=True)),
    # When it last made progress.
    sa.Column("moved_at", sa.DateTime(timezone=True), nullable=False, default=sa.func.now()),
    sa.UniqueConstraint("team", "run_id"),
    sa.ForeignKeyConstraint(["team", "run_id"], [runs.c.team, runs.c.id], ondelete="CASCADE"),
    sa.Index("queue_tickets_open", "key", postgresql_where=sa.text("NOT ended")),
)

# The work that a run is waiting for. A row goes once its trials are in the store.
batches = sa.Table(
    "queue_batches",
    metadata,
    sa.Column("key", sa.BigInteger, primary_key=True),
    sa.Column("ticket", sa.ForeignKey(tickets.c.key, ondelete="CASCADE"), nullable=False, index=True),
    sa.Column("trials", sa.LargeBinary, nullable=False),
    sa.Column("size", sa.Integer, nullable=False),
    sa.Column("taken", sa.Boolean, nullable=False, default=False),
)
