import click

from seatrial.cli._shared import (
    baseline_option,
    exit_with,
    json_option,
    policy_option,
    prepare_reports,
    print_report,
    report_options,
)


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
    from seatrial.runner.results.verdict import gate_run
    from seatrial.store.store import open_store

    prepare_reports()
    with open_store() as store:
        evaluation = gate_run(store, run, baseline, policy)
    print_report(evaluation, as_json)
    exit_with(evaluation.verdict)
