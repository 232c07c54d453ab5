"""The cases that gates set aside, for each suite and agent."""

from collections.abc import Sequence
from datetime import datetime

import sqlalchemy as sa

from seatrial.core.base import Record
from seatrial.core.errors import InputError, did_you_mean
from seatrial.core.run import RunResults
from seatrial.store import codec, versions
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
    """Stable, for scripts."""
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


def add(db: Database, entries: Sequence[Quarantined]) -> None:
    rows = [_key(db, entry) | {"body": codec.encode(entry)} for entry in entries]
    if rows:
        with db.write() as connection:
            connection.execute(db.upsert(quarantine), rows)
            _renew_stamps(db, connection, entries)


def entries(db: Database, suite: str | None = None, agent: str | None = None) -> list[Quarantined]:
    wanted = matching(quarantine, team=db.team, suite=suite, agent=agent)
    query = sa.select(quarantine.c.body).where(wanted).order_by(*quarantine.primary_key)
    with db.once() as connection:
        return [codec.decode(body, Quarantined) for body in connection.scalars(query)]


def quarantined_ids(db: Database, results: RunResults) -> frozenset[str]:
    """The run's cases that are in quarantine. Editing a case puts it back in the gate."""
    held = {
        each.finding.case: each.finding.digest
        for each in entries(db, results.run.suite, results.run.agent.name)
    }
    return frozenset(case.id for case in results.cases if held.get(case.id) == case.digest)


def release(
    db: Database, cases: Sequence[str] | None, suite: str | None, agent: str | None
) -> list[Quarantined]:
    """Put the cases back in the gate; with None, all of them."""
    chosen = entries(db, suite, agent)
    if cases is not None:
        wanted, held = set(cases), {entry.finding.case for entry in chosen}
        if missing := sorted(wanted - held):
            raise InputError(
                f"Case {missing[0]!r} is not in quarantine, so nothing was released."
                f"{did_you_mean(missing[0], held)} `seatrial quarantine` lists the cases."
            )
        chosen = [entry for entry in chosen if entry.finding.case in wanted]
    owners = sorted({f"suite {entry.suite!r}, agent {entry.agent!r}" for entry in chosen})
    if len(owners) > 1:
        raise InputError(
            "Say with --suite and --agent whose cases to release:", *(f"  {each}" for each in owners)
        )
    if chosen:
        delete = quarantine.delete().where(*(key == sa.bindparam(key.name) for key in quarantine.primary_key))
        with db.write() as connection:
            connection.execute(delete, [_key(db, entry) for entry in chosen])
            _renew_stamps(db, connection, chosen)
    return chosen


def _renew_stamps(db: Database, connection: sa.Connection, changed: Sequence[Quarantined]) -> None:
    for suite in sorted({entry.suite for entry in changed}):
        versions.renew(db, connection, versions.quarantine_of(suite))


def _key(db: Database, entry: Quarantined) -> dict[str, object]:
    return {"team": db.team, "suite": entry.suite, "agent": entry.agent, "case_id": entry.finding.case}
