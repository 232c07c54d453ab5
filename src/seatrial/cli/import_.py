from pathlib import Path

import click

from seatrial.cli._options import columns_option, json_option, sheet_option
from seatrial.cli._shared import finish, opened_store, print_json


@click.group("import")
def command() -> None:
    """Bring in what other tools made."""


@command.command("results")
@click.argument("file")
@click.option(
    "--suite", required=True, metavar="NAME|FILE", help="The suite's name, or its file to score by."
)
@click.option("--name", "label", metavar="LABEL", help="A label for the run, such as v2.")
@click.option("--agent", metavar="NAME", help="Keeps apart the labels of agents that share a suite.")
@columns_option
@sheet_option
@click.option(
    "--pick", metavar="NAME", help="One Inspect scorer, Harbor reward, or promptfoo provider or prompt."
)
@click.option(
    "--pass-at", type=click.FloatRange(0, 1), default=1.0, metavar="SCORE", help="The least that passes."
)
@json_option
def results(file: str, as_json: bool, **flags: object) -> None:
    """Store results made elsewhere as a run, to show, compare and gate.

    FILE is an Inspect log, a promptfoo result file, OpenTelemetry spans (OTLP JSON),
    an ATIF trajectory, a Harbor job's folder, or rows (CSV, TSV, xlsx, JSONL, JSON or YAML) of
    `case` and `passed` or `score`, with any of `repeat`, `output`, `messages`, `cost_usd`, `latency_ms`.

    \b
    seatrial import results old.csv --suite support --name v1 --column case=Task
    seatrial import results chats.jsonl --suite suite.yaml --name v2
    """
    from seatrial.files.validate import validate
    from seatrial.interop.result_import.importing import (
        ImportOptions,
        import_data,
        import_lines,
        import_results,
    )
    from seatrial.store.runs import ListedRun

    options = validate(flags, ImportOptions)
    store = opened_store()
    run, notes = finish(import_results(store, Path(file), options))
    listed = ListedRun(run, store.totals(run.id))
    if as_json:
        print_json(import_data(listed, notes))
    else:
        click.echo("\n".join(import_lines(listed, notes)))


@command.command("suite")
@click.argument("file")
@click.option("--out", required=True, metavar="SUITE", help="The suite file to write.")
@click.option("--judge", metavar="PROVIDER:MODEL", help="The model for checks that a model grades.")
@click.option("--prompt", type=click.IntRange(min=1), default=1, metavar="N", help="Which promptfoo prompt.")
@click.option("--network", is_flag=True, help="Give the Harbor tasks that allow the internet a network.")
@columns_option
@sheet_option
@json_option
def suite(file: str, out: str, as_json: bool, **flags: object) -> None:
    """Convert cases of promptfoo, Inspect, pydantic-evals, DeepEval or Harbor, and list what does not carry over.

    For Harbor, FILE is a task's folder, or a folder of tasks.

    \b
    seatrial import suite promptfooconfig.yaml --out suite.yaml --judge openai:MODEL
    seatrial import suite samples.jsonl --out suite.yaml --column input=problem
    """
    from seatrial.files.validate import validate
    from seatrial.interop.suite_import.convert import (
        ConvertOptions,
        conversion_data,
        conversion_lines,
        import_suite,
    )

    options = validate(flags, ConvertOptions)
    tool, conversion = import_suite(Path(file), Path(out), options)
    if as_json:
        print_json(conversion_data(tool, conversion))
    else:
        click.echo("\n".join(conversion_lines(tool, conversion, out)))
