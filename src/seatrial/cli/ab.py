from typing import Any

import click

from seatrial.cli._running import read_options, run_options, sequential_options, watch
from seatrial.cli._shared import exit_with, json_option, prepare_reports, print_report, report_options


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
    from seatrial.runner.loading import load_suite
    from seatrial.runner.run import run_suite

    prepare_reports()
    suite, options = load_suite(suite_file), read_options(flags)
    evaluation = watch(suite_file, lambda progress: run_suite(suite, options, watcher=progress))
    print_report(evaluation, as_json)
    exit_with(evaluation.verdict)
