import click


@click.group("export")
def command() -> None:
    """Write a run in another tool's format."""


@command.command("otel")
@click.argument("reference", metavar="RUN")
@click.option("--out", required=True, metavar="FILE", help="The file to write, such as spans.jsonl.")
@click.option("--content", is_flag=True, help="Add messages, tool arguments, results and reasons.")
def otel(reference: str, out: str, content: bool) -> None:
    """Write a run's traces as OpenTelemetry GenAI spans, in OTLP JSON lines.

    \b
    seatrial export otel v2 --out spans.jsonl
    """
    from pathlib import Path

    from seatrial.runner.results.span_export import export_spans
    from seatrial.store.store import open_store

    with open_store() as store:
        count = export_spans(store, reference, Path(out), content)
    click.echo(f"Wrote {count:,} trace{'s' * (count != 1)} to {out}.")


@command.command("results")
@click.argument("reference", metavar="RUN")
@click.option("--out", required=True, metavar="FILE", help="A .csv, .jsonl or .parquet file.")
def results(reference: str, out: str) -> None:
    """Write a row for each trial of a run.

    \b
    seatrial export results v2 --out v2.csv
    """
    from pathlib import Path

    from seatrial.runner.results.exporting import export_results
    from seatrial.store.store import open_store

    with open_store() as store:
        count, notes = export_results(store, reference, Path(out))
    click.echo("\n".join([f"Wrote {count:,} row{'s' * (count != 1)} to {out}.", *notes]))
