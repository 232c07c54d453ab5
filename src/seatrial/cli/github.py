import click

from seatrial.cli._options import blank_option
from seatrial.cli._running import parse_run_options, watch
from seatrial.cli._shared import exit_with, print_report, print_result


@click.command("github")
@click.argument("suite_file", metavar="SUITE")
@blank_option("--policy", metavar="FILE", help="Further floors, read from the target branch.")
@click.option("--fail-on-review", type=bool, default=True, help="Fail the job on `review` too.")
@blank_option("--options", metavar="TEXT", help="Options of `run`, quoted as in a shell.")
@click.option(
    "--explain", type=bool, default=False, help="Find the lines behind a regression, and comment on them."
)
def command(suite_file: str, policy: str, fail_on_review: bool, options: str, explain: bool) -> None:
    """Gate a pull request. The GitHub Action runs this.

    \b
    seatrial github suite.yaml --options "--repeats 3"
    """
    import secrets

    from seatrial.ci.github import Step
    from seatrial.explain.explanation import print_explanation
    from seatrial.report.progress import ProgressDisplay

    step, display = Step(suite_file, options), ProgressDisplay()
    # The runner would obey a line of the agent's output such as `::error::`.
    pause = secrets.token_hex(16)
    click.echo(f"::stop-commands::{pause}")
    click.get_current_context().find_root().call_on_close(lambda: click.echo(f"::{pause}::"))
    try:
        chosen = parse_run_options(options)
        evaluation = watch(None, lambda progress: step.gate(chosen, policy or None, progress))
        print_report(evaluation, as_json=False)
        step.report(evaluation, display)
    except BaseException as error:
        step.report_failure(error, display)
        raise
    if explain and (found := watch(None, lambda progress: step.explain(evaluation, progress))):
        print_result(found, False, print_explanation)
    if fail_on_review or evaluation.verdict.decision != "review":
        exit_with(evaluation.verdict)
