"""Store the embeddings of cases' inputs and golden answers, and find the nearest to a vector.

PostgreSQL searches a pgvector HNSW index; SQLite compares every vector. The table is created on first use, so
that everything else works on a server without pgvector. It can be rebuilt from the suites' files.
"""

from collections.abc import Collection, Sequence
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from seatrial.core.base import Record, batched, digest, digest_bytes
from seatrial.core.errors import InputError, PlatformError
from seatrial.store.database import Database
from seatrial.store.schema import AnyText

Kind = Literal["input", "golden"]
Vector = NDArray[np.float32]

_MAX_INDEXED = 4000
"""pgvector's limit on the dimensions of an indexed half-precision vector. Longer ones are compared in full."""
_CANDIDATES = 200
_PAGE = 2000


class Entry(NamedTuple):
    case: str
    text: str
    vector: Vector


class Match(Record, frozen=True):
    suite: str
    case: str
    text: str
    similarity: float


class _HalfVector(sa.types.UserDefinedType[str]):
    cache_ok = True

    def get_col_spec(self, **_: object) -> str:
        return "halfvec"


_vectors = sa.Table(
    "case_vectors",
    sa.MetaData(),
    *(sa.Column(name, AnyText, primary_key=True) for name in ("team", "kind", "suite", "case_id")),
    sa.Column("model", AnyText, nullable=False),
    # Vectors in the same space can be compared, and share an index.
    sa.Column("space", sa.Text, nullable=False),
    sa.Column("digest", sa.Text, nullable=False),
    sa.Column("text", AnyText, nullable=False),
    sa.Column("vector", sa.LargeBinary().with_variant(_HalfVector(), "postgresql"), nullable=False),
)


def prepare(db: Database) -> None:
    """Create the table, and on PostgreSQL the pgvector extension, if they are missing."""
    with db.lock("vectors", wait=True), db.write() as connection:
        if connection.dialect.has_table(connection, _vectors.name):
            return
        if not db.file:
            try:
                connection.exec_driver_sql("CREATE EXTENSION IF NOT EXISTS vector")
            except (sa.exc.ProgrammingError, sa.exc.NotSupportedError) as error:
                raise InputError(
                    f"Searching {db.name} needs pgvector 0.8 or later. Install it on the server, and have a "
                    "superuser run `CREATE EXTENSION vector` in this database."
                ) from error
        _vectors.create(connection)


def replace_suite(db: Database, suite: str, kind: Kind, model: str, entries: Sequence[Entry]) -> None:
    """Replace a suite's entries of one kind, writing only those that changed."""
    if len(sizes := {len(each.vector) for each in entries}) > 1:
        raise PlatformError(f"The embeddings of {model} have changed in size. Serve it under a new name.")
    size = min(sizes, default=0)
    key, space = {"team": db.team, "kind": kind, "suite": suite}, _space(db, kind, model, size)
    wanted = {
        digest([space, each.case, each.text, digest_bytes(each.vector.tobytes())]): each for each in entries
    }
    with db.lock("vectors", wait=True), db.write() as connection:
        held = dict(
            connection.execute(sa.select(_vectors.c.digest, _vectors.c.case_id).filter_by(**key)).all()
        )
        if gone := [{"case": case} for name, case in held.items() if name not in wanted]:
            connection.execute(_vectors.delete().filter_by(**key, case_id=sa.bindparam("case")), gone)
        new = [name for name in wanted if name not in held]
        for names in batched(new, _PAGE):
            rows = [_row(db, wanted[name]) | {"digest": name} for name in names]
            connection.execute(_vectors.insert().values(model=model, space=space, **key), rows)
        if new and not db.file and size <= _MAX_INDEXED:
            connection.exec_driver_sql("SET LOCAL maintenance_work_mem = '256MB'")
            connection.exec_driver_sql(
                f"CREATE INDEX IF NOT EXISTS case_vectors_{space} ON case_vectors "
                f"USING hnsw ((vector::halfvec({size})) halfvec_cosine_ops) WHERE space = '{space}'"
            )
            connection.exec_driver_sql("ANALYZE case_vectors")


def models(db: Database, kind: Kind) -> list[str]:
    """Return the embedding models that the team's entries of this kind were made with."""
    with db.read() as connection:
        query = sa.select(_vectors.c.model).filter_by(team=db.team, kind=kind).distinct()
        return sorted(connection.scalars(query))


def nearest(
    db: Database, kind: Kind, model: str, vector: Vector, suites: Collection[str], limit: int
) -> list[Match]:
    """Return the nearest entries, best first, in `suites` or else in all. Vectors must have unit length."""
    space = _space(db, kind, model, len(vector))
    # Inlined, since the server can match an index's condition only against a constant.
    query = sa.select(*_vectors.c["suite", "case_id", "text"]).where(sa.text(f"space = '{space}'"))
    query = query.where(_vectors.c.suite.in_(suites)) if suites else query
    with db.read() as connection:
        found = (_search_all if db.file else _search_index)(connection, query, vector, limit)
    return [Match(suite, case, text, round(similarity, 3)) for suite, case, text, similarity in found]


def _search_index(connection: sa.Connection, query: Any, vector: Vector, limit: int) -> Sequence[Any]:
    kind = f"halfvec({len(vector)})"
    distance = sa.literal_column(f"vector::{kind}").op("<=>", return_type=sa.Float)(
        sa.cast(_as_text(vector), _HalfVector())
    )
    connection.exec_driver_sql(f"SET LOCAL hnsw.ef_search = {_CANDIDATES}")
    connection.exec_driver_sql("SET LOCAL hnsw.iterative_scan = strict_order")
    rows = connection.execute(query.add_columns(distance).order_by(distance).limit(limit)).all()
    if len(rows) < limit:  # The index gives up on a small suite among large ones.
        rows = connection.execute(query.add_columns(distance).order_by(distance + 0).limit(limit)).all()
    return [(*row[:-1], 1 - row[-1]) for row in rows]


def _search_all(connection: sa.Connection, query: Any, vector: Vector, limit: int) -> Sequence[Any]:
    best: list[Any] = []
    for page in connection.execute(query.add_columns(_vectors.c.vector)).partitions(_PAGE):
        similarities = (
            np.frombuffer(b"".join(row.vector for row in page), np.float32).reshape(len(page), -1) @ vector
        )
        best += [
            (*page[place][:-1], float(similarities[place])) for place in np.argsort(-similarities)[:limit]
        ]
    return sorted(best, key=lambda row: -row[-1])[:limit]


def _space(db: Database, kind: Kind, model: str, size: int) -> str:
    return digest([db.team, kind, model, size])


def _row(db: Database, entry: Entry) -> dict[str, object]:
    vector = entry.vector.tobytes() if db.file else _as_text(entry.vector)
    return {"case_id": entry.case, "text": entry.text, "vector": vector}


def _as_text(vector: Vector) -> str:
    return msgspec.json.encode(vector.tolist()).decode()
