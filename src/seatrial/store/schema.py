"""Define the store's tables. Each record is kept whole in `body`, beside the columns that queries need.

Nothing here takes a `postgresql_` option: one would load that dialect, about 25 ms, for every command.
"""

import re
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

REVISION = "0003"
"""The newest migration, named here so that a current store opens without loading Alembic."""

_UNSTORABLE = re.compile("[\0\x01\ud800-\udfff]")
_ESCAPED = re.compile("\x01([0-9a-f]{4})")


def escape(text: str) -> str:
    return text if text.isprintable() else _UNSTORABLE.sub(lambda found: f"\x01{ord(found[0]):04x}", text)


class AnyText(sa.TypeDecorator[str]):
    """Text that may hold NUL, which PostgreSQL rejects, or lone surrogates, which both databases reject."""

    impl = sa.Text
    cache_ok = True

    def load_dialect_impl(self, dialect: sa.Dialect) -> sa.types.TypeEngine[Any]:
        """Collate by bytes, as SQLite does, whatever the server's locale."""
        return sa.Text(collation="C" if dialect.name == "postgresql" else None)

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and escape(value)

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> str | None:
        if value and "\x01" in value:
            return _ESCAPED.sub(lambda found: chr(int(found[1], 16)), value)
        return value


class UtcDateTime(sa.TypeDecorator[datetime]):
    """A timestamp stored in UTC, since SQLite drops the zone."""

    impl = sa.DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class ZonedDateTime(UtcDateTime):
    """A timestamp that PostgreSQL compares with its own clock. Only backups hold these in SQLite."""

    impl = sa.DateTime(timezone=True)  # type: ignore[assignment]
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.replace(tzinfo=value.tzinfo or UTC)


# SQLite numbers rows by itself only in a column spelt INTEGER.
Key = sa.BigInteger().with_variant(sa.Integer, "sqlite")

metadata = sa.MetaData()

NOT_COPIED = {"copied": False}
"""The `info` of a table whose rows mean nothing in another store. A backup holds them all the same."""
SERIES = {"series": True}
"""The `info` of a table whose last key numbers the versions of one thing, which a copy must not mix."""
INTERCHANGEABLE = {"interchangeable": True}
"""The `info` of a table where either store's row for a key will do, so that a copy need not report them."""


def _required(name: str, kind: Any, *rules: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, *rules, nullable=False, **options)


def _run(**options: Any) -> sa.Column[Any]:
    return _required("run", Key, sa.ForeignKey("runs.key", ondelete="CASCADE"), **options)


def _keys(*names: str) -> list[sa.Column[Any]]:
    return [_required(name, AnyText, primary_key=True) for name in names]


def _body() -> sa.Column[Any]:
    return _required("body", sa.LargeBinary)


runs = sa.Table(
    "runs",
    metadata,
    _required("key", Key, primary_key=True),
    _required("team", AnyText),
    _required("id", AnyText),
    _required("suite", AnyText),
    _required("agent", AnyText),
    sa.Column("label", AnyText),
    _required("status", sa.Text),
    _required("partial", sa.Boolean),
    sa.Column("verdict", sa.Text),
    sa.Column("baseline", AnyText),
    _required("started_at", UtcDateTime),
    _body(),
    # The digest of a row of `case_lists`.
    _required("case_list", sa.Text),
    # Names the suite among the artifacts. Results made elsewhere have none.
    sa.Column("suite_digest", sa.Text),
    # False while it is imported or removed, so that neither need hold the write lock throughout.
    _required("visible", sa.Boolean),
    # The `position` of its next trial. Positions have gaps where a second copy of a trial was ignored.
    _required("next_position", sa.Integer),
    _required("totals", sa.LargeBinary),
    # New with every change to the run or its trials; see `stamps`.
    _required("stamp", sa.Text),
    # The stamp that it came with, if it was copied from another store.
    sa.Column("copied_stamp", sa.Text),
    # Whether the Parquet files have it as it is now.
    _required("exported", sa.Boolean, default=False),
    sa.UniqueConstraint("team", "id", name="runs_id"),
    sa.Index("runs_by_time", "team", "started_at"),
    sa.Index("runs_by_suite", "team", "suite", "started_at"),
    sa.Index("runs_by_label", "team", "label", "started_at"),
    sa.Index("runs_by_agent", "team", "agent", "started_at"),
    sa.Index("runs_by_status", "team", "status", "started_at"),
    sa.Index("runs_by_verdict", "team", "verdict", "started_at"),
    sa.Index("runs_for_trends", "team", "suite", "agent", "started_at"),
    sa.Index("runs_by_baseline", "team", "baseline"),
    # It has every column that choosing a leaderboard's runs reads.
    sa.Index(
        "runs_by_owner", "team", "suite", "agent", "label", "started_at", "status", "partial", "visible"
    ),
    sa.Index("runs_to_export", "team", "exported", "started_at"),
)

# Runs of an unchanged suite share one row.
case_lists = sa.Table("case_lists", metadata, *_keys("team", "digest"), _body(), info=INTERCHANGEABLE)

# The trial as first recorded is line `line` of pack `pack`. `status` and `result` follow the current
# scores: those of row `rescored` in `scores`, or the pack's own.
trials = sa.Table(
    "trials",
    metadata,
    _run(primary_key=True),
    _required("position", sa.Integer, primary_key=True),
    _required("case_id", AnyText),
    _required("repeat", sa.Integer),
    _required("status", sa.Text),
    _required("result", sa.LargeBinary),
    _required("pack", sa.Text),
    _required("line", sa.Integer),
    sa.Column("short_output", sa.LargeBinary),
    sa.Column("rescored", Key),
    sa.Index("trials_once", "run", "case_id", "repeat", unique=True),
)

# Scores given after a trial was stored.
# `pending` names the rescoring that a row waits for; it is cleared when that rescoring is whole.
scores = sa.Table(
    "scores",
    metadata,
    _required("key", Key, primary_key=True),
    _run(),
    _required("case_id", AnyText),
    _required("repeat", sa.Integer),
    _required("scorer", AnyText),
    _required("status", sa.Text),
    _required("result", sa.LargeBinary),
    _body(),
    _required("scored_at", UtcDateTime),
    sa.Column("pending", sa.Text),
    sa.Index("scores_by_trial", "run", "case_id", "repeat"),
)

# Every promotion is kept; the newest is the current baseline.
promotions = sa.Table(
    "promotions",
    metadata,
    _required("key", Key, primary_key=True),
    _required("team", AnyText),
    _required("suite", AnyText),
    _required("agent", AnyText),
    _required("run", Key, sa.ForeignKey("runs.key")),
    _required("promoted_at", UtcDateTime),
    sa.Index("promotions_by_suite", "team", "suite", "agent"),
    sa.Index("promotions_by_run", "run"),
)

# Every acceptance of a review is kept with its run. A retry that it held for has a row of its own.
acceptances = sa.Table(
    "acceptances",
    metadata,
    _required("key", Key, primary_key=True),
    _run(),
    # A digest of what was accepted: the commit, agent, cases, gate and baseline.
    _required("subject", sa.Text),
    _required("holds_for_retries", sa.Boolean),
    # True once a run of the same subject was blocked.
    _required("lapsed", sa.Boolean),
    _body(),
    sa.Index("acceptances_by_run", "run"),
    sa.Index("acceptances_by_subject", "subject"),
)

# The labels that have served as `--baseline`. Pruning notes them, since it removes the runs that show it.
baseline_labels = sa.Table("baseline_labels", metadata, *_keys("team", "suite", "agent", "label"))

quarantine = sa.Table("quarantine", metadata, *_keys("team", "suite", "agent", "case_id"), _body())

# The replies of judges and embedding models, by the digest of the request.
cached_replies = sa.Table(
    "cached_replies",
    metadata,
    *_keys("team", "digest"),
    _required("made_at", UtcDateTime),
    _body(),
    info=INTERCHANGEABLE,
)

# A person's label is of an answer, so it outlives the run that gave that answer and the judge that scored it.
labels = sa.Table("labels", metadata, *_keys("team", "subject", "person"), _body())

# The runs that were labelled since their verdict was recorded.
pending_labels = sa.Table(
    "pending_labels", metadata, *_keys("team", "run_id"), _required("stamp", sa.Text), info=NOT_COPIED
)

# The sizes of the random samples that were drawn from a run for labelling.
label_samples = sa.Table("label_samples", metadata, *_keys("team", "run_id"), _body())

# What labels have shown about each judge.
calibrations = sa.Table("calibrations", metadata, *_keys("team", "judge"), _body())

# No foreign key: money spent outlives a deleted run.
spend = sa.Table(
    "spend",
    metadata,
    *_keys("team", "run_id"),
    _required("day", sa.Date, primary_key=True),
    _required("usd", sa.Float),
    sa.Index("spend_by_day", "team", "day"),
)

# A topic's stamp is renewed in the transaction that changes it, which invalidates the results cached from it.
stamps = sa.Table("stamps", metadata, *_keys("team", "topic"), _required("stamp", sa.Text), info=NOT_COPIED)

# Cached results: any row may be deleted.
figures = sa.Table(
    "figures",
    metadata,
    *_keys("team", "name"),
    _required("basis", sa.Text),
    _required("made_at", UtcDateTime),
    _body(),
    info=NOT_COPIED,
)

tokens = sa.Table(
    "tokens",
    metadata,
    _required("digest", sa.Text, primary_key=True),
    _required("team", AnyText),
    _required("name", AnyText),
    _body(),
    sa.UniqueConstraint("team", "name", name="tokens_name"),
    info=NOT_COPIED,
)

sign_ins = sa.Table(
    "sign_ins",
    metadata,
    _required("digest", sa.Text, primary_key=True),
    _required("token", sa.Text, sa.ForeignKey("tokens.digest", ondelete="CASCADE")),
    _required("expires_at", UtcDateTime),
    info=NOT_COPIED,
)

datasets = sa.Table(
    "datasets",
    metadata,
    *_keys("team", "name"),
    _required("version", sa.Integer, primary_key=True),
    _body(),
    info=SERIES,
)

case_revisions = sa.Table(
    "case_revisions",
    metadata,
    *_keys("team", "suite", "case_id"),
    _required("number", sa.Integer, primary_key=True),
    _body(),
    info=SERIES,
)

# When each list of cases was first run, where that run has been pruned. Goldens are aged from it.
pruned_uses = sa.Table(
    "pruned_uses",
    metadata,
    *_keys("team", "suite", "case_list"),
    _required("started_at", UtcDateTime),
    info=INTERCHANGEABLE,
)

golden_reviews = sa.Table("golden_reviews", metadata, *_keys("team", "suite"), _body())

# The servers' background jobs. A row with no `kind` only records a key, so that it is not enqueued twice.
duties = sa.Table(
    "server_duties",
    metadata,
    _required("key", sa.Text, primary_key=True),
    _required("team", AnyText),
    sa.Column("kind", sa.Text),
    sa.Column("body", sa.LargeBinary),
    _required("made_at", ZonedDateTime, server_default=sa.func.now()),
    sa.Column("due_at", ZonedDateTime),
    _required("attempts", sa.Integer, server_default="0"),
    _required("failed", sa.Boolean, server_default=sa.false()),
    sa.Index("server_duties_by_due_at", "due_at"),
    sa.Index("server_duties_by_made_at", "made_at"),
    info=NOT_COPIED,
)

# The runs that a push or a schedule started, and the state of each that was last acted on.
followed = sa.Table(
    "server_followed",
    metadata,
    *_keys("team", "run_id"),
    _required("subject", sa.Text),
    _required("kind", sa.Text),
    _body(),
    _required("made_at", ZonedDateTime, server_default=sa.func.now()),
    sa.Column("seen", sa.Text),
    sa.Index("server_followed_by_subject", "team", "subject", "made_at"),
    sa.Index("server_followed_by_made_at", "made_at"),
    info=NOT_COPIED,
)
