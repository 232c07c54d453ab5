from functools import partial
from typing import TYPE_CHECKING, Any

import click

from seatrial.cli._options import baseline_option, json_option, policy_option, report_options
from seatrial.cli._running import agent_option, read_options, run_here, run_options, sequential_options, watch
from seatrial.cli._shared import exit_with, prepare_reports, print_report

if TYPE_CHECKING:
    from seatrial.team.workers.records import Priority


@click.command("run")
@click.argument("suite_file", metavar="SUITE")
@agent_option
@click.option("--name", "label", metavar="LABEL", help="A label to find this run by.")
@baseline_option
@click.option("--baseline-ref", metavar="GITREF", help="Run that commit's agent too, as the baseline.")
@click.option("--no-baseline", is_flag=True, help="Leave the promoted baseline out.")
@policy_option
@sequential_options
@run_options
@click.option("--failed", metavar="RUN", help="Only the cases that this run did not pass.")
@click.option("--live", is_flag=True, help="One trial at a time, with its calls and prints as they happen.")
@click.option("--record", metavar="FOLDER", help="Keep the replies of models and real services here.")
@click.option("--replay", metavar="FOLDER", help="Answer both from a recording. Needs no key.")
@click.option(
    "--incremental", is_flag=True, help="Keep the trials of an earlier run that nothing has changed."
)
@click.option("--resume", metavar="RUN", help="Finish a run that was cut short.")
@click.option("--remote", metavar="URL", help="Have that server's workers make the run.")
@click.option(
    "--priority", type=click.Choice(["high", "normal", "low"]), help="Its place in their queue. Unset, high."
)
@report_options
@json_option
def command(
    suite_file: str,
    resume: str | None,
    remote: str | None,
    priority: "Priority | None",
    as_json: bool,
    **flags: Any,
) -> None:
    """Run an agent on a suite, store the trials, and gate the run.

    \b
    seatrial run suite.yaml --name v1
    seatrial run suite.yaml --agent new.py:run --baseline v1
    seatrial run suite.yaml --failed v1
    seatrial run suite.yaml --case broken-item --live
    """
    if priority and not remote:
        raise click.UsageError("--priority is a place in the workers' queue. Give --remote too.")
    if remote and (flags["failed"] or flags["live"]):
        raise click.UsageError("--failed and --live work only on this machine. Leave out --remote.")
    prepare_reports()
    if remote:
        from seatrial.team.workers.remote import run_remotely

        run = partial(run_remotely, remote, suite_file, read_options(flags), priority or "high", resume)
        evaluation = watch(None, run)
    else:
        evaluation = run_here(suite_file, flags, resume)
    print_report(evaluation, as_json)
    exit_with(evaluation.verdict)
