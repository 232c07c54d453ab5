"""Choose which trials a run needs next, run one of them, and end the run."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import nullcontext
from datetime import UTC, datetime
from itertools import groupby
from operator import itemgetter

from msgspec.structs import replace

from seatrial.core.errors import PlatformError
from seatrial.core.run import Nearness, Run, RunResults, RunStatus, Step, TrialKey
from seatrial.core.score import Trial
from seatrial.providers.sharing import Pairs
from seatrial.runner.session import Session
from seatrial.store.quarantine import quarantined_ids
from seatrial.store.store import Store
from seatrial.verdict.baselines import crashed_baseline
from seatrial.verdict.evaluate import baseline_of, floors_of
from seatrial.verdict.judge.judged import recounted

Turn = tuple[int, TrialKey]
"""A trial to run: its side (0 for the candidate, 1 for a baseline run alongside), case and repeat."""

GRACE_SECONDS = 3
"""Once a budget is spent, trials whose calls are paid for get this long to end and be kept."""
_SMALLEST_STEP = 10


class Schedule:
    """Chooses a run's next trials from what is stored, on a laptop and on workers alike."""

    def __init__(self, store: Store, run: Run, cases: Collection[str]) -> None:
        self._store, self._run, self._cases = store, run, cases
        self._fixed = not (run.plan and (run.plan.early_stop or run.plan.both_sides or run.plan.extra))
        """Whether no result can change which trials the run makes, so that it needs no planner."""
        self._given = False
        self._under_way: list[set[TrialKey]] = [set(), set()]
        """By side, the trials that were given out since the last batch began."""
        self._baseline: RunResults | None = None
        self._quarantined: Collection[str] | None = None
        self.status: RunStatus = "finished"
        """What the run ends as when no batch is left: interrupted, if a block was certain early."""

    def next_batch(self, concurrency: int, *, ahead: bool = False) -> Iterator[Turn] | None:
        """Return the trials to run next, or None if the run needs no more.

        With `ahead`, the last batch is still under way, and None means only that none should join it yet.
        """
        if ahead and not self._run.extra_since:
            return None
        if not ahead:
            self._under_way = [set(), set()]
        return self._missing() if self._fixed else self._planned(max(_SMALLEST_STEP, concurrency))

    @property
    def nearness(self) -> Nearness | None:
        """How near the run is to a decision, once it adds trials."""
        return self._run.nearness

    def _missing(self) -> Iterator[Turn] | None:
        """Order every case once before any repeat, so that a run cut short covers the most cases."""
        store, run = self._store, self._run
        if self._given or store.totals(run.id).total == run.planned:
            return None
        self._given, done = True, store.finished_trials(run.id)
        planned = ((case, repeat) for repeat in range(run.repeats) for case in self._cases)
        return ((0, key) for key in planned if key not in done)

    def _planned(self, at_once: int) -> Iterator[Turn] | None:
        """Ask the planner, and put the two trials of a case and repeat next to each other, as a pair."""
        from seatrial.analysis.planner import next_step

        store, run = self._store, self._run
        baseline, results = self._baseline or self._read_baseline(), store.results(run.id)
        if self._quarantined is None:
            self._quarantined = quarantined_ids(store.db, results)
        step = next_step(results, baseline, floors_of(run), self._quarantined, at_once, self._under_way)
        if not step or (step.extra and not self._has_time_for(step)):
            self.status = "interrupted" if step.stopped_early else "finished"
            return None
        wanted = (set(step.candidate), set(step.baseline))
        for given, more in zip(self._under_way, wanted, strict=True):
            given.update(more)
        keys = dict.fromkeys([*step.baseline, *step.candidate])
        return ((side, key) for key in keys for side in (1, 0) if key in wanted[side])

    def _has_time_for(self, step: Step) -> bool:
        """Store since when the run adds trials and how near it is, where workers and pages can read them."""
        now = datetime.now(UTC)
        self._run = run = replace(self._run, extra_since=self._run.extra_since or now, nearness=step.nearness)
        self._store.update_run(run)
        assert run.extra_since and run.plan and run.plan.extra
        return (now - run.extra_since).total_seconds() < run.plan.extra.seconds

    def _read_baseline(self) -> RunResults:
        store, run = self._store, self._run
        stored = baseline_of(store, run)
        assert stored and run.plan
        if crashed := crashed_baseline(store, run):
            raise crashed
        baseline = recounted(store, stored)
        if not run.plan.both_sides:  # It gains no trials, so it is read once.
            self._baseline = baseline
        return baseline


def in_pairs(turns: Iterable[Turn]) -> Iterator[list[Turn]]:
    """Group trials in their order: the two of a pair together, and any other by itself."""
    return (list(group) for _, group in groupby(turns, itemgetter(1)))


async def run_turn(sessions: Sequence[Session], turn: Turn, pairs: Pairs | None) -> Trial:
    """Run one trial. Give `pairs` only if this process also runs the other trial of its pair."""
    side, (case, repeat) = turn
    session = sessions[side]
    with pairs.join(*turn) if pairs else nullcontext() as paired:
        try:
            return await session.trial_runner.trial(session.cases[case], session.infos[case], repeat, paired)
        except PlatformError as error:
            # The error keeps its type, and several trials may raise the same one.
            if (checkout := session.host.checkout) and checkout.commit[:10] not in str(error):
                error.args = (f"With the baseline's agent, from commit {checkout.commit[:10]}: {error}",)
            raise


def end_run(store: Store, run: Run, status: RunStatus, stopped: str | None = None) -> Run:
    """Store how a run ended. `stopped` says which limit or error cut it short."""
    run = replace(
        run, status=status, finished_at=datetime.now(UTC), stopped=stopped, extra_since=None, nearness=None
    )
    store.end_run(run)
    return run
