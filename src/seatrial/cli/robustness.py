from typing import Any

import click

from seatrial.cli._options import json_option
from seatrial.cli._running import agent_option, read_options, run_options, watch
from seatrial.cli._shared import exit_with, print_result


@click.command("robustness")
@click.argument("suite_file", metavar="SUITE")
@agent_option
@click.option("--min", "minimum", type=click.FloatRange(0, 1), metavar="SHARE", help="Exit 1 below this.")
@run_options
@json_option
def command(suite_file: str, minimum: float | None, as_json: bool, **flags: Any) -> None:
    """Say how much success survives faults in the tools.

    The suite runs twice: clean, and with faults.

    The faults are the suite's own. If it has none, each kind strikes a tenth of the calls.

    \b
    seatrial robustness suite.yaml --repeats 5 --min 0.9
    """
    from seatrial.history.robustness import print_robustness, run_robustness
    from seatrial.runner.project import load_suite

    suite, options = load_suite(suite_file), read_options(flags)
    report = watch(None, lambda progress: run_robustness(suite, options, minimum=minimum, progress=progress))
    print_result(report, as_json, print_robustness)
    exit_with(report.verdict)
