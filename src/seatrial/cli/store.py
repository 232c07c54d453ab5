from pathlib import Path

import click

from seatrial.cli._options import FOLDER, json_option
from seatrial.cli._shared import console, opened_store, print_json, print_result


@click.group("store")
def command() -> None:
    """Copy, back up, restore and prune the store."""


@command.command()
@click.argument("source")
@click.option("--artifacts", metavar="PLACE", help="SOURCE's traces, if they are not beside it.")
@json_option
def copy(source: str, artifacts: str | None, as_json: bool) -> None:
    """Add another store, such as a laptop's, to this one.

    This one is the store that SEATRIAL_STORE names. It is safe to repeat.

    \b
    seatrial store copy .seatrial
    """
    from seatrial.maintenance.copying import copy_store
    from seatrial.maintenance.report import print_transfer
    from seatrial.store.store import open_other

    with open_other(source, artifacts) as other:
        report = copy_store(other, opened_store())
    print_json(report) if as_json else print_transfer(console(), "Copied", report)


@command.command()
@click.argument("folder", type=FOLDER)
@json_option
def backup(folder: Path, as_json: bool) -> None:
    """Write every team's records and files to a new folder.

    Runs may go on meanwhile.

    \b
    seatrial store backup backups/monday
    """
    from seatrial.maintenance.backup import back_up
    from seatrial.maintenance.report import print_transfer

    report = back_up(opened_store(), folder)
    print_json(report) if as_json else print_transfer(console(), "Backed up", report)


@command.command()
@click.argument("folder", type=FOLDER)
@json_option
def restore(folder: Path, as_json: bool) -> None:
    """Fill an empty store from a backup.

    \b
    seatrial store restore backups/monday
    """
    from seatrial.maintenance import backup
    from seatrial.maintenance.report import print_transfer

    report = backup.restore(opened_store(), folder)
    print_json(report) if as_json else print_transfer(console(), "Restored", report)


@command.command()
@click.option(
    "--days", type=click.IntRange(1, 36500), default=365, metavar="N", help="How long to keep runs."
)
@click.option("--dry-run", is_flag=True, help="Say what would go, and remove nothing.")
@click.option("--all-teams", is_flag=True, help="Every team's runs, not only SEATRIAL_TEAM's.")
@json_option
def prune(days: int, dry_run: bool, all_teams: bool, as_json: bool) -> None:
    """Remove old runs and their traces.

    Baselines, runs that kept ones were gated against, and runs with labelled trials stay.

    \b
    seatrial store prune --days 180 --dry-run
    """
    from seatrial.maintenance import retention
    from seatrial.maintenance.report import print_pruned
    from seatrial.maintenance.transfer import every_team

    opened = opened_store()
    for store in every_team(opened) if all_teams else [opened]:
        pruned = retention.prune(store, days, dry_run=dry_run)
        print_result(pruned, as_json, print_pruned)


@command.command()
def export() -> None:
    """Write the metrics of new and changed runs as Parquet.

    `seatrial query` does this by itself.

    \b
    seatrial store export
    """
    from seatrial.core.text import counted
    from seatrial.interop.analytics import metrics

    store = opened_store()
    count = metrics.export(store)
    click.echo(f"Exported {counted(count, 'run')} to {store.artifacts.place_of(metrics.FOLDER)}")
