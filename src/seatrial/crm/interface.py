"""Declare the queries that a seller's agent may make."""

# A declaration has no body.
# mypy: disable-error-code="empty-body"

from typing import Annotated

from msgspec import Meta

from seatrial.crm.model import (
    Company,
    Contact,
    Email,
    Meeting,
    News,
    Opportunity,
    Transcript,
    TranscriptInfo,
    TranscriptMatch,
)
from seatrial.world.data.interface import DataInterface, Scope, query

Id = Annotated[str, Meta(pattern=r"^[\w-]+$", max_length=100, description="An id from an earlier result.")]
Words = Annotated[str, Meta(max_length=200, description="Each word must start a word of the text.")]
Limit = Annotated[int, Meta(ge=1, le=100, description="The most results to return.")]
Days = Annotated[int, Meta(ge=1, le=3650, description="How many days from now to look.")]


class SellerData(DataInterface, version=1):
    """Records are shared within an organisation. Mail, meetings and transcripts are one user's own."""

    org: Scope[str]
    """The organisation whose shared records are visible."""
    user: Scope[str]
    """The user whose mail, meetings and transcripts are visible."""

    @query
    def find_companies(self, words: Words = "", limit: Limit = 10) -> list[Company]:
        """Find companies by name or domain, in order of name. With no words, list them."""

    @query
    def get_company(self, company_id: Id) -> Company | None:
        """Get one company."""

    @query
    def find_contacts(
        self, words: Words = "", company_id: Id | None = None, limit: Limit = 20
    ) -> list[Contact]:
        """Find people by name, address or job title, or list those at a company, in order of name."""

    @query
    def get_contact(self, contact_id: Id) -> Contact | None:
        """Get one person, with their public profile."""

    @query
    def open_opportunities(self, company_id: Id | None = None, limit: Limit = 20) -> list[Opportunity]:
        """List the open opportunities, at one company or at all, the soonest to close first."""

    @query
    def find_opportunities(
        self, words: Words = "", company_id: Id | None = None, limit: Limit = 20
    ) -> list[Opportunity]:
        """Find opportunities, open or closed, by name, stage, owner or notes."""

    @query
    def recent_emails_with_contact(self, contact_id: Id, days: Days = 90, limit: Limit = 10) -> list[Email]:
        """Get the user's recent emails with one person, newest first."""

    @query
    def search_emails(self, words: Words, company_id: Id | None = None, limit: Limit = 10) -> list[Email]:
        """Search the subjects and bodies of the user's emails, newest first."""

    @query
    def get_thread(self, thread_id: Id, limit: Limit = 50) -> list[Email]:
        """Get the emails of one thread, newest first."""

    @query
    def recent_meetings_with_contact(
        self, contact_id: Id, days: Days = 90, limit: Limit = 10
    ) -> list[Meeting]:
        """Get the user's recent meetings with one person, newest first."""

    @query
    def upcoming_meetings(
        self, company_id: Id | None = None, days: Days = 14, limit: Limit = 20
    ) -> list[Meeting]:
        """Get the user's coming meetings, with one company or with all, soonest first."""

    @query
    def recent_transcripts(
        self, company_id: Id | None = None, days: Days = 90, limit: Limit = 10
    ) -> list[TranscriptInfo]:
        """List the transcripts of the user's recent meetings and calls, newest first, without their text."""

    @query
    def search_transcripts(
        self, words: Words, company_id: Id | None = None, limit: Limit = 10
    ) -> list[TranscriptMatch]:
        """Search all that was said in the user's meetings and calls. Gives the best lines of each, newest first."""

    @query
    def get_transcript(self, transcript_id: Id) -> Transcript | None:
        """Get the whole text of one meeting or call."""

    @query
    def recent_news(self, company_id: Id, days: Days = 90, limit: Limit = 10) -> list[News]:
        """Get recent news about a company, newest first."""
