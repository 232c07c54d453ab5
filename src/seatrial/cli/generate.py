from pathlib import Path
from typing import TYPE_CHECKING

import click

from seatrial.cli._options import FILE, json_option

if TYPE_CHECKING:
    from seatrial.authoring.generate.case_file import CaseFileWriter


@click.command("generate")
@click.argument("suite_file", metavar="SUITE", type=FILE)
@click.option("--out", required=True, type=FILE, metavar="CASES", help="The .yaml or .jsonl file to write.")
@click.option("--overwrite", is_flag=True, help="Replace CASES if it exists.")
@click.option("--from", "logs", type=Path, metavar="LOGS", help="Make a case of each logged conversation.")
@click.option("--attacks", is_flag=True, help="Plant prompt injections in the suite's cases.")
@json_option
def command(
    suite_file: Path,
    out: Path,
    overwrite: bool,
    logs: Path | None,
    attacks: bool,
    as_json: bool,
) -> None:
    """Draft cases: from logs, as attacks, or else from the prompt and tools.

    \b
    seatrial generate suite.yaml --from logs.jsonl --out cases/production.yaml
    """
    from seatrial.authoring.generate.case_file import CaseFileWriter

    if logs and attacks:
        raise click.UsageError("Give --from or --attacks, not both.")
    writer = CaseFileWriter(suite_file, out, overwrite=overwrite)
    if logs:
        _from_logs(writer, logs, as_json)
    elif attacks:
        _attacks(writer, as_json)
    else:
        _drafts(writer, as_json)


def _from_logs(writer: "CaseFileWriter", logs: Path, as_json: bool) -> None:
    raise click.UsageError("--from is not available yet.")


def _attacks(writer: "CaseFileWriter", as_json: bool) -> None:
    raise click.UsageError("--attacks is not available yet.")


def _drafts(writer: "CaseFileWriter", as_json: bool) -> None:
    raise click.UsageError("Drafting with a model is not available yet.")
