from pathlib import Path

import click

from seatrial.cli._options import FILE
from seatrial.cli._shared import opened_store


@click.group("export")
def command() -> None:
    """Write a run in another tool's format."""


@command.command("otel")
@click.argument("run")
@click.option("--out", required=True, type=FILE, help="The file to write, such as spans.jsonl.")
@click.option("--content", is_flag=True, help="Add messages, tool arguments, results and reasons.")
def otel(run: str, out: Path, content: bool) -> None:
    """Write a run's traces as OpenTelemetry GenAI spans, in OTLP JSON lines.

    \b
    seatrial export otel v2 --out spans.jsonl
    """
    from seatrial.core.text import counted
    from seatrial.interop.otel.export import export_spans

    count = export_spans(opened_store(), run, out, content)
    click.echo(f"Wrote {counted(count, 'trace')} to {out}.")


@command.command("results")
@click.argument("run")
@click.option("--out", required=True, type=FILE, help="A .csv, .jsonl or .parquet file.")
def results(run: str, out: Path) -> None:
    """Write a row for each trial of a run.

    \b
    seatrial export results v2 --out v2.csv
    """
    from seatrial.core.text import counted
    from seatrial.interop.export import export_results

    count, notes = export_results(opened_store(), run, out)
    click.echo("\n".join([f"Wrote {counted(count, 'row')} to {out}.", *notes]))
