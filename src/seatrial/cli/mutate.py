from typing import Any

import click

from seatrial.cli._options import json_option
from seatrial.cli._running import agent_option, read_options, run_options, watch
from seatrial.cli._shared import opened_store, print_result


@click.command("mutate")
@click.argument("suite_file", metavar="SUITE")
@agent_option
@click.option(
    "--trials",
    type=click.IntRange(min=0),
    metavar="N",
    help="The most new trials. Unset, the suite's budget.extra_trials. 0 uses only a stored run.",
)
@run_options
@json_option
def command(suite_file: str, trials: int | None, as_json: bool, **flags: Any) -> None:
    """Plant faults in the agent, and say which the suite misses.

    One at a time, it drops or inverts a rule of the prompt, removes a tool, corrupts an argument or a result,
    skips or doubles a call, or claims an action that was not taken. No file is edited and no run is stored.

    \b
    seatrial mutate suite.yaml
    seatrial mutate suite.yaml --trials 0
    seatrial mutate suite.yaml --budget 5 --json
    """
    from seatrial.authoring.mutation.report import print_mutation
    from seatrial.authoring.mutation.run import mutate_suite
    from seatrial.core.errors import PlatformError
    from seatrial.runner.project import load_suite

    suite, options, store = load_suite(suite_file), read_options(flags), opened_store()
    report = watch(None, lambda progress: mutate_suite(suite, options, store, trials, progress))
    print_result(report, as_json, print_mutation)
    if report.provider_failed:
        raise click.exceptions.Exit(PlatformError.exit_code)


# It repeats each case as often as the evidence needs.
command.params = [each for each in command.params if each.name != "repeats"]
