"""`seatrial snapshot`"""

from datetime import datetime
from pathlib import Path

import click

from seatrial.cli._shared import json_option, print_json

_File = click.Path(dir_okay=False, path_type=Path)


def _pairs(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for each in given:
        name, equals, value = each.partition("=")
        if not (name and equals) or name in pairs:
            raise click.BadParameter(f"{each!r}. Write NAME=VALUE, once for each name.")
        pairs[name] = value
    return pairs


_settings = click.option(
    "--with",
    "settings",
    multiple=True,
    callback=_pairs,
    metavar="NAME=VALUE",
    help="Another argument of LIVE, such as its database. It is not stored.",
)


@click.group()
def command() -> None:
    """Freeze live data into a file that trials read."""


@command.command()
@click.argument("live")
@click.option("--scope", multiple=True, callback=_pairs, metavar="NAME=VALUE", help="Whose data to capture.")
@_settings
@click.option("--out", required=True, type=_File, help="The JSON file to write.")
@click.option(
    "--at", type=datetime.fromisoformat, metavar="TIME", help="The moment, in ISO 8601. [default: now]"
)
@click.option(
    "--pseudonym",
    "pseudonyms",
    multiple=True,
    metavar="TABLE.FIELD",
    help="Replace this field's values everywhere. SEATRIAL_PSEUDONYM_KEY keeps them the same next time.",
)
@json_option
def capture(
    live: str,
    scope: dict[str, str],
    settings: dict[str, str],
    out: Path,
    at: datetime | None,
    pseudonyms: tuple[str, ...],
    as_json: bool,
) -> None:
    """Write all that one scope may see. LIVE is the live implementation, as file.py:Class or module:Class.

    \b
    seatrial snapshot capture shop.py:LiveShop --scope shop=north --out north.json
    """
    from seatrial.report.graph_and_snapshot import print_captured
    from seatrial.runner.cases.snapshots import capture_to_file

    captured = capture_to_file(live, out, scope=scope, settings=settings, at=at, pseudonyms=pseudonyms)
    (print_json if as_json else print_captured)(captured)


@command.command()
@click.argument("snapshot", type=_File)
@click.option("--live", required=True, help="The live implementation, as file.py:Class or module:Class.")
@click.option("--interface", required=True, help="The snapshot implementation, as the suite names it.")
@_settings
@click.option("--calls", type=click.IntRange(1), default=100, show_default=True, help="Calls of each query.")
@click.option("--seed", default=0, show_default=True, help="Chooses the generated arguments.")
@json_option
def verify(
    snapshot: Path, live: str, interface: str, settings: dict[str, str], calls: int, seed: int, as_json: bool
) -> None:
    """Check that live data and a snapshot answer generated arguments alike.

    Exits 1 if they differ, and 3 if some query never found data, so that nothing was shown of it.

    \b
    seatrial snapshot verify north.json --live shop.py:LiveShop --interface shop.py:FrozenShop
    """
    from seatrial.report.graph_and_snapshot import print_verified
    from seatrial.runner.cases.snapshots import verify_file

    checks = verify_file(snapshot, live, interface, settings=settings, calls=calls, seed=seed)
    (print_json if as_json else print_verified)(checks)
    if any(check.disagreements for check in checks):
        raise click.exceptions.Exit(1)
    if not checks or not all(check.with_data for check in checks):
        raise click.exceptions.Exit(3)


@command.command()
@click.argument("before", type=_File)
@click.argument("after", type=_File)
@json_option
def diff(before: Path, after: Path, as_json: bool) -> None:
    """Show the rows and fields that differ between two snapshots.

    \b
    seatrial snapshot diff february.json march.json
    """
    from seatrial.report.graph_and_snapshot import print_diff
    from seatrial.world.data.diff import diff_snapshots
    from seatrial.world.data.snapshot import read_snapshot

    (print_json if as_json else print_diff)(diff_snapshots(read_snapshot(before), read_snapshot(after)))
