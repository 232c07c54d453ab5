import click

from seatrial.cli._options import json_option
from seatrial.cli._shared import console, finish, opened_store, print_json


@click.command("duplicates")
@click.argument("suite_file", metavar="SUITE")
@click.option(
    "--at-least",
    type=click.FloatRange(0, 1, min_open=True),
    default=0.9,
    metavar="SHARE",
    help="The least similarity to list.",
)
@json_option
def command(suite_file: str, at_least: float, as_json: bool) -> None:
    """List the cases whose inputs mean nearly the same.

    \b
    seatrial duplicates suite.yaml --at-least 0.95
    """
    from seatrial.authoring.similar import find_duplicates, print_duplicates
    from seatrial.core.held_out import without_held_out
    from seatrial.runner.project import load_suite

    suite = without_held_out(load_suite(suite_file))
    found = finish(find_duplicates(opened_store(), suite, at_least))
    print_json(found) if as_json else print_duplicates(console(), suite, found)
