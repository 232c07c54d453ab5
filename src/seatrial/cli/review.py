from pathlib import Path

import click

from seatrial.cli._options import json_option
from seatrial.cli._shared import console, opened_store, print_json


@click.command("review")
@click.argument("run")
@click.option(
    "--sample", type=click.IntRange(1), metavar="N", help="Draw N trials at random, to calibrate on."
)
@click.option("--all", "every", is_flag=True, help="Every judged score, with any label that it has.")
@click.option("--out", metavar="FILE", help="Write a .csv or .xlsx file to fill in.")
@json_option
def command(run: str, sample: int | None, every: bool, out: str | None, as_json: bool) -> None:
    """List the judged scores that wait for a person's label.

    \b
    seatrial review v2
    seatrial review v2 --sample 50 --out labels.csv
    """
    from seatrial.core.text import counted
    from seatrial.labels.review import print_queue, review_items, write_queue

    if sample and every:
        raise click.UsageError("Give --sample or --all, not both.")
    store = opened_store()
    found = store.find_run(run)
    items = review_items(store, found, sample=sample, every=every)
    if out:
        write_queue(Path(out), items)
    if as_json:
        print_json(items)
    elif out:
        click.echo(
            f"Wrote {counted(len(items), 'question')} to {out}. Fill in `label`, from 1 to 5; 4 passes."
        )
        click.echo(f"Then: seatrial label {found.id} {out}")
    else:
        print_queue(console(), found, items)
