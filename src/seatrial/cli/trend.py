import click

from seatrial.cli._shared import json_option, print_json


@click.command("trend")
@click.argument("suite", required=False)
@click.option("--agent", metavar="NAME", help="Which agent, where several share the suite.")
@click.option("--name", "label", metavar="LABEL", help="Only runs with this label, such as `main`.")
@click.option("--last", type=click.IntRange(1, 1000), default=30, metavar="N", help="How many runs (30).")
@json_option
def command(suite: str | None, agent: str | None, label: str | None, last: int, as_json: bool) -> None:
    """Show a suite's runs over time, with drops and drift.

    SUITE is its name or its file, and may be left out if the store has only one.

    \b
    seatrial trend suite.yaml --name main
    """
    from seatrial.runner.results.history import named_or_loaded, trend_of
    from seatrial.store.store import open_store

    with open_store() as store:
        trend = trend_of(store, named_or_loaded(store, suite), agent=agent, label=label, last=last)
    if as_json:
        print_json(trend)
    else:
        from seatrial.report.text import open_console
        from seatrial.report.trend import print_trend

        print_trend(open_console(), trend)
