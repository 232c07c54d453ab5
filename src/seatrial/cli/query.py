import click

from seatrial.cli._shared import GIVEN, json_option, print_json


@click.command("query")
@click.argument("sql", type=GIVEN)
@json_option
def command(sql: str, as_json: bool) -> None:
    """Answer SQL over all runs and trials.

    The tables are `runs` and `trials`, and the dialect is ClickHouse's.

    \b
    seatrial query "SELECT agent, avg(passed) FROM trials GROUP BY agent"
    seatrial query "DESCRIBE trials"
    """
    from seatrial.runner.results.querying import query
    from seatrial.store.store import open_store

    with open_store() as store:
        columns, rows = query(store, sql)
    if as_json:
        for row in rows:
            print_json(dict(zip(columns, row, strict=True)))
        return
    from seatrial.report.storage import print_rows
    from seatrial.report.text import open_console

    print_rows(open_console(), columns, rows)
