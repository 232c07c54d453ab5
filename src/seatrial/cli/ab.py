from typing import Any

import click

from seatrial.cli._options import json_option, report_options
from seatrial.cli._running import run_here, run_options, sequential_options
from seatrial.cli._shared import exit_with, prepare_reports, print_report


@click.command("ab")
@click.argument("suite_file", metavar="SUITE")
@click.argument("baseline_agent", metavar="A")
@click.argument("agent", metavar="B")
@click.option("--name", "label", metavar="LABEL", help="A label for B's run.")
@sequential_options
@run_options
@report_options
@json_option
def command(suite_file: str, as_json: bool, **flags: Any) -> None:
    """Run two agents in turns, and gate B with A as its baseline.

    \b
    seatrial ab suite.yaml old.py:run new.py:run
    """
    prepare_reports()
    evaluation = run_here(suite_file, flags)
    print_report(evaluation, as_json)
    exit_with(evaluation.verdict)
