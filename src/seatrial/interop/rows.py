"""Define and read Seatrial's result rows, to which every imported format is converted."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from msgspec import UNSET, Meta, UnsetType

from seatrial.core.base import Count, Json, Name, NonNegative, Share, Spec
from seatrial.core.errors import InputError, Problem
from seatrial.core.score import Status
from seatrial.core.trace import Gap, Trace, unread_call
from seatrial.files.scalars import Cell, Untyped, name_finder, shown, split_names
from seatrial.files.tables import Row, unescape_formula
from seatrial.files.text import input_error, map_collecting_errors
from seatrial.files.validate import validate


class ResultRow(Spec, frozen=True):
    """The result of one trial."""

    case: Name
    repeat: Annotated[int, Meta(ge=0, le=2**31 - 1)] | None = None
    passed: bool | None = None
    score: Share | None = None
    status: Status | None = None
    reason: str = ""
    error: str = ""
    """What went wrong. Unless the row also says that it failed, the trial neither passes nor fails."""
    output: Json | UnsetType = UNSET
    messages: tuple[dict[str, Json], ...] | None = None
    cost_usd: NonNegative | None = None
    latency_ms: NonNegative | None = None
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    tags: tuple[Name, ...] = ()
    group: Name | None = None
    violations: tuple[Name, ...] = ()
    """The safety checks that failed."""

    def __post_init__(self) -> None:
        if self.error and (self.passed or self.status == "passed"):
            raise ValueError(f"The row passed, yet has the error {shown(self.error)}. Keep one.")
        if self.violations and (self.passed or self.status == "passed"):
            raise ValueError(
                "The row passed, yet has `violations`. If those are not failed safety checks, rename the column."
            )
        if self.status and self.passed is not None and self.passed != (self.status == "passed"):
            raise ValueError(f"`passed` and the status {self.status!r} disagree. Keep one.")


FIELDS = ResultRow.__struct_fields__
_FIGURES = ("cost_usd", "latency_ms", "input_tokens", "output_tokens")
_UNKNOWN = {"", "-", "n/a", "na", "nan", "null"}
_NO_ERROR = {*_UNKNOWN, "~", "none", "false", "no", "0", "0.0"}
_STATUSES = {"pass": "passed", "fail": "failed", "failure": "failed", "error": "errored"}
_RAN_TO_THE_END = {"success", "succeeded", "ok", "completed"}
_ABOUT_CALLS = re.compile(r"(?<!re)call|tools?.?(use|invo)|steps|trajector|actions", re.IGNORECASE)
_field_name = name_finder(FIELDS)
_names_the_question = name_finder(("input", "inputs", "question", "query", "user_input", "user_message"))


class ImportedTrial(NamedTuple):
    """One imported trial: its row, and whatever else the file says about it."""

    row: ResultRow
    line: int | None = None
    task: str = ""
    """A digest of the task and its checks, where the file gives them, so that an edited case is noticed."""
    trace: Trace | None = None
    """Set if the file records more than a row can hold."""
    unscorable: str | None = None
    """Why checks cannot be run on this trial, if they cannot."""
    gaps: tuple[Gap, ...] = ()
    """What the file shows, outside the row, that could not be read."""
    asked: Json = None
    """The question, if the row has a column for it."""
    variables: Json = None
    """The values from which another tool made its prompt."""


@dataclass
class ResultFile:
    """The trials read from one file. `partial` means that only some of its dataset was run."""

    format: str
    trials: list[ImportedTrial]
    finished: bool = True
    partial: bool = False
    notes: list[str] = field(default_factory=list)


def read_result_rows(rows: Iterable[Row], path: Path) -> ResultFile:
    """Validate a table's rows. Raises one `InputError` that lists the invalid ones."""
    keys: set[str] = set()

    def imported(row: Row) -> ImportedTrial:
        keys.update(row.values)
        known = {name: value for key, value in row.values.items() if (name := _field_name(key))}
        # A number under `input` is a count of tokens.
        asked = [
            value
            for key, value in row.values.items()
            if _names_the_question(key) and value and not str(value).isdecimal()
        ]
        gaps = _calls_beside_messages(row.values, known)
        return ImportedTrial(_row(known, path, row.line), row.line, gaps=gaps, asked=asked)

    try:
        trials = map_collecting_errors(imported, rows)
    except InputError as error:
        if not keys or "case" in map(_field_name, keys):
            raise
        message = f"There is no column `case` among {', '.join(sorted(keys))}. Name one: --column case=NAME."
        raise input_error(path, error.problems[0].line, message) from None
    unread = sorted(key for key in keys if not _field_name(key))
    return ResultFile("rows", trials, notes=[f"Left unread: {', '.join(unread)}."] if unread else [])


def _calls_beside_messages(values: dict[str, Any], known: dict[str, Any]) -> tuple[Gap, ...]:
    """Return a gap if tool calls may be in a separate column, where checks would miss them."""
    for key, value in values.items() if "messages" in known else ():
        if _ABOUT_CALLS.search(key) and value and not re.fullmatch(r"[\d.]+|\[\]", str(value)):
            sign = f"the column {key!r} may hold tool calls, and is not read"
            return (unread_call(sign, "Move them into `messages`, or remove it."),)
    return ()


def _row(values: dict[str, Any], path: Path, line: int | None) -> ResultRow:
    if path.suffix.lower() == ".csv":
        values = {name: type(cell)(unescape_formula(cell)) for name, cell in values.items()}
    if isinstance(output := values.get("output"), Untyped):
        values["output"] = str(output)
    if isinstance(tags := values.get("tags"), Cell) and not tags.startswith("["):
        values["tags"] = split_names(tags)
    for name in _FIGURES:
        if str(values.get(name)).lower() in _UNKNOWN:
            values.pop(name, None)
    violations = values.get("violations")
    if not violations or str(violations).lower() in _NO_ERROR:
        values.pop("violations", None)
    error = values.get("error")
    if error in (False, None) or (isinstance(error, str) and error.lower() in _NO_ERROR):
        values.pop("error", None)
    if isinstance(status := values.get("status"), str):
        values["status"] = _status(status)
    return validate(values, ResultRow, path, line)


def _status(word: str) -> str | None:
    """Read another tool's status. `success` may mean only that the trial ran, so it never passes one."""
    return None if word.lower() in _RAN_TO_THE_END else _STATUSES.get(word.lower(), word)


def validate_row(values: dict[str, Any], path: Path, what: str) -> ResultRow:
    """Validate a row built from another tool's record. Errors name the record (`what`), as it has no line."""
    try:
        return validate(values, ResultRow)
    except InputError as error:
        raise InputError(
            *(Problem(f"{what}: {each.message}", str(path)) for each in error.problems)
        ) from None
