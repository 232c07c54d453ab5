"""Choose the reader for each exported file."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from seatrial.core.errors import Problem
from seatrial.crm.records import SourcedRecord
from seatrial.files.tables import GRID_SUFFIXES, LINE_SUFFIXES
from seatrial.files.text import input_error

_TABLES = (*GRID_SUFFIXES, *LINE_SUFFIXES, ".json")
_SUFFIXES = (*_TABLES, ".mbox", ".eml", ".ics", ".vtt", ".txt")


def read_exports(
    paths: Iterable[Path],
    *,
    kind: str | None = None,
    source: str = "crm",
    day_first: bool | None = None,
    sheet: str | None = None,
) -> Iterator[SourcedRecord | Problem]:
    """Yield the records in these files and folders, and a `Problem` for whatever is skipped."""
    for path in paths:
        for file in _files_in(path) if path.is_dir() else [path]:
            if file.suffix.lower() in _SUFFIXES:
                items = _read(file, kind, source, day_first, sheet)
                yield next(items, Problem("This file holds no records.", str(file)))
                yield from items
            elif file == path:
                raise input_error(
                    path, None, f"This kind of file cannot be ingested. Use: {', '.join(_SUFFIXES)}."
                )
            else:
                yield Problem("Left out: not a kind of file that can be ingested.", str(file))


def _files_in(folder: Path) -> list[Path]:
    files = (each for each in folder.rglob("*") if each.is_file())
    return sorted(
        each for each in files if not any(part[0] in ".~" for part in each.relative_to(folder).parts)
    )


def _read(
    path: Path, kind: str | None, source: str, day_first: bool | None, sheet: str | None
) -> Iterator[SourcedRecord | Problem]:
    # Each reader's library takes a while to import.
    try:
        match path.suffix.lower():
            case ".mbox" | ".eml" as suffix:
                from seatrial.crm.readers.mail import read_eml, read_mbox

                yield from read_eml(path) if suffix == ".eml" else read_mbox(path)
            case ".ics":
                from seatrial.crm.readers.calendars import read_calendar

                yield from read_calendar(path)
            case ".vtt" | ".txt":
                from seatrial.crm.readers.transcripts import read_transcript

                yield from read_transcript(path, day_first)
            case _:
                from seatrial.crm.readers.rows import read_table

                yield from read_table(path, kind, source, day_first, sheet)
    except OSError as error:
        raise input_error(path, None, f"The file cannot be read: {error.strerror}.") from None
