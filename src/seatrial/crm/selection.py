"""Define how rows are searched, linked and ordered, identically for the database and for snapshots."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime

from msgspec import Struct

from seatrial.core.base import Json
from seatrial.crm.model import Kind
from seatrial.world.data.words import unaccented, word_start, words_of

Row = Mapping[str, Json]

LINKS = ("company_id", "company_ids", "contact_ids", "thread_id", "meeting_id")
"""The fields that are edges."""
_SEARCHED = {
    "companies": ("name", "other_names", "domains"),
    "contacts": ("name", "other_names", "addresses", "title"),
    "opportunities": ("name", "stage", "owner", "notes"),
    "emails": ("subject", "body"),
    "transcripts": ("title", "text"),
}
_EXCERPTS = 5
_EXCERPT_LENGTH = 1200


class Selection(Struct, frozen=True):
    """A query for rows of one kind, ordered by `rank_of` and then by id."""

    kind: Kind
    limit: int = 1
    id: str | None = None
    link: tuple[str, str | None] = ("", None)
    """A field, and the id that it must hold, if any."""
    words: Sequence[str] = ()
    after: datetime | None = None
    until: datetime | None = None
    only_open: bool = False
    descending: bool = False


def values_of(row: Row, field: str) -> list[str]:
    value = row.get(field) or []
    return [value] if isinstance(value, str) else value


def links_of(row: Row) -> Iterator[tuple[str, str]]:
    return ((field, target) for field in LINKS for target in values_of(row, field))


def searched_text(kind: str, row: Row) -> str:
    return "\n".join(value for field in _SEARCHED.get(kind, ()) for value in values_of(row, field))


def word_list(text: str) -> str:
    """Join the distinct words, each after a space, so that searching for ` budg` matches a word's start."""
    return " " + " ".join(dict.fromkeys(words_of(text)))


def rank_of(kind: str, row: Row) -> str:
    """Return a row's sort key: its name, close date or time."""
    if kind in ("companies", "contacts"):
        return unaccented(row["name"])[:200].replace("\0", "")  # PostgreSQL stores no NUL
    if kind == "opportunities":
        return str(row.get("close_date") or "9999")
    at: str = row["at"]
    if len(at) == 20 and at[-1] == "Z":  # nearly every row
        return f"{at[:-1]}.000000+00:00"
    return rank_of_time(datetime.fromisoformat(at))


def rank_of_time(moment: datetime) -> str:
    return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC).isoformat(timespec="microseconds")


def excerpts(text: str, words: Sequence[str]) -> list[str]:
    """Return the lines that hold the most of `words`, in their original order."""
    scored = []
    for number, line in enumerate(text.splitlines()):
        bare = unaccented(line)
        if found := [hit for word in words if (hit := word_start(word).search(bare))]:
            start = max(0, min(found[0].start() - _EXCERPT_LENGTH // 2, len(line) - _EXCERPT_LENGTH))
            scored.append((-len(found), number, line[start : start + _EXCERPT_LENGTH]))
    return [line for _, _, line in sorted(heapq.nsmallest(_EXCERPTS, scored), key=lambda each: each[1])]
