"""Decide when to raise an alert. The rules read the store, so they cover runs from any source."""

import logging
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from seatrial.authoring.editor.editing import load_editable
from seatrial.authoring.goldens import REVIEW_DAYS, due_goldens
from seatrial.core.errors import InputError
from seatrial.core.held_out import is_held_out
from seatrial.core.run import Run
from seatrial.core.suite import Budget
from seatrial.core.text import counted, some_of
from seatrial.history.flaky import TRIALS, flakiness_of
from seatrial.history.results import report_of
from seatrial.history.trend.load import trend_of
from seatrial.history.trend.report import Alarm, alarm_sentence, slowdown_sentence
from seatrial.server.automation.alerts import Alert, make_alert, raise_alert
from seatrial.server.automation.jobs import BackgroundJob, add
from seatrial.server.automation.run_subscriptions import FOLLOWED_FOR
from seatrial.server.registry import RegisteredSuite, Registry
from seatrial.store import codec
from seatrial.store.labels import other_judges
from seatrial.store.runs import monthly_spend, run_spend
from seatrial.store.schema import duties, runs
from seatrial.store.store import Store
from seatrial.team.workers.job_queue import batches, queued_runs
from seatrial.team.workers.run_queue import LIVE_WORKERS

Alerts = Iterator[tuple[Alert, list[object]]]
"""Alerts, each with the facts that identify it, so that it is not sent twice."""

_ALERT_WITHIN = timedelta(days=1)
_BUDGET_SHARES = (0.8, 1)
_ABOUT_SINGLE_CASES = ("critical_failed", "safety_violation")

_log = logging.getLogger("seatrial.server")


def check_runs(store: Store, registry: Registry) -> None:
    """Enqueue an alert check for each run with a new verdict, and alert on stalls and budgets of queued runs."""
    for team in _alerted_teams(store, registry):
        key = sa.func.concat("run ", runs.c.key, " ", runs.c.status, " ", runs.c.verdict)
        decided = sa.select(key, runs.c.id).where(
            runs.c.team == team.team,
            runs.c.visible,
            runs.c.started_at > datetime.now(UTC) - FOLLOWED_FOR,
            runs.c.verdict.is_not(None),
            ~sa.exists().where(duties.c.key == key),
        )
        with team.db.write() as connection:
            for job_key, run_id in connection.execute(decided.order_by(runs.c.key)).all():
                add(connection, team.team, job_key, CheckRunForAlerts(run_id))
        _raise_all(team, registry, _of_open_runs(team))


def check_judges_and_suites(store: Store, registry: Registry) -> None:
    """Alert on judge drift, and on the monthly budgets and stale goldens of registered suites."""
    for team in _alerted_teams(store, registry):
        _raise_all(team, registry, _judge_drift(team))
        for suite in registry.suites(team.team).values():
            try:
                _raise_all(team, registry, _of_suite(team, suite))
            except InputError as error:
                _log.warning("Suite %s cannot be watched: %s", suite.name, error, extra={"team": team.team})


class CheckRunForAlerts(BackgroundJob, frozen=True):
    """Raise the alerts for a run that ended within the last day."""

    kind = "Examine"

    run_id: str

    def perform(self, store: Store, registry: Registry, key: str) -> None:
        run = store.find_run(self.run_id)
        if run.finished_at and run.finished_at > datetime.now(UTC) - _ALERT_WITHIN:
            _raise_all(store, registry, _of_ended_run(store, run))


def _alerted_teams(store: Store, registry: Registry) -> list[Store]:
    return [store.of_team(team) for team in {each.team for each in registry.automation.alerts} if team]


def _raise_all(store: Store, registry: Registry, found: Alerts) -> None:
    for alert, facts in found:
        raise_alert(store, registry, alert, facts)


def _name(run: Run) -> str:
    parts = dict.fromkeys(filter(None, (run.suite, run.agent.name, run.label)))
    return ", ".join(parts) + " (partial run)" * run.partial


def _of_ended_run(store: Store, run: Run) -> Alerts:
    series, alarms = [run.suite, run.agent.name, run.label], _alarms(store, run)
    yield from _regression(store, run, series, [each for each in alarms if each.kind == "sudden"])
    if drifts := [each for each in alarms if each.began]:
        alert = make_alert(store, "drift", f"Drift in {_name(run)}", _sentences(drifts), run=run)
        yield alert, [[series, each.metric] for each in drifts]
    if run.repeats >= TRIALS and run.status == "finished":
        yield from _flaky(store, run)
    if run_spend(store.db, run.id) and (suite := store.suite_of(run.id)):
        yield from _budget(store, suite.budget)


def _alarms(store: Store, run: Run) -> tuple[Alarm, ...]:
    """Return the run's trend alarms. Unlabelled runs are often experiments or baselines, so they form no series."""
    if not run.label or run.partial or run.status != "finished":
        return ()
    trend = trend_of(store, run.suite, agent=run.agent.name, label=run.label)
    if trend.points[-1].run == run.id:
        return trend.alarms
    return next((each.alarms for each in trend.points if each.run == run.id), ())


def _sentences(alarms: list[Alarm]) -> list[str]:
    return [
        f"{alarm_sentence(each)} {slowdown_sentence(each.slowdown) if each.slowdown else ''}"
        for each in alarms
    ]


def _regression(store: Store, run: Run, series: object, drops: list[Alarm]) -> Alerts:
    reasons = report_of(store, run).verdict.reasons if run.verdict == "block" else ()
    if not (blocks := [each for each in reasons if each.decision == "block"]) and not drops:
        return
    # The same failure is alerted on again if the series has shipped in between.
    shipped = store.list_runs(
        suite=run.suite, agent=run.agent.name, label=run.label, verdict="ship", before=run.id, limit=1
    )
    since = [series, [each.run.id for each in shipped]]
    title = f"{'Blocked' if blocks else 'Regression in'} {_name(run)}"
    lines = [*(each.message for each in blocks), *_sentences(drops)]
    alert = make_alert(
        store, "regression", title, lines, run=run, cases=(id for each in blocks for id in each.cases)
    )
    problems: list[object] = [*(each.code for each in blocks), *(each.metric for each in drops)]
    problems += [[each.code, id] for each in blocks if each.code in _ABOUT_SINGLE_CASES for id in each.cases]
    yield alert, [[since, problem] for problem in problems]


def _flaky(store: Store, run: Run) -> Alerts:
    report = flakiness_of(store, run)
    if found := [*report.flaky, *report.critical]:
        held_out = sum(is_held_out(each.case) for each in found)
        lines = [
            f"{counted(len(found), 'case')} passed and failed by turns{_among_them(held_out)}.",
            f"`seatrial flaky --run {run.id}` suggests fixes, and quarantines those that are not critical.",
            *_owners([run.owner]),
        ]
        alert = make_alert(
            store,
            "flaky",
            f"Flaky cases in {_name(run)}",
            lines,
            run=run,
            cases=(each.case for each in found),
        )
        yield alert, [[run.suite, run.agent.name, each.case, each.digest] for each in found]


def _of_open_runs(store: Store) -> Alerts:
    taken = sa.exists().where(batches.c.ticket == queued_runs.c.key, batches.c.taken)
    still = sa.extract("epoch", sa.func.now() - queued_runs.c.moved_at)
    query = sa.select(
        queued_runs.c.run_id, queued_runs.c.key, queued_runs.c.budget, still, taken, LIVE_WORKERS > 0
    )
    with store.db.read() as connection:
        rows = connection.execute(query.where(queued_runs.c.team == store.team, ~queued_runs.c.ended)).all()
    budgets = set()
    for run_id, key, stored, idle, is_taken, a_worker_lives in rows:
        budgets.add(budget := codec.decode(stored, Budget) if stored else Budget())
        # A run that waits its turn behind others has not stalled.
        if idle >= budget.stall_seconds and (is_taken or not a_worker_lives):
            run = store.find_run(run_id)
            lines = [f"No trial has finished for {idle:,.0f} s."]
            lines += [] if a_worker_lives else ["No worker is running."]
            alert = make_alert(store, "stalled", f"Stalled run of {_name(run)}", lines, run=run)
            yield alert, [[run_id, key]]  # A restored store numbers its queued runs from 1 again.
    for budget in budgets:
        yield from _budget(store, budget)


def _budget(store: Store, budget: Budget) -> Alerts:
    if cap := budget.monthly_usd:
        spent, month = monthly_spend(store.db), f"{datetime.now(UTC):%Y-%m}"
        if passed := [share for share in _BUDGET_SHARES if spent >= share * cap]:
            title = f"Runs have spent {spent / cap:.0%} of this month's budget"
            line = f"That is ${spent:,.2f} of ${cap:,.2f}. Suites with this budget.monthly_usd stop when it is spent."
            yield make_alert(store, "budget", title, [line]), [[month, float(cap), share] for share in passed]


def _judge_drift(store: Store) -> Alerts:
    for judge in other_judges(store.db, None):
        if drift := judge.standing.drift:
            title = f"The judge {', '.join(judge.models)} has drifted"
            advice = "Change the judge's `version`, then rescore a labelled run."
            yield make_alert(store, "judge_drift", title, [*drift, advice]), [[judge.models, drift]]


def _of_suite(store: Store, suite: RegisteredSuite) -> Alerts:
    book = load_editable(store, suite.path)
    yield from _budget(store, book.suite.budget)
    if (due := due_goldens(store, book)).total:
        lines = [
            f"Nobody has reviewed {counted(due.total, 'golden')} for {REVIEW_DAYS} days{_among_them(due.held_out)}.",
            *_owners([each.owner for each in due.cases]),
        ]
        cases = (each.case for each in due.cases)
        alert = make_alert(
            store, "stale_goldens", f"Stale goldens in {suite.name}", lines, suite=suite.name, cases=cases
        )
        days = {each.since.date() for each in due.cases}
        yield alert, [[suite.name, each] for each in (*days, *([due.held_out] if due.held_out else []))]


def _among_them(held_out: int) -> str:
    return f", {held_out:,} of them held out" if held_out else ""


def _owners(owners: list[str | None]) -> list[str]:
    named = sorted(set(filter(None, owners)))
    return [f"For {some_of(named)}."] if named else []
