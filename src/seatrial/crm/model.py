"""Define the graph's node types, which are also a snapshot's rows and the queries' results."""

from datetime import date, datetime
from typing import Literal

from msgspec import Struct

Kind = Literal["companies", "contacts", "opportunities", "emails", "meetings", "transcripts", "news"]


class Company(Struct, frozen=True, kw_only=True):
    """A company, merged from all the records that refer to it."""

    id: str
    """The company's id in the graph."""
    name: str
    """The preferred spelling of its name."""
    other_names: list[str] = []
    """The other spellings found."""
    domains: list[str] = []
    """Its web and email domains."""
    industry: str = ""
    """The industry in the newest record that has one."""
    description: str = ""
    """The description in the newest record that has one."""


class Profile(Struct, frozen=True, kw_only=True):
    """A person's public page, such as on a professional network."""

    url: str = ""
    """The page's address."""
    headline: str = ""
    """The page's one-line description."""
    summary: str = ""
    """The page's biography."""
    location: str = ""
    """Where the person is based."""


class Contact(Struct, frozen=True, kw_only=True):
    """A person, merged from all the records that refer to them."""

    id: str
    """The person's id in the graph."""
    name: str
    """The fullest spelling of their name, or their address if no name is known."""
    other_names: list[str] = []
    """The other spellings found."""
    addresses: list[str] = []
    """Their email addresses."""
    phones: list[str] = []
    """Their phone numbers, as written."""
    title: str = ""
    """The job title in the newest record that has one."""
    company_id: str | None = None
    """The id of their employer, if known."""
    notes: str = ""
    """The notes of all their records."""
    profile: Profile | None = None
    """Their public profile, if known."""


class Opportunity(Struct, frozen=True, kw_only=True):
    """A deal in the sales pipeline."""

    id: str
    """The opportunity's id in the graph."""
    name: str
    """The deal's name."""
    company_id: str | None = None
    """The id of the buying company, if known."""
    contact_ids: list[str] = []
    """The ids of the contacts that it names."""
    stage: str = ""
    """The sales stage, as exported."""
    open: bool = True
    """False once the deal is closed, won or lost."""
    amount: float | None = None
    """The deal's value, if given."""
    currency: str = ""
    """The amount's currency code or symbol, as exported."""
    close_date: date | None = None
    """The expected or actual closing date."""
    owner: str = ""
    """The seller who owns the deal, as exported."""
    notes: str = ""
    """Its notes, description and next step."""


class Participant(Struct, frozen=True):
    """A person as an email or a meeting names them."""

    name: str = ""
    """The display name, or empty."""
    address: str = ""
    """The email address in lower case, or empty."""


class Activity(Struct, frozen=True, kw_only=True):
    """An email, meeting or transcript. Only the user who ingested it may see it."""

    id: str
    """Its id in the graph."""
    at: datetime
    """When it was sent or began, in UTC."""
    contact_ids: list[str] = []
    """The ids of the contacts who took part."""
    company_ids: list[str] = []
    """The ids of the participants' companies."""


class Email(Activity, frozen=True, kw_only=True):
    """One of the user's emails."""

    thread_id: str
    """The id shared by all the emails of its thread."""
    sender: Participant
    """Who sent it."""
    recipients: list[Participant] = []
    """Everyone in To, Cc and Bcc."""
    subject: str = ""
    """The subject line."""
    body: str = ""
    """The body, as plain text."""


class Meeting(Activity, frozen=True, kw_only=True):
    """One occurrence of an event in the user's calendar."""

    title: str = ""
    """The event's title."""
    end: datetime | None = None
    """When it ends, in UTC, if known."""
    attendees: list[Participant] = []
    """The organizer and the invited people."""
    location: str = ""
    """The event's place or link."""
    notes: str = ""
    """The event's description."""


class TranscriptInfo(Activity, frozen=True, kw_only=True):
    """A transcript of a meeting or a call, without its text."""

    title: str = ""
    """The title of the meeting or call."""
    meeting_id: str | None = None
    """The id of its meeting, or None for a call that is in no calendar."""


class Transcript(TranscriptInfo, frozen=True, kw_only=True):
    """A transcript of a meeting or a call, with its text."""

    text: str = ""
    """What was said, with one speaker's turn on each line."""


class TranscriptMatch(TranscriptInfo, frozen=True, kw_only=True):
    """A transcript that a search found."""

    excerpts: list[str] = []
    """Up to five lines that best match the search, in the order in which they were said."""


class News(Struct, frozen=True, kw_only=True):
    """A news item about a company."""

    id: str
    """The item's id in the graph."""
    at: datetime
    """When it was published, in UTC."""
    company_id: str | None = None
    """The id of the company, if known."""
    title: str
    """The headline."""
    summary: str = ""
    """The item's summary or text."""
    url: str = ""
    """The link to it."""
