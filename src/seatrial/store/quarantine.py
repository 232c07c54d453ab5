"""Read the quarantine: the flaky cases that the gate sets aside for each suite and agent."""

from datetime import datetime

import sqlalchemy as sa

from seatrial.core.base import Record
from seatrial.core.run import RunResults
from seatrial.store import codec
from seatrial.store.database import Database, matching
from seatrial.store.schema import quarantine


class FlakyCase(Record, frozen=True):
    case: str
    digest: str
    """A quarantine holds only while the case has this digest."""
    passed: int
    failed: int
    errored: int
    cause: str
    """A stable code, for scripts."""
    suggestion: str
    example: str
    """Why one of its trials failed."""


class Quarantined(Record, frozen=True):
    suite: str
    agent: str
    owner: str | None
    run: str
    """The id of the run that showed the case to be flaky."""
    since: datetime
    finding: FlakyCase
    by: str = ""
    """Who quarantined it. Seatrial 0.1 kept no name or reason."""
    reason: str = ""
    lapsed: bool = False
    """The newest run has the case in another form, so gates count it again. Only listings work this out."""


def entries(db: Database, suite: str | None = None, agent: str | None = None) -> list[Quarantined]:
    wanted = matching(quarantine, team=db.team, suite=suite, agent=agent)
    query = sa.select(quarantine.c.body).where(wanted).order_by(*quarantine.primary_key)
    with db.once() as connection:
        return [codec.decode(body, Quarantined) for body in connection.scalars(query)]


def quarantined_ids(db: Database, results: RunResults) -> frozenset[str]:
    """Return the run's quarantined cases. Editing a case ends its quarantine."""
    held = {
        each.finding.case: each.finding.digest
        for each in entries(db, results.run.suite, results.run.agent.name)
    }
    return frozenset(case.id for case in results.cases if held.get(case.id) == case.digest)
