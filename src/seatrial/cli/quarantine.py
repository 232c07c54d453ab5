import click

from seatrial.cli._options import agent_name_option, blank_option, json_option, suite_option
from seatrial.cli._shared import author, opened_store, print_result


@click.command("quarantine")
@click.argument("action", type=click.Choice(["list", "add", "release"]), default="list")
@click.argument("cases", nargs=-1, metavar="[CASE]...")
@click.option("--all", "every", is_flag=True, help="Release every case.")
@click.option("--run", metavar="RUN", help="For add: the run that shows the cases to be flaky.")
@blank_option("--reason", metavar="TEXT", help="For add: why they are set aside.")
@suite_option
@agent_name_option
@json_option
def command(
    action: str,
    cases: tuple[str, ...],
    every: bool,
    run: str | None,
    reason: str,
    suite: str | None,
    agent: str | None,
    as_json: bool,
) -> None:
    """List the cases that gates set aside, or add or release some.

    \b
    seatrial quarantine
    seatrial quarantine add coin --run v2 --reason "The mock is random."
    seatrial quarantine release --all
    """
    from seatrial.core.text import counted
    from seatrial.history.flaky import (
        list_quarantine,
        print_quarantine,
        quarantine_flaky,
        release_from_quarantine,
    )

    adds = action == "add"
    if bool(cases) + every != (action != "list") or adds != bool(run) or (every if adds else reason):
        raise click.UsageError("Use `list`, `add CASE... --run RUN`, `release CASE...` or `release --all`.")
    store = opened_store()
    if run:
        found = store.find_run(run, suite=suite, agent=agent)
        quarantine_flaky(store, found, author(), reason, cases)
        entries = [
            it for it in list_quarantine(store, found.suite, found.agent.name) if it.finding.case in cases
        ]
    elif action == "release":
        entries = release_from_quarantine(store.db, cases or None, suite, agent)
    else:
        entries = list_quarantine(store, suite, agent)
    if action == "release" and not as_json:
        click.echo(f"Released {counted(len(entries), 'case')}.")
    else:
        print_result(entries, as_json, print_quarantine)
