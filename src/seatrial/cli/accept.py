import click

from seatrial.cli._options import baseline_option, json_option, policy_option, report_options
from seatrial.cli._shared import author, opened_store, prepare_reports, print_report


@click.command("accept")
@click.argument("run")
@click.option("--reason", required=True, metavar="TEXT", help="Why it may ship. Every report shows this.")
@baseline_option
@policy_option
@report_options
@json_option
def command(run: str, reason: str, baseline: str | None, policy: str | None, as_json: bool) -> None:
    """Turn a run's review into a ship, on the record.

    It holds for a retry of the same commit and suite, lapses on any change, and never lifts a block.

    \b
    seatrial accept v2 --reason "The refund policy changed, so its cases did too."
    """
    from seatrial.verdict.evaluate import accept_run

    prepare_reports()
    print_report(accept_run(opened_store(), run, reason, author(), baseline, policy), as_json)
