"""Runs and trials as Arrow tables. They hold figures and names, and nothing that an agent was asked or said."""

from collections import Counter
from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import pyarrow as pa

from seatrial.core.case import CaseInfo
from seatrial.core.held_out import is_held_out
from seatrial.core.run import Run
from seatrial.core.score import Result, Status
from seatrial.store.totals import Totals

_TEXT, _WHOLE, _REAL, _FLAG = pa.string(), pa.int64(), pa.float64(), pa.bool_()
_TEXTS, _TIME = pa.list_(_TEXT), pa.timestamp("us", "UTC")

_Columns = dict[str, tuple[Any, str]]
"""Each column's type, and the attribute that it is read from."""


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
_OF_CASE: _Columns = {
    "tags": (_TEXTS, "tags"),
    "difficulty": (_TEXT, "difficulty"),
    "critical": (_FLAG, "critical"),
}

_PASSED: dict[Status, int | None] = {"passed": 1, "failed": 0, "errored": None}
_UNKNOWN_CASE = CaseInfo("", "")


class Stored(NamedTuple):
    run: Run
    totals: Totals
    cases: Sequence[CaseInfo]
    results: list[Result]


def tables(stored: Sequence[Stored]) -> dict[str, Any]:
    """Held-out trials are only counted. So are reruns, which would bias any rate."""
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
    trials = {name: values.take(owners) for name, values in shared.items()} | _arrays(_OF_RESULT, results)
    trials["passed"] = pa.array([_PASSED[each.status] for each in results], pa.int8())
    return {"runs": pa.table(runs), "trials": pa.table(trials | _arrays(_OF_CASE, cases))}


def _arrays(columns: _Columns, records: Sequence[object]) -> dict[str, Any]:
    return {
        name: pa.array(list(map(attrgetter(path), records)), kind) for name, (kind, path) in columns.items()
    }
