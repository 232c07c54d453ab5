"""Capturing and verifying snapshot files, with the implementations named as users name them."""

import os
import secrets
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

from seatrial.authoring.snapshots.live import capture, open_live
from seatrial.authoring.snapshots.pseudonyms import pseudonymise
from seatrial.authoring.snapshots.verify import QueryCheck, verify
from seatrial.files.code import load_object
from seatrial.world.data.frozen import open_frozen
from seatrial.world.data.snapshot import Captured, check_replaceable, write_snapshot


def capture_to_file(
    live: str,
    out: Path,
    *,
    scope: Mapping[str, str],
    settings: Mapping[str, str],
    at: datetime | None = None,
    pseudonyms: Sequence[str] = (),
) -> Captured:
    check_replaceable(out, pseudonyms)
    moment = at.replace(tzinfo=at.tzinfo or UTC).astimezone(UTC) if at else datetime.now(UTC)
    snapshot = capture(open_live(load_object(live, Path.cwd()), scope, settings, moment))
    if pseudonyms:
        # With a key that anyone knew, trying likely names would reverse the pseudonyms.
        key = os.environ.get("SEATRIAL_PSEUDONYM_KEY") or secrets.token_hex()
        snapshot = pseudonymise(snapshot, pseudonyms, key.encode())
    written = write_snapshot(out, snapshot)
    rows = {name: len(rows) for name, rows in written.tables.items()}
    return Captured(str(out), written.interface, written.version, written.scope, moment, written.digest, rows)


def verify_file(
    path: Path, live: str, interface: str, *, settings: Mapping[str, str], calls: int = 100, seed: int = 0
) -> list[QueryCheck]:
    frozen = open_frozen(path, load_object(interface, Path.cwd()))
    opened = open_live(load_object(live, Path.cwd()), frozen.snapshot.scope, settings, frozen.snapshot.moment)
    return verify(opened, frozen, calls=calls, seed=seed)
