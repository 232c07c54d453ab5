"""What is said of a run or a suite that was just imported."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from seatrial.core.base import Json
from seatrial.core.text import counted, some_of
from seatrial.report.format import printable
from seatrial.report.json_output import listed_run_data
from seatrial.store.runs import ListedRun

if TYPE_CHECKING:
    from seatrial.interop.suite_import.drafts import Conversion

_HEADINGS = {
    "unconverted": "Not converted. These cases cannot pass until you rewrite or remove the entry under `scorers`:",
    "changed": "Changed:",
    "left_out": "Left out:",
}


def import_data(listed: ListedRun, notes: list[str]) -> dict[str, Json]:
    return listed_run_data(listed) | {"notes": notes}


def import_lines(listed: ListedRun, notes: list[str]) -> Iterator[str]:
    run, totals = listed.run, listed.totals
    name = f"{run.id} ({run.label})" if run.label else run.id
    outcome = f"{totals.passed:,} passed, {totals.failed:,} failed, {totals.errored:,} errored"
    yield printable(f"Imported {counted(totals.total, 'trial')} as run {name}: {outcome}.")
    yield from (printable(f"Note: {note}") for note in notes)


def conversion_data(tool: str, conversion: "Conversion") -> dict[str, Json]:
    account = conversion.account.items()
    return {"tool": tool, "cases": len(conversion.cases)} | {
        wanted: [{"what": what, "cases": cases} for (kind, what), cases in account if kind == wanted]
        for wanted in _HEADINGS
    }


def conversion_lines(tool: str, conversion: "Conversion", out: str) -> Iterator[str]:
    yield f"Wrote {counted(len(conversion.cases), 'case')} from {tool} to {out}."
    yield from account_lines(conversion)
    if "agent" not in conversion.settings:
        yield "The suite names no agent. Add `agent: FILE.py:FUNCTION`, or run it with --agent."


def account_lines(conversion: "Conversion") -> Iterator[str]:
    for wanted, heading in _HEADINGS.items():
        entries = [(what, cases) for (kind, what), cases in conversion.account.items() if kind == wanted]
        if entries:
            yield heading
        for what, cases in entries:
            where = "every case" if len(cases) == len(conversion.cases) else some_of(cases, 3)
            yield "  " + printable(f"{what} ({where})" if cases else what, most=400)
