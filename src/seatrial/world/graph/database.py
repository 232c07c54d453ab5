"""The graph's tables, and one scope's view of them."""

import functools
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, get_args

import msgspec
import sqlalchemy as sa

from seatrial.core.batches import batched
from seatrial.core.errors import InputError, PlatformError, did_you_mean, install_hint
from seatrial.world.graph.layer import SHARED
from seatrial.world.graph.model import Kind
from seatrial.world.graph.selection import Row, Selection, rank_of_time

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
records = _table(
    "records",
    *_text("owner", "id", primary_key=True),
    *_text("file"),
    sa.Column("line", sa.Integer),
    sa.Column("first_ingest", sa.Integer, nullable=False),
    sa.Column("last_ingest", sa.Integer, nullable=False),
    *_text("data"),
)
nodes = _table(
    "nodes",
    *_text("id", primary_key=True),
    *_text("owner", "kind", "rank"),
    sa.Column("open", sa.Boolean),
    *_text("words", "records", "data"),
    sa.Index("graph_nodes_in_order", "org", "kind", "owner", "rank", "id"),
)
edges = _table("edges", *_text("target", "relation", "source", primary_key=True), sqlite_with_rowid=False)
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
    """An address is one user in any letter case. Another kind of id may not be, so it stays as written."""
    user = (user or SHARED).strip()
    return user.lower() if "@" in user else user


def check_user(connection: sa.Connection, org: str, user: str) -> None:
    """A misspelt user would see the shared records and no mail, which looks like an answer."""
    known = set(connection.scalars(sa.select(users.c.owner).filter_by(org=org)))
    if user != SHARED and known and user not in known:
        raise InputError(
            f"The graph has no mail, meetings or transcripts of the user {user!r}.{did_you_mean(user, known)} "
            "Check the spelling or ingest them. For the shared records alone, leave the user empty."
        )


def among(connection: sa.Connection, statement: Any, column: Any, values: Iterable[str]) -> Iterator[Any]:
    """The rows of `statement` whose `column` is one of `values`, however many those are."""
    statement = statement.where(column.in_(sa.bindparam("among")))
    for batch in batched(values, BATCH):
        yield from connection.execute(statement, {"among": batch}).all()


def visible(table: sa.Table, org: str, user: str) -> sa.ColumnElement[bool]:
    return sa.and_(table.c.org == org, table.c.owner.in_([SHARED, user]))


class View:
    """All that one user of one organisation may see. Every statement starts from that condition."""

    def __init__(self, location: Location, org: str, user: str) -> None:
        self._engine = open_graph(location)
        self._org, self._user = org, owner_of(user)

    def select(self, selection: Selection) -> list[Row]:
        # Naming the one possible owner lets the index give the order, so a search can stop early.
        private = selection.kind in ("emails", "meetings", "transcripts")
        owners = (
            [self._user] if private else [SHARED, self._user] if selection.kind == "contacts" else [SHARED]
        )
        order = [nodes.c.rank, nodes.c.id]
        statement = (
            sa.select(nodes.c.data)
            .where(nodes.c.org == self._org, nodes.c.owner.in_(owners), *self._conditions(selection))
            .order_by(*(column.desc() if selection.descending else column for column in order))
            .limit(selection.limit)
        )
        with transaction(self._engine) as connection:
            return [msgspec.json.decode(data) for data in connection.scalars(statement)]

    def _conditions(self, selection: Selection) -> Iterator[sa.ColumnElement[bool]]:
        yield nodes.c.kind == selection.kind
        relation, target = selection.link
        if target is not None:
            linked = (edges.c.org == self._org, edges.c.target == target, edges.c.relation == relation)
            yield nodes.c.id.in_(sa.select(edges.c.source).where(*linked))
        if selection.id is not None:
            yield nodes.c.id == selection.id
        if selection.after:
            yield nodes.c.rank > rank_of_time(selection.after)
        if selection.until:
            yield nodes.c.rank <= rank_of_time(selection.until)
        if selection.only_open:
            yield nodes.c.open.is_(True)
        for word in selection.words:
            yield nodes.c.words.contains(f" {word}", autoescape=True)

    def everything(self, moment: datetime) -> dict[str, list[Row]]:
        """In one statement, so that an ingest under way is seen whole or not at all."""
        happened = nodes.c.kind.not_in(["emails", "transcripts", "news"]) | (
            nodes.c.rank <= rank_of_time(moment)
        )
        statement = sa.select(nodes.c.kind, nodes.c.rank, nodes.c.id, nodes.c.data)
        tables: dict[str, list[Row]] = {kind: [] for kind in get_args(Kind)}
        with transaction(self._engine) as connection:
            check_user(connection, self._org, self._user)
            found = connection.execute(statement.where(visible(nodes, self._org, self._user), happened))
            decoded = [(kind, rank, id, msgspec.json.decode(data)) for kind, rank, id, data in found]
        for kind, _, _, row in sorted(decoded):
            tables[kind].append(row)
        return tables
