"""Near-duplicate cases, in a terminal."""

from collections.abc import Sequence

from rich.console import Console

from seatrial.core.suite import Suite
from seatrial.core.text import counted
from seatrial.report.terminal import plain, print_more, table
from seatrial.scoring.similarity import NearDuplicate

_MOST_SHOWN = 30


def print_duplicates(console: Console, suite: Suite, found: Sequence[NearDuplicate]) -> None:
    console.print(f"Near-duplicates: {len(found):,} of {counted(len(suite.cases), 'case')}.")
    if not found:
        return
    inputs = {case.id: case.text for case in suite.cases}
    rows = table("Case", "Is like", ">Similarity", "Checks")
    for each in found[:_MOST_SHOWN]:
        pair = (plain(f"{case}: {inputs[case]}", most=80) for case in (each.case, each.earlier))
        rows.add_row(*pair, f"{each.similarity:.2f}", "same" if each.same_checks else "differ")
    console.print(rows)
    print_more(console, len(found) - _MOST_SHOWN)
    console.print("\nThey overstate the evidence. Delete one of each pair, or give both the same `group`.")
