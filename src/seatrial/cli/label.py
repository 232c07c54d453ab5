from pathlib import Path

import click

from seatrial.cli._options import blank_option, columns_option, json_option, sheet_option
from seatrial.cli._shared import author, opened_store, print_report


@click.command("label")
@click.argument("run")
@click.argument("what", metavar="FILE|ID|CASE")
@click.argument("score", required=False)
@blank_option("--by", metavar="NAME", help="Who gave the labels. The default is $USER.")
@click.option("--comment", metavar="TEXT", help="Say why ID or CASE has this score.")
@click.option("--remove", is_flag=True, help="Withdraw your label of ID or CASE.")
@click.option("--undo", is_flag=True, help="Take back your last change to the label of ID or CASE.")
@click.option(
    "--no-wait",
    is_flag=True,
    help="Only store it. Gating a large run again takes seconds.",
)
@columns_option
@sheet_option
@json_option
def command(
    run: str,
    what: str,
    score: str | None,
    by: str,
    comment: str | None,
    remove: bool,
    undo: bool,
    no_wait: bool,
    columns: dict[str, str],
    sheet: str | None,
    as_json: bool,
) -> None:
    """Give people's scores to a run's judged answers.

    Scores go from 1 to 5. They overrule the judge and calibrate it. Each person's labels are kept apart.

    \b
    seatrial label v2 labels.csv --column label=Rating
    seatrial label v2 broken-item 2 --comment "It promises a refund twice."
    """
    from seatrial.core.text import counted
    from seatrial.files.validate import validate
    from seatrial.labels.files import LabelRow, read_labels
    from seatrial.labels.giving import give_labels, settle, undo_label, withdraw_label

    file = None if remove or undo or score else Path(what)
    if remove + undo + bool(score) > 1 or (file and not file.suffix):
        raise click.UsageError("Give a file, or an id with a score, or an id with --remove or --undo.")
    if comment and not score:
        raise click.UsageError("--comment goes with an id and a score. A file has a `comment` column.")
    if no_wait and as_json:
        raise click.UsageError("--no-wait gives no report, so it takes no --json.")
    store, person = opened_store(), by or author()
    found = store.find_run(run)
    if remove:
        whose = withdraw_label(store, found, what, person, or_only=not by)
        done = f"Withdrew the label{f' by {whose}' if whose else ''}."
    elif undo:
        undo_label(store, found, what, person)
        done = f"Took back the last change by {person}."
    else:
        rows = (
            read_labels(file, columns, sheet)
            if file
            else [(None, validate({"id": what, "label": score, "comment": comment}, LabelRow))]
        )
        done = f"Stored {counted(give_labels(store, found, rows, person, file), 'label')}."
    click.echo(done, err=as_json)
    if not no_wait:
        print_report(settle(store, found), as_json)
