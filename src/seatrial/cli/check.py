from pathlib import Path

import click

from seatrial.cli._options import json_option
from seatrial.cli._shared import print_json, prints_to_stderr


@click.command("check")
@click.argument("suite", type=Path)
@click.option(
    "--judged", is_flag=True, help="Put the trivial agents to judges and Python scorers too. May cost money."
)
@json_option
def command(suite: Path, judged: bool, as_json: bool) -> None:
    """Validate a suite, and point out mistakes and weak cases.

    Its agent is not run. A case is weak if an agent that does nothing, or says everything, passes it.

    Exits 2 if the suite cannot be run. Warnings alone exit 0.

    \b
    seatrial check suite.yaml
    """
    from seatrial.authoring.check.check import check_suite, report_lines
    from seatrial.core.errors import InputError

    with prints_to_stderr():
        found = check_suite(suite, judged=judged)
    if as_json:
        print_json(found)
    else:
        for line, is_error in report_lines(found):
            click.echo(line, err=is_error)
    if not found.is_valid:
        raise click.exceptions.Exit(InputError.exit_code)
