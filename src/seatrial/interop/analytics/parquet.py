"""Convert runs and trials to Arrow tables, and write them as numbered Parquet parts.

The tables hold metrics and names, never an agent's input or output.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from seatrial.core.case import CaseInfo
from seatrial.core.held_out import is_held_out
from seatrial.core.run import Run
from seatrial.core.score import Result, Status
from seatrial.store.artifacts import Artifacts
from seatrial.store.runs import Totals

_TEXT, _WHOLE, _REAL, _FLAG = pa.string(), pa.int64(), pa.float64(), pa.bool_()
_TEXTS, _TIME = pa.list_(_TEXT), pa.timestamp("us", "UTC")

_Columns = dict[str, tuple[Any, str]]
"""Each column's type, and the attribute that it is read from."""
_OF_CASE: _Columns = {
    "tags": (_TEXTS, "tags"),
    "difficulty": (_TEXT, "difficulty"),
    "critical": (_FLAG, "critical"),
}
_PASSED: dict[Status, int | None] = {"passed": 1, "failed": 0, "errored": None}
_UNKNOWN_CASE = CaseInfo("", "")
PART_ROWS = 100_000
"""A part takes new runs until it has this many rows, since any change rewrites the whole part."""


def _same_names(kind: Any, *names: str, of: str = "") -> _Columns:
    return {name: (kind, of + name) for name in names}


_SHARED: _Columns = {
    "run": (_TEXT, "run.id"),
    "agent": (_TEXT, "run.agent.name"),
    **_same_names(_TEXT, "suite", "label", of="run."),
    "started_at": (_TIME, "run.started_at"),
}
_OF_RUN: _Columns = {
    "finished_at": (_TIME, "run.finished_at"),
    "version": (_TEXT, "run.agent.version"),
    **_same_names(_TEXT, "status", "verdict", "baseline", "git_commit", of="run."),
    "partial": (_FLAG, "run.partial"),
    **_same_names(_WHOLE, "planned", "reused", of="run."),
    **_same_names(_WHOLE, "total", "passed", "failed", "errored", "reruns", of="totals."),
    **_same_names(_REAL, "pass_rate", "cost_usd", of="totals."),
}
_OF_RESULT: _Columns = {
    "case_id": (_TEXT, "case"),
    "repeat": (_WHOLE, "repeat"),
    "status": (_TEXT, "status"),
    "dimensions": (pa.map_(_TEXT, _REAL), "dimensions"),
    "failed_dimensions": (_TEXTS, "failed"),
    **_same_names(_REAL, "score", "latency_ms", "model_ms", "tool_ms", "cost_usd", "judge_cost_usd"),
    **_same_names(_WHOLE, "model_calls", "tool_calls", "input_tokens", "output_tokens"),
}


class StoredRun(NamedTuple):
    """A run with everything that its rows are built from."""

    run: Run
    totals: Totals
    cases: Sequence[CaseInfo]
    results: list[Result]


def tables(stored: Sequence[StoredRun]) -> dict[str, Any]:
    """Build the `runs` and `trials` tables.

    Held-out trials are only counted. So are extra trials, which would bias any rate.
    """
    results: list[Result] = []
    cases: list[CaseInfo] = []
    places: list[int] = []
    held_out = []
    for place, each in enumerate(stored):
        plan, by_id = each.run.plan, {case.id: case for case in each.cases}
        regular = [one for one in each.results if plan is None or one.repeat < plan.max_repeats]
        shown = [one for one in regular if not is_held_out(one.case)]
        held_out.append(Counter(one.status for one in regular if is_held_out(one.case)))
        results += shown
        cases += [by_id.get(one.case, _UNKNOWN_CASE) for one in shown]
        places += [place] * len(shown)
    shared, owners = _arrays(_SHARED, stored), pa.array(places, _WHOLE)
    runs = shared | _arrays(_OF_RUN, stored)
    runs |= {
        f"held_out_{status}": pa.array([each[status] for each in held_out], _WHOLE) for status in _PASSED
    }
    accepted = [each.run.accepted for each in stored]
    runs |= {
        "accepted_by": pa.array([each and each.by for each in accepted], _TEXT),
        "accepted_at": pa.array([each and each.at for each in accepted], _TIME),
        "accepted_reason": pa.array([each and each.reason for each in accepted], _TEXT),
        "waived": pa.array([[one.code for one in each.waived] if each else [] for each in accepted], _TEXTS),
    }
    trials = {name: values.take(owners) for name, values in shared.items()} | _arrays(_OF_RESULT, results)
    trials["passed"] = pa.array([_PASSED[each.status] for each in results], pa.int8())
    return {"runs": pa.table(runs), "trials": pa.table(trials | _arrays(_OF_CASE, cases))}


def _arrays(columns: _Columns, records: Sequence[object]) -> dict[str, Any]:
    return {
        name: pa.array(list(map(attrgetter(path), records)), kind) for name, (kind, path) in columns.items()
    }


class Parts:
    """The exported files.

    A run stays in the part it was first written to, so exporting it again cannot count it twice.
    """

    def __init__(self, artifacts: Artifacts, folder: str, runs_files: dict[int, Path]) -> None:
        self._artifacts, self._folder = artifacts, folder
        self._runs = {
            part: pq.read_table(file, columns=["run", "total"]) for part, file in runs_files.items()
        }
        self._written = {path for path, _ in artifacts.files(folder)}

    def put(self, stored: list[StoredRun]) -> None:
        """Replace these runs in the parts that hold them, and append the others to the last part."""
        left = {each.run.id: each for each in stored}
        ids = pa.array(left, pa.string())
        for part, runs in list(self._runs.items()):
            if held := runs["run"].filter(pc.is_in(runs["run"], ids)).to_pylist():
                self._replace(part, [left.pop(id) for id in held])
        if left:
            self._replace(self._open_part(), left.values())

    def _open_part(self) -> int:
        """Return the number of the last part, or of a new one if that is full."""
        last = max(self._runs, default=0)
        full = not last or len(self._runs[last]) + pc.sum(self._runs[last]["total"]).as_py() >= PART_ROWS
        return last + full

    def _replace(self, part: int, stored: Collection[StoredRun]) -> None:
        new = tables(list(stored))
        # Write the runs first: if this is interrupted, they show which part holds the trials.
        for name in ("runs", "trials"):
            path, table = f"{self._folder}/{name}/{part:06}.parquet", new[name]
            if path in self._written:
                old = pq.read_table(pa.BufferReader(self._artifacts.read(path)))
                others = old.filter(pc.invert(pc.is_in(old["run"], new["runs"]["run"])))
                table = pa.concat_tables([others, table], promote_options="default")
            self._artifacts.write(path, as_parquet(table))
            self._written.add(path)
            if name == "runs":
                self._runs[part] = table.select(["run", "total"])


def as_parquet(table: Any) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd")
    return bytes(sink.getvalue())
