import click

from seatrial.cli._options import json_option
from seatrial.cli._shared import console, exit_with, opened_store, print_json


@click.command("compare")
@click.argument("base")
@click.argument("candidate")
@json_option
def command(base: str, candidate: str, as_json: bool) -> None:
    """Compare two runs case by case. Thresholds play no part; `gate` applies those too.

    \b
    seatrial compare v1 v2
    """
    from seatrial.report.evaluation import comparison_report
    from seatrial.report.json_output import comparison_data
    from seatrial.report.terminal import print_blocks
    from seatrial.verdict.evaluate import compare_runs

    comparison = compare_runs(opened_store(), base, candidate)
    if as_json:
        print_json(comparison_data(comparison))
    else:
        print_blocks(console(), comparison_report(comparison, f"{candidate} against {base}", "terminal"))
    exit_with(comparison.verdict)
