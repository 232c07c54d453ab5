"""Give a run's trials as rows, and as a table for a notebook."""

from collections.abc import Iterator
from heapq import nsmallest
from typing import TYPE_CHECKING, Any

from seatrial.core.base import as_text
from seatrial.core.evaluation import Evaluation
from seatrial.core.held_out import is_held_out
from seatrial.core.text import counted
from seatrial.report.blocks import Column, tabulate

if TYPE_CHECKING:
    from seatrial.store.store import Store

_OF_THE_RESULT = (
    *("status", "score", "reason", "latency_ms", "cost_usd"),
    *("input_tokens", "output_tokens", "model_calls", "tool_calls"),
)
COLUMNS = ("case", "repeat", "input", "output", "tags", *_OF_THE_RESULT)
_MOST_ROWS = 30


def trial_rows(evaluation: Evaluation, store: "Store") -> Iterator[dict[str, Any]]:
    """Yield a row for each trial that is not held out, in the order of the cases."""
    run, suite = evaluation.run.id, store.suite_of(evaluation.run.id)
    inputs = {case.id: case.input for case in suite.cases} if suite else {}
    tags = {case.id: case.tags for case in store.cases_of(run)}
    outputs = {(result.case, result.repeat): output for result, output in store.outputs(run)}
    for result in evaluation.results:
        if not is_held_out(case := result.case):
            asked = inputs.get(case)
            yield {
                "case": case,
                "repeat": result.repeat,
                "input": list(asked) if isinstance(asked, tuple) else asked,
                "output": outputs.get((case, result.repeat)),
                "tags": list(tags.get(case, ())),
                **{name: getattr(result, name) for name in _OF_THE_RESULT},
                **{f"score.{name}": value for name, value in result.dimensions.items()},
            }


def notebook_html(evaluation: Evaluation, rows: list[dict[str, Any]]) -> str:
    """Return the verdict and the first trials, those that did not pass first. Every value is escaped."""
    from seatrial.report.evaluation import verdict_block
    from seatrial.report.html import environment

    columns: list[Column[dict[str, Any]]] = [
        Column("Case", lambda row: row["case"]),
        Column("Repeat", lambda row: str(row["repeat"]), shown=any(row["repeat"] for row in rows)),
        Column("Status", lambda row: row["status"]),
        Column("Input", lambda row: as_text(row["input"])),
        Column("Output", lambda row: as_text(row["output"])),
        Column("Why", lambda row: row["reason"]),
        Column("Tags", lambda row: ", ".join(row["tags"]), shown=any(row["tags"] for row in rows)),
    ]
    first = nsmallest(_MOST_ROWS, rows, key=lambda row: row["status"] == "passed")
    passed = sum(each.status == "passed" for each in evaluation.results)
    return (
        environment()
        .get_template("notebook.html")
        .render(
            verdict=verdict_block(evaluation).as_text(),
            counts=f"{passed:,} of {counted(len(evaluation.results), 'trial')} passed.",
            table=tabulate("Trials", first, columns, "html"),
            left_out=len(rows) - len(first),
        )
    )
