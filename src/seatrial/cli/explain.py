import click

from seatrial.cli._options import json_option
from seatrial.cli._running import watch
from seatrial.cli._shared import opened_store, print_result


@click.command("explain")
@click.argument("run")
@click.option(
    "--max-trials", type=click.IntRange(min=1), metavar="N", help="Stop after this many. Unset, 600."
)
@click.option(
    "--budget",
    type=click.FloatRange(min=0, min_open=True),
    metavar="USD",
    help="Stop once this much is spent. Unset, the run's budget, or $20.",
)
@json_option
def command(run: str, max_trials: int | None, budget: float | None, as_json: bool) -> None:
    """Find the lines of a change that caused a run's regression.

    It runs the regressed cases on the baseline's commit, with parts of the change applied to a copy. Your files
    must be as they were for the run, and are left untouched.

    \b
    seatrial run suite.yaml --baseline-ref main --name v2
    seatrial explain v2
    """
    from seatrial.explain.explain import MOST_TRIALS, explain_run
    from seatrial.explain.explanation import print_explanation

    store = opened_store()
    found = watch(None, lambda progress: explain_run(store, run, progress, max_trials or MOST_TRIALS, budget))
    print_result(found, as_json, print_explanation)
