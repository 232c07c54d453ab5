import click

from seatrial.cli._shared import json_option, print_json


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
    from seatrial.runner.results.history import leaderboard_of, named_or_loaded
    from seatrial.store.store import open_store

    with open_store() as store:
        board = leaderboard_of(store, named_or_loaded(store, suite), runs)
    if as_json:
        print_json(board)
    else:
        from seatrial.report.leaderboard import print_leaderboard
        from seatrial.report.text import open_console

        print_leaderboard(open_console(), board)
