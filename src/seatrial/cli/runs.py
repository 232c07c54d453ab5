import click

from seatrial.cli._options import json_option, suite_option
from seatrial.cli._shared import console, opened_store, print_json


@click.command("runs")
@suite_option
@click.option("--name", "label", metavar="LABEL", help="Only runs with this label.")
@click.option(
    "--verdict", type=click.Choice(["ship", "review", "block"]), help="Only runs with this verdict."
)
@click.option("--limit", type=click.IntRange(min=1), default=30, metavar="N", help="How many runs.")
@click.option("--before", metavar="RUN", help="Only runs older than this one.")
@json_option
def command(
    suite: str | None, label: str | None, verdict: str | None, limit: int, before: str | None, as_json: bool
) -> None:
    """List stored runs, newest first.

    \b
    seatrial runs
    seatrial runs --verdict block --limit 5
    """
    from seatrial.history.current import current_runs, mark_killed_runs

    store = opened_store()
    last = store.find_run(before).id if before else None
    mark_killed_runs(store)
    listed = store.list_runs(suite=suite, label=label, verdict=verdict, limit=limit, before=last)
    runs = current_runs(store, listed, verdict)
    if as_json:
        from seatrial.report.json_output import listed_run_data

        print_json([listed_run_data(each) for each in runs])
    else:
        from seatrial.report.listings import print_runs

        print_runs(console(), runs)
