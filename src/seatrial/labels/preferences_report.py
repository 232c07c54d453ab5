"""Which of two runs the judges prefer, in a terminal."""

from rich.console import Console

from seatrial.core.judgement import Preferences
from seatrial.core.text import counted
from seatrial.report.format import dollars, percent
from seatrial.report.text import plain, print_more, table

_MOST_SHOWN = 10
_OUTCOMES = {None: "errored", "a": "A", "b": "B"}


def print_preferences(console: Console, found: Preferences) -> None:
    low, high = found.b_share_interval or (0, 1)
    clear = not found.errored and (low > 0.5 or high < 0.5)
    lead = f"The judges prefer {'B' if low > 0.5 else 'A'}." if clear else "No preference is shown."
    console.print(plain(lead, "bold"))
    console.print(
        f"Of {counted(len(found.cases), 'case')}, A ({found.a}) wins {found.a_wins:,} and B ({found.b}) wins "
        f"{found.b_wins:,}, with {found.ties:,} tied and {found.errored:,} errored."
    )
    if found.b_share_interval:
        share = percent(found.b_wins / (found.a_wins + found.b_wins))
        console.print(f"B's share of the wins is {share} (95% interval {percent(low)} to {percent(high)}).")
    if swayed := sum("order" in each.flags for each in found.cases.values()):
        console.print(
            f"In {counted(swayed, 'case')} a judge's choice changed with the order, and did not count."
        )
    if found.left_out:
        console.print(f"Left out, as the runs did not meet the same task: {counted(found.left_out, 'case')}.")
    console.print(f"Judging cost {dollars(found.judge_cost_usd)}.")
    rows = table("Case", "Winner", "Why")
    listed = [
        (case, outcome)
        for side, outcome in _OUTCOMES.items()
        for case, each in found.cases.items()
        if each.winner == side
    ]
    for case, outcome in listed[:_MOST_SHOWN]:
        rows.add_row(plain(case, most=60), outcome, plain(found.cases[case].reason, most=200))
    if listed:
        console.print()
        console.print(rows)
    print_more(console, len(listed) - _MOST_SHOWN)
