from datetime import datetime
from pathlib import Path

import click

from seatrial.cli._options import FILE, json_option, pairs_option
from seatrial.cli._shared import print_json, prints_to_stderr

_settings = pairs_option(
    "--with", "settings", help="Another argument of LIVE, such as its database. It is not stored."
)


@click.group("snapshot")
def command() -> None:
    """Freeze live data into a file that trials read."""


@command.command()
@click.argument("live")
@pairs_option("--scope", help="Whose data to capture.")
@_settings
@click.option(
    "--out", required=True, type=FILE, help="The file to write: JSON, or for a database, SQLite or .sql."
)
@click.option(
    "--whole", multiple=True, metavar="TABLE", help="Of a database, copy all rows of this shared table."
)
@click.option(
    "--at", type=datetime.fromisoformat, metavar="TIME", help="The moment, in ISO 8601. Unset, now."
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
    whole: tuple[str, ...],
    at: datetime | None,
    pseudonyms: tuple[str, ...],
    as_json: bool,
) -> None:
    """Write all that one scope may see. LIVE is the live implementation, as file.py:Class or module:Class.

    LIVE may also be a SQL database: its URL, '$VARIABLE' for a variable that holds the URL, or a SQLite file.

    \b
    seatrial snapshot capture shop.py:LiveShop --scope shop=north --out north.json
    seatrial snapshot capture '$DATABASE_URL' --scope shops.id=7 --out north.sql
    """
    from seatrial.authoring.snapshots.database import capture_database, names_database
    from seatrial.authoring.snapshots.report import print_captured_database

    if names_database(live):
        if settings or at:
            raise click.UsageError(
                "A database is captured as it is now, so it takes neither --at nor --with."
            )
        copied = capture_database(live, out, scope=scope, whole=whole, pseudonyms=pseudonyms)
        (print_json if as_json else print_captured_database)(copied)
        return
    if whole:
        raise click.UsageError("--whole is for the tables of a database, and LIVE names none.")
    from seatrial.authoring.snapshots.capture import capture_to_file
    from seatrial.authoring.snapshots.report import print_captured

    with prints_to_stderr():
        captured = capture_to_file(live, out, scope=scope, settings=settings, at=at, pseudonyms=pseudonyms)
    (print_json if as_json else print_captured)(captured)


@command.command()
@click.argument("snapshot", type=FILE)
@click.option("--live", required=True, metavar="FILE.py:CLASS", help="The live implementation.")
@click.option(
    "--interface",
    required=True,
    metavar="FILE.py:CLASS",
    help="The snapshot implementation, as the suite names it.",
)
@_settings
@click.option("--calls", type=click.IntRange(1), default=100, metavar="N", help="Calls of each query.")
@click.option("--seed", default=0, metavar="N", help="Chooses the generated arguments.")
@json_option
def verify(
    snapshot: Path, live: str, interface: str, settings: dict[str, str], calls: int, seed: int, as_json: bool
) -> None:
    """Check that live data and a snapshot answer generated arguments alike.

    Exits 1 if they differ, and 3 if some query never found data, so that nothing was shown of it.

    \b
    seatrial snapshot verify north.json --live shop.py:LiveShop --interface shop.py:FrozenShop
    """
    from seatrial.authoring.snapshots.report import print_verified
    from seatrial.authoring.snapshots.verify import verify_file

    with prints_to_stderr():
        checks = verify_file(snapshot, live, interface, settings=settings, calls=calls, seed=seed)
    (print_json if as_json else print_verified)(checks)
    if any(check.disagreements for check in checks):
        raise click.exceptions.Exit(1)
    if not checks or not all(check.with_data for check in checks):
        raise click.exceptions.Exit(3)


@command.command()
@click.argument("before", type=FILE)
@click.argument("after", type=FILE)
@json_option
def diff(before: Path, after: Path, as_json: bool) -> None:
    """Show the rows and fields that differ between two snapshots.

    \b
    seatrial snapshot diff february.json march.json
    """
    from seatrial.authoring.snapshots.diff import diff_snapshots
    from seatrial.authoring.snapshots.report import print_diff
    from seatrial.world.data.snapshot import read_snapshot

    (print_json if as_json else print_diff)(diff_snapshots(read_snapshot(before), read_snapshot(after)))
