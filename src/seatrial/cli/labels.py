from pathlib import Path

import click

from seatrial.cli._options import json_option
from seatrial.cli._shared import opened_store, print_result


@click.command("labels")
@click.argument("run", required=False)
@click.option("--by", metavar="NAME", help="Only this person's.")
@click.option("--out", metavar="FILE", help="Write them to a .csv or .xlsx file, which `label` reads.")
@json_option
def command(run: str | None, by: str | None, out: str | None, as_json: bool) -> None:
    """List the labels that people gave, newest first.

    \b
    seatrial labels --by $USER
    seatrial labels v2 --out labels.csv
    """
    from seatrial.core.text import counted
    from seatrial.labels.people import list_labels, print_labels, write_labels

    store = opened_store()
    listed = list_labels(store, store.find_run(run) if run else None, by)
    if out:
        write_labels(Path(out), listed)
    if out and not as_json:
        click.echo(f"Wrote {counted(len(listed), 'label')} to {out}.")
    else:
        print_result(listed, as_json, print_labels)
