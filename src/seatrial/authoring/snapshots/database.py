"""Capture a scoped copy of a SQL database, with pseudonyms, for a suite's `world.database`."""

import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, suppress
from pathlib import Path
from typing import Any

import msgspec

from seatrial.authoring.snapshots.pseudonyms import Pseudonyms, chosen_values, texts_at
from seatrial.authoring.snapshots.subset import Source, take_subset
from seatrial.core.base import Json, Record, as_text
from seatrial.core.errors import InputError
from seatrial.core.matching.names import choices
from seatrial.files.documents import paused_gc
from seatrial.files.output import replacing
from seatrial.files.sqlite import SIDE_FILES, SIGNATURE
from seatrial.files.text import input_error

Tables = dict[str, list[dict[str, Any]]]

_SQLITE_URL = re.compile(r"sqlite3?(?:\+\w+)?:///([^?]+).*|file:([^?]+).*")
_MARK = b"\n-- Captured by Seatrial, with pseudonyms for: "
"""Ends the file. SQLite ignores what follows its last page."""
_MARK_ROOM = 1 << 16
_decode = msgspec.json.Decoder(float_hook=lambda text: msgspec.Raw(text.encode())).decode


class CapturedDatabase(Record, frozen=True, omit_defaults=False):
    """What a capture of a database wrote."""

    file: str
    scope: dict[str, str]
    pseudonyms: tuple[str, ...]
    rows: dict[str, int]
    notes: list[str]


def names_database(live: str) -> bool:
    """Whether `live` is a URL, a variable that holds one, or a SQLite file, and not a Python class."""
    return (
        live.startswith(("$", "file:"))
        or "://" in live
        or (os.path.isfile(live) and not live.endswith(".py"))
    )


@paused_gc()
def capture_database(
    live: str,
    out: Path,
    *,
    scope: Mapping[str, str],
    whole: Sequence[str] = (),
    pseudonyms: Sequence[str] = (),
) -> CapturedDatabase:
    """Write a SQLite database as a SQLite file, and a PostgreSQL one as a dump. The source is only read."""
    with tempfile.TemporaryDirectory(prefix="seatrial-") as scratch:
        with _open(live, out, Path(scratch)) as source:
            _check_replaceable(out, pseudonyms)
            tables, notes = take_subset(source, scope, whole)
            names = _replace_names(source, tables, pseudonyms, is_whole=not scope) if pseudonyms else None
            source.write(draft := Path(scratch, "captured"), tables, names)
        with replacing(out) as file, closing(draft.open("rb")) as content:
            shutil.copyfileobj(content, file)
            file.write(_MARK + as_text(list(pseudonyms)).encode() + b"\n")
    counts = {name: len(rows) for name, rows in tables.items()}
    return CapturedDatabase(str(out), dict(scope), tuple(pseudonyms), counts, notes)


def _open(live: str, out: Path, scratch: Path) -> AbstractContextManager[Source]:
    url, place = (os.environ.get(live[1:], ""), live) if live.startswith("$") else (live, "the URL")
    if not url:
        raise InputError(f"{live} is not set. Set it to the database's URL.")
    is_dump = out.suffix.lower() == ".sql"
    if (found := _SQLITE_URL.fullmatch(url)) or "://" not in url:
        from seatrial.authoring.snapshots.from_sqlite import open_sqlite

        path = Path(found[1] or found[2] if found else url)
        if (
            is_dump
            or out.suffix.lower() == ".json"
            or (out.exists() and path.exists() and out.samefile(path))
        ):
            raise InputError("A SQLite database is captured as another SQLite file. Pass --out frozen.db.")
        return open_sqlite(path, scratch)
    from seatrial.authoring.snapshots.from_postgres import open_postgres
    from seatrial.world.database.postgres_source import Address

    address = Address(url, place)
    if not is_dump:
        raise InputError("A PostgreSQL database is captured as a SQL dump. Pass --out frozen.sql.")
    return open_postgres(address)


def _check_replaceable(out: Path, pseudonyms: Sequence[str]) -> None:
    """Refuse to overwrite a database that is no capture, or pseudonyms with real values."""
    if not (out.is_file() and out.stat().st_size):
        return
    with out.open("rb") as file:
        is_sqlite = file.read(len(SIGNATURE)) == SIGNATURE
        file.seek(max(0, out.stat().st_size - _MARK_ROOM))
        _, is_capture, fields = file.read().replace(b"\r\n", b"\n").rpartition(_MARK)
    if not is_capture or (is_sqlite and any(os.path.exists(f"{out}{suffix}") for suffix in SIDE_FILES)):
        raise input_error(
            out, None, "This file is not a capture, or is in use. Remove it, or choose another."
        )
    with suppress(msgspec.DecodeError):
        if exposed := [field for field in msgspec.json.decode(fields) if field not in pseudonyms]:
            options = " ".join(f"--pseudonym {field}" for field in exposed)
            message = (
                f"This would put real values in place of its pseudonyms. Add {options}, or remove the file."
            )
            raise input_error(out, None, message)


def _replace_names(source: Source, tables: Tables, fields: Sequence[str], *, is_whole: bool) -> Pseudonyms:
    """Replace the chosen values in all text. One value has one pseudonym, so keys still match."""
    texts = {name: source.text_columns(name) for name in tables}
    for field in fields:
        table, _, path = field.partition(".")
        column = path.partition(".")[0]
        if column not in source.columns.get(table, ()):
            known = [f"{name}.{each}" for name, columns in source.columns.items() for each in columns]
            raise InputError(
                f"The database has no column {field!r}. Write table.column.{choices(field, known)}"
            )
        if column not in texts[table]:
            raise InputError(f"Only text can have a pseudonym, and {field} is of another type.")
    opened = {
        name: [{column: _opened(row[column]) for column in texts[name]} for row in rows]
        for name, rows in tables.items()
    }
    # With a key that anyone knew, trying likely names would reverse the pseudonyms.
    key = os.environ.get("SEATRIAL_PSEUDONYM_KEY") or secrets.token_hex()
    names = Pseudonyms(key.encode())
    for field in fields:
        for value in chosen_values(opened, field):
            names.learn(value)
    if not is_whole:
        names.learn_absent(_all_values(source, fields), opened)
    for name, rows in tables.items():
        for row, values in zip(rows, opened[name], strict=True):
            for column, before in values.items():
                if (after := names.replace(before)) != before:
                    row[column] = as_text(after)
    return names


def _all_values(source: Source, fields: Sequence[str]) -> Iterator[str]:
    for field in fields:
        table, column, *path = field.split(".")
        for value in source.values(table, column):
            yield from texts_at(_opened(value), path)


def _opened(value: Any) -> Json:
    """Decode JSON, in which an escape could hide a name. Its numbers stay as they were written."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(msgspec.DecodeError, RecursionError):
            return _decode(value)
    return value
