import click

from seatrial.cli._options import agent_name_option, json_option, suite_option
from seatrial.cli._shared import opened_store, print_result


@click.command("quarantine")
@click.argument("action", type=click.Choice(["list", "release"]), default="list")
@click.argument("cases", nargs=-1, metavar="[CASE]...")
@click.option("--all", "every", is_flag=True, help="Release every case.")
@suite_option
@agent_name_option
@json_option
def command(
    action: str, cases: tuple[str, ...], every: bool, suite: str | None, agent: str | None, as_json: bool
) -> None:
    """List the cases that gates set aside, or release some.

    \b
    seatrial quarantine
    seatrial quarantine release --all
    """
    from seatrial.core.text import counted
    from seatrial.history.flaky import print_quarantine, release_from_quarantine
    from seatrial.store import quarantine

    if bool(cases) + every != (action == "release"):
        raise click.UsageError("Use `list`, `release CASE...` or `release --all`.")
    store = opened_store()
    if action == "release":
        entries = release_from_quarantine(store.db, cases or None, suite, agent)
    else:
        entries = quarantine.entries(store.db, suite, agent)
    if action == "release" and not as_json:
        click.echo(f"Released {counted(len(entries), 'case')}.")
    else:
        print_result(entries, as_json, print_quarantine)
