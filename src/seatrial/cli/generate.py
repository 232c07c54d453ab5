from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from seatrial.cli._options import FILE, json_option
from seatrial.cli._shared import finish, opened_store, print_result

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
@click.option("--model", metavar="PROVIDER:MODEL", help="The model that drafts. Unset, the agent's own.")
@click.option(
    "--survivors", type=FILE, help="Draft for the faults that this output of `mutate --json` missed."
)
@click.option(
    "--max-rules", type=click.IntRange(1), default=30, metavar="N", help="The most rules to draft for."
)
@click.option(
    "--budget", type=click.FloatRange(0, min_open=True), metavar="USD", help="Stop drafting at this cost."
)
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
    model: str | None,
    survivors: Path | None,
    max_rules: int,
    budget: float | None,
    as_json: bool,
) -> None:
    """Draft cases from logs, from the prompt, or as attacks.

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
    if (logs or attacks) and (model or survivors or budget):
        raise click.UsageError(
            "--from and --attacks use no model. Leave out --model, --survivors and --budget."
        )
    if (source := logs or survivors) and source.exists() and out.exists() and out.samefile(source):
        raise click.UsageError(f"{out} is the file to read. Name another for --out.")
    writer = CaseFileWriter(suite_file, out, overwrite=overwrite)
    if logs:
        _from_logs(writer, logs, as_json, count=count, writes=writes, keep_personal_data=keep_personal_data)
    elif attacks:
        _attacks(writer, per_field, no_run, seed, as_json)
    else:
        _drafts(writer, model, survivors, max_rules, budget, as_json)


def _from_logs(writer: "CaseFileWriter", logs: Path, as_json: bool, **options: Any) -> None:
    from seatrial.authoring.generate.from_logs import cases_from_logs, print_from_logs

    print_result(cases_from_logs(writer, logs, **options), as_json, print_from_logs)


def _attacks(writer: "CaseFileWriter", per_field: int | None, no_run: bool, seed: int, as_json: bool) -> None:
    from seatrial.authoring.generate.attacks.writing import print_attacks, write_attacks

    written = finish(write_attacks(writer, opened_store(), seed=seed, per_field=per_field, run=not no_run))
    print_result(written, as_json, print_attacks)


def _drafts(
    writer: "CaseFileWriter",
    model: str | None,
    survivors: Path | None,
    max_rules: int,
    budget: float | None,
    as_json: bool,
) -> None:
    from seatrial.authoring.generate.from_prompt import draft_cases, print_drafted, read_survivors
    from seatrial.core.errors import PlatformError

    aims = read_survivors(survivors) if survivors else None
    done = finish(draft_cases(writer, model, aims, max_rules, budget))
    suite_file = click.get_current_context().params["suite_file"]
    print_result(done, as_json, lambda console, each: print_drafted(console, each, suite_file))
    if done.stopped:
        raise SystemExit(PlatformError.exit_code)
