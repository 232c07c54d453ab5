"""Capture a snapshot from a user's live data interface."""

import asyncio
import inspect
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from seatrial.authoring.snapshots.pseudonyms import pseudonym_key, pseudonymise
from seatrial.core.base import Json
from seatrial.core.errors import InputError, PlatformError, SeatrialError
from seatrial.files.code import load_object
from seatrial.files.documents import paused_gc
from seatrial.world.data.backend import check_usable
from seatrial.world.data.interface import DataInterface, FromSnapshot
from seatrial.world.data.snapshot import Captured, Row, Snapshot, check_replaceable, write_snapshot
from seatrial.world.data.types import to_json
from seatrial.world.rows import by_key


def capture_to_file(
    live: str,
    out: Path,
    *,
    scope: Mapping[str, str],
    settings: Mapping[str, str],
    at: datetime | None = None,
    pseudonyms: Sequence[str] = (),
) -> Captured:
    """Capture and write a snapshot. `live` names the implementation as `file.py:Class` or `module:Class`."""
    check_replaceable(out, pseudonyms)
    moment = at.replace(tzinfo=at.tzinfo or UTC).astimezone(UTC) if at else datetime.now(UTC)
    snapshot = capture(open_live(load_object(live, Path.cwd()), scope, settings, moment))
    if pseudonyms:
        snapshot = pseudonymise(snapshot, pseudonyms, pseudonym_key())
    written = write_snapshot(out, snapshot)
    rows = {name: len(rows) for name, rows in written.tables.items()}
    return Captured(str(out), written.interface, written.version, written.scope, moment, written.digest, rows)


def open_live(
    make: Callable[..., Any], scope: Mapping[str, Json], settings: Mapping[str, Json], moment: datetime
) -> DataInterface:
    """Instantiate the live class, or call its factory, and freeze its clock at `moment`."""
    name = getattr(make, "__name__", repr(make))
    if isinstance(make, type) and issubclass(make, FromSnapshot):
        raise InputError(f"{name} answers from a snapshot. Name the live implementation.")
    try:
        live = make(**scope, **settings)
    except TypeError as error:
        raise InputError(
            f"Could not make {name}: {error}\nGive its scope as --scope NAME=VALUE, and any other "
            "argument as --with NAME=VALUE."
        ) from error
    except SeatrialError:
        raise
    except Exception as error:
        raise PlatformError(f"Could not make {name}: {type(error).__name__}: {error}") from error
    if not isinstance(live, DataInterface) or "_moment" not in vars(live):
        raise InputError(f"{name} must give a `DataInterface` whose `__init__` calls `super().__init__`.")
    check_usable(type(live))
    live._moment = moment
    return live


@paused_gc()
def capture(live: DataInterface) -> Snapshot:
    """Build a snapshot in memory from the `aggregate` method of `live`."""
    moment = live.now.astimezone(UTC)
    name = type(live).__name__
    try:
        tables = asyncio.run(_aggregate(live))
    except SeatrialError:
        raise
    except NotImplementedError as error:
        raise InputError(f"{error}.") from None
    except Exception as error:
        raise PlatformError(f"{name}.aggregate raised {type(error).__name__}: {error}") from error
    snapshot = Snapshot(
        interface=live.interface.__name__,
        version=live.version,
        scope={name: to_json(getattr(live, name)) for name in live.scope_types},
        moment=moment,
        queries={name: declared.fingerprint for name, declared in live.queries.items()},
        keys=dict(live.keys),
        tables=tables,
    )
    if not any(tables.values()):
        raise InputError(f"{name} has no data for the scope {snapshot.scope}. Check its spelling.")
    for table, rows in tables.items():
        try:
            by_key(table, rows, snapshot.key_of(table))
        except InputError as error:
            raise InputError(
                f"{error} An interface names a key as `keys = {{{table!r}: 'field'}}`."
            ) from None
    return snapshot


async def _aggregate(live: DataInterface) -> dict[str, list[Row]]:
    found = live.aggregate()
    tables = await found if inspect.isawaitable(found) else found
    return {name: _rows(rows, live.keys.get(name, "id")) for name, rows in tables.items()}


def _rows(rows: Any, key: str) -> list[Row]:
    if isinstance(rows, Mapping):  # A snapshot's rows hold their keys.
        return [{key: to_json(name)} | _row(each) for name, each in rows.items()]
    return [_row(each) for each in rows]


def _row(value: Any) -> Json:
    # Database drivers' rows have `keys` without being dicts.
    return to_json(dict(value) if hasattr(value, "keys") else value)
