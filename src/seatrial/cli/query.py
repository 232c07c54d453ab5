import click

from seatrial.cli._options import json_option
from seatrial.cli._shared import console, opened_store, print_json


@click.command("query")
@click.argument("sql")
@json_option
def command(sql: str, as_json: bool) -> None:
    """Answer SQL over all runs and trials.

    The tables are `runs` and `trials`, and the dialect is ClickHouse's.

    \b
    seatrial query "SELECT agent, avg(passed) FROM trials GROUP BY agent"
    seatrial query "DESCRIBE trials"
    """
    from seatrial.interop.analytics.query import print_query, query

    columns, rows = query(opened_store(), sql)
    if as_json:
        for row in rows:
            print_json(dict(zip(columns, row, strict=True)))
        return
    print_query(console(), columns, rows)
