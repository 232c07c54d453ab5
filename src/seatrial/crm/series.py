"""Combine the revisions of a meeting series, in whatever order they arrive."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from seatrial.crm.records import MeetingRecord, Occurrence, OccurrenceChange


def revised(old: MeetingRecord, new: MeetingRecord) -> MeetingRecord:
    """Take the series and each changed occurrence from its highest revision. Of equal ones, `new` wins."""
    keeps_old = (not old.partial, old.sequence) > (not new.partial, new.sequence)
    series, other = (old, new) if keeps_old else (new, old)
    changes = {each.planned: each for each in series.changes}
    occurrences = list(series.occurrences)
    for change in other.changes:
        known = changes.get(change.planned)
        lead = change.sequence - (known or series).sequence
        if lead < 0 or (lead == 0 and not (keeps_old or (other.partial and not known))):
            continue
        # A later export of the series may have dropped the occurrence.
        in_series = any((each.planned or each.at) == change.planned for each in occurrences)
        if in_series or known or (other.partial and (lead or series.partial)):
            changes[change.planned] = change
            occurrences = list(_changed(occurrences, change))
    if tuple(changes.values()) == series.changes:
        return series
    return replace(
        series,
        occurrences=tuple(sorted(occurrences, key=lambda each: (each.at, each.planned or each.at))),
        changes=tuple(changes[planned] for planned in sorted(changes)),
    )


def _changed(occurrences: Sequence[Occurrence], change: OccurrenceChange) -> Iterator[Occurrence]:
    if moved := change.occurrence:
        yield moved
    for each in occurrences:
        planned = each.planned or each.at
        if planned < change.planned or (planned > change.planned and not change.onward):
            yield each
        elif moved and planned > change.planned:
            later = planned - change.planned
            yield replace(moved, at=moved.at + later, end=moved.end and moved.end + later, planned=planned)
