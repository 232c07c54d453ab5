"""From a run with repeats to a quarantine."""

from datetime import UTC, datetime

from seatrial.core.errors import InputError
from seatrial.history.flaky.detect import TRIALS, FlakyReport, find_flaky
from seatrial.store import quarantine
from seatrial.store.quarantine import Quarantined
from seatrial.store.store import Store
from seatrial.verdict.judge.judged import current_results, recounter


def examine(store: Store, reference: str, *, dry_run: bool = False) -> FlakyReport:
    """Find a stored run's flaky cases, and quarantine them."""
    run = store.find_run(reference)
    results = current_results(store, run.id)
    if all(result.repeat < TRIALS - 1 for result in results.results):
        raise InputError(
            f"Run {run.id} has fewer than {TRIALS} trials of each case, too few to call any flaky. "
            "Use `seatrial flaky SUITE`."
        )
    held, recount = quarantine.quarantined_ids(store.db, results), recounter(store, run)
    report = find_flaky(results, lambda case: map(recount, store.trials(run.id, case)), held)
    if not dry_run:
        now = datetime.now(UTC)
        new = (finding for finding in report.flaky if finding.case not in held)
        quarantine.add(
            store.db, [Quarantined(run.suite, run.agent.name, run.owner, run.id, now, each) for each in new]
        )
    return report
