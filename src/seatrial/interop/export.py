"""Export a run's results as rows that `import results` can read back."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from seatrial.analysis.trials import Trials
from seatrial.core.base import Json, as_text
from seatrial.core.case import CaseInfo
from seatrial.core.held_out import is_held_out
from seatrial.core.score import Result
from seatrial.core.text import counted
from seatrial.files.output import replacing
from seatrial.files.tables import escape_formula, write_parquet
from seatrial.files.text import input_error
from seatrial.history.current import current_outputs
from seatrial.store.store import Store

Row = dict[str, Any]

COLUMNS: dict[str, type] = {
    "case": str,
    "repeat": int,
    "status": str,
    "score": float,
    "reason": str,
    "output": str,
    "latency_ms": float,
    "cost_usd": float,
    "input_tokens": int,
    "output_tokens": int,
    "tags": list,
    "group": str,
    "violations": list,
}


def export_results(store: Store, reference: str, path: Path) -> tuple[int, list[str]]:
    """Write one row per trial. Returns the number of rows, and notes for the user."""
    if (write := _WRITERS.get(path.suffix.lower())) is None:
        raise input_error(path, None, f"Name a file that ends in one of {', '.join(_WRITERS)}.")
    if path.exists():
        raise input_error(path, None, "This file exists, and is left alone. Choose another name.")
    trials = Trials(store.results(store.find_run(reference).id))
    shown = {(each.case, each.repeat) for each in trials.regular if not is_held_out(each.case)}
    missing = [
        Result(case, repeat, "errored", "The run ended before this trial.")
        for case in (trials.cases if trials.missing else ())
        for repeat in range(trials.run.repeats)
        if (case, repeat) not in shown and not is_held_out(case)
    ]

    def rows() -> Iterator[Row]:
        for result, output in current_outputs(store, trials.run):
            if (result.case, result.repeat) in shown:
                yield _row(result, output, trials.cases[result.case])
        yield from (_row(result, None, trials.cases[result.case]) for result in missing)

    with replacing(path) as file:
        write(file, rows())
    notes = [
        (len(trials.extra), "Left out, as they would bias any rate: {}.", "extra trial"),
        (len(trials.regular) - len(shown), "Left out, as they are of held-out cases: {}.", "trial"),
        (len(missing), "The run is unfinished. Written as errored: {}.", "missing trial"),
    ]
    return len(shown) + len(missing), [
        note.format(counted(count, noun)) for count, note, noun in notes if count
    ]


def _row(result: Result, output: Json, case: CaseInfo) -> Row:
    own = {"output": output, "tags": case.tags, "group": case.group}
    return {name: own[name] if name in own else getattr(result, name) for name in COLUMNS}


def _write_jsonl(file: BinaryIO, rows: Iterable[Row]) -> None:
    file.writelines(msgspec.json.encode(row) + b"\n" for row in rows)


def _write_csv(file: BinaryIO, rows: Iterable[Row]) -> None:
    # Excel takes a file for UTF-8 only by its byte-order mark.
    with io.TextIOWrapper(file, encoding="utf-8-sig", newline="") as text:
        writer = csv.writer(text)
        writer.writerow(COLUMNS)
        writer.writerows([_cell(row[name], kind) for name, kind in COLUMNS.items()] for row in rows)


def _cell(value: Json, kind: type) -> Json:
    return value if kind in (int, float) else "" if value == () else escape_formula(as_text(value))


def _write_parquet(file: BinaryIO, rows: Iterable[Row]) -> None:
    as_texts = (row if row["output"] is None else row | {"output": as_text(row["output"])} for row in rows)
    write_parquet(file, COLUMNS, as_texts)


_WRITERS: dict[str, Callable[[BinaryIO, Iterable[Row]], None]] = {
    ".csv": _write_csv,
    ".jsonl": _write_jsonl,
    ".parquet": _write_parquet,
}
