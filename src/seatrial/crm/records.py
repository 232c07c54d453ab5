"""Define the records that readers find in exports, and the layers of nodes that are derived from them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any, NamedTuple

from seatrial.core.base import Record, digest
from seatrial.crm.model import Kind, Participant, Profile

SHARED = ""
"""The owner of what a whole organisation may see."""
_LONG_SALESFORCE_ID = re.compile(r":([0-9A-Za-z]{15})([A-Z0-5]{3})$")


class Employer(Record, frozen=True):
    """How a record refers to a company."""

    name: str = ""
    domain: str = ""
    key: str = ""
    """The id that the exporting system gave the company."""


class CompanyRecord(Record, frozen=True, tag="companies"):
    name: str
    domain: str = ""
    key: str = ""
    industry: str = ""
    description: str = ""


class PersonRecord(Record, frozen=True, tag="contacts"):
    name: str = ""
    addresses: tuple[str, ...] = ()
    phones: tuple[str, ...] = ()
    key: str = ""
    title: str = ""
    company: Employer = Employer()
    notes: str = ""
    profile: Profile | None = None


class OpportunityRecord(Record, frozen=True, tag="opportunities"):
    name: str
    company: Employer = Employer()
    contacts: tuple[Participant, ...] = ()
    contact_key: str = ""
    stage: str = ""
    open: bool = True
    amount: float | None = None
    currency: str = ""
    close_date: date | None = None
    owner: str = ""
    notes: str = ""


class NewsRecord(Record, frozen=True, tag="news"):
    title: str
    at: datetime
    company: Employer = Employer()
    summary: str = ""
    url: str = ""


class EmailRecord(Record, frozen=True, tag="emails"):
    at: datetime
    people: tuple[Participant, ...]
    """The sender first."""
    thread: tuple[str, ...]
    """This message's id, then the ids of all that it refers to."""
    subject: str = ""
    body: str = ""


class Occurrence(Record, frozen=True):
    at: datetime
    end: datetime | None = None
    title: str = ""
    people: tuple[Participant, ...] = ()
    location: str = ""
    notes: str = ""
    planned: datetime | None = None
    """When its series would have had it, if it was moved."""


class OccurrenceChange(Record, frozen=True):
    """An update to one occurrence of a series."""

    planned: datetime
    sequence: int = 0
    occurrence: Occurrence | None = None
    """None if it was cancelled."""
    onward: bool = False
    """Whether all the later occurrences change with it."""


class MeetingRecord(Record, frozen=True, tag="meetings"):
    """A series, with its changes applied. A cancelled meeting never occurs."""

    occurrences: tuple[Occurrence, ...]
    sequence: int = 0
    """The calendar's revision number."""
    changes: tuple[OccurrenceChange, ...] = ()
    partial: bool = False
    """Whether only changes are known, and not the series itself."""


class TranscriptRecord(Record, frozen=True, tag="transcripts"):
    at: datetime
    title: str
    text: str
    people: tuple[Participant, ...] = ()


PrivateRecord = EmailRecord | MeetingRecord | TranscriptRecord
AnyRecord = CompanyRecord | PersonRecord | OpportunityRecord | NewsRecord | PrivateRecord


def email_key(message_id: str) -> str:
    return f"emails:{message_id}"


def short_key(key: str) -> str:
    """Return the form in which ids are compared: a Salesforce id of 18 characters loses its 3 check characters."""
    if not (found := _LONG_SALESFORCE_ID.search(key)):
        return key
    groups = (found[1][start : start + 5] for start in (0, 5, 10))
    capitals = (sum(each.isupper() << at for at, each in enumerate(group)) for group in groups)
    check = "".join("ABCDEFGHIJKLMNOPQRSTUVWXYZ012345"[each] for each in capitals)
    return key[:-3] if found[2] == check else key


class SourcedRecord(Record, frozen=True):
    """A record, and where it was read."""

    record: AnyRecord
    key: str
    """An identity that is the same in every export, so that ingesting again updates the record."""
    file: str
    line: int | None = None
    written: float = 0
    """When a calendar wrote it, as a timestamp. It orders the equal revisions of one ingest."""


class StoredRecord(NamedTuple):
    """A record in the graph. Lists of these come in the order in which they were first ingested."""

    id: str
    record: Any
    last_ingest: int


def of_type(stored: Sequence[StoredRecord], kind: type) -> list[StoredRecord]:
    return [each for each in stored if isinstance(each.record, kind)]


class Node(NamedTuple):
    kind: Kind
    value: Any
    records: str
    """The ids of the records that it was made from, with spaces between."""


@dataclass
class Layer:
    """The nodes derived from one owner's records, before they are written."""

    org: str
    owner: str
    nodes: dict[str, Node] = field(default_factory=dict)
    doubts: dict[tuple[str, str], str] = field(default_factory=dict)
    """For each pair of possible duplicates, why they were not merged."""

    def id_for(self, prefix: str, origin: object) -> str:
        """Derive a node's id from its earliest record, so that the id stays as other records join it."""
        return f"{prefix}_{digest([self.org, self.owner, prefix, origin])[:14]}"

    def add(self, kind: Kind, value: Any, records: Iterable[str]) -> None:
        self.nodes[value.id] = Node(kind, value, " ".join(dict.fromkeys(records)))

    def doubt(self, left: str, right: str, reason: str) -> None:
        self.doubts.setdefault((min(left, right), max(left, right)), reason)
