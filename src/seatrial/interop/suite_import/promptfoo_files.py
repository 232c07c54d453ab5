"""The prompts and tests of a promptfoo config, wherever it keeps them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from seatrial.core.base import Json, as_text
from seatrial.core.errors import InputError
from seatrial.files.documents import read_document
from seatrial.files.patterns import find_files
from seatrial.files.scalars import plain, shown, to_number
from seatrial.files.tables import DOCUMENT_SUFFIXES, GRID_SUFFIXES, Row, read_rows
from seatrial.files.text import MAX_DEPTH, read_text
from seatrial.interop.suite_import.drafts import Unconvertible, listed, mapping, reading
from seatrial.interop.suite_import.promptfoo_checks import assertion_in_cell

COLUMNS = ("__expected", "__description", *(f"__expected{number}" for number in range(1, 10)))
_TEXT_SUFFIXES = (".txt", ".md", ".j2", ".json", ".yaml", ".yml")


class Test(NamedTuple):
    keys: dict[str, Json]
    path: Path
    line: int | None


def resolved(value: Json, config: dict[str, Json], depth: int = 0) -> Json:
    """What a `$ref` into the same file stands for; any other value as it is."""
    if not (isinstance(value, dict) and "$ref" in value):
        return value
    target, steps = config, as_text(value["$ref"]).split("/")
    try:
        for step in steps[1:]:
            target = target[int(step) if isinstance(target, list) else step]
    except (LookupError, TypeError, ValueError):
        steps = []
    if steps[:1] != ["#"] or depth > MAX_DEPTH:
        raise ValueError(
            f"The $ref {shown(value['$ref'])} leads to nothing in this file. Write its value here."
        )
    target, own = (
        resolved(target, config, depth + 1),
        {key: each for key, each in value.items() if key != "$ref"},
    )
    return mapping(target, "a $ref's target") | own if own else target


def named_files(reference: str, folder: Path) -> list[Path]:
    name = reference.removeprefix("file://")
    if "://" in name:
        raise ValueError(f"{shown(reference)} is not fetched. Save it as a file, and name that.")
    return find_files(name, folder) or [folder / name]


def loaded(value: Json, folder: Path, sources: list[Path]) -> Json:
    """The content of the file that a value names, or else the value. Raises `Unconvertible`."""
    if not (isinstance(value, str) and value.startswith("file://")):
        return value
    path, *others = named_files(value, folder)
    if others or path.suffix.lower() not in _TEXT_SUFFIXES:
        raise Unconvertible(f"{shown(value)} is not one file of text or data.")
    sources.append(path)
    return (
        plain(read_document(path).data)
        if path.suffix.lower() in DOCUMENT_SUFFIXES
        else read_text(path).strip()
    )


def prompts_of(config: dict[str, Json], folder: Path) -> Iterator[Json]:
    """Each as text or as messages; None for one that is code."""
    entries = config.get("prompts")
    for entry in list(entries) if isinstance(entries, dict) else listed(entries):
        text = entry.get("raw") or entry.get("id") if isinstance(entry, dict) else entry
        if not (
            isinstance(text, str)
            and re.fullmatch(r"file://.*|exec:.*|\S+\.(txt|md|j2|json|ya?ml|py|js)", text)
        ):
            yield text
            continue
        for path in named_files(text, folder):
            yield from _prompts_in(path)


def _prompts_in(path: Path) -> list[Json]:
    suffix = path.suffix.lower()
    if suffix not in _TEXT_SUFFIXES:
        return [None]
    text = read_text(path)
    if suffix in DOCUMENT_SUFFIXES:
        with suppress(InputError):  # A template's loops can make it invalid until they are run.
            return [plain(read_document(path).data)]
    parts = re.split(r"(?m)^---[ \t]*$", text) if suffix == ".txt" else [text]
    return [part.strip() for part in parts if part.strip()]


def tests_in(path: Path, sheet: str | None = None) -> Iterator[Test]:
    if path.suffix.lower() in DOCUMENT_SUFFIXES and isinstance(data := read_document(path).data, dict):
        rows = [Row(1, data)]
    else:
        rows = list(read_rows(path, known=COLUMNS, sheet=sheet))
    is_table = path.suffix.lower() in GRID_SUFFIXES
    empty = {name: "" for row in rows for name in row.values if not name.startswith("__")} if is_table else {}
    for line, values in rows:
        with reading(path, line):
            yield Test(_test_of_cells(empty | values) if is_table else plain(values), path, line)


def _test_of_cells(cells: dict[str, str]) -> dict[str, Json]:
    test: dict[str, Json] = {"vars": {}, "assert": [], "metadata": {}, "options": {}}
    for name, cell in cells.items():
        text, key = str(cell), name.removeprefix("__")
        if not name.startswith("__"):
            test["vars"][name] = text
        elif key.startswith("expected"):
            test["assert"].append(assertion_in_cell(text))
        elif key.startswith("metadata:") and key.endswith("[]"):
            parts = re.split(r"(?<!\\),", text)
            test["metadata"][key[len("metadata:") : -2]] = [
                each.strip().replace("\\,", ",") for each in parts
            ]
        elif key.startswith("metadata:"):
            test["metadata"][key.removeprefix("metadata:")] = text
        elif key in ("prefix", "suffix"):
            test["options"][key] = text
        else:
            test[key] = text
    for index, assertion in enumerate(test["assert"], 1):
        for number in (1, "") if index == 1 else (index,):
            if test.pop(f"config:__expected{number}:threshold", None):
                assertion["threshold"] = to_number(cells[f"__config:__expected{number}:threshold"])
    return test
