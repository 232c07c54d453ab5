from pathlib import Path

import click

from seatrial.cli._options import blank_option, columns_option, json_option, sheet_option
from seatrial.cli._shared import opened_store, print_report


@click.command("label")
@click.argument("run")
@click.argument("what", metavar="FILE|ID|CASE")
@click.argument("score", required=False)
@blank_option("--by", metavar="NAME", help="Who gave the labels.")
@click.option("--remove", is_flag=True, help="Withdraw the label of ID or CASE.")
@columns_option
@sheet_option
@json_option
def command(
    run: str,
    what: str,
    score: str | None,
    by: str,
    remove: bool,
    columns: dict[str, str],
    sheet: str | None,
    as_json: bool,
) -> None:
    """Give people's scores to a run's judged answers.

    Scores go from 1 to 5. They overrule the judge and calibrate it.

    \b
    seatrial label v2 labels.csv --column label=Rating
    seatrial label v2 broken-item 2
    """
    from seatrial.core.text import counted
    from seatrial.files.validate import validate
    from seatrial.labels.files import LabelRow, read_labels
    from seatrial.labels.review import give_labels, withdraw_label

    file = None if remove or score else Path(what)
    if (remove and score) or (file and not file.suffix):
        raise click.UsageError("Give a file, or an id with a score, or an id with --remove.")
    store = opened_store()
    if remove:
        evaluation = withdraw_label(store, store.find_run(run), what)
    else:
        rows = (
            read_labels(file, columns, sheet)
            if file
            else [(None, validate({"id": what, "label": score}, LabelRow))]
        )
        count, evaluation = give_labels(store, store.find_run(run), rows, by, file)
        click.echo(f"Stored {counted(count, 'label')}.", err=as_json)
    print_report(evaluation, as_json)
