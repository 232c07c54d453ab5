from typing import TYPE_CHECKING

import click

from seatrial.cli._options import json_option
from seatrial.cli._shared import opened_store, print_json

if TYPE_CHECKING:
    from seatrial.team.tokens import Role

_team_option = click.option(
    "--team", metavar="NAME", help="The token's team. Defaults to SEATRIAL_TEAM, or else `default`."
)


@click.group("token")
def command() -> None:
    """Make, list and revoke the tokens that sign in to the server."""


@command.command()
@click.argument("name")
@click.option(
    "--role", type=click.Choice(["viewer", "editor", "admin"]), default="viewer", help="What it may do."
)
@click.option(
    "--days", type=click.IntRange(1, 3650), metavar="N", help="How long it lasts. Unset, until it is revoked."
)
@_team_option
@json_option
def create(name: str, role: "Role", days: int | None, team: str | None, as_json: bool) -> None:
    """Print a new token for the person or system NAME. It cannot be shown again.

    \b
    seatrial token create ada --role editor --team payments --days 90
    """
    from seatrial.team import tokens

    made = tokens.create(opened_store(team).db, name, role, days)
    if as_json:
        print_json(made)
    else:
        click.echo(f"{name} is now {role} of team {made.token.team!r}. This is shown only once:", err=True)
        click.echo(made.secret)


@command.command("list")
@_team_option
@json_option
def list_(team: str | None, as_json: bool) -> None:
    """List a team's tokens.

    \b
    seatrial token list --team payments
    """
    from seatrial.team import tokens

    store = opened_store(team)
    found = tokens.of_team(store.db)
    if as_json:
        print_json(found)
        return
    for token in found:
        ends = f"until {token.expires_at:%Y-%m-%d}" if token.expires_at else "until revoked"
        click.echo(f"{token.role:6}  from {token.created_at:%Y-%m-%d} {ends:16}  {token.name}")
    if not found:
        click.echo(f"Team {store.team!r} has no tokens. `seatrial token create NAME` makes one.")


@command.command()
@click.argument("name")
@_team_option
def revoke(name: str, team: str | None) -> None:
    """Revoke a token, and end every browser's sign-in with it, at once.

    \b
    seatrial token revoke ada --team payments
    """
    from seatrial.team import tokens

    tokens.revoke(opened_store(team).db, name)
    click.echo(f"Revoked {name}.")
