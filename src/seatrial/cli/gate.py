import click

from seatrial.cli._options import baseline_option, json_option, policy_option, report_options
from seatrial.cli._shared import exit_with, opened_store, prepare_reports, print_report


@click.command("gate")
@click.argument("run")
@baseline_option
@policy_option
@report_options
@json_option
def command(run: str, baseline: str | None, policy: str | None, as_json: bool) -> None:
    """Say whether a stored run may ship.

    It applies the thresholds, and the comparison with a baseline.

    \b
    seatrial gate v2 --baseline v1
    """
    from seatrial.verdict.evaluate import gate_run

    prepare_reports()
    evaluation = gate_run(opened_store(), run, baseline, policy)
    print_report(evaluation, as_json)
    exit_with(evaluation.verdict, whole_suite=True)
