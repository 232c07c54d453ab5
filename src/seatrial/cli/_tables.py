"""Options of the commands that read a table."""

import click


def _pairs(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    return dict(each.partition("=")[::2] for each in given)


columns_option = click.option(
    "--column",
    "columns",
    multiple=True,
    callback=_pairs,
    metavar="OURS=THEIRS",
    help="Read a column by another name.",
)
sheet_option = click.option("--sheet", metavar="NAME", help="Which sheet of a workbook.")
