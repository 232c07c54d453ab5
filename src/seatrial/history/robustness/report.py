"""A robustness figure for the terminal."""

from itertools import islice

from rich.console import Console

from seatrial.core.text import counted, some_of
from seatrial.history.robustness.measure import Robustness
from seatrial.report.format import percent
from seatrial.report.text import (
    STATUS_STYLES,
    plain,
    table,
)

_CASES_SHOWN = 10


def print_robustness(console: Console, report: Robustness) -> None:
    overall = report.overall
    console.print(
        f"Robustness {percent(overall.robustness)}: of {counted(overall.trials, 'trial')} that met a fault, "
        f"{overall.passed_clean:,} pass clean and {overall.passed_with_faults:,} with faults.",
        style="bold",
    )
    for reason in report.verdict.reasons:
        words = [f"{reason.decision.upper()}:", reason.message, some_of(reason.cases), reason.settle]
        console.print(plain(" ".join(filter(None, words)), STATUS_STYLES[reason.decision]))
    if report.errored:
        console.print(f"{counted(report.errored, 'more trial')} errored, and are left out.")
    kinds = table("Fault", ">Trials", ">Pass clean", ">Pass with faults", ">Robustness")
    for kind, row in report.by_fault.items():
        counts = (row.trials, row.passed_clean, row.passed_with_faults)
        kinds.add_row(kind, *map(str, counts), percent(row.robustness))
    lost = table(f"Lost to faults ({len(report.lost):,})", "Why")
    for case, why in islice(report.lost.items(), _CASES_SHOWN):
        lost.add_row(plain(case), plain(why, most=200))
    for shown in (kinds, lost):
        if shown.row_count:
            console.print()
            console.print(shown)
    console.print(f"\nClean run {report.clean_run}; run with faults {report.faulty_run}.")
