"""Store runs with their totals and spending, and find them by id, label or filter."""

import math
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import sqlalchemy as sa
from msgspec.structs import force_setattr

from seatrial.core.base import Record
from seatrial.core.case import CaseInfo
from seatrial.core.errors import InputError, NotFound, did_you_mean
from seatrial.core.run import Run
from seatrial.core.score import Result
from seatrial.store import codec
from seatrial.store.database import Database, matching, new_stamp
from seatrial.store.schema import acceptances, case_lists, runs, spend

_CHOICES = 10
_SHORTEST_PREFIX = 4

NEWEST_FIRST = (runs.c.started_at.desc(), runs.c.key.desc())
WHOLE = sa.and_(runs.c.status == "finished", sa.not_(runs.c.partial))

_by_id = sa.select(runs).where(runs.c.team == sa.bindparam("team"), runs.c.id == sa.bindparam("id"))
_by_id_locked = _by_id.with_for_update()
_update = runs.update().where(runs.c.key == sa.bindparam("row"))


class Totals(Record, frozen=True):
    """A run's running totals, stored so that listings need not read trials.

    As in a summary, extra trials (`reruns`) count only towards the cost.
    """

    total: int = 0
    passed: int = 0
    failed: int = 0
    errored: int = 0
    reruns: int = 0
    priced: int = 0
    """Trials whose cost is known."""
    known_cost_usd: float = 0

    @property
    def pass_rate(self) -> float | None:
        """The share of trials that passed, of those that gave evidence."""
        scored = self.passed + self.failed
        return self.passed / scored if scored else None

    @property
    def cost_usd(self) -> float | None:
        """The total cost, or None unless every trial's cost is known."""
        return self.known_cost_usd if self.total and self.priced == self.total + self.reruns else None

    def plus(self, run: Run, results: Iterable[Result], sign: int = 1) -> "Totals":
        """Return the totals with `results` added, or subtracted if `sign` is -1."""
        counts = {"passed": self.passed, "failed": self.failed, "errored": self.errored}
        reruns, priced, cost = self.reruns, self.priced, self.known_cost_usd
        first_rerun = run.plan.max_repeats if run.plan else math.inf
        for result in results:
            if result.repeat < first_rerun:
                counts[result.status] += sign
            else:
                reruns += sign
            if result.cost_usd is not None and math.isfinite(cost + result.cost_usd):
                priced += sign
                cost += sign * result.cost_usd
        return Totals(total=sum(counts.values()), reruns=reruns, priced=priced, known_cost_usd=cost, **counts)


class ListedRun(Record, frozen=True):
    run: Run
    totals: Totals


class RunPosition(Record, frozen=True):
    """How far a run has got. It differs after any change to the run."""

    stamp: str
    last_number: int
    ended: bool


def columns(run: Run) -> dict[str, Any]:
    """Return the values of a run's row."""
    return {
        "suite": run.suite,
        "agent": run.agent.name,
        "label": run.label,
        "status": run.status,
        "partial": run.partial,
        "verdict": run.verdict,
        "baseline": run.baseline,
        "started_at": run.started_at,
        "body": codec.encode_checked(run),
    }


def insert(
    db: Database, run: Run, cases: Sequence[CaseInfo], suite_digest: str | None, *, visible: bool
) -> None:
    with db.write() as connection:
        values = columns(run) | {
            "team": db.team,
            "id": run.id,
            "case_list": save_cases(db, connection, cases),
            "suite_digest": suite_digest,
            "visible": visible,
            "stamp": new_stamp(),
            "next_position": 0,
            "totals": codec.encode(Totals()),
        }
        statement = db.insert(runs).on_conflict_do_nothing().returning(runs.c.key)
        if connection.scalar(statement, values) is None:
            raise InputError(f"The store already has a run {run.id!r}.")


def row_of(db: Database, connection: sa.Connection, run_id: str, *, lock: bool = False) -> Any:
    """Return a run's row, or raise `NotFound`. `lock` blocks other writers until the transaction ends."""
    row = connection.execute(_by_id_locked if lock else _by_id, {"team": db.team, "id": run_id}).first()
    if row is None:
        raise NotFound(f"No run has the id {run_id!r}. `seatrial runs` lists them.")
    return row


def update(connection: sa.Connection, key: int, **values: Any) -> None:
    connection.execute(_update, {"row": key, "stamp": new_stamp(), "exported": False, **values})


def save_cases(db: Database, connection: sa.Connection, cases: Sequence[CaseInfo]) -> str:
    """Store a list of cases once for all runs that have it, and return its digest."""
    digest, body = codec.packed_list(cases)
    values = {"team": db.team, "digest": digest, "body": body}
    connection.execute(db.insert(case_lists).on_conflict_do_nothing(), values)
    return digest


def load_cases(db: Database, connection: sa.Connection, digest: str) -> tuple[CaseInfo, ...]:
    query = sa.select(case_lists.c.body).filter_by(team=db.team, digest=digest)
    return _decoded_cases(connection.execute(query).scalar_one())


@lru_cache(maxsize=1)
def _decoded_cases(body: bytes) -> tuple[CaseInfo, ...]:
    """Decode a list of cases. It is cached, since consecutive runs mostly have the same cases."""
    cases = codec.decode(codec.decompress(body), tuple[CaseInfo, ...])
    shared: dict[tuple[str, ...], tuple[str, ...]] = {}
    for case in cases:
        force_setattr(case, "tags", shared.setdefault(case.tags, case.tags))
    return cases


def visible(db: Database, **equal: str | None) -> Any:
    """Return the SQL condition for this team's visible runs with these column values. None matches any."""
    return matching(runs, team=db.team, **equal) & runs.c.visible


def owners(
    db: Database, connection: sa.Connection, *conditions: Any, **equal: str | None
) -> list[tuple[str, str]]:
    """Return the sorted (suite, agent) pairs that have a matching run.

    It steps through an index from one pair to the next, where DISTINCT would read every run.
    """
    later = runs.alias()
    first = (
        sa.select(later.c.key).where(later.c.team == db.team).order_by(later.c.suite, later.c.agent).limit(1)
    )
    if (suite := equal.pop("suite", None)) is not None:
        first = first.where(later.c.suite == suite)
    steps = sa.select(first.scalar_subquery().label("key")).cte(recursive=True)
    last = runs.alias()
    beyond = sa.tuple_(later.c.suite, later.c.agent) > sa.tuple_(last.c.suite, last.c.agent)
    step = first.where(beyond if suite is None else later.c.agent > last.c.agent).scalar_subquery()
    steps = steps.union_all(sa.select(step).join_from(steps, last, last.c.key == steps.c.key))
    same = (runs.c.suite == last.c.suite, runs.c.agent == last.c.agent)
    fitting = sa.select(runs.c.started_at).where(visible(db, **equal), *same, *conditions)
    one = fitting.order_by(runs.c.label, runs.c.started_at).limit(1).scalar_subquery()
    pairs = sa.select(last.c.suite, last.c.agent, one).join_from(steps, last, last.c.key == steps.c.key)
    return sorted((suite, agent) for suite, agent, found in connection.execute(pairs) if found)


def page(db: Database, where: Any, *, before: str | None, limit: int) -> list[ListedRun]:
    query = sa.select(runs.c.body, runs.c.totals).where(where).order_by(*NEWEST_FIRST).limit(limit)
    with db.read() as connection:
        if before is not None:
            last = row_of(db, connection, before)
            query = query.where(sa.tuple_(runs.c.started_at, runs.c.key) < (last.started_at, last.key))
        rows = connection.execute(query).all()
    return [ListedRun(codec.decode(body, Run), codec.decode(totals, Totals)) for body, totals in rows]


def find(
    db: Database, reference: str, suite: str | None, agent: str | None, *, whole: bool, as_baseline: bool
) -> Run:
    with db.read() as connection:
        body = (
            connection.scalar(sa.select(runs.c.body).where(visible(db, id=reference)))
            or _by_label(db, connection, reference, suite, agent, whole, as_baseline)
            or _by_prefix(db, connection, reference)
        )
        if body is None:
            raise _not_found(db, connection, reference)
    return codec.decode(body, Run)


def _by_label(
    db: Database,
    connection: sa.Connection,
    label: str,
    suite: str | None,
    agent: str | None,
    whole: bool,
    as_baseline: bool,
) -> bytes | None:
    labelled = owners(db, connection, label=label)
    if not labelled:
        return None
    fitting = [owner for owner in labelled if suite in (None, owner[0]) and agent in (None, owner[1])]

    def newest(owner: tuple[str, str], *conditions: Any) -> Any:
        return _newest(connection, visible(db, label=label, suite=owner[0], agent=owner[1]), *conditions)

    if len(fitting) != 1:
        wanted = ", ".join(f"{kind} {name!r}" for kind, name in (("suite", suite), ("agent", agent)) if name)
        problem = "is ambiguous" if fitting else f"names no run of {wanted}"
        choices = _choices([newest(owner) for owner in (fitting or labelled)[: _CHOICES + 1]])
        raise InputError(f"The label {label!r} {problem}. Give the id of the run you mean:{choices}")
    [owner] = fitting
    row = (
        baseline_for_label(db, connection, *owner, label)
        if as_baseline
        else newest(owner, WHOLE if whole else sa.true())
    )
    if row is None:
        raise InputError(
            f"Every run labelled {label!r} is partial or unfinished, so none can be a baseline. Run the "
            f"whole suite with `--name`, or finish one with `--resume`:{_choices([newest(owner)])}"
        )
    return bytes(row.body)


def baseline_for_label(db: Database, connection: sa.Connection, suite: str, agent: str, label: str) -> Any:
    """Return the row of the label's newest complete run, preferring one that no baseline held back.

    A blocked job would otherwise ship when tried again, with its own first try as the baseline.
    """
    whole = visible(db, label=label, suite=suite, agent=agent) & WHOLE
    unmeasured = sa.exists().where(acceptances.c.run == runs.c.key, ~acceptances.c.holds_for_retries)
    not_blocked = sa.or_(runs.c.baseline.is_(None), (runs.c.verdict == "ship") & ~unmeasured)
    return _newest(connection, whole, not_blocked) or _newest(connection, whole)


def is_retry(label: str | None, reference: str, found: Run) -> bool:
    """Return whether a run is gated against its own label, all of whose runs failed to ship."""
    shipped = found.verdict == "ship" and (not found.accepted or found.accepted.holds_for_retries)
    return label == reference == found.label and found.baseline is not None and not shipped


def _newest(connection: sa.Connection, *conditions: Any) -> Any:
    return connection.execute(sa.select(runs).where(*conditions).order_by(*NEWEST_FIRST).limit(1)).first()


def _by_prefix(db: Database, connection: sa.Connection, prefix: str) -> bytes | None:
    if len(prefix) < _SHORTEST_PREFIX:
        return None
    starts = (runs.c.id >= prefix) & (runs.c.id < f"{prefix}\U0010ffff")
    query = sa.select(runs).where(visible(db), starts).order_by(runs.c.id).limit(_CHOICES + 1)
    rows = connection.execute(query).all()
    if len(rows) > 1:
        raise InputError(f"Several runs' ids start with {prefix!r}. Give more of the id:{_choices(rows)}")
    return rows[0].body if rows else None


def _not_found(db: Database, connection: sa.Connection, reference: str) -> InputError:
    recent = connection.execute(sa.select(runs).where(visible(db)).order_by(*NEWEST_FIRST).limit(200)).all()
    missing = f"No run has the id or label {reference!r}"
    if not recent:
        return NotFound(f"{missing}: the store {db.name} has no runs. SEATRIAL_STORE names the store.")
    hint = did_you_mean(reference, {row.label for row in recent if row.label})
    return NotFound(f"{missing}.{hint} The newest runs are:{_choices(recent)}")


def _choices(rows: Sequence[Any]) -> str:
    lines = [
        f"\n  {row.id}  suite {row.suite!r}, agent {row.agent!r}"
        + (f", label {row.label!r}" if row.label else "")
        for row in rows[:_CHOICES]
    ]
    return "".join(lines) + ("\n  and more: see `seatrial runs`" if len(rows) > _CHOICES else "")


def add_spend(db: Database, run_id: str, usd: float) -> None:
    """Record money paid to model providers, whether or not it produced a trial."""
    insert = db.insert(spend).values(team=db.team, run_id=run_id, day=datetime.now(UTC).date(), usd=usd)
    adding = insert.on_conflict_do_update(index_elements=spend.primary_key, set_={"usd": spend.c.usd + usd})
    with db.write() as connection:
        connection.execute(adding)


def run_spend(db: Database, run_id: str) -> float:
    """Return the dollars spent on a run."""
    return _total_spend(db, spend.c.run_id == run_id)


def monthly_spend(db: Database) -> float:
    """Return the dollars that the team has spent in this calendar month (UTC)."""
    return _total_spend(db, spend.c.day >= datetime.now(UTC).date().replace(day=1))


def _total_spend(db: Database, rows: sa.ColumnElement[bool]) -> float:
    with db.once() as connection:
        return (
            connection.scalar(sa.select(sa.func.sum(spend.c.usd)).where(spend.c.team == db.team, rows)) or 0
        )
