import shlex
from pathlib import Path

import click

from seatrial.cli._options import json_option
from seatrial.cli._shared import author, console, opened_store, print_json


@click.command("review")
@click.argument("run")
@click.option(
    "--sample", type=click.IntRange(1), metavar="N", help="Draw N trials at random, to calibrate on."
)
@click.option("--all", "every", is_flag=True, help="Every judged score, with any label that it has.")
@click.option(
    "--others", is_flag=True, help="What others have labelled and you have not, for a second opinion."
)
@click.option("--by", metavar="NAME", help="Show this person's labels, and nobody else's.")
@click.option("--cancel-sample", is_flag=True, help="Give up a random sample that is not labelled in full.")
@click.option("--out", metavar="FILE", help="Write a .csv or .xlsx file to fill in.")
@json_option
def command(
    run: str,
    sample: int | None,
    every: bool,
    others: bool,
    by: str | None,
    cancel_sample: bool,
    out: str | None,
    as_json: bool,
) -> None:
    """List the judged scores that wait for a person's label.

    \b
    seatrial review v2
    seatrial review v2 --sample 50 --out labels.csv
    """
    from seatrial.core.text import counted
    from seatrial.labels import review

    if sum((bool(sample), every, others, cancel_sample)) > 1:
        raise click.UsageError("Give only one of --sample, --all, --others and --cancel-sample.")
    store = opened_store()
    found = store.find_run(run)
    if cancel_sample:
        review.cancel_sample(store, found)
    view: review.View = "every" if every else "others" if others else "waiting"
    items = review.review_items(
        store, found, sample=sample, view=view, by=by or (author() if others else None)
    )
    if out:
        review.write_queue(Path(out), items)
    if as_json:
        print_json(items)
    elif out:
        click.echo(
            f"Wrote {counted(len(items), 'question')} to {out}. Fill in `label`, from 1 to 5; 4 passes."
        )
        click.echo(f"Then: seatrial label {found.id} {out}" + (f" --by {shlex.quote(by)}" if by else ""))
    else:
        review.print_queue(console(), found, items)
