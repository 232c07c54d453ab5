import click

from seatrial.cli._options import json_option
from seatrial.cli._shared import opened_store, print_result


@click.command("leaderboard")
@click.argument("suite", required=False)
@click.option("--run", "runs", multiple=True, metavar="RUN", help="Only these, on the first one's cases.")
@json_option
def command(suite: str | None, runs: tuple[str, ...], as_json: bool) -> None:
    """Rank the newest run of each agent and label, with ties.

    SUITE is its name or its file, and may be left out if the store has only one.

    \b
    seatrial leaderboard suite.yaml
    """
    from seatrial.history.leaderboard.load import leaderboard_of
    from seatrial.history.leaderboard.report import print_leaderboard
    from seatrial.history.runs import stored_or_file_suite_name

    store = opened_store()
    board = leaderboard_of(store, stored_or_file_suite_name(store, suite), runs)
    print_result(board, as_json, print_leaderboard)
