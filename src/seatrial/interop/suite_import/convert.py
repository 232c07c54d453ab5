"""Detect which tool a file of cases is for, write it as a suite, and report what did not carry over."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from seatrial.core.base import Json, Name, PositiveCount, Spec
from seatrial.core.errors import InputError, Problem
from seatrial.core.harbor import SOLUTION_AGENT
from seatrial.core.text import counted, some_of
from seatrial.files.documents import paused_gc, read_document
from seatrial.files.harbor_task import CONFIG
from seatrial.files.json_text import parse_cell
from seatrial.files.output import require_free, write_new
from seatrial.files.scalars import Cell, Untyped, name_finder, plain
from seatrial.files.tables import DOCUMENT_SUFFIXES, Row, read_rows, require_known_columns, rows_of
from seatrial.files.text import input_error
from seatrial.files.yaml_writing import yaml_document
from seatrial.interop.suite_import import deepeval_goldens, inspect_samples, promptfoo
from seatrial.interop.suite_import.drafts import CaseDraft, Conversion, errors_at
from seatrial.interop.suite_import.harbor_tasks import convert_tasks
from seatrial.interop.suite_import.pydantic_cases import convert_dataset
from seatrial.report.format import printable
from seatrial.suites.load import parse_suite

_KNOWN = tuple(dict.fromkeys((*inspect_samples.COLUMNS, *deepeval_goldens.COLUMNS)))
_known_name = name_finder(_KNOWN)
_MAY_HOLD_A_LIST = ("input", "target", "choices")
_HEADINGS = {
    "unconverted": "Not converted. These cases cannot pass until you {fix}:",
    "changed": "Changed:",
    "left_out": "Left out:",
}


class ConvertOptions(Spec, frozen=True):
    """The options of `seatrial import suite`."""

    judge: Name | None = None
    prompt: PositiveCount = 1
    columns: dict[str, Name] = {}
    sheet: Name | None = None
    network: bool = False


def import_suite(path: Path, out: Path, options: ConvertOptions) -> tuple[str, Conversion]:
    """Convert a file, and write the suite only if it loads. Returns the tool's name and the conversion."""
    if out.suffix.lower() not in (".yaml", ".yml"):
        raise input_error(out, None, "Name a .yaml file as --out.")
    require_free(out)
    conversion = Conversion(options.judge)
    with paused_gc():
        if path.is_dir() or path.name == CONFIG:
            tool = "Harbor"
            convert_tasks(conversion, path if path.is_dir() else path.parent, out, network=options.network)
        else:
            tool = convert(conversion, path, options.columns, options.sheet, options.prompt)
        if not conversion.cases:
            raise input_error(path, None, "The file has no cases.")
        suite = _suite(conversion, out)
        try:
            parse_suite(suite, out.parent)
        except InputError as error:
            problems = (Problem(f"As a suite, {each.message}", str(path)) for each in error.problems)
            raise InputError(*problems) from None
        comments = "".join(f"# {line}\n" for line in note_lines(conversion))
        write_new(out, f"# Converted from {tool}.\n{comments}{yaml_document(suite)}".encode())
    return tool, conversion


def _suite(conversion: Conversion, out: Path) -> dict[str, Json]:
    cases = [_case(conversion, case) for case in conversion.cases.values()]
    turns = (turn for case in cases for turn in case.get("turns", ()) if isinstance(turn, dict))
    judged = any(each.get("expect", {}).keys() & {"criteria", "judged"} for each in (*cases, *turns))
    sources = dict.fromkeys(
        os.path.relpath(path.resolve(), out.parent.resolve()) for path in conversion.sources
    )
    return {
        "name": out.stem,
        **conversion.settings,
        **({"judge": {"models": [conversion.judge]}} if judged else {}),
        "hide": list(sources),
        "cases": cases,
    }


def _case(conversion: Conversion, case: CaseDraft) -> dict[str, Json]:
    if not case.expect and not any(
        isinstance(turn, dict) and "expect" in turn for turn in case.keys.get("turns", ())
    ):
        conversion.add_placeholder(case, "no check", None, "the file gives none. Write an `expect`.")
    return {"id": case.id, **case.keys} | ({"expect": case.expect} if case.expect else {})


def convert(
    conversion: Conversion, path: Path, columns: Mapping[str, str], sheet: str | None, prompt: int
) -> str:
    """Add a file's cases to `conversion`. Returns the name of the tool that it was written for."""
    conversion.sources.append(path)
    require_known_columns(columns, _KNOWN)
    document = read_document(path) if path.suffix.lower() in DOCUMENT_SUFFIXES else None
    with errors_at(path, None):
        if document is None:
            rows = read_rows(path, known=(*promptfoo.COLUMNS, *_KNOWN), columns=columns, sheet=sheet)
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
        # Read the file again, since a variable keeps the spelling of its header.
        promptfoo.convert_tests(conversion, promptfoo.tests_in(path, sheet), path)
        return "promptfoo"
    ours = {name: _known_name(name) or name for name in names}
    is_deepeval = not set(ours.values()).isdisjoint(deepeval_goldens.OWN_COLUMNS)
    add = deepeval_goldens.add_golden if is_deepeval else inspect_samples.add_sample
    for line, values in rows:
        with errors_at(path, line):
            add(conversion, {ours[name]: _value(ours[name], value) for name, value in values.items()})
    return "DeepEval" if is_deepeval else "Inspect"


def _value(name: str, value: Any) -> Json:
    """Return a cell's text as typed, or its list if it holds one and the column allows that."""
    if not isinstance(value, Cell):
        data = plain(value)
        return str(value) if isinstance(value, Untyped) and data is not None else data
    if name in _MAY_HOLD_A_LIST and value.startswith(('["', "[{")):
        with suppress(ValueError):
            return parse_cell(value)
    return str(value)


def conversion_data(tool: str, conversion: Conversion) -> dict[str, Json]:
    """Build the JSON output of `import suite`."""
    notes = conversion.notes.items()
    return {"tool": tool, "cases": len(conversion.cases)} | {
        wanted: [{"what": what, "cases": cases} for (kind, what), cases in notes if kind == wanted]
        for wanted in _HEADINGS
    }


def conversion_lines(tool: str, conversion: Conversion, out: str) -> Iterator[str]:
    """Yield the text output of `import suite`."""
    yield f"Wrote {counted(len(conversion.cases), 'case')} from {tool} to {out}."
    yield from note_lines(conversion)
    if "agent" not in conversion.settings:
        yield "The suite names no agent. Add `agent: FILE.py:FUNCTION`, or run it with --agent."
    if tool == "Harbor":
        yield f"To check the tasks themselves, run their solutions: --agent {SOLUTION_AGENT}"


def note_lines(conversion: Conversion) -> Iterator[str]:
    """Yield the conversion's notes under a heading for each kind."""
    for wanted, heading in _HEADINGS.items():
        entries = [(what, cases) for (kind, what), cases in conversion.notes.items() if kind == wanted]
        if entries:
            yield heading.format(fix=conversion.unconverted_fix)
        for what, cases in entries:
            where = "every case" if len(cases) == len(conversion.cases) else some_of(cases, 3)
            yield "  " + printable(f"{what} ({where})" if cases else what, most=400)
