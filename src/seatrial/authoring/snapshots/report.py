"""Print the results of the `snapshot` and `graph` commands."""

import itertools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import msgspec

from seatrial.core.base import Json, as_text
from seatrial.core.text import counted, some_of
from seatrial.report.format import and_more, printable
from seatrial.report.terminal import open_console, plain, table

if TYPE_CHECKING:
    from seatrial.authoring.snapshots.diff import Difference, SnapshotDiff
    from seatrial.authoring.snapshots.verify import QueryCheck
    from seatrial.crm.ingest import Ingested
    from seatrial.crm.reading import DoubtfulMerge, Traced
    from seatrial.world.data.snapshot import Captured

_MOST_LINES = 20


def _say(*lines: str) -> None:
    if lines:
        open_console().out("\n".join(map(printable, lines)))


def _first(lines: Sequence[str]) -> list[str]:
    more = len(lines) - _MOST_LINES
    return [*lines[:_MOST_LINES], f"  {and_more(more)}"] if more > 0 else list(lines)


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items())


def _brief(value: Json) -> str:
    return printable(msgspec.json.encode(value).decode(), 100)


def print_ingested(result: "Ingested") -> None:
    _say(
        *_first([str(note) for note in result.notes]),
        f"Records: {result.added:,} added, {result.updated:,} updated, {result.unchanged:,} unchanged.",
        f"Graph: {_counts(result.nodes)}.",
    )
    if result.doubts:
        _say(f"Left {counted(result.doubts, 'doubtful merge')} unmade; `seatrial graph doubts` lists them.")


def print_doubts(doubts: Sequence["DoubtfulMerge"]) -> None:
    lines = []
    for doubt in doubts:
        lines.append(f"{doubt.reason.capitalize()}:")
        for side in (doubt.left, doubt.right):
            lines.append(f"  {side.id}  {side.name}  ({some_of([str(each) for each in side.sources], 3)})")
    _say(*lines, f"{counted(len(doubts), 'doubtful merge')}.")


def print_sources(node: "Traced") -> None:
    _say(f"{node.id}  {node.name}")
    _say(*(f"  {each}  {printable(as_text(each.record), 200)}" for each in node.sources))


def print_captured(captured: "Captured") -> None:
    scope = ", ".join(f"{name}={value}" for name, value in captured.scope.items()) or "everyone"
    _say(
        f"Wrote {captured.file}: {captured.interface} version {captured.version} for {scope}, "
        f"at {captured.moment:%Y-%m-%d %H:%M} UTC, digest {captured.digest}.",
        f"Rows: {_counts(captured.rows)}.",
    )


def print_verified(checks: Sequence["QueryCheck"]) -> None:
    listing = table("Query", ">Calls", ">With data", ">Differ")
    for check in checks:
        listing.add_row(plain(check.query), *map(str, (check.calls, check.with_data, check.disagreements)))
    open_console().print(listing)
    for check in checks:
        for each in check.examples:
            _say(
                f"{check.query} {_brief(each.args)} differs at {each.at}",
                f"  live:     {_brief(each.live)}",
                f"  snapshot: {_brief(each.snapshot)}",
            )
    if any(check.disagreements for check in checks):
        _say("The two sides differ: in their code, or because the live data has changed since the capture.")
    elif empty := [check.query for check in checks if not check.with_data]:
        _say(
            f"No call of {some_of(empty)} found data, so nothing is shown of it. Raise --calls, or add data."
        )
    else:
        _say(f"Live and snapshot agree on all {sum(check.calls for check in checks):,} calls.")


def print_diff(diff: "SnapshotDiff") -> None:
    _say(*(f"{name}: {_changed(change)}" for name, change in diff.header.items()))
    for name, each in diff.tables.items():
        order = ", in another order" if each.reordered else ""
        _say(
            f"{name}: {len(each.added):,} added, {len(each.removed):,} removed, {len(each.changed):,} changed{order}"
        )
        lines = [f"  + {key}" for key in each.added] + [f"  - {key}" for key in each.removed]
        for key, fields in each.changed.items():
            lines += [f"  ~ {key}.{field}: {_changed(change)}" for field, change in fields.items()]
        _say(*_first(lines))
    if not diff.header and not diff.tables:
        _say("The snapshots are the same.")


def _changed(change: "Difference") -> str:
    before, after = change.before, change.after
    if isinstance(before, str) and isinstance(after, str):
        start = len(list(itertools.takewhile(bool, map(str.__eq__, before, after)))) - 30
        if start > 0:
            before, after = f"…{before[start:]}", f"…{after[start:]}"
    return f"{_brief(before)} -> {_brief(after)}"
