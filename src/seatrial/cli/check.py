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
    from seatrial.authoring.check.check import check_suite
    from seatrial.core.errors import InputError, Problem
    from seatrial.core.text import counted
    from seatrial.report.format import printable

    with prints_to_stderr():
        found = check_suite(suite, judged=judged)
    if as_json:
        print_json(found)
    else:
        for each in found.problems:
            line = f"{each.severity.title()}: {Problem(each.message, each.file, each.line)}"
            click.echo(printable(line), err=each.severity == "error")
        for note in found.notes:
            click.echo(printable(f"Note: {note}"))
        if found.is_valid:
            counts = f"{counted(found.cases, 'case')}, {counted(len(found.problems), 'warning')}"
            click.echo(printable(f"{found.suite} is valid: {counts}."))
    if not found.is_valid:
        raise click.exceptions.Exit(InputError.exit_code)
