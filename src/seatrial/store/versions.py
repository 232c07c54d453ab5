"""Marks that change whenever what they stand for does, so that a stored figure shows when it is out of date."""

import os

import sqlalchemy as sa

from seatrial.store.database import Database
from seatrial.store.schema import stamps

LABELS = "labels"
"""All that people's labels bear on: the labels, the samples drawn and the judges' records."""


def quarantine_of(suite: str) -> str:
    return f"quarantine of {suite}"


def new_stamp() -> str:
    """Random, since a count would repeat itself in a restored store."""
    return os.urandom(8).hex()


def renew(db: Database, connection: sa.Connection, topic: str) -> None:
    """Call it in the transaction that makes the change."""
    values = {"team": db.team, "topic": topic, "stamp": new_stamp()}
    connection.execute(db.upsert(stamps), values)
