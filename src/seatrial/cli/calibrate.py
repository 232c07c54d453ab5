import click

from seatrial.cli._shared import json_option, print_json
from seatrial.cli._tables import columns_option


@click.command("calibrate")
@click.argument("run", required=False)
@click.option(
    "--ask-again", is_flag=True, help="Put the labelled answers to the judge afresh, to find drift."
)
@click.option("--recorded", metavar="FILE", help="Measure judges from their recorded outputs instead.")
@columns_option
@json_option
def command(
    run: str | None, ask_again: bool, recorded: str | None, columns: dict[str, str], as_json: bool
) -> None:
    """Measure a judge against people's labels.

    It reports agreement, offset, bias and drift.

    A recorded file has rows of `label` and either `score` (1 to 5) or `winner` (a, b or tie).

    \b
    seatrial calibrate v2
    seatrial calibrate --recorded judged.csv --column label=Human
    """
    from pathlib import Path

    from seatrial.report.calibration import print_calibration, print_recorded
    from seatrial.report.text import open_console
    from seatrial.runner.blocking import block_on
    from seatrial.runner.judging.calibrating import calibrate_recorded, calibrate_run
    from seatrial.store.store import open_store

    if run and not (recorded or columns):
        with open_store() as store:
            report = block_on(calibrate_run(store, run, ask_again=ask_again))
        print_json(report) if as_json else print_calibration(open_console(), report)
    elif recorded and not (run or ask_again):
        reports = calibrate_recorded(Path(recorded), columns)
        print_json(reports) if as_json else print_recorded(open_console(), reports)
    else:
        raise click.UsageError("Use `RUN [--ask-again]` or `--recorded FILE [--column OURS=THEIRS]`.")
