"""Runs a suite without faults and with them, and compares the two."""

from pathlib import Path

from msgspec.structs import replace

from seatrial.core.errors import RunStopped
from seatrial.core.evaluation import Evaluation, ProgressListener
from seatrial.core.faults import Faults
from seatrial.core.suite import Suite
from seatrial.history.robustness.measure import Robustness, measure_robustness
from seatrial.runner.options import RunOptions
from seatrial.runner.run import run_suite
from seatrial.store.store import open_store

DEFAULT_FAULTS = Faults(error=0.1, rate_limit=0.1, delay=0.1, malformed=0.1)


async def run_robustness(
    suite: Suite,
    options: RunOptions,
    *,
    minimum: float | None = None,
    store: str | Path | None = None,
    progress: ProgressListener | None = None,
) -> Robustness:
    """The runs get suite names of their own, so that baselines and trends do not see them."""
    without = tuple(replace(case, faults=None) for case in suite.cases)
    own_faults = any(case.faults for case in suite.cases)
    faults = suite.faults or (None if own_faults else DEFAULT_FAULTS)
    clean_suite = replace(suite, name=f"{suite.name} (no faults)", faults=None, cases=without)
    faulty_suite = replace(suite, name=f"{suite.name} (faults)", faults=faults)
    options = replace(options, no_baseline=True)

    async def run_whole(variant: Suite) -> Evaluation:
        done = await run_suite(variant, options, store=store, progress=progress)
        if done.run.status != "finished":
            why = done.run.stopped or "It was interrupted."
            raise RunStopped(f"Run {done.run.id} is unfinished, so robustness is unknown. {why}")
        return done

    clean, faulty = await run_whole(clean_suite), await run_whole(faulty_suite)
    with open_store(store) as opened:
        trials = opened.trials(faulty.run.id)
        return measure_robustness((clean.run.id, faulty.run.id), clean.results, trials, minimum)
