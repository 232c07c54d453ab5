"""Bring a database to the current schema."""

from pathlib import Path

import sqlalchemy as sa

from seatrial.core.errors import InputError
from seatrial.store import schema
from seatrial.store.database import Database

MIGRATIONS = Path(__file__).with_name("migrations")

_version = sa.Table(
    "alembic_version", sa.MetaData(), sa.Column("version_num", sa.String(32), primary_key=True)
)


def prepare(db: Database) -> None:
    if _revision(db) == schema.REVISION:
        return
    with db.lock("schema", wait=True):
        revision = _revision(db)
        if revision is None:
            _create(db)
        elif revision > schema.REVISION:
            raise InputError(
                f"The store {db.name} was written by a newer Seatrial (schema {revision}; this one knows "
                f"{schema.REVISION}). Upgrade Seatrial, or set SEATRIAL_STORE to another store."
            )
        elif revision < schema.REVISION:
            upgrade(db)


def upgrade(db: Database) -> None:
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    with db.write() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        try:
            command.upgrade(config, "head")
        except CommandError as error:
            raise InputError(f"The store {db.name} has an unknown schema: {error}.") from error


def _revision(db: Database) -> str | None:
    with db.read() as connection:
        if not connection.dialect.has_table(connection, _version.name):
            return None
        revision: str | None = connection.scalar(sa.select(_version.c.version_num))
        return revision


def _create(db: Database) -> None:
    if db.file:
        with db.explained(), db.engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
    with db.write() as connection:
        schema.metadata.create_all(connection, checkfirst=False)
        _version.create(connection)
        connection.execute(_version.insert().values(version_num=schema.REVISION))
