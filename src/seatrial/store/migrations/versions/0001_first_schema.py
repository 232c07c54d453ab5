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
    return sa.Column("made_at", zoned, nullable=False, server_default=sa.func.now())


def _keyed(table: str, keys: list[sa.Column[Any]], *columns: sa.Column[Any]) -> None:
    op.create_table(table, *keys, *columns, sa.PrimaryKeyConstraint(*(key.name for key in keys)))


def _names(*names: str) -> list[sa.Column[Any]]:
    return _required(_NAME, *names)


def _body() -> sa.Column[Any]:
    return sa.Column("body", sa.LargeBinary, nullable=False)


def upgrade() -> None:
    op.create_table(
        "runs",
        sa.Column("key", _KEY, primary_key=True),
        *_names("team", "id", "suite", "agent"),
        *_optional(_NAME, "label", "baseline"),
        *_required(sa.Text, "status", "case_list", "stamp"),
        *_optional(sa.Text, "verdict", "suite_digest", "copied_stamp"),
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
    op.create_index("runs_to_export", "runs", ["team", "exported", "started_at"])

    op.create_table(
        "trials",
        _run(),
        *_required(sa.Integer, "position", "repeat", "line"),
        *_names("case_id"),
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
        *_names("case_id", "scorer"),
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
        *_names("team", "suite", "agent"),
        *_required(sa.DateTime, "promoted_at"),
    )
    op.create_index("promotions_by_suite", "promotions", ["team", "suite", "agent"])
    op.create_index("promotions_by_run", "promotions", ["run"])

    _keyed("spend", _names("team", "run_id") + _required(sa.Date, "day"), *_required(sa.Float, "usd"))
    op.create_index("spend_by_day", "spend", ["team", "day"])

    _keyed("case_lists", _names("team", "digest"), _body())
    _keyed("baseline_labels", _names("team", "suite", "agent", "label"))
    _keyed("quarantine", _names("team", "suite", "agent", "case_id"), _body())
    _keyed("cached_replies", _names("team", "digest"), *_required(sa.DateTime, "made_at"), _body())
    _keyed("labels", _names("team", "subject"), _body())
    _keyed("label_samples", _names("team", "run_id"), _body())
    _keyed("calibrations", _names("team", "judge"), _body())
    _keyed("datasets", _names("team", "name") + _required(sa.Integer, "version"), _body())
    _keyed("case_revisions", _names("team", "suite", "case_id") + _required(sa.Integer, "number"), _body())
    _keyed("golden_reviews", _names("team", "suite"), _body())
    _keyed("stamps", _names("team", "topic"), *_required(sa.Text, "stamp"))
    _keyed("pruned_uses", _names("team", "suite", "case_list"), *_required(sa.DateTime, "started_at"))
    made = _required(sa.Text, "basis") + _required(sa.DateTime, "made_at")
    _keyed("figures", _names("team", "name"), *made, _body())

    op.create_table(
        "tokens",
        sa.Column("digest", sa.Text, primary_key=True),
        *_names("team", "name"),
        _body(),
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
        *_names("team"),
        *_optional(sa.Text, "kind"),
        *_optional(sa.LargeBinary, "body"),
        _made_at(),
        *_optional(sa.DateTime(timezone=True), "due_at"),
        sa.Column("attempts", sa.Integer, nullable=False, server_default="0"),
        sa.Column("failed", sa.Boolean, nullable=False, server_default=sa.false()),
    )
    for column in ("due_at", "made_at"):
        op.create_index(f"server_duties_by_{column}", "server_duties", [column])

    op.create_table(
        "server_followed",
        *_names("team", "run_id"),
        *_required(sa.Text, "subject", "kind"),
        _body(),
        _made_at(),
        *_optional(sa.Text, "seen"),
        sa.PrimaryKeyConstraint("team", "run_id"),
    )
    op.create_index("server_followed_by_subject", "server_followed", ["team", "subject", "made_at"])
    op.create_index("server_followed_by_made_at", "server_followed", ["made_at"])
