import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

import click

from seatrial.cli._options import json_option, report_options
from seatrial.cli._shared import (
    console,
    opened_store,
    prepare_reports,
    print_json,
    print_report,
    wanted_reports,
)

if TYPE_CHECKING:
    from seatrial.core.base import Json
    from seatrial.core.case import Case
    from seatrial.core.score import Result, Status, Trial


@click.command("show")
@click.argument("reference", metavar="RUN")
@click.option("--trials", is_flag=True, help="A line for each trial.")
@click.option("--case", metavar="ID", help="The trace and checks of each trial of this case.")
@click.option("--status", type=click.Choice(["passed", "failed", "errored"]), help="Only such trials.")
@click.option(
    "--cause", type=click.IntRange(min=1), metavar="N", help="A line for each trial with this cause."
)
@report_options
@json_option
def command(
    reference: str, trials: bool, case: str | None, status: "Status | None", cause: int | None, as_json: bool
) -> None:
    """Show a run, its trials, or the trace of a case.

    \b
    seatrial show v2
    seatrial show v2 --status failed
    seatrial show v2 --cause 1
    seatrial show v2 --case broken-item
    """
    from seatrial.history.current import current_outputs, current_trials, find_case, mark_if_killed
    from seatrial.verdict.evaluate import evaluate

    if wanted_reports() and (trials or status or cause or case is not None):
        raise click.UsageError(
            "A report is of the whole run. Leave out --trials, --case, --cause and --status."
        )
    if cause and case is not None:
        raise click.UsageError("Give --cause or --case, not both.")
    prepare_reports()
    store = opened_store()
    run = mark_if_killed(store, store.find_run(reference))
    if case is not None:
        _print_traces(current_trials(store, run, case, status), find_case(store, run, case), as_json)
    elif cause:
        from seatrial.history.results import trials_of_cause

        wanted = trials_of_cause(store, run, cause)
        outputs = current_outputs(store, run, status)
        _print_lines((each for each in outputs if (each[0].case, each[0].repeat) in wanted), as_json)
    elif trials or status:
        _print_lines(current_outputs(store, run, status), as_json)
    else:
        print_report(evaluate(store, run), as_json)


def _print_traces(trials: Iterable["Trial"], case: "Case | None", as_json: bool) -> None:
    from seatrial.report.json_output import trial_data
    from seatrial.report.trace import print_trial

    for trial in trials:
        if as_json:
            print_json(trial_data(trial))
        else:
            print_trial(console(), trial, case)


def _print_lines(outputs: Iterable[tuple["Result", "Json"]], as_json: bool) -> None:
    from seatrial.report.json_output import result_lines
    from seatrial.report.listings import trial_lines

    if as_json:
        sys.stdout.buffer.writelines(result_lines(outputs))
    else:
        sys.stdout.writelines(trial_lines(outputs))
