"""Back up and restore a store. A backup is a folder store with a snapshot of every team, table and file."""

from pathlib import Path

import sqlalchemy as sa

from seatrial.core.errors import InputError
from seatrial.interop.analytics import metrics
from seatrial.maintenance.transfer import Transfer, copy_files, every_team, pages, require_apart, teams
from seatrial.store import schema
from seatrial.store.store import Store, open_other, open_store

_INNER = ".seatrial"
"""Agents cannot read a folder of this name, even in their own project."""
_UNFINISHED = "unfinished"


def back_up(store: Store, folder: Path) -> Transfer:
    """Write a backup while others go on writing. An interrupted backup is resumed."""
    if not every_team(store):
        raise InputError(
            f"The store {store.db.name} holds nothing to back up. SEATRIAL_STORE names the store."
        )
    inner = folder / _INNER
    marker = inner / _UNFINISHED
    try:
        if folder.exists() and any(folder.iterdir()) and not marker.exists():
            raise InputError(f"{folder} is not empty, and is left alone. Name a new folder for the backup.")
        inner.mkdir(mode=0o700, parents=True, exist_ok=True)
        marker.touch()
        (inner / ".gitignore").write_text("*\n")
    except OSError as error:
        raise InputError(
            f"Cannot write a backup in {folder}: {error.strerror}. Name a new folder."
        ) from error
    with open_store(inner, artifacts=inner / "artifacts") as backup, store.maintenance_lock():
        report = _clone(store, backup)
    marker.unlink()
    return report


def restore(store: Store, folder: Path) -> Transfer:
    """Restore a backup into an empty store, which stays empty if the restore fails."""
    with open_other(str(folder / _INNER)) as backup, store.maintenance_lock():
        require_finished(backup)
        return _clone(backup, store)


def require_finished(store: Store) -> None:
    if store.db.file and store.db.file.with_name(_UNFINISHED).exists():
        raise InputError(f"The backup {store.db.file.parent} was never finished. Use another.")


def _clone(source: Store, target: Store) -> Transfer:
    require_apart(source, target)
    with target.db.read() as connection:
        _require_empty(target, connection)
    report = Transfer()
    with source.db.read() as source_connection:
        for team in teams(source_connection):
            copy_files(source.of_team(team), source_connection, target.of_team(team), report)
            report.files += metrics.copy_files(source.of_team(team), target.of_team(team))
        with target.db.write() as connection:
            _require_empty(target, connection)
            for table in schema.metadata.sorted_tables:
                for page in pages(source_connection, table.select()):
                    connection.execute(table.insert(), page)
                    report.count(table, len(page))
                if not target.db.file:
                    _advance_sequence(connection, table)
    return report


def _require_empty(store: Store, connection: sa.Connection) -> None:
    for table in schema.metadata.sorted_tables:
        if connection.scalar(sa.select(sa.exists().select_from(table))):
            raise InputError(
                f"The store {store.db.name} is not empty, and is left alone. Restore into a new database "
                "or folder. To add a backup's runs to this one, use `seatrial store copy FOLDER/.seatrial`."
            )


def _advance_sequence(connection: sa.Connection, table: sa.Table) -> None:
    """Move a PostgreSQL sequence past the keys of the restored rows."""
    if (key := table.autoincrement_column) is not None:
        sequence = sa.func.pg_get_serial_sequence(table.name, key.name)
        connection.execute(sa.select(sa.func.setval(sequence, sa.func.max(key))))
