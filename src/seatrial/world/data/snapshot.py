"""Read and write snapshot files."""

import hashlib
from codecs import BOM_UTF8
from collections.abc import Collection, Iterator
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Annotated

import msgspec

from seatrial.core.base import Json, Record
from seatrial.files.documents import paused_gc
from seatrial.files.output import replacing
from seatrial.files.text import input_error

FORMAT = 1
_MOST_BYTES = 2 * 2**30
Row = dict[str, Json]
_canonical = msgspec.json.Encoder(order="deterministic")


class Snapshot(Record, frozen=True, kw_only=True, omit_defaults=False):
    """The tables that one scope could see at one moment."""

    format: int = FORMAT
    """The version of the file format."""
    interface: str = ""
    """The name of the data interface that was captured, or empty for plain tables."""
    version: int = 1
    """The version of that interface."""
    scope: dict[str, Json] = {}
    """The value of each scope attribute, which says whose data this is."""
    moment: Annotated[datetime, msgspec.Meta(tz=True)]
    """The time of the capture, with its zone. Queries see it as `now`."""
    digest: str = ""
    """A hash of all the other content, whatever its layout. `write_snapshot` fills it in."""
    queries: dict[str, dict[str, str]] = {}
    """The fingerprint of each query that the interface had."""
    keys: dict[str, str] = {}
    """The field that identifies a row in each table, where it is not `id`."""
    pseudonyms: tuple[str, ...] = ()
    """The fields whose values were replaced."""
    tables: dict[str, list[Row]]
    """The rows of each table."""

    def key_of(self, table: str) -> str:
        return self.keys.get(table, "id")

    def header(self) -> dict[str, Json]:
        return {name: getattr(self, name) for name in self.__struct_fields__ if name != "tables"}


class Captured(Record, frozen=True, omit_defaults=False):
    """What a capture wrote."""

    file: str
    interface: str
    version: int
    scope: dict[str, Json]
    moment: datetime
    digest: str
    rows: dict[str, int]


def content_digest(snapshot: Snapshot) -> str:
    total = hashlib.sha256(_canonical.encode(snapshot.header() | {"digest": ""}))
    for name, rows in sorted(snapshot.tables.items()):
        total.update(_canonical.encode(name))
        for row in rows:
            total.update(_canonical.encode(row))
    return total.hexdigest()[:24]


@paused_gc()
def read_snapshot(path: Path) -> Snapshot:
    refuse = partial(input_error, path, None)
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise refuse(
                f"A snapshot may hold {_MOST_BYTES >> 30} GB. Capture fewer rows, or a narrower scope."
            )
        snapshot = msgspec.json.decode(path.read_bytes().removeprefix(BOM_UTF8), type=Snapshot)
    except OSError as error:
        raise refuse(f"{error.strerror}. `seatrial snapshot capture` writes a snapshot.") from None
    except (ValueError, RecursionError) as error:
        raise refuse(f"This is not a whole snapshot ({error}). Restore it or capture it again.") from None
    if snapshot.format != FORMAT:
        raise refuse(f"This snapshot has format {snapshot.format}, not {FORMAT}. Upgrade Seatrial.")
    if snapshot.digest != content_digest(snapshot):
        raise refuse(
            "This snapshot does not match its digest, so it was changed after capture. Restore it or "
            "capture it again. To add a fact for one case, plant a needle."
        )
    return snapshot


class _Pseudonyms(Record, frozen=True):
    pseudonyms: tuple[str, ...] = ()


def check_replaceable(path: Path, pseudonyms: Collection[str]) -> None:
    """Reject a capture that would overwrite a file that is no snapshot, or pseudonyms with real values."""
    try:
        content = path.read_bytes()
    except OSError:
        return  # Absent, or the write will say what is wrong.
    if content and not all(field in content[:500] for field in (b'"format"', b'"interface"')):
        raise input_error(path, None, "This file is not a snapshot. Remove it, or choose another.")
    try:
        hidden = msgspec.json.decode(content.removeprefix(BOM_UTF8), type=_Pseudonyms).pseudonyms
    except (ValueError, RecursionError):
        return
    if exposed := [field for field in hidden if field not in pseudonyms]:
        options = " ".join(f"--pseudonym {field}" for field in exposed)
        message = f"This would put real values in place of its pseudonyms. Add {options}, or remove the file."
        raise input_error(path, None, message)


def write_snapshot(path: Path, snapshot: Snapshot) -> Snapshot:
    """Write all or nothing, and return the snapshot with its digest. Its rows must be plain JSON."""
    snapshot = msgspec.structs.replace(snapshot, digest=content_digest(snapshot))
    with replacing(path) as file:
        file.writelines(_pieces(snapshot))
    return snapshot


def _pieces(snapshot: Snapshot) -> Iterator[bytes]:
    """Encode one row on each line, so that version control shows and stores only the rows that changed."""
    encode = msgspec.json.encode
    yield b"{\n"
    for name, value in snapshot.header().items():
        yield b"%b: %b,\n" % (encode(name), encode(value))
    yield b'"tables": {'
    for position, (name, rows) in enumerate(snapshot.tables.items()):
        yield b"%b\n%b: [" % (b"," if position else b"", encode(name))
        for number, row in enumerate(rows):
            yield (b",\n" if number else b"\n") + encode(row)
        yield b"\n]"
    yield b"\n}}\n"
