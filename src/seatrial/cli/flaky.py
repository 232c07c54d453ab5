from typing import Any

import click

from seatrial.cli._options import blank_option, json_option
from seatrial.cli._running import agent_option, run_here, run_options
from seatrial.cli._shared import author, console, opened_store, print_json


@click.command("flaky")
@click.argument("suite_file", metavar="[SUITE]", required=False)
@click.option("--run", metavar="RUN", help="Examine this stored run in place of making one.")
@agent_option
@run_options
@click.option("--dry-run", is_flag=True, help="Report, but quarantine nothing.")
@blank_option("--reason", metavar="TEXT", help="Say why they are set aside.")
@json_option
def command(
    suite_file: str | None, run: str | None, dry_run: bool, reason: str, as_json: bool, **flags: Any
) -> None:
    """Run each case five times, and quarantine the flaky ones.

    A case is flaky if under 80% of its trials agree. Use a version of the agent that you trust: gates
    will set these cases aside, except for safety.

    \b
    seatrial flaky suite.yaml
    seatrial flaky suite.yaml --repeats 10 --dry-run
    """
    from seatrial.history.flaky import TRIALS, examine, quarantine_flaky

    if suite_file and not run:
        flags["repeats"] = flags["repeats"] or TRIALS
        if flags["repeats"] < TRIALS:
            raise click.UsageError(f"--repeats must be at least {TRIALS} to call a case flaky.")
        run = run_here(suite_file, flags | {"no_baseline": True}).run.id
    elif not run or suite_file or any(flags.values()):
        raise click.UsageError("Give either a SUITE to run, with its options, or --run RUN.")
    store = opened_store()
    report = (
        examine(store, run) if dry_run else quarantine_flaky(store, store.find_run(run), author(), reason)
    )
    if as_json:
        print_json(report)
    else:
        from seatrial.history.flaky import print_flaky

        print_flaky(console(), report, dry_run=dry_run)
