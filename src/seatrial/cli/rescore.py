import click

from seatrial.cli._options import json_option
from seatrial.cli._shared import exit_with, finish, opened_store, print_report


@click.command("rescore")
@click.argument("run")
@click.option(
    "--suite", metavar="FILE", help="The suite to score by. Unset, the run's own file as it is now."
)
@json_option
def command(run: str, suite: str | None, as_json: bool) -> None:
    """Score a run's stored traces again, and gate it.

    Use it after editing the checks. The agent is not run.

    \b
    seatrial rescore v2
    """
    from seatrial.runner.rescore import rescore_run
    from seatrial.team.projects import project_at

    evaluation = finish(rescore_run(opened_store(), run, suite, project_at))
    print_report(evaluation, as_json)
    # Unless its cases were chosen, a partial run lacks cases that the suite has gained.
    selection = evaluation.run.settings.get("options", {}).get("selection", {})
    exit_with(evaluation.verdict, whole_suite=not any(selection.values()))
