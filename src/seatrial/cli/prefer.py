import click

from seatrial.cli._shared import json_option, print_json


@click.command("prefer")
@click.argument("a", metavar="RUN_A")
@click.argument("b", metavar="RUN_B")
@click.option("--suite", metavar="FILE", help="The suite whose judge to ask. Unset, RUN_B's own file.")
@json_option
def command(a: str, b: str, suite: str | None, as_json: bool) -> None:
    """Count which of two runs' answers the judges prefer.

    \b
    seatrial prefer v1 v2
    """
    from seatrial.report.preferences import print_preferences
    from seatrial.report.text import open_console
    from seatrial.runner.blocking import block_on
    from seatrial.runner.judging.preferring import prefer_runs
    from seatrial.store.store import open_store

    with open_store() as store:
        found = block_on(prefer_runs(store, a, b, suite))
    print_json(found) if as_json else print_preferences(open_console(), found)
    if found.errored:
        raise click.exceptions.Exit(4)
