import click

from seatrial.cli._shared import json_option, print_json


@click.command("similar")
@click.argument("text")
@click.argument("suite_files", metavar="[SUITE]...", nargs=-1)
@click.option("--goldens", is_flag=True, help="Search the `similar_to` golden answers, not the inputs.")
@click.option("--limit", type=click.IntRange(1, 200), default=10, show_default=True)
@json_option
def command(text: str, suite_files: tuple[str, ...], goldens: bool, limit: int, as_json: bool) -> None:
    """List the cases nearest in meaning to a text.

    With no SUITE, it searches all that the team has searched before.

    \b
    seatrial similar "Where is my money?" suite.yaml
    """
    from seatrial.report.storage import print_matches
    from seatrial.report.text import open_console
    from seatrial.runner.blocking import block_on
    from seatrial.runner.cases.similar import find_similar
    from seatrial.runner.loading import load_suite
    from seatrial.store.store import open_store

    suites = [load_suite(file) for file in suite_files]
    with open_store() as store:
        found = block_on(find_similar(store, text, suites, "golden" if goldens else "input", limit))
    print_json(found) if as_json else print_matches(open_console(), found)
