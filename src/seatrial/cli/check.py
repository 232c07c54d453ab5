import click

from seatrial.cli._shared import json_option, print_json


@click.command("check")
@click.argument("suite")
@click.option(
    "--judged", is_flag=True, help="Put the trivial agents to judges and Python scorers too. May cost money."
)
@json_option
def command(suite: str, judged: bool, as_json: bool) -> None:
    """Validate a suite, and point out mistakes and weak cases.

    Its agent is not run. A case is weak if an agent that does nothing, or says everything, passes it.

    Exits 2 if the suite cannot be run. Warnings alone exit 0.

    \b
    seatrial check suite.yaml
    """
    import sys
    from contextlib import redirect_stdout
    from pathlib import Path

    from seatrial.core.errors import InputError, Problem
    from seatrial.core.text import counted
    from seatrial.report.text import plain
    from seatrial.runner.cases.checking import check_suite

    with redirect_stdout(sys.stderr):  # Scorers may print as they are imported.
        found = check_suite(Path(suite), judged=judged)
    if as_json:
        print_json(found)
    else:
        for each in found.problems:
            line = f"{each.severity.title()}: {Problem(each.message, each.file, each.line)}"
            click.echo(plain(line).plain, err=each.severity == "error")
        for note in found.notes:
            click.echo(plain(f"Note: {note}").plain)
        if found.is_valid:
            counts = f"{counted(found.cases, 'case')}, {counted(len(found.problems), 'warning')}"
            click.echo(plain(f"{found.suite} is valid: {counts}.").plain)
    if not found.is_valid:
        raise click.exceptions.Exit(InputError.exit_code)
