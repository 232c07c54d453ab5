"""What a seller's world is made of. These are the graph's nodes, the snapshot's rows and the queries' results."""

from datetime import date, datetime
from typing import Literal

from msgspec import Struct

Kind = Literal["companies", "contacts", "opportunities", "emails", "meetings", "transcripts", "news"]


class Company(Struct, frozen=True, kw_only=True):
    id: str
    name: str
    other_names: list[str] = []
    domains: list[str] = []
    industry: str = ""
    description: str = ""


class Profile(Struct, frozen=True, kw_only=True):
    """A person's public page, such as on a professional network."""

    url: str = ""
    headline: str = ""
    summary: str = ""
    location: str = ""


class Contact(Struct, frozen=True, kw_only=True):
    id: str
    name: str
    other_names: list[str] = []
    addresses: list[str] = []
    phones: list[str] = []
    title: str = ""
    company_id: str | None = None
    notes: str = ""
    profile: Profile | None = None


class Opportunity(Struct, frozen=True, kw_only=True):
    id: str
    name: str
    company_id: str | None = None
    contact_ids: list[str] = []
    stage: str = ""
    open: bool = True
    amount: float | None = None
    currency: str = ""
    close_date: date | None = None
    owner: str = ""
    notes: str = ""


class Participant(Struct, frozen=True):
    name: str = ""
    address: str = ""


class Activity(Struct, frozen=True, kw_only=True):
    """Something that passed between people, which only the user who ingested it may see."""

    id: str
    at: datetime
    contact_ids: list[str] = []
    company_ids: list[str] = []


class Email(Activity, frozen=True, kw_only=True):
    thread_id: str
    sender: Participant
    recipients: list[Participant] = []
    subject: str = ""
    body: str = ""


class Meeting(Activity, frozen=True, kw_only=True):
    title: str = ""
    end: datetime | None = None
    attendees: list[Participant] = []
    location: str = ""
    notes: str = ""


class TranscriptInfo(Activity, frozen=True, kw_only=True):
    title: str = ""
    meeting_id: str | None = None
    """None for a call that is in no calendar."""


class Transcript(TranscriptInfo, frozen=True, kw_only=True):
    text: str = ""
    """One turn a line."""


class TranscriptMatch(TranscriptInfo, frozen=True, kw_only=True):
    excerpts: list[str] = []


class News(Struct, frozen=True, kw_only=True):
    id: str
    at: datetime
    company_id: str | None = None
    title: str
    summary: str = ""
    url: str = ""
