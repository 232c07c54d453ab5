"""Store computed results under the version of their inputs."""

from datetime import UTC, datetime

import sqlalchemy as sa

from seatrial.store import codec
from seatrial.store.database import Database
from seatrial.store.schema import figures


def load(db: Database, name: str, version: str) -> bytes | None:
    with db.once() as connection:
        body = connection.scalar(sa.select(figures.c.body).filter_by(team=db.team, name=name, basis=version))
    return body and codec.decompress(body)


def save(db: Database, name: str, version: str, content: bytes) -> None:
    values = {"basis": version, "made_at": datetime.now(UTC), "body": codec.compress(content)}
    with db.write() as connection:
        connection.execute(db.upsert(figures), {"team": db.team, "name": name, **values})
