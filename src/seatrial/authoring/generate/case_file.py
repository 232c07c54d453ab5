"""The file that `generate` writes, and the suite that its cases are for."""

import io
import os
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import msgspec
from rich.console import Console

from seatrial.core.base import Json, Record
from seatrial.core.case import Case
from seatrial.core.errors import InputError
from seatrial.core.held_out import without_held_out
from seatrial.core.text import counted
from seatrial.files.documents import paused_gc, read_document
from seatrial.files.output import replacing, write_new
from seatrial.files.text import input_error
from seatrial.files.validate import field_errors, validator
from seatrial.files.yaml_writing import inline, yaml_document
from seatrial.report.terminal import plain
from seatrial.runner.project import datasets_in
from seatrial.suites.case_files import Reading
from seatrial.suites.defaults import Defaults
from seatrial.suites.load import Loader
from seatrial.suites.rules import case_errors

SUFFIXES = (".yaml", ".yml", ".json", ".jsonl")


class Written(Record, frozen=True):
    """What `CaseFileWriter.write` wrote."""

    file: str
    cases: int
    add_to_suite: str | None
    """The entry to add to the suite's `cases`. None if the suite lists the file already."""


class CaseFileWriter:
    """Writes new cases for a suite. It refuses a bad or taken path at once, before any work is spent."""

    def __init__(self, suite_file: Path, path: Path, *, overwrite: bool = False) -> None:
        if path.suffix.lower() not in SUFFIXES:
            raise input_error(path, None, "Name a .yaml, .json or .jsonl file for the cases.")
        if path.resolve() == suite_file.resolve():
            raise input_error(path, None, "This is the suite itself. Name a separate file for the cases.")
        overwrite = overwrite or _is_blank(path)
        if os.path.lexists(path) and not overwrite:
            message = "This file exists and may hold your edits. Choose another name, or add --overwrite."
            raise input_error(path, None, message)
        self.path = path
        self._overwrite = overwrite
        self._entry = Path(os.path.relpath(path.resolve(), suite_file.parent.resolve())).as_posix()
        self._listed = False
        reading = _ReadingWithout(suite_file.parent, path)
        document = read_document(reading.note(suite_file))._replace(path=suite_file)
        if isinstance(document.data, dict):
            listed = document.data.get("cases") or []
            entries = listed if isinstance(listed, list) else [listed]
            document.data["cases"] = [each for each in entries if self._has_other_cases(each, reading)]
        self._loader = Loader(document, reading, datasets_in(None))
        self._loader.needs_cases = False
        with paused_gc():
            suite = self._loader.load(paraphrases=False)
        self.suite = without_held_out(suite) if suite.cases else suite
        """The suite without the cases of this file, and without held-out ones. It may have no cases."""
        self._defaults = Defaults(suite)

    def _has_other_cases(self, entry: Any, reading: Reading) -> bool:
        pattern = entry.get("file") if isinstance(entry, dict) else entry
        if not (isinstance(pattern, str) and _matches(self._entry, os.path.normpath(pattern))):
            return True
        self._listed = True
        return bool(reading.matching(pattern))

    def load(self, case: dict[str, Json]) -> Case:
        """Return a case as the suite would load it. Raises `InputError` if the suite would refuse it."""
        try:
            loaded = self._defaults.applied_to(validator(Case)(self._loader.coercion.coerce(case)))
            errors = case_errors(loaded, self.suite)
        except ValueError as error:
            errors = field_errors(error)
        if errors:
            raise InputError(" ".join(map(str, errors)))
        if loaded.id in self._loader.origins:
            raise InputError(f"The suite already has a case {loaded.id!r}.")
        return loaded

    def write(self, cases: Iterable[dict[str, Json]], comment: str = "") -> Written:
        """Write cases given as plain data. `comment` heads a YAML file. With no cases, nothing is written."""
        suffix = self.path.suffix.lower()
        if is_yaml := suffix in (".yaml", ".yml"):
            head, separator, tail = (
                "".join(f"# {line}\n" for line in comment.splitlines()).encode(),
                b"\n",
                b"",
            )
        else:
            head, separator, tail = (b"", b"\n", b"\n") if suffix == ".jsonl" else (b"[\n", b",\n", b"\n]\n")
        buffer, count = io.BytesIO(), 0
        for count, case in enumerate(cases, 1):
            buffer.write(separator if count > 1 else head)
            buffer.write(yaml_document([case]).encode() if is_yaml else msgspec.json.encode(case))
        if not count:
            raise input_error(self.path, None, "There are no cases to write, so this was not written.")
        buffer.write(tail)
        content = buffer.getvalue()
        if self._overwrite:
            with replacing(self.path) as file:
                file.write(content)
        else:
            write_new(self.path, content)
        return Written(str(self.path), count, None if self._listed else self._entry)


class _ReadingWithout(Reading):
    """Reads a suite as if one file were not there."""

    def __init__(self, folder: Path, skipped: Path) -> None:
        super().__init__(folder)
        self._skipped = skipped.resolve()

    def matching(self, pattern: str) -> list[Path]:
        return [path for path in super().matching(pattern) if path.resolve() != self._skipped]


def _is_blank(path: Path) -> bool:
    """Return whether a file was made only to be filled, so that writing it loses nothing."""
    with suppress(OSError):
        if path.is_file() and path.stat().st_size < 100:
            return b"".join(path.read_bytes().split()) in (b"", b"[]", b"cases:", b"cases:[]")
    return False


def _matches(path: str, pattern: str) -> bool:
    """Return whether a glob would match a file that need not exist yet."""
    name, _, rest = path.partition("/")
    first, _, others = pattern.partition("/")
    if first == "**":
        return not others or _matches(path, others) or bool(rest and _matches(rest, pattern))
    same = name == first or fnmatchcase(name, first)
    return same and (_matches(rest, others) if rest and others else rest == others)


def print_written(console: Console, written: Written) -> None:
    console.print(plain(f"Wrote {counted(written.cases, 'case')} to {written.file}."))
    if written.add_to_suite:
        line = f"  - {inline(written.add_to_suite)}"
        console.print(plain(f"To run them, add this line under `cases` in the suite:\n{line}"))
