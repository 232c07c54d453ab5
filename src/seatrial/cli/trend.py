import click

from seatrial.cli._options import agent_name_option, json_option
from seatrial.cli._shared import opened_store, print_result


@click.command("trend")
@click.argument("suite", required=False)
@agent_name_option
@click.option("--name", "label", metavar="LABEL", help="Only runs with this label, such as `main`.")
@click.option("--last", type=click.IntRange(1, 1000), default=30, metavar="N", help="How many runs.")
@json_option
def command(suite: str | None, agent: str | None, label: str | None, last: int, as_json: bool) -> None:
    """Show a suite's runs over time, with drops and drift.

    SUITE is its name or its file, and may be left out if the store has only one.

    \b
    seatrial trend suite.yaml --name main
    """
    from seatrial.history.runs import stored_or_file_suite_name
    from seatrial.history.trend.load import trend_of
    from seatrial.history.trend.report import print_trend

    store = opened_store()
    trend = trend_of(store, stored_or_file_suite_name(store, suite), agent=agent, label=label, last=last)
    print_result(trend, as_json, print_trend)
