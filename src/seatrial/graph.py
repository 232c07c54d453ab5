"""A seller's knowledge graph behind a ready data interface. Safe to import in production."""

from seatrial.crm.answers import LiveSellerData, SnapshotSellerData
from seatrial.crm.interface import SellerData
from seatrial.crm.model import (
    Company,
    Contact,
    Email,
    Meeting,
    News,
    Opportunity,
    Participant,
    Profile,
    Transcript,
    TranscriptInfo,
    TranscriptMatch,
)

__all__ = [
    "Company",
    "Contact",
    "Email",
    "LiveSellerData",
    "Meeting",
    "News",
    "Opportunity",
    "Participant",
    "Profile",
    "SellerData",
    "SnapshotSellerData",
    "Transcript",
    "TranscriptInfo",
    "TranscriptMatch",
]
