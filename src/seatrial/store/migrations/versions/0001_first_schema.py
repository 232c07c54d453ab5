"""The first schema."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_KEY = sa.BigInteger().with_variant(sa.Integer, "sqlite")
_NAME = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _optional(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name in names]


def _run(on_delete: str | None = "CASCADE") -> sa.Column[Any]:
    return sa.Column("run", _KEY, sa.ForeignKey("runs.key", ondelete=on_delete), nullable=False)


def _made_at() -> sa.Column[Any]:
    zoned = sa.DateTime(timezone=True)
    return sa.Column("made_at", zoned, nullable=False, server_default=sa.func.now(), index=True)


def _bodies_by(table: str, *keys: str) -> None:
    op.create_table(
        table, *_required(_NAME, *keys), *_required(sa.LargeBinary, "body"), sa.PrimaryKeyConstraint(*keys)
    )


def upgrade() -> None:
    op.create_table(
        "runs",
        sa.Column("key", _KEY, primary_key=True),
        *_required(_NAME, "team", "id", "suite", "agent"),
        *_optional(_NAME, "label", "baseline"),
        *_required(sa.Text, "status", "case_list"),
        *_optional(sa.Text, "verdict", "suite_digest", "stamp", "copied_stamp"),
        *_required(sa.Boolean, "partial", "visible", "exported"),
        *_required(sa.DateTime, "started_at"),
        *_required(sa.Integer, "next_position"),
        *_required(sa.LargeBinary, "body", "totals"),
        sa.UniqueConstraint("team", "id", name="runs_id"),
    )
    op.create_index("runs_by_time", "runs", ["team", "started_at"])
    for column in ("suite", "label", "agent", "status", "verdict"):
        op.create_index(f"runs_by_{column}", "runs", ["team", column, "started_at"])
    op.create_index("runs_for_trends", "runs", ["team", "suite", "agent", "started_at"])
    op.create_index("runs_by_baseline", "runs", ["team", "baseline"])
    owner = ["team", "suite", "agent", "label", "started_at", "status", "partial", "visible"]
    op.create_index("runs_by_owner", "runs", owner)
    due = sa.text("NOT exported")
    op.create_index("runs_to_export", "runs", ["team", "started_at"], postgresql_where=due, sqlite_where=due)

    op.create_table(
        "trials",
        _run(),
        *_required(sa.Integer, "position", "repeat", "line"),
        *_required(_NAME, "case_id"),
        *_required(sa.Text, "status", "pack"),
        *_required(sa.LargeBinary, "result"),
        *_optional(_KEY, "rescored"),
        *_optional(sa.LargeBinary, "short_output"),
        sa.PrimaryKeyConstraint("run", "position"),
    )
    op.create_index("trials_once", "trials", ["run", "case_id", "repeat"], unique=True)

    op.create_table(
        "scores",
        sa.Column("key", _KEY, primary_key=True),
        _run(),
        *_required(_NAME, "case_id", "scorer"),
        *_required(sa.Text, "status"),
        *_required(sa.Integer, "repeat"),
        *_required(sa.DateTime, "scored_at"),
        *_optional(sa.Text, "pending"),
        *_required(sa.LargeBinary, "result", "body"),
    )
    op.create_index("scores_by_trial", "scores", ["run", "case_id", "repeat"])

    op.create_table(
        "promotions",
        sa.Column("key", _KEY, primary_key=True),
        _run(on_delete=None),
        *_required(_NAME, "team", "suite", "agent"),
        *_required(sa.DateTime, "promoted_at"),
    )
    op.create_index("promotions_by_suite", "promotions", ["team", "suite", "agent"])

    op.create_table(
        "spend",
        *_required(_NAME, "team", "run_id"),
        *_required(sa.Date, "day"),
        *_required(sa.Float, "usd"),
        sa.PrimaryKeyConstraint("team", "run_id", "day"),
    )
    op.create_index("spend_by_day", "spend", ["team", "day"])

    _bodies_by("case_lists", "team", "digest")
    _bodies_by("quarantine", "team", "suite", "agent", "case_id")
    _bodies_by("judge_verdicts", "team", "digest")
    _bodies_by("labels", "team", "subject")
    _bodies_by("draws", "team", "run_id")
    _bodies_by("calibrations", "team", "judge")
    _bodies_by("datasets", "team", "name", "version")
    _bodies_by("case_revisions", "team", "suite", "case_id", "number")
    _bodies_by("golden_reviews", "team", "suite")
    _bodies_by("stamps", "team", "topic")

    op.create_table(
        "pruned_uses",
        *_required(_NAME, "team", "suite", "digest"),
        *_required(sa.DateTime, "started_at"),
        sa.PrimaryKeyConstraint("team", "suite", "digest"),
    )
    op.create_table(
        "figures",
        *_required(_NAME, "team", "name"),
        *_required(sa.Text, "basis"),
        *_required(sa.DateTime, "made_at"),
        *_required(sa.LargeBinary, "body"),
        sa.PrimaryKeyConstraint("team", "name"),
    )
    op.create_table(
        "tokens",
        sa.Column("digest", sa.Text, primary_key=True),
        *_required(_NAME, "team", "name"),
        *_required(sa.LargeBinary, "body"),
        sa.UniqueConstraint("team", "name", name="tokens_name"),
    )
    op.create_table(
        "sign_ins",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("token", sa.Text, sa.ForeignKey("tokens.digest", ondelete="CASCADE"), nullable=False),
        *_required(sa.DateTime, "expires_at"),
    )

    op.create_table(
        "server_duties",
        sa.Column("key", sa.Text, primary_key=True),
        *_required(_NAME, "team"),
        *_optional(sa.Text, "kind"),
        *_optional(sa.LargeBinary, "body"),
        _made_at(),
        *_optional(sa.DateTime(timezone=True), "due_at"),
        sa.Column("attempts", sa.Integer, nullable=False, server_default="0"),
        sa.Column("failed", sa.Boolean, nullable=False, server_default=sa.false()),
    )
    op.create_index(
        "server_duties_open", "server_duties", ["due_at"], postgresql_where=sa.text("due_at IS NOT NULL")
    )
    op.create_table(
        "server_followed",
        *_required(_NAME, "team", "run_id"),
        sa.Column("subject", sa.Text, nullable=False, index=True),
        *_required(sa.Text, "kind"),
        *_required(sa.LargeBinary, "body"),
        _made_at(),
        *_optional(sa.Text, "seen"),
        sa.PrimaryKeyConstraint("team", "run_id"),
    )
