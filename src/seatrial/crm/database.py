"""Define the graph's tables and visibility rules, and connect to its database."""

import functools
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from seatrial.core.base import batched
from seatrial.core.errors import InputError, PlatformError, did_you_mean, install_hint
from seatrial.crm.records import SHARED

Location = str | os.PathLike[str] | None
BATCH = 2000

# PostgreSQL would order text by the server's locale; Python and SQLite order it by code point.
_Text = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
metadata = sa.MetaData()


def _table(name: str, *columns: Any, **options: Any) -> sa.Table:
    return sa.Table(f"graph_{name}", metadata, sa.Column("org", _Text, primary_key=True), *columns, **options)


def _text(*names: str, primary_key: bool = False) -> list[sa.Column[str]]:
    return [sa.Column(name, _Text, primary_key=primary_key, nullable=False) for name in names]


orgs = _table("orgs", sa.Column("ingests", sa.Integer, nullable=False))
# What the exports said. Everything below is made from these.
records = _table(
    "records",
    *_text("owner", "id", primary_key=True),
    *_text("file"),
    sa.Column("line", sa.Integer),
    sa.Column("first_ingest", sa.Integer, nullable=False),
    sa.Column("last_ingest", sa.Integer, nullable=False),
    *_text("data"),
)
# `data` is a node as queries give it. `rank`, `open` and `words` are taken from it, to order and search by.
nodes = _table(
    "nodes",
    *_text("id", primary_key=True),
    *_text("owner", "kind", "rank"),
    sa.Column("open", sa.Boolean),
    *_text("words", "records", "data"),
    sa.Index("graph_nodes_in_order", "org", "kind", "owner", "rank", "id"),
)
edges = _table("edges", *_text("target", "relation", "source", primary_key=True), sqlite_with_rowid=False)
# Who the people in each user's records are, so that one more email need not resolve them again.
users = _table("users", *_text("owner", primary_key=True), *_text("correspondents"))
doubts = _table("doubts", *_text("owner", "left_id", "right_id", "reason", primary_key=True))


def open_graph(location: Location, *, create: bool = False) -> sa.Engine:
    place = os.fspath(location or os.environ.get("SEATRIAL_GRAPH") or ".seatrial/graph.db")
    if "://" in place and not place.startswith("sqlite:///"):
        return _engine(f"postgresql+psycopg://{_postgres_address(place)}")
    path = Path(place.removeprefix("sqlite:///")).resolve()
    if create:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Could not make the folder of {path}: {error.strerror}.") from None
    elif not path.is_file():
        raise InputError(f"There is no graph at {path}. `seatrial graph ingest` makes one.")
    return _engine(sa.URL.create("sqlite", database=str(path)))


def _postgres_address(url: str) -> str:
    scheme, _, address = url.partition("://")
    if not scheme.startswith("postgres"):
        raise InputError(f"A graph cannot be kept in {scheme!r}. Give a file's path or a postgresql:// URL.")
    return address


@functools.cache
def _engine(url: str | sa.URL) -> sa.Engine:
    if isinstance(url, sa.URL):
        # No pool: a kept connection would go on reading a file that has since been replaced.
        return sa.create_engine(url, connect_args={"timeout": 600}, poolclass=sa.NullPool)
    try:
        return sa.create_engine(url, pool_pre_ping=True)
    except ImportError:
        raise InputError(f"A graph in PostgreSQL needs a driver. {install_hint('team')}") from None
    except (ValueError, sa.exc.ArgumentError):
        raise InputError(
            "The graph's URL should read postgresql://user:password@host:port/database"
        ) from None


@contextmanager
def transaction(engine: sa.Engine) -> Iterator[sa.Connection]:
    try:
        with engine.begin() as connection:
            yield connection
    except sa.exc.DBAPIError as error:
        where = (
            engine.url.database if engine.name == "sqlite" else engine.url.render_as_string().split("?")[0]
        )
        raise PlatformError(f"The graph at {where} failed: {error.orig}") from error


def owner_of(user: str | None) -> str:
    """Normalize a user's id. Addresses are lower-cased; other ids may be case-sensitive, so they are not."""
    user = (user or SHARED).strip()
    return user.lower() if "@" in user else user


def check_user(connection: sa.Connection, org: str, user: str) -> None:
    """Reject an unknown user, who would see shared records and no mail, which looks like a real answer."""
    known = set(connection.scalars(sa.select(users.c.owner).filter_by(org=org)))
    if user != SHARED and known and user not in known:
        raise InputError(
            f"The graph has no mail, meetings or transcripts of the user {user!r}.{did_you_mean(user, known)} "
            "Check the spelling or ingest them. For the shared records alone, leave the user empty."
        )


def among(connection: sa.Connection, statement: Any, column: Any, values: Iterable[str]) -> Iterator[Any]:
    """Yield the rows of `statement` whose `column` is one of `values`, querying in batches."""
    statement = statement.where(column.in_(sa.bindparam("among")))
    for batch in batched(values, BATCH):
        yield from connection.execute(statement, {"among": batch}).all()


def visible(table: sa.Table, org: str, user: str) -> sa.ColumnElement[bool]:
    return sa.and_(table.c.org == org, table.c.owner.in_([SHARED, user]))
