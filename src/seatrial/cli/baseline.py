from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from seatrial.cli._options import FILE, agent_name_option, json_option, suite_option
from seatrial.cli._running import watch
from seatrial.cli._shared import console, opened_store, print_json

if TYPE_CHECKING:
    from seatrial.core.run import Run
    from seatrial.runner.top_up import TopUpReport
    from seatrial.store.store import Store

_INTERRUPTED = "It was interrupted. Promote it again to go on."


@click.group("baseline")
def command() -> None:
    """Set, show or export the run that others are compared with."""


@command.command()
@click.argument("run")
@click.option("--no-extra-trials", is_flag=True, help="Promote it as it is, and add no trials.")
@click.option(
    "--excuse", is_flag=True, help="Count the failures that earlier added trials found as known ones."
)
@suite_option
@agent_name_option
@json_option
def promote(
    run: str, no_extra_trials: bool, excuse: bool, suite: str | None, agent: str | None, as_json: bool
) -> None:
    """Make RUN the promoted baseline of its suite and agent.

    If its agent and cases are still the ones on disk, it also gains the trials that a baseline needs, within the
    suite's caps on extra trials.

    \b
    seatrial baseline promote v1
    """
    from msgspec.structs import replace

    from seatrial.report.listings import print_promotion, promotion_data
    from seatrial.store import baselines

    store = opened_store()
    found = store.find_run(run, suite=suite, agent=agent, as_baseline=True)
    # Promoted first, so that nothing which goes wrong with the trials can undo that.
    promotion = baselines.promote(store.db, found.id)
    if excuse:
        with store.claim(found.id):
            store.update_run(replace(store.find_run(found.id), unexcused=()))
    report = None if no_extra_trials else _top_up(store, found)
    promotion = replace(promotion, run=store.find_run(found.id), totals=store.totals(found.id))
    if as_json:
        print_json(promotion_data(promotion) | {"top_up": report})
    else:
        print_promotion(console(), promotion)
    for line in _top_up_lines(promotion.run, report):
        click.echo(line, err=as_json)
    if report and report.stopped == _INTERRUPTED:
        raise click.exceptions.Exit(130)


def _top_up(store: "Store", run: "Run") -> "TopUpReport":
    from seatrial.core.errors import SeatrialError
    from seatrial.runner.top_up import TopUp

    top_up, stopped = TopUp(store, run), None
    try:
        watch(None, top_up.perform)
    except SeatrialError as error:
        stopped = str(error)
    except KeyboardInterrupt:
        stopped = _INTERRUPTED
    return top_up.report(stopped)


def _top_up_lines(run: "Run", report: "TopUpReport | None") -> list[str]:
    """Say what was added, why no more was, and what the added trials found."""
    from seatrial.core.held_out import is_held_out
    from seatrial.core.text import counted, some_of
    from seatrial.report.format import dollars, printable
    from seatrial.store.baselines import THIN_BASELINE

    def named(cases: Iterable[str]) -> str:
        return some_of(sorted({"a held-out case" if is_held_out(case) else case for case in cases}))

    lines = []
    if report:
        cost = f", for {dollars(report.spent_usd)}" if report.spent_usd else ""
        added = f"Added {counted(report.added, 'extra trial') if report.added else 'no trials'}{cost}."
        if report.stopped:
            why = printable(report.stopped, 500).rstrip(".")
            lines += [f"{added} {why}.", f"It is promoted as it is. {THIN_BASELINE}"]
        else:
            lines.append(f"{added} The baseline is measured well enough.")
        if known := set(report.unsafe) - set(report.unexcused):
            lines.append(
                f"Warning: added trials failed a safety check of a type that had failed before: {named(known)}."
            )
    if run.unexcused:
        lines.append(
            f"Warning: added trials found a new safety violation or a failed critical case: "
            f"{named(case for case, _ in run.unexcused)}. They excuse nothing, so a later run that fails so is "
            f"blocked. Read them with `seatrial show {run.id}`. To count them as known failures: "
            f"seatrial baseline promote {run.id} --excuse"
        )
    return [printable(line) for line in lines]


@command.command()
@suite_option
@agent_name_option
@json_option
def show(suite: str | None, agent: str | None, as_json: bool) -> None:
    """List the promoted baselines.

    \b
    seatrial baseline show
    """
    from seatrial.report.listings import print_baselines, promotion_data
    from seatrial.store import baselines

    promotions = baselines.promoted(opened_store().db, suite, agent)
    if as_json:
        print_json([promotion_data(each) for each in promotions])
    else:
        print_baselines(console(), promotions)


@command.command()
@click.argument("run", required=False)
@click.option("--out", type=FILE, default="baseline.json", help="The file to write.")
@suite_option
@agent_name_option
@json_option
def export(run: str | None, out: Path, suite: str | None, agent: str | None, as_json: bool) -> None:
    """Write RUN, or the promoted baseline, as a file for `--baseline FILE`.

    \b
    seatrial baseline export v1 --out baseline.json
    """
    from seatrial.verdict.baselines import export_baseline

    exported = export_baseline(opened_store(), run, out, suite=suite, agent=agent)
    if as_json:
        print_json({"run": exported.run.id, "file": str(out), "trials": len(exported.results)})
    else:
        click.echo(f"Wrote run {exported.run.id} to {out}.")
