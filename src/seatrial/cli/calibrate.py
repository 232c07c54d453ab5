from pathlib import Path

import click

from seatrial.cli._options import columns_option, json_option
from seatrial.cli._shared import finish, opened_store, print_result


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
    from seatrial.labels.calibration import (
        calibrate_recorded,
        calibrate_run,
        print_calibration,
        print_recorded,
    )
    from seatrial.team.projects import project_at

    if run and not (recorded or columns):
        report = finish(calibrate_run(opened_store(), run, project_at, ask_again=ask_again))
        print_result(report, as_json, print_calibration)
    elif recorded and not (run or ask_again):
        reports = calibrate_recorded(Path(recorded), columns)
        print_result(reports, as_json, print_recorded)
    else:
        raise click.UsageError("Use `RUN [--ask-again]` or `--recorded FILE [--column OURS=THEIRS]`.")
