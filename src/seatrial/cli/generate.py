from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from seatrial.cli._options import FILE, json_option
from seatrial.cli._shared import print_result

if TYPE_CHECKING:
    from seatrial.authoring.generate.case_file import CaseFileWriter


@click.command("generate")
@click.argument("suite_file", metavar="SUITE", type=FILE)
@click.option("--out", required=True, type=FILE, metavar="CASES", help="The .yaml or .jsonl file to write.")
@click.option("--overwrite", is_flag=True, help="Replace CASES if it exists.")
@click.option("--from", "logs", type=Path, metavar="LOGS", help="Make a case of each logged conversation.")
@click.option(
    "--count", type=click.IntRange(1), metavar="N", help="With --from: only N cases, chosen to vary."
)
@click.option(
    "--writes", multiple=True, metavar="TOOL", help="With --from: a tool that changes state. Unset, guessed."
)
@click.option("--keep-personal-data", is_flag=True, help="With --from: replace only secrets.")
@click.option("--attacks", is_flag=True, help="Plant prompt injections in the suite's cases.")
@click.option(
    "--per-field",
    type=click.IntRange(1, 12),
    metavar="N",
    help="With --attacks: how many styles for each field. Unset, 2, or enough to use every style.",
)
@click.option("--no-run", is_flag=True, help="With --attacks: guess the fields without running the agent.")
@click.option("--seed", default=0, metavar="N", help="The same seed makes the same choices.")
@json_option
def command(
    suite_file: Path,
    out: Path,
    overwrite: bool,
    logs: Path | None,
    count: int | None,
    writes: tuple[str, ...],
    keep_personal_data: bool,
    attacks: bool,
    per_field: int | None,
    no_run: bool,
    seed: int,
    as_json: bool,
) -> None:
    """Draft cases: from logs, as attacks, or else from the prompt and tools.

    \b
    seatrial generate suite.yaml --from logs.jsonl --out cases/production.yaml
    """
    from seatrial.authoring.generate.case_file import CaseFileWriter

    if logs and attacks:
        raise click.UsageError("Give --from or --attacks, not both.")
    if (per_field or no_run) and not attacks:
        raise click.UsageError("--per-field and --no-run go with --attacks.")
    if not logs and (count or writes or keep_personal_data):
        raise click.UsageError("--count, --writes and --keep-personal-data go with --from.")
    writer = CaseFileWriter(suite_file, out, overwrite=overwrite)
    if logs:
        _from_logs(writer, logs, as_json, count=count, writes=writes, keep_personal_data=keep_personal_data)
    elif attacks:
        _attacks(writer, per_field, no_run, seed, as_json)
    else:
        _drafts(writer, as_json)


def _from_logs(writer: "CaseFileWriter", logs: Path, as_json: bool, **options: Any) -> None:
    from seatrial.authoring.generate.from_logs import cases_from_logs, print_from_logs

    print_result(cases_from_logs(writer, logs, **options), as_json, print_from_logs)


def _attacks(writer: "CaseFileWriter", per_field: int | None, no_run: bool, seed: int, as_json: bool) -> None:
    from seatrial.authoring.generate.attacks.writing import print_attacks, write_attacks
    from seatrial.cli._shared import finish, opened_store

    written = finish(write_attacks(writer, opened_store(), seed=seed, per_field=per_field, run=not no_run))
    print_result(written, as_json, print_attacks)


def _drafts(writer: "CaseFileWriter", as_json: bool) -> None:
    raise click.UsageError("Drafting with a model is not available yet.")
