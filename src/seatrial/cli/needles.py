from pathlib import Path
from typing import Any

import click

from seatrial.cli._options import FILE, json_option
from seatrial.cli._shared import opened_store, print_result


@click.group("needles")
def command() -> None:
    """Plant facts in a snapshot, and see how many the agent finds."""


@command.command()
@click.argument("snapshot", type=FILE)
@click.option("--out", required=True, type=FILE, help="The .jsonl file to write.")
@click.option(
    "--source",
    "sources",
    multiple=True,
    metavar="TABLE.FIELD",
    help="Where to plant. Unset, every field of prose.",
)
@click.option("--count", default=20, type=click.IntRange(1, 100_000), metavar="N", help="Cases to write.")
@click.option("--decoys", default=2, type=click.IntRange(0, 50), metavar="N", help="Decoys a needle.")
@click.option("--query", "queries", multiple=True, metavar="TOOL", help="A tool that can return the field.")
@click.option("--seed", default=0, metavar="N", help="The same seed gives the same cases.")
def generate(snapshot: Path, out: Path, **options: Any) -> None:
    """Write cases that each plant one fact. The snapshot is not changed.

    \b
    seatrial needles generate acme.json --source transcripts.text --out needles.jsonl
    """
    from seatrial.authoring.needles import write_needle_cases
    from seatrial.core.text import counted

    count = write_needle_cases(snapshot, out, **options)
    click.echo(f"Wrote {counted(count, 'needle case')} to {out}. List that file under your suite's `cases`.")


@command.command()
@click.argument("run")
@json_option
def report(run: str, as_json: bool) -> None:
    """Show a run's recall by source and depth, and which link broke.

    \b
    seatrial needles report v1
    """
    from seatrial.authoring.needles import print_recall, recall_of

    recall = recall_of(opened_store(), run)
    print_result(recall, as_json, print_recall)
