"""Tell which tool a file of cases was written for, and convert it."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from seatrial.core.base import Json
from seatrial.files.documents import read_document
from seatrial.files.json_text import parse_cell
from seatrial.files.scalars import Cell, Untyped, plain
from seatrial.files.tables import (
    DOCUMENT_SUFFIXES,
    Row,
    name_finder,
    read_rows,
    require_known_columns,
    rows_of,
)
from seatrial.interop.suite_import import deepeval_goldens, inspect_samples, promptfoo, promptfoo_files
from seatrial.interop.suite_import.drafts import Conversion, reading
from seatrial.interop.suite_import.pydantic_cases import convert_dataset

_KNOWN = tuple(dict.fromkeys((*inspect_samples.COLUMNS, *deepeval_goldens.COLUMNS)))
_known_name = name_finder(_KNOWN)
_MAY_HOLD_A_LIST = ("input", "target", "choices")


def convert(
    conversion: Conversion, path: Path, columns: Mapping[str, str], sheet: str | None, prompt: int
) -> str:
    """Returns the tool's name."""
    conversion.sources.append(path)
    require_known_columns(columns, _KNOWN)
    document = read_document(path) if path.suffix.lower() in DOCUMENT_SUFFIXES else None
    with reading(path, None):
        if document is None:
            rows = read_rows(path, known=(*promptfoo_files.COLUMNS, *_KNOWN), columns=columns, sheet=sheet)
            return _convert_rows(conversion, list(rows), path, sheet)
        if not isinstance(document.data, dict):
            return _convert_rows(conversion, list(rows_of(document, columns)), path, sheet)
        if "cases" in document.data:
            convert_dataset(conversion, document, path)
            return "pydantic-evals"
        if document.data.keys() & {"tests", "prompts", "providers", "scenarios"}:
            promptfoo.convert_config(conversion, document, path, prompt)
            return "promptfoo"
        raise ValueError("This has neither promptfoo's `tests` nor the `cases` of pydantic-evals.")


def _convert_rows(conversion: Conversion, rows: list[Row], path: Path, sheet: str | None) -> str:
    names = {name for row in rows for name in row.values}
    if any(name.startswith("__") or name in ("vars", "assert") for name in names):
        # Again, since a variable keeps the spelling of its header.
        promptfoo.convert_tests(conversion, promptfoo_files.tests_in(path, sheet), path)
        return "promptfoo"
    ours = {name: _known_name(name) or name for name in names}
    is_deepeval = not set(ours.values()).isdisjoint(deepeval_goldens.OWN_COLUMNS)
    add = deepeval_goldens.add_golden if is_deepeval else inspect_samples.add_sample
    for line, values in rows:
        with reading(path, line):
            add(conversion, {ours[name]: _value(ours[name], value) for name, value in values.items()})
    return "DeepEval" if is_deepeval else "Inspect"


def _value(name: str, value: Any) -> Json:
    """A cell is text as typed, unless it holds a list where one may stand."""
    if not isinstance(value, Cell):
        data = plain(value)
        return str(value) if isinstance(value, Untyped) and data is not None else data
    if name in _MAY_HOLD_A_LIST and value.startswith(('["', "[{")):
        with suppress(ValueError):
            return parse_cell(value)
    return str(value)
