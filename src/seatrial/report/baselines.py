"""Standing baselines, in a terminal and as data."""

from collections.abc import Sequence

from rich.console import Console

from seatrial.core.base import Json
from seatrial.report.format import percent
from seatrial.report.json_output import totals_data
from seatrial.report.text import plain, status, table
from seatrial.store.baselines import Promotion


def promotion_data(promotion: Promotion) -> dict[str, Json]:
    run = promotion.run
    return {
        "suite": run.suite,
        "agent": run.agent.name,
        "run": run.id,
        "label": run.label,
        "verdict": run.verdict,
        "promoted_at": promotion.promoted_at,
        **totals_data(promotion.totals),
    }


def print_baselines(console: Console, promotions: Sequence[Promotion]) -> None:
    if not promotions:
        console.print("There is no promoted baseline. Set one with `seatrial baseline promote RUN`.")
        return
    rows = table(
        "Suite", "Agent", "Baseline", "Label", "Verdict", ">Pass rate", ">Trials", ">Errored", "Promoted"
    )
    for promotion in promotions:
        run, totals = promotion.run, promotion.totals
        rows.add_row(
            *(plain(name, most=60) for name in (run.suite, run.agent.name, run.id, run.label or "-")),
            status(run.verdict),
            percent(totals.pass_rate),
            f"{totals.total:,}",
            f"{totals.errored:,}",
            f"{promotion.promoted_at.astimezone():%Y-%m-%d %H:%M}",
        )
    console.print(rows)


def print_promotion(console: Console, promotion: Promotion) -> None:
    print_baselines(console, [promotion])
    if promotion.run.verdict in ("block", "review"):
        console.print(
            plain("\nThis run did not ship. Its failures no longer count as regressions.", "yellow")
        )
