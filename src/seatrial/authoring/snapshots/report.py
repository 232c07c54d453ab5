"""Print the results of the `snapshot` commands."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec

from seatrial.core.base import Json
from seatrial.core.text import brief_pair, some_of
from seatrial.report.format import printable
from seatrial.report.terminal import first_lines, named_counts, open_console, plain, print_lines, table

if TYPE_CHECKING:
    from seatrial.authoring.snapshots.database import CapturedDatabase
    from seatrial.authoring.snapshots.diff import Difference, SnapshotDiff
    from seatrial.authoring.snapshots.verify import QueryCheck
    from seatrial.world.data.snapshot import Captured


def _brief(value: Json) -> str:
    return printable(msgspec.json.encode(value).decode(), 100)


def print_captured_database(captured: "CapturedDatabase") -> None:
    scope = ", ".join(f"{name}={value}" for name, value in captured.scope.items()) or "everyone"
    print_lines(
        f"Wrote {captured.file} for {scope}.", f"Rows: {named_counts(captured.rows)}.", *captured.notes
    )


def print_captured(captured: "Captured") -> None:
    scope = ", ".join(f"{name}={value}" for name, value in captured.scope.items()) or "everyone"
    print_lines(
        f"Wrote {captured.file}: {captured.interface} version {captured.version} for {scope}, "
        f"at {captured.moment:%Y-%m-%d %H:%M} UTC, digest {captured.digest}.",
        f"Rows: {named_counts(captured.rows)}.",
    )


def print_verified(checks: Sequence["QueryCheck"]) -> None:
    listing = table("Query", ">Calls", ">With data", ">Differ")
    for check in checks:
        listing.add_row(plain(check.query), *map(str, (check.calls, check.with_data, check.disagreements)))
    open_console().print(listing)
    for check in checks:
        for each in check.examples:
            print_lines(
                f"{check.query} {_brief(each.args)} differs at {each.at}",
                f"  live:     {_brief(each.live)}",
                f"  snapshot: {_brief(each.snapshot)}",
            )
    if any(check.disagreements for check in checks):
        print_lines(
            "The two sides differ: in their code, or because the live data has changed since the capture."
        )
    elif empty := [check.query for check in checks if not check.with_data]:
        print_lines(
            f"No call of {some_of(empty)} found data, so nothing is shown of it. Raise --calls, or add data."
        )
    else:
        print_lines(f"Live and snapshot agree on all {sum(check.calls for check in checks):,} calls.")


def print_diff(diff: "SnapshotDiff") -> None:
    print_lines(*(f"{name}: {_changed(change)}" for name, change in diff.header.items()))
    for name, each in diff.tables.items():
        order = ", in another order" if each.reordered else ""
        print_lines(
            f"{name}: {len(each.added):,} added, {len(each.removed):,} removed, {len(each.changed):,} changed{order}"
        )
        lines = [f"  + {key}" for key in each.added] + [f"  - {key}" for key in each.removed]
        for key, fields in each.changed.items():
            lines += [f"  ~ {key}.{field}: {_changed(change)}" for field, change in fields.items()]
        print_lines(*first_lines(lines))
    if not diff.header and not diff.tables:
        print_lines("The snapshots are the same.")


def _changed(change: "Difference") -> str:
    return printable(" -> ".join(brief_pair(change.before, change.after, 100)))
