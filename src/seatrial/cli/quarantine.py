import click

from seatrial.cli._owner import agent_option, suite_option
from seatrial.cli._shared import json_option, print_json


@click.command("quarantine")
@click.argument("action", type=click.Choice(["list", "release"]), default="list")
@click.argument("cases", nargs=-1, metavar="[CASE]...")
@click.option("--all", "every", is_flag=True, help="Release every case.")
@suite_option
@agent_option
@json_option
def command(
    action: str, cases: tuple[str, ...], every: bool, suite: str | None, agent: str | None, as_json: bool
) -> None:
    """List the cases that gates set aside, or release some.

    \b
    seatrial quarantine
    seatrial quarantine release --all
    """
    from seatrial.store import quarantine
    from seatrial.store.store import open_store

    if bool(cases) + every != (action == "release"):
        raise click.UsageError("Use `list`, `release CASE...` or `release --all`.")
    with open_store() as store:
        if action == "release":
            entries = quarantine.release(store.db, cases or None, suite, agent)
        else:
            entries = quarantine.entries(store.db, suite, agent)
    if as_json:
        print_json(entries)
        return
    from seatrial.core.text import counted
    from seatrial.report.flaky import print_quarantine
    from seatrial.report.text import open_console

    if action == "release":
        click.echo(f"Released {counted(len(entries), 'case')}.")
    else:
        print_quarantine(open_console(), entries)
