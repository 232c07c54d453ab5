"""Flaky cases and the quarantine, in a terminal."""

from collections import defaultdict
from collections.abc import Sequence

from rich.console import Console

from seatrial.core.text import counted, some_of
from seatrial.history.flaky.detect import TRIALS, FlakyReport
from seatrial.report.text import plain, print_more, print_rows, table
from seatrial.store.quarantine import FlakyCase, Quarantined

_MOST_SHOWN = 20


def print_flaky(console: Console, report: FlakyReport, *, dry_run: bool) -> None:
    found = len(report.flaky) + len(report.critical)
    owner = f" For {report.owner}." if report.owner else ""
    title = f"{report.suite}: {found:,} of {counted(report.cases, 'case')} flaky in run {report.run}.{owner}"
    console.print(plain(title, "bold"))
    _print_findings(console, "Would be quarantined" if dry_run else "Quarantined", report.flaky)
    _print_findings(console, "Flaky but critical, so still gated", report.critical)
    for cases, style, heading in (
        (report.unsafe, "red", "Failed a safety check, so never quarantined"),
        (report.unsettled, "yellow", f"Not settled, as trials errored or were fewer than {TRIALS}"),
        (report.steady_in_quarantine, "", "In quarantine, but consistent this time"),
    ):
        if cases:
            console.print(plain(f"\n{heading}: {some_of(cases, _MOST_SHOWN)}", style))
    if report.flaky or report.steady_in_quarantine:
        console.print(f"\nSee the trials: seatrial show {report.run} --case CASE")
        console.print("Put a case back in the gate by editing it, or: seatrial quarantine release CASE")


def _print_findings(console: Console, heading: str, findings: Sequence[FlakyCase]) -> None:
    by_suggestion = defaultdict(list)
    for finding in findings:
        by_suggestion[finding.suggestion].append(finding)
    for suggestion, group in by_suggestion.items():
        console.print(plain(f"\n{heading}: {counted(len(group), 'case')}", "yellow"))
        console.print(plain(suggestion))
        rows = table("Case", ">Passed", "One failure")
        for finding in group[:_MOST_SHOWN]:
            rows.add_row(plain(finding.case, most=60), _passes(finding), plain(finding.example, most=100))
        console.print(rows)
        print_more(console, len(group) - _MOST_SHOWN)


def print_quarantine(console: Console, entries: Sequence[Quarantined]) -> None:
    if not entries:
        console.print("No case is in quarantine.")
        return
    rows = (
        [
            each.suite,
            each.agent,
            each.finding.case,
            each.owner or "-",
            f"{each.since:%Y-%m-%d}",
            _passes(each.finding),
            each.finding.cause,
            each.run,
        ]
        for each in entries
    )
    print_rows(console, ["Suite", "Agent", "Case", "Owner", "Since", ">Passed", "Cause", "Run"], rows)
    console.print(
        "\nGates set these cases aside, except for safety. One that was edited since is gated again."
    )


def _passes(finding: FlakyCase) -> str:
    return f"{finding.passed} of {finding.passed + finding.failed}"
