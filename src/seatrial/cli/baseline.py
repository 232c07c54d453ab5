from pathlib import Path

import click

from seatrial.cli._options import FILE, agent_name_option, json_option, suite_option
from seatrial.cli._shared import console, opened_store, print_json


@click.group("baseline")
def command() -> None:
    """Set, show or export the run that others are compared with."""


@command.command()
@click.argument("run")
@suite_option
@agent_name_option
@json_option
def promote(run: str, suite: str | None, agent: str | None, as_json: bool) -> None:
    """Make RUN the promoted baseline of its suite and agent.

    \b
    seatrial baseline promote v1
    """
    from seatrial.report.listings import print_promotion, promotion_data
    from seatrial.store import baselines

    store = opened_store()
    promotion = baselines.promote(
        store.db, store.find_run(run, suite=suite, agent=agent, as_baseline=True).id
    )
    if as_json:
        print_json(promotion_data(promotion))
    else:
        print_promotion(console(), promotion)


@command.command()
@suite_option
@agent_name_option
@json_option
def show(suite: str | None, agent: str | None, as_json: bool) -> None:
    """List the promoted baselines.

    \b
    seatrial baseline show
    """
    from seatrial.report.listings import print_baselines, promotion_data
    from seatrial.store import baselines

    promotions = baselines.promoted(opened_store().db, suite, agent)
    if as_json:
        print_json([promotion_data(each) for each in promotions])
    else:
        print_baselines(console(), promotions)


@command.command()
@click.argument("run", required=False)
@click.option("--out", type=FILE, default="baseline.json", help="The file to write.")
@suite_option
@agent_name_option
@json_option
def export(run: str | None, out: Path, suite: str | None, agent: str | None, as_json: bool) -> None:
    """Write RUN, or the promoted baseline, as a file for `--baseline FILE`.

    \b
    seatrial baseline export v1 --out baseline.json
    """
    from seatrial.verdict.baselines import export_baseline

    exported = export_baseline(opened_store(), run, out, suite=suite, agent=agent)
    if as_json:
        print_json({"run": exported.run.id, "file": str(out), "trials": len(exported.results)})
    else:
        click.echo(f"Wrote run {exported.run.id} to {out}.")
