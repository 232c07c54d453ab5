"""Print lists of runs, trials and promoted baselines."""

from collections.abc import Iterable, Sequence
from itertools import compress

from rich.console import Console
from rich.text import Text

from seatrial.core.base import Json, as_text
from seatrial.core.run import Run
from seatrial.core.score import Result
from seatrial.report.format import acceptance_text, dollars, percent, printable
from seatrial.report.json_output import totals_data
from seatrial.report.terminal import plain, status, table
from seatrial.store.baselines import Promotion
from seatrial.store.runs import ListedRun


def print_runs(console: Console, runs: Sequence[ListedRun]) -> None:
    if not runs:
        console.print("No runs. Start one with: seatrial run SUITE")
        return
    listed = table("Run", "Label", "Suite", "Started", "Verdict", ">Trials", ">Passed", ">Cost")
    listed.columns[0].no_wrap = True
    for each in runs:
        run, totals = each.run, each.totals
        listed.add_row(
            run.id,
            plain(run.label or "", most=40),
            plain(run.suite + (" (partial)" if run.partial else ""), most=50),
            f"{run.started_at.astimezone():%Y-%m-%d %H:%M}",
            _verdict(run, None if run.status == "finished" else "unfinished"),
            f"{totals.total:,}" + (f" of {run.planned:,}" if totals.total < run.planned else ""),
            percent(totals.pass_rate),
            dollars(totals.cost_usd),
        )
    console.print(listed)
    _print_acceptances(console, (each.run for each in runs))


def _verdict(run: Run, otherwise: str | None = None) -> Text:
    return status(run.verdict or otherwise) + (" (accepted)" if run.accepted else "")


def _print_acceptances(console: Console, runs: Iterable[Run]) -> None:
    for run in runs:
        if run.accepted:
            waived = ", ".join(dict.fromkeys(each.code for each in run.accepted.waived))
            said = f"Run {run.id} was accepted despite {waived}. {acceptance_text(run.accepted, run.id)}"
            console.print(plain(said, "dim"))


def trial_lines(trials: Iterable[tuple[Result, Json]]) -> Iterable[str]:
    """Yield one line for each trial. Unlike a table, this streams and can be searched at any size."""
    for result, output in trials:
        said = result.reason or as_text(output)
        yield f"{result.status:<7}  {printable(result.case, 80)} #{result.repeat}  {printable(said, 160)}\n"


def promotion_data(promotion: Promotion) -> dict[str, Json]:
    run = promotion.run
    return {
        "suite": run.suite,
        "agent": run.agent.name,
        "run": run.id,
        "label": run.label,
        "verdict": run.verdict,
        "accepted": run.accepted,
        "promoted_at": promotion.promoted_at,
        **totals_data(promotion.totals),
    }


def print_baselines(console: Console, promotions: Sequence[Promotion]) -> None:
    if not promotions:
        console.print("There is no promoted baseline. Set one with `seatrial baseline promote RUN`.")
        return
    headers = (
        "Suite",
        "Agent",
        "Baseline",
        "Label",
        "Verdict",
        ">Pass rate",
        ">Trials",
        ">Errored",
        "Promoted",
    )
    # Without the columns that say nothing, a usual row fits 80 columns.
    needed = {
        "Agent": any(each.run.agent.name != each.run.suite for each in promotions),
        ">Errored": any(each.totals.errored for each in promotions),
    }
    shown = [needed.get(header, True) for header in headers]
    rows = table(*compress(headers, shown))
    for promotion in promotions:
        run, totals = promotion.run, promotion.totals
        cells: list[Text | str] = [
            *(plain(name, most=60) for name in (run.suite, run.agent.name, run.id, run.label or "-")),
            _verdict(run),
            percent(totals.pass_rate),
            f"{totals.total:,}",
            f"{totals.errored:,}",
            f"{promotion.promoted_at.astimezone():%Y-%m-%d %H:%M}",
        ]
        rows.add_row(*compress(cells, shown))
    console.print(rows)
    _print_acceptances(console, (each.run for each in promotions))


def print_promotion(console: Console, promotion: Promotion) -> None:
    print_baselines(console, [promotion])
    if promotion.run.verdict in ("block", "review") and not promotion.run.unexcused:
        console.print(
            plain("\nThis run did not ship. Its failures no longer count as regressions.", "yellow")
        )
