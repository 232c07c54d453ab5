"""Define a leaderboard, and print it in a terminal."""

from rich.console import Console
from rich.text import Text

from seatrial.core.base import Record
from seatrial.core.text import counted
from seatrial.report.format import dollars, duration, percent
from seatrial.report.terminal import plain, table

LEAST_COVERAGE = 0.9
"""The share of the board's cases that a run needs results for, to be ranked."""


class Entry(Record, frozen=True):
    name: str
    run: str
    rank: int
    """One more than the number of entries that are significantly better."""
    worst_rank: int
    tied_with: tuple[str, ...]
    """The runs that do not differ significantly from this one."""
    cases: int
    errored: int
    unsafe: int
    """How many trials failed a safety check."""
    pass_rate: float
    ci_low: float
    ci_high: float
    latency_ms: float | None
    cost_usd: float | None
    """The mean cost of a trial. `latency_ms` is a mean too."""
    accuracy_per_dollar: float | None
    """Passed trials per dollar. None if the cost is unknown or zero."""
    frontier: bool | None
    """Whether no other entry is at least as accurate and as cheap, and better in one of the two."""
    least_pass_rate: float
    """The pass rate if every errored trial had failed. The rank goes by it, so that errors win no place."""


class Unranked(Record, frozen=True):
    name: str
    run: str
    cases: int
    """How many of the leaderboard's cases it has results for."""


class Leaderboard(Record, frozen=True):
    suite: str
    cases: int
    entries: tuple[Entry, ...]
    unranked: tuple[Unranked, ...]


def print_leaderboard(console: Console, board: Leaderboard) -> None:
    console.print(
        plain(f"{board.suite}: {len(board.entries):,} ranked on {counted(board.cases, 'case')}", "bold")
    )
    cells = [_cells(entry) for entry in board.entries]
    headers = [header for header in cells[0] if any(row[header] for row in cells)] if cells else []
    rows = table(*headers)
    for row in cells:
        rows.add_row(*(row[header] or "-" for header in headers))
    console.print(rows)
    if any(entry.tied_with for entry in board.entries):
        console.print("\nA range of ranks is a tie: the evidence allows any place in it.")
    if any(entry.errored for entry in board.entries):
        console.print("An entry is ranked as if its errored trials had failed.")
    if any(entry.frontier for entry in board.entries):
        console.print("* No other entry is both as accurate and as cheap.")
    for entry in board.unranked:
        reason = f"it has results for only {entry.cases:,} of these cases in their current form"
        console.print(plain(f"Not ranked: {entry.name} ({entry.run}); {reason}.", "yellow"))


def _cells(entry: Entry) -> dict[str, Text | str | None]:
    """Return an entry's cells, keyed by header. A column whose cells are all None is left out."""
    per_dollar = entry.accuracy_per_dollar
    return {
        ">Rank": f"{entry.rank}-{entry.worst_rank}" if entry.tied_with else str(entry.rank),
        "Entry": plain(entry.name, most=60),
        ">Pass rate": percent(entry.pass_rate),
        ">If errors failed": percent(entry.least_pass_rate) if entry.errored else None,
        ">95% interval": f"{entry.ci_low * 100:.1f}-{percent(entry.ci_high)}",
        ">Cases": f"{entry.cases:,}",
        ">Errored": Text(f"{entry.errored:,}", "yellow") if entry.errored else None,
        ">Unsafe": Text(f"{entry.unsafe:,}", "red") if entry.unsafe else None,
        ">Latency": None if entry.latency_ms is None else duration(entry.latency_ms),
        ">Cost": None if entry.cost_usd is None else "* " * bool(entry.frontier) + dollars(entry.cost_usd),
        ">Passes per dollar": None
        if per_dollar is None
        else f"{per_dollar:,.{1 if per_dollar >= 10 else 3}f}",
        "Run": plain(entry.run),
    }
