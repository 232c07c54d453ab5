"""Write another tool's cases as a suite."""

import os
from pathlib import Path

from seatrial.core.base import Json, Name, PositiveCount, Spec
from seatrial.core.errors import InputError, Problem
from seatrial.files.documents import paused_gc
from seatrial.files.output import require_free, write_new
from seatrial.files.text import input_error
from seatrial.files.yaml_writing import yaml_document
from seatrial.interop.report import account_lines
from seatrial.interop.suite_import.drafts import Conversion, Draft
from seatrial.interop.suite_import.reading import convert
from seatrial.suites.load import parse_suite


class ConvertOptions(Spec, frozen=True):
    judge: Name | None = None
    prompt: PositiveCount = 1
    columns: dict[str, Name] = {}
    sheet: Name | None = None


def import_suite(path: Path, out: Path, options: ConvertOptions) -> tuple[str, Conversion]:
    """The tool whose file it was, and what became of it. The suite is written only if it would load."""
    if out.suffix.lower() not in (".yaml", ".yml"):
        raise input_error(out, None, "Name a .yaml file as --out.")
    require_free(out)
    conversion = Conversion(options.judge)
    with paused_gc():
        tool = convert(conversion, path, options.columns, options.sheet, options.prompt)
        if not conversion.cases:
            raise input_error(path, None, "The file has no cases.")
        suite = _suite(conversion, out)
        try:
            parse_suite(suite, out.parent)
        except InputError as error:
            problems = (Problem(f"As a suite, {each.message}", str(path)) for each in error.problems)
            raise InputError(*problems) from None
        comments = "".join(f"# {line}\n" for line in account_lines(conversion))
        write_new(out, f"# Converted from {tool}.\n{comments}{yaml_document(suite)}".encode())
    return tool, conversion


def _suite(conversion: Conversion, out: Path) -> dict[str, Json]:
    cases = [_case(conversion, case) for case in conversion.cases.values()]
    judged = any("criteria" in case.expect for case in conversion.cases.values())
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


def _case(conversion: Conversion, case: Draft) -> dict[str, Json]:
    if not case.expect and not any(
        isinstance(turn, dict) and "expect" in turn for turn in case.keys.get("turns", ())
    ):
        conversion.set_aside(case, "no check", None, "the file gives none. Write an `expect`.")
    return {"id": case.id, **case.keys} | ({"expect": case.expect} if case.expect else {})
