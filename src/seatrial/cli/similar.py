import click

from seatrial.cli._options import json_option
from seatrial.cli._shared import finish, opened_store, print_result


@click.command("similar")
@click.argument("text")
@click.argument("suite_files", metavar="[SUITE]...", nargs=-1)
@click.option("--goldens", is_flag=True, help="Search the `similar_to` golden answers, not the inputs.")
@click.option("--limit", type=click.IntRange(1, 200), default=10, metavar="N", help="How many cases.")
@json_option
def command(text: str, suite_files: tuple[str, ...], goldens: bool, limit: int, as_json: bool) -> None:
    """List the cases nearest in meaning to a text.

    With no SUITE, it searches all that the team has searched before.

    \b
    seatrial similar "Where is my money?" suite.yaml
    """
    from seatrial.authoring.similar import find_similar, print_matches
    from seatrial.runner.project import load_suite

    suites = [load_suite(file) for file in suite_files]
    found = finish(find_similar(opened_store(), text, suites, "golden" if goldens else "input", limit))
    print_result(found, as_json, print_matches)
