import click

from seatrial.cli._options import json_option
from seatrial.cli._shared import finish, opened_store, print_result


@click.command("prefer")
@click.argument("a", metavar="RUN_A")
@click.argument("b", metavar="RUN_B")
@click.option("--suite", metavar="FILE", help="The suite whose judge to ask. Unset, RUN_B's own file.")
@json_option
def command(a: str, b: str, suite: str | None, as_json: bool) -> None:
    """Count which of two runs' answers the judges prefer.

    Exits 4 if some pair could not be judged.

    \b
    seatrial prefer v1 v2
    """
    from seatrial.core.errors import PlatformError
    from seatrial.labels.preferences import prefer_runs, print_preferences
    from seatrial.team.projects import project_at

    found = finish(prefer_runs(opened_store(), a, b, suite, project_at))
    print_result(found, as_json, print_preferences)
    if found.errored:
        raise click.exceptions.Exit(PlatformError.exit_code)
