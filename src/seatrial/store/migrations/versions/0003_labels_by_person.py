"""Keep a label for each person, and note the runs whose verdict has yet to take in a label."""

import json
import re

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_NAME = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_LONGEST_NAME = 200


def _keys(*names: str) -> list[sa.Column[str]]:
    return [sa.Column(name, _NAME, primary_key=True) for name in names]


def _person(body: bytes) -> str:
    name = json.loads(body)["by"][:_LONGEST_NAME]
    return re.sub("[\0\x01\ud800-\udfff]", lambda found: f"\x01{ord(found[0]):04x}", name)


def upgrade() -> None:
    old = op.get_bind().execute(sa.text("SELECT team, subject, body FROM labels")).mappings()
    rows = [{**row, "person": _person(row["body"])} for row in old]
    op.drop_table("labels")
    body = sa.Column("body", sa.LargeBinary, nullable=False)
    op.bulk_insert(op.create_table("labels", *_keys("team", "subject", "person"), body), rows)
    op.create_table("pending_labels", *_keys("team", "run_id"), sa.Column("stamp", sa.Text, nullable=False))
