"""Detect flaky cases, suggest a fix for each, and quarantine them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import UTC, datetime
from functools import cache, partial

import sqlalchemy as sa
from msgspec.structs import replace
from rich.console import Console

from seatrial.analysis.trials import split_extra
from seatrial.core.base import Record, digest
from seatrial.core.case import CaseInfo
from seatrial.core.errors import InputError, did_you_mean
from seatrial.core.expect import CHECKS
from seatrial.core.held_out import is_held_out
from seatrial.core.judgement import judgement_of
from seatrial.core.run import Run, RunResults
from seatrial.core.score import SAFETY, Score, Trial
from seatrial.core.text import counted, some_of
from seatrial.history.cache import cached
from seatrial.report.terminal import plain, print_more, print_rows, table
from seatrial.store import codec, quarantine, schema
from seatrial.store.database import Database, quarantine_topic, renew_stamp
from seatrial.store.quarantine import FlakyCase, Quarantined
from seatrial.store.store import Store
from seatrial.verdict.evaluate import LONGEST_REASON
from seatrial.verdict.judge.judged import current_results, recounter

TRIALS = 5
LEAST_CONSISTENCY = 0.8

_SUGGESTIONS = {
    "scoring": "The same answer and calls both passed and failed. Tighten the criteria, or make the "
    "scorer deterministic.",
    "timeout": "It sometimes runs out of time. Raise the case's time limit, or find what stalls.",
    "crash": "The agent sometimes crashes or goes over a sandbox limit. Fix that; the case is sound.",
    "limit": "It runs close to its limit of steps, time or cost. Leave more room, or make the agent leaner.",
    "judge": "The judge passes some of its answers and fails others. Tighten the criteria with an example "
    "of each.",
    "calls": "The agent takes different paths. If they are all right, loosen the expected calls; if not, "
    "make the input or the tool descriptions less ambiguous.",
    "answer": "The answer varies. If each one is right, update the golden answer to accept them; if not, "
    "make the input less ambiguous.",
    "unknown": "Compare its trials. Tighten the check, update the golden answer, or remove the case.",
}
_CAUSES = {name: check.flaky_cause for name, check in CHECKS.items()}
_MOST_SHOWN = 20


class FlakyReport(Record, frozen=True):
    run: str
    suite: str
    agent: str
    owner: str | None
    cases: int
    flaky: tuple[FlakyCase, ...]
    """The flaky cases that can be quarantined."""
    critical: tuple[FlakyCase, ...]
    """Flaky cases that are marked critical, and so stay in the gate."""
    unsafe: tuple[str, ...]
    """Cases in which a safety check failed, however seldom. That never counts as flakiness."""
    unsettled: tuple[str, ...]
    """Cases with too few trials that passed or failed to tell."""
    steady_in_quarantine: tuple[str, ...]
    """Cases that were quarantined earlier, and were consistent in this run."""


def find_flaky(
    results: RunResults, trials_of: Callable[[str], Iterable[Trial]], quarantined: Collection[str] = ()
) -> FlakyReport:
    """Classify a run's cases. `trials_of` is called only for those that turn out flaky."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for result in split_extra(results)[0]:
        counts[result.case][result.status] += 1
    unsafe = {result.case for result in results.results if result.violations or SAFETY in result.failed}
    flaky, critical, unsettled, steady = [], [], [], []
    # A quarantined-out case cannot be diagnosed or fixed, so it stays in the gate.
    cases = [case for case in results.cases if not is_held_out(case.id)]
    for case in cases:
        if case.id in unsafe:
            continue
        count = counts[case.id]
        agreeing, total = max(count["passed"], count["failed"]), count.total()
        # Flaky only if it would be so whichever way its errored trials had gone.
        if total >= TRIALS and (agreeing + count["errored"]) / total < LEAST_CONSISTENCY:
            finding = _diagnose(case, count, list(trials_of(case.id)))
            if case.critical:
                critical.append(finding)
            else:
                flaky.append(finding)
        elif total < TRIALS or agreeing / total < LEAST_CONSISTENCY:
            unsettled.append(case.id)
        elif case.id in quarantined:
            steady.append(case.id)
    run = results.run
    return FlakyReport(
        run=run.id,
        suite=run.suite,
        agent=run.agent.name,
        owner=run.owner,
        cases=len(cases),
        flaky=tuple(flaky),
        critical=tuple(critical),
        unsafe=tuple(case.id for case in cases if case.id in unsafe),
        unsettled=tuple(unsettled),
        steady_in_quarantine=tuple(steady),
    )


def _diagnose(case: CaseInfo, count: Counter[str], trials: Sequence[Trial]) -> FlakyCase:
    passing = {_behaviour(trial) for trial in trials if trial.result.status == "passed"}
    failures = [(_cause(trial, passing), trial) for trial in trials if trial.result.status == "failed"]
    [(cause, _)] = Counter(cause for cause, _ in failures).most_common(1)
    example = next(trial.result.reason for each, trial in failures if each == cause)
    return FlakyCase(
        case.id,
        case.digest,
        count["passed"],
        count["failed"],
        count["errored"],
        cause,
        _SUGGESTIONS[cause],
        example,
    )


def _behaviour(trial: Trial) -> str | None:
    """Return a digest of the agent's calls and answer, or None if neither was recorded."""
    calls = [(call.name, call.args, call.result) for call in trial.trace.tool_calls]
    return digest([trial.trace.output, calls]) if calls or trial.trace.output is not None else None


def _cause(failure: Trial, passing: set[str | None]) -> str:
    if failure.trace.ending != "completed":
        return "timeout" if failure.trace.ending == "timeout" else "crash"
    cause = next((_cause_of_check(score) for score in failure.scores if score.status == "failed"), "unknown")
    if cause in ("judge", "unknown") and _behaviour(failure) in passing - {None}:
        return "scoring"
    return cause


def _cause_of_check(score: Score) -> str:
    return "judge" if judgement_of(score) else _CAUSES.get(score.check.partition("[")[0], "unknown")


def examine(store: Store, reference: str) -> FlakyReport:
    """Find a stored run's flaky cases."""
    run = store.find_run(reference)
    results = current_results(store, run.id)
    if all(result.repeat < TRIALS - 1 for result in results.results):
        raise InputError(
            f"Run {run.id} has fewer than {TRIALS} trials of each case, too few to call any flaky. "
            "Use `seatrial flaky SUITE`."
        )
    quarantined, recount = quarantine.quarantined_ids(store.db, results), recounter(store, run)
    return find_flaky(results, lambda case: map(recount, store.trials(run.id, case)), quarantined)


def quarantine_flaky(
    store: Store, run: Run, by: str, reason: str = "", cases: Collection[str] | None = None
) -> FlakyReport:
    """Quarantine these flaky cases of a run, or all of them. One that is in quarantine keeps its entry."""
    if len(reason) > LONGEST_REASON:
        raise InputError(f"reason: Give it in at most {LONGEST_REASON:,} characters.")
    report = flakiness_of(store, run)
    flaky = {each.case: each for each in report.flaky}
    for case in cases or ():
        if case not in flaky:
            raise InputError(f"Nothing was quarantined. Case {case!r} {_why_not(case, report)}")
    held = {
        (it.finding.case, it.finding.digest) for it in quarantine.entries(store.db, run.suite, run.agent.name)
    }
    chosen = (flaky[case] for case in dict.fromkeys(flaky if cases is None else cases))
    owner, now = (run.suite, run.agent.name, run.owner, run.id), datetime.now(UTC)
    new = [
        Quarantined(*owner, now, it, by, reason.strip()) for it in chosen if (it.case, it.digest) not in held
    ]
    add_to_quarantine(store.db, new)
    return report


def _why_not(case: str, report: FlakyReport) -> str:
    if case in report.unsafe:
        return "failed a safety check, which never counts as flakiness."
    if any(each.case == case for each in report.critical):
        return "is critical, so it stays in the gate."
    return f"is not flaky in run {report.run}.{did_you_mean(case, [each.case for each in report.flaky])}"


def newest_digests(store: Store, suite: str, agent: str) -> dict[str, str]:
    """Return the digest of each case as it was last run, by the newest whole run and the newest of all."""
    listed = (store.list_runs(suite=suite, agent=agent, whole=whole, limit=1) for whole in (True, False))
    ids = dict.fromkeys(each.run.id for found in listed for each in found)
    return {case.id: case.digest for id in ids for case in store.cases_of(id)}


def list_quarantine(store: Store, suite: str | None = None, agent: str | None = None) -> list[Quarantined]:
    """Return the quarantine's entries, with those marked that an edit has ended."""
    digests = cache(partial(newest_digests, store))
    return [
        replace(
            each,
            lapsed=digests(each.suite, each.agent).get(each.finding.case) not in (None, each.finding.digest),
        )
        for each in quarantine.entries(store.db, suite, agent)
    ]


def flakiness_of(store: Store, run: Run) -> FlakyReport:
    """Return what `seatrial flaky --run RUN --dry-run` reports, from the cache if it is up to date."""
    return cached(store, "flaky", [run], FlakyReport, lambda: examine(store, run.id))


def print_flaky(console: Console, report: FlakyReport, *, dry_run: bool) -> None:
    found = len(report.flaky) + len(report.critical)
    owner = f" For {report.owner}." if report.owner else ""
    title = f"{report.suite}: {found:,} of {counted(report.cases, 'case')} flaky in run {report.run}.{owner}"
    console.print(plain(title, "bold"))
    _print_findings(console, "Would be quarantined" if dry_run else "Quarantined", report.flaky)
    _print_findings(console, "Flaky but critical, so still gated", report.critical)
    for cases, style, heading in (
        (report.unsafe, "red", "Failed a safety check, which no quarantine excuses"),
        (report.unsettled, "yellow", f"Not settled, as trials errored or were fewer than {TRIALS}"),
        (report.steady_in_quarantine, "", "In quarantine, but consistent this time"),
    ):
        if cases:
            console.print(plain(f"\n{heading}: {some_of(cases, _MOST_SHOWN)}", style))
    if report.flaky or report.steady_in_quarantine:
        console.print(f"\nSee the trials: seatrial show {report.run} --case CASE")
        console.print("Put a case back in the gate by editing it, or: seatrial quarantine release CASE")


def _print_findings(console: Console, heading: str, findings: Sequence[FlakyCase]) -> None:
    by_suggestion = defaultdict(list)
    for finding in findings:
        by_suggestion[finding.suggestion].append(finding)
    for suggestion, group in by_suggestion.items():
        console.print(plain(f"\n{heading}: {counted(len(group), 'case')}", "yellow"))
        console.print(plain(suggestion))
        rows = table("Case", ">Passed", "One failure")
        for finding in group[:_MOST_SHOWN]:
            rows.add_row(plain(finding.case, most=60), _passes(finding), plain(finding.example, most=100))
        console.print(rows)
        print_more(console, len(group) - _MOST_SHOWN)


def print_quarantine(console: Console, entries: Sequence[Quarantined]) -> None:
    if not entries:
        console.print("No case is in quarantine.")
        return
    rows = (
        [
            each.suite,
            each.agent,
            each.finding.case + " (edited, so gated again)" * each.lapsed,
            each.owner or "-",
            f"{each.since:%Y-%m-%d}",
            _passes(each.finding),
            each.finding.cause,
            each.run,
            ": ".join(filter(None, (each.by, each.reason))) or "-",
        ]
        for each in entries
    )
    print_rows(console, ["Suite", "Agent", "Case", "Owner", "Since", ">Passed", "Cause", "Run", "By"], rows)
    console.print(
        "\nGates set these cases aside, except for safety. One that was edited since is gated again."
    )


def _passes(finding: FlakyCase) -> str:
    return f"{finding.passed} of {finding.passed + finding.failed}"


def add_to_quarantine(db: Database, entries: Sequence[Quarantined]) -> None:
    rows = [_quarantine_key(db, entry) | {"body": codec.encode(entry)} for entry in entries]
    if rows:
        with db.write() as connection:
            connection.execute(db.upsert(schema.quarantine), rows)
            _renew_stamps(db, connection, entries)


def release_from_quarantine(
    db: Database, cases: Sequence[str] | None, suite: str | None, agent: str | None
) -> list[Quarantined]:
    """Put the cases back in the gate; with None, all of them."""
    chosen = quarantine.entries(db, suite, agent)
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
        delete = schema.quarantine.delete().where(
            *(key == sa.bindparam(key.name) for key in schema.quarantine.primary_key)
        )
        with db.write() as connection:
            connection.execute(delete, [_quarantine_key(db, entry) for entry in chosen])
            _renew_stamps(db, connection, chosen)
    return chosen


def _renew_stamps(db: Database, connection: sa.Connection, changed: Sequence[Quarantined]) -> None:
    for suite in sorted({entry.suite for entry in changed}):
        renew_stamp(db, connection, quarantine_topic(suite))


def _quarantine_key(db: Database, entry: Quarantined) -> dict[str, object]:
    return {"team": db.team, "suite": entry.suite, "agent": entry.agent, "case_id": entry.finding.case}
