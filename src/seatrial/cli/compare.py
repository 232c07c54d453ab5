import click

from seatrial.cli._shared import exit_with, json_option, print_comparison_report


@click.command("compare")
@click.argument("base")
@click.argument("candidate")
@json_option
def command(base: str, candidate: str, as_json: bool) -> None:
    """Compare two runs case by case. Thresholds play no part; `gate` applies those too.

    \b
    seatrial compare v1 v2
    """
    from seatrial.runner.results.verdict import compare_runs
    from seatrial.store.store import open_store

    with open_store() as store:
        comparison = compare_runs(store, base, candidate)
    print_comparison_report(comparison, f"{candidate} against {base}", as_json)
    exit_with(comparison.verdict)
