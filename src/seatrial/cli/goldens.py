from pathlib import Path

import click

from seatrial.cli._options import json_option
from seatrial.cli._shared import author, opened_store, print_result

owner_option = click.option("--owner", metavar="NAME", help="Only the goldens that this owner has.")


@click.group("goldens")
def command() -> None:
    """Keep expectations reviewed, so that they do not go stale."""


@command.command()
@click.argument("suites", nargs=-1, required=True, type=Path)
@owner_option
@json_option
def due(suites: tuple[Path, ...], owner: str | None, as_json: bool) -> None:
    """List the goldens of SUITES that nobody has reviewed for 90 days.

    \b
    seatrial goldens due suite.yaml --owner care-team
    """
    from seatrial.authoring.editor.editing import load_editable
    from seatrial.authoring.goldens import due_goldens, print_due

    store = opened_store()
    found = [due_goldens(store, load_editable(store, path), owner) for path in suites]
    print_result(found, as_json, print_due)


@command.command()
@click.argument("suite", type=Path)
@click.argument("cases", nargs=-1)
@click.option("--all-due", is_flag=True, help="Every golden that is due, held-out ones too.")
@owner_option
def reviewed(suite: Path, cases: tuple[str, ...], all_due: bool, owner: str | None) -> None:
    """Record that you have found the goldens of CASES still right.

    \b
    seatrial goldens reviewed suite.yaml broken-item
    """
    from seatrial.authoring.editor.editing import load_editable
    from seatrial.authoring.goldens import mark_all_due, mark_reviewed
    from seatrial.core.text import counted

    if bool(cases) == all_due or (owner and cases):
        raise click.UsageError("Give either the ids of cases, or --all-due and perhaps --owner.")
    store = opened_store()
    editable = load_editable(store, suite)
    count = (
        mark_all_due(store, editable, owner, author())
        if all_due
        else mark_reviewed(store, editable, cases, author())
    )
    click.echo(f"Marked {counted(count, 'golden')} reviewed.")
