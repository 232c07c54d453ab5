"""Read the entries of a suite's `cases`: inline cases, and files of them."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from seatrial.core.base import Name, Spec
from seatrial.core.case import Case, DatasetVersion
from seatrial.core.errors import did_you_mean
from seatrial.core.expect import CHECKS, FORBIDDEN_PHRASE_CHECKS, PHRASE_CHECKS
from seatrial.core.matching.dead_phrases import require_bare_phrases, require_one_pattern
from seatrial.files.documents import Document, read_document
from seatrial.files.json_text import parse_cell
from seatrial.files.project import may_match, require_local
from seatrial.files.scalars import Cell, column_key, name_finder, require_one_phrase, shown, split_names
from seatrial.files.tables import DOCUMENT_SUFFIXES, GRID_SUFFIXES, read_rows, unescape_formula
from seatrial.files.text import Place, find_files, input_error, nearest_file
from seatrial.files.validate import validator

COLUMNS = (*Case.__struct_fields__, *CHECKS)
NAME_LISTS = ("tags", *(name for name, check in CHECKS.items() if check.items == "names"))
LIST_COLUMNS = (*NAME_LISTS, *PHRASE_CHECKS)
_known_name = name_finder(COLUMNS)
_SAME_FORMAT = {".yml": ".yaml", ".ndjson": ".jsonl"}
_CASE_SUFFIXES = (*DOCUMENT_SUFFIXES, *GRID_SUFFIXES, ".jsonl")
_KEPT_BESIDE_CASES = re.compile(r"(?i)\.(?:md|png|jpe?g|gif|webp|pdf|bak|orig)\Z|~\Z|\A~\$")
"""Notes, attachments, backups and Excel's locks, which a pattern for a whole folder skips."""
_FOR_PEOPLE = ("note", "notes", "comment", "comments", "remark", "remarks", "author", "owner")
"""Columns that no one would take for a check."""


class CaseFile(Spec, frozen=True):
    """A file of cases. Text alone names it."""

    shorthand: ClassVar[str] = "file"

    file: Name
    """A .yaml, .json, .jsonl, .csv, .tsv or .xlsx file, or a pattern such as `cases/*.yaml`."""
    columns: dict[str, Name] = {}
    """The file's own name for each column, such as `{input: Question}`."""
    ignore: tuple[Name, ...] = ()
    """Columns to leave unread. Any other unknown column is a mistake."""
    sheet: Name | None = None
    """The sheet to read, for an .xlsx file."""


class DatasetEntry(Spec, frozen=True):
    """A published dataset, from the store."""

    dataset: Name
    """Its name and version, such as `refunds@3`."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r".+@[0-9]{1,9}", self.dataset):
            raise ValueError(
                f"Give the version too, as in {self.dataset.partition('@')[0]}@1, so that the suite "
                "does not change unseen. `seatrial dataset list` shows the versions."
            )


class Origin(NamedTuple):
    """Where a case was written: at a place in a document, or on a line of rows."""

    document: Document
    place: Place = ()
    line: int | None = None
    source: CaseFile | None = None
    dataset: DatasetVersion | None = None

    def __str__(self) -> str:
        line = self.line or self.document.lines([self.place])[0]
        return f"{self.document.path}:{line}" if line else f"case number {int(self.place[-1]) + 1}"


Entry = tuple[Origin, Any]


class Reading:
    """Tracks the files that a suite is read from. A subclass may check, watch or substitute them."""

    def __init__(self, folder: Path, boundary: Path | None = None) -> None:
        if boundary is None:
            require_local(folder)
        self.folder = folder
        self.boundary = boundary
        """The top of a submitted project, outside which nothing is read. None for the user's own."""
        self.files: list[Path] = []
        self.patterns: list[str] = []
        """The names and patterns of files under `cases`."""

    def note(self, path: Path) -> Path:
        """Record that a file is about to be read, and return the path to read."""
        self.files.append(path)
        return path

    def matching(self, pattern: str) -> list[Path]:
        return matching_files(pattern, self.folder, self.boundary)


def entries_of(item: Any, origin: Origin, reading: Reading) -> Iterator[Entry]:
    """Yield the cases that one entry stands for, not yet validated."""
    if not names_a_file(item):
        yield origin, item
        return
    source = validator(CaseFile)(item)
    reading.patterns.append(source.file)
    paths = reading.matching(source.file)
    if not paths:
        hint = nearest_file(reading.folder / source.file)
        raise ValueError(
            f"There is no file {shown(source.file)}.{hint or ' Paths start from the suite file.'}"
        )
    for path in paths:
        empty = True
        for entry in read_entries(reading.note(path), source):
            empty = False
            yield entry
        if empty:
            message = (
                "This file has no cases. Add some, fill it with `seatrial generate SUITE --out FILE`, or take it "
                "out of the suite."
            )
            raise input_error(path, 1, message)


def files_left_out(
    reading: Reading, *, any_format: bool = False, subfolders: bool = False
) -> Iterator[tuple[Path, str]]:
    """Yield each unlisted file of cases that a pattern misses only by how its suffix is spelt, with the pattern.

    The options add those of other formats and in subfolders, which may be left out on purpose.
    """

    def matches(pattern: str) -> list[Path]:
        return matching_files(pattern, reading.folder, reading.boundary)

    def format_of(path: Path) -> str:
        return _SAME_FORMAT.get(path.suffix.lower(), path.suffix.lower())

    patterns = [Path(each) for each in reading.patterns if "*" in Path(each).stem and Path(each).suffix]
    listed = {path.resolve() for each in reading.patterns for path in matches(each)} if patterns else set()
    for pattern in patterns:
        deeper = "**" if subfolders and pattern.parent.name not in ("", "**") else ""
        for path in matches(str(pattern.parent / deeper / f"{pattern.stem}.*")):
            is_near = format_of(path) in (_CASE_SUFFIXES if any_format else (format_of(pattern),))
            if is_near and path.resolve() not in listed and _seems_to_hold_cases(path):
                listed.add(path.resolve())
                yield path, str(pattern)


def _seems_to_hold_cases(path: Path) -> bool:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        start = file.read(20_000)
    is_a_suite = re.search(rb"(?m)^(?:name|agent):", start)
    has_keys = re.search(rb"(?i)\bid\b", start) and re.search(rb"(?i)\b(?:input|simulated_user)\b", start)
    return path.suffix.lower() == ".xlsx" or bool(has_keys and not is_a_suite)


def names_a_file(item: Any) -> bool:
    return isinstance(item, str | Path | CaseFile) or (isinstance(item, dict) and "file" in item)


def names_a_dataset(item: Any) -> bool:
    return isinstance(item, dict) and "dataset" in item


def matching_files(pattern: str, folder: Path, boundary: Path | None) -> list[Path]:
    if boundary and not may_match(pattern, folder, boundary):
        return []
    if os.path.exists(folder / pattern):
        return [folder / pattern]
    found = find_files(pattern, folder)
    if Path(pattern).name in ("*", "**"):
        return [path for path in found if not (_KEPT_BESIDE_CASES.search(path.name) or path.is_dir())]
    return found


def read_entries(path: Path, source: CaseFile) -> Iterator[Entry]:
    suffix = path.suffix.lower()
    flat = bool(suffix in GRID_SUFFIXES or source.columns or source.ignore)
    if suffix in DOCUMENT_SUFFIXES and not flat:
        return _listed(read_document(path, "cases"))
    document = Document(None, path)
    rows = read_rows(path, known=COLUMNS, columns=source.columns, sheet=source.sheet)
    if not flat:
        return ((Origin(document, (), line), values) for line, values in rows)
    columns = Columns(path, source)
    return ((Origin(document, (), line, source), columns.nested(values, line)) for line, values in rows)


def _listed(document: Document) -> Iterator[Entry]:
    data = document.data
    place: Place = ()
    if isinstance(data, dict) and "cases" in data:
        if others := [key for key in data if key != "cases" and not key.startswith("x-")]:
            message = f"A file of cases holds only `cases`. Move `{others[0]}` to the suite file."
            raise input_error(document.path, document.lines([(others[0],)])[0], message)
        data, place = data["cases"], ("cases",)
    if isinstance(data, dict):
        yield Origin(document, place), data
    elif isinstance(data, list | Iterator):
        for index, case in enumerate(data):
            if isinstance(data, list):
                data[index] = None
            yield Origin(document, (*place, index)), case
    elif data:
        raise input_error(document.path, 1, f"Expected a list of cases, but found {shown(data)}.")


class Columns:
    """Builds a case from a flat row: checks go under `expect`, and `context.plan` under `context`."""

    def __init__(self, path: Path, source: CaseFile) -> None:
        self._path = path
        self._ignored = {column_key(name) for name in (*source.ignore, *_FOR_PEOPLE)}
        self._places: dict[str, tuple[str, ...]] = {}

    def nested(self, values: dict[str, Any], line: int | None) -> dict[str, Any]:
        case: dict[str, Any] = {}
        try:
            for column, value in values.items():
                if column not in self._places:
                    self._places[column] = self.place_of(column)
                if place := self._places[column]:
                    _put(case, place, _cell(place, value) if isinstance(value, Cell) else value)
        except ValueError as error:
            raise input_error(self._path, line, f"{column}: {error}") from None
        return case

    def place_of(self, column: str) -> tuple[str, ...]:
        if column_key(column) in self._ignored:
            return ()
        first, *rest = column.split(".")
        name = _known_name(first)
        if not name:
            raise ValueError(
                f"Unknown column.{did_you_mean(first.lower(), COLUMNS)} To rename or skip columns, list the "
                f"file as {{file: {self._path.name}, columns: {{input: ...}}, ignore: [{column}]}}."
            )
        return ("expect", name, *rest) if name in CHECKS else (name, *rest)


def _put(mapping: dict[str, Any], place: tuple[str, ...], value: Any) -> None:
    key, *rest = place
    if rest and isinstance(mapping.setdefault(key, {}), dict):
        _put(mapping[key], tuple(rest), value)
    elif key in mapping:
        raise ValueError(f"Another column also gives `{key}`. Keep one.")
    else:
        mapping[key] = value


def _refuse_filler(text: str, name: str) -> None:
    """People fill a cell that does not apply with a dash or N/A. An agent may well say N/A, but no tool is named so."""
    if re.fullmatch(r"[-–—]{1,2}", text) or (name in NAME_LISTS and text.casefold() in ("n/a", "n.a.")):
        raise ValueError(
            f'To check nothing here, leave the cell empty. If {text} is meant, write ["{text}"].'
        )


def _cell(place: tuple[str, ...], text: Cell) -> Any:
    """Parse a cell as messages or a list, where its column takes those."""
    if "'" in text:
        text = type(text)(unescape_formula(text))
    name = place[-1] if len(place) == 1 or (place[0], len(place)) == ("expect", 2) else ""
    if name == "input":
        return parse_cell(text) if re.match(r'\[\s*\{.*"role"', text, re.DOTALL) else str(text)
    if name == "attachments":
        return parse_cell(text) if text[0] in "[{" else split_names(text, separators=";|\n")
    if name in ("expect", "context", "tools"):
        return parse_cell(text)
    if (name in LIST_COLUMNS or name in ("regex", "not_regex")) and name != "tags":
        _refuse_filler(text, name)
    if name == "not_regex" and not re.match(r"""\[\s*["']|\(\?\w*x""", text):
        lines = split_names(text, separators="\n")
        for line in lines:
            require_one_pattern(line)
        return lines if "\n" in text else text
    if name not in LIST_COLUMNS:
        return text
    if re.match(r"""\[.*\]$|\[\s*["{]""", text, re.DOTALL) or (name in NAME_LISTS and text[0] == "{"):
        return parse_cell(text)
    if name in FORBIDDEN_PHRASE_CHECKS:
        require_one_phrase(text, ",;")
        require_bare_phrases(split_names(text, separators="|\n"))
    return split_names(text) if name in NAME_LISTS else split_names(text, separators="|\n")
