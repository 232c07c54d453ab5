"""Find the baseline that a run is to be compared with."""

from pathlib import Path

from seatrial.core.errors import InputError
from seatrial.core.run import RunResults
from seatrial.files.baseline import read_baseline, write_baseline
from seatrial.runner.judged import as_judged
from seatrial.store import baselines
from seatrial.store.store import Store
from seatrial.store.totals import Totals


def standing_baseline(store: Store, *, suite: str, agent: str) -> RunResults | None:
    promoted = baselines.standing(store.db, suite, agent)
    return store.results(promoted[0].run.id) if promoted else None


def load_baseline(
    store: Store, reference: str, *, suite: str | None = None, agent: str | None = None
) -> RunResults:
    """`reference` is a run's id, a label of this suite and agent, or an exported file."""
    path = Path(reference)
    if path.suffix.lower() != ".json":
        try:
            return store.results(store.find_run(reference, suite=suite, agent=agent, as_baseline=True).id)
        except InputError:
            if not path.is_file():
                raise
    baseline = read_baseline(path)
    baselines.require_whole(baseline.run, Totals().plus(baseline.run, baseline.results))
    return baseline


def export_baseline(
    store: Store, reference: str | None, path: Path, *, suite: str | None = None, agent: str | None = None
) -> RunResults:
    """Write a run to a file; with no `reference`, the standing baseline."""
    if reference is None:
        run = _only_standing(store, suite, agent).run
    else:
        run = store.find_run(reference, suite=suite, agent=agent, as_baseline=True)
    baselines.require_whole(run, store.totals(run.id))
    results = as_judged(store, store.results(run.id))
    write_baseline(results, path)
    return results


def _only_standing(store: Store, suite: str | None, agent: str | None) -> baselines.Promotion:
    promoted = baselines.standing(store.db, suite, agent)
    if not promoted:
        raise InputError("There is no standing baseline. Name a run, or use `seatrial baseline promote RUN`.")
    if len(promoted) > 1:
        choices = (f"  suite {each.run.suite!r}, agent {each.run.agent.name!r}" for each in promoted)
        raise InputError("Say with --suite and --agent which baseline you mean:", *choices)
    return promoted[0]
