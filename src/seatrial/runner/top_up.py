"""Add trials to a promoted run, so that it is measured well enough to be a stored baseline.

The run stays finished throughout, and every trial that it gains is an extra one. So however this ends, even by
a kill, the run is whole and its headline counts are unchanged.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AsyncExitStack
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from msgspec.structs import replace

from seatrial.analysis.planner import top_up_step
from seatrial.analysis.safety import check_type
from seatrial.analysis.trials import as_baseline, cases_of, split_extra
from seatrial.core.base import Record
from seatrial.core.errors import InputError, RunStopped
from seatrial.core.evaluation import ProgressListener
from seatrial.core.run import ExtraTrials, Plan, Run, RunResults, RunStatus, TrialKey
from seatrial.core.score import SAFETY, Result, Trial
from seatrial.core.text import counted
from seatrial.runner.budget import Spending
from seatrial.runner.options import RunOptions
from seatrial.runner.pool import TrialPool
from seatrial.runner.project import LocalProject, load_suite
from seatrial.runner.run import supervise_trials
from seatrial.runner.schedule import Turn
from seatrial.runner.session import Session
from seatrial.runner.trial.runner import HostContext
from seatrial.store.runs import run_spend
from seatrial.store.store import Store
from seatrial.verdict.evaluate import baseline_of, finalize_run
from seatrial.verdict.judge.judged import current_results

_ERRORS_TO_GIVE_UP = 8


class TopUpReport(Record, frozen=True, omit_defaults=False):
    """What a promotion added to its run."""

    added: int
    spent_usd: float
    stopped: str | None
    """Why the run has fewer trials than a baseline should, if it does."""
    unsafe: tuple[str, ...]
    """The cases in which an added trial failed a safety check."""
    unexcused: tuple[str, ...]
    """The cases whose failure in an added trial does not excuse a later run."""


class TopUp:
    """One top-up of a finished run. `report` says what it did, also after `perform` has raised."""

    def __init__(self, store: Store, run: Run) -> None:
        self._store, self._run = store, run
        self._had, self._had_spent = store.finished_trials(run.id), run_spend(store.db, run.id)

    async def perform(self, progress: ProgressListener, variables: Mapping[str, str] = os.environ) -> None:
        """Run the trials. Raises `SeatrialError` with the reason if it cannot begin or has to stop early."""
        store = self._store
        with store.claim(self._run.id):
            run = store.find_run(self._run.id)
            options, path = _options_of(run)
            suite = load_suite(path, store=store)
            caps = ExtraTrials(suite.budget.extra_trials, suite.budget.extra_usd, suite.budget.extra_seconds)
            # The recording is left as it is, and stays hidden from the agent as it was in the run.
            private = (*store.paths, *map(Path, filter(None, [options.record])))
            host = HostContext(LocalProject(suite.source.folder), private, variables)
            options = replace(options, record=None, run_timeout=caps.seconds)
            try:
                async with AsyncExitStack() as stack:
                    session = _TopUpSession(stack, suite, options, host)
                    session.describe(store)
                    if change := session.change_since(run):
                        raise InputError(f"Since that run, {change}.")
                    session.resume(run)
                    await session.add_trials(caps, progress)
            finally:
                if run.verdict and store.finished_trials(run.id) != self._had:
                    finalize_run(store, store.find_run(run.id))

    def report(self, stopped: str | None) -> TopUpReport:
        results = self._store.results(self._run.id)
        added = [each for each in results.results if (each.case, each.repeat) not in self._had]
        spent = run_spend(self._store.db, self._run.id) - self._had_spent
        unsafe = cases_of(each for each in added if _safety_types(each))
        unexcused = tuple(sorted({case for case, _ in results.run.unexcused}))
        return TopUpReport(len(added), spent, stopped, unsafe, unexcused)


def _options_of(run: Run) -> tuple[RunOptions, str]:
    """Return the options and the suite file for further trials. Raises `InputError` if there can be none."""
    if "options" not in run.settings:
        raise InputError("The run was imported, so there is no agent to run.")
    options = msgspec.convert(run.settings["options"], RunOptions)
    if options.replay:
        raise InputError("The run was replayed, and its recording has no replies for further trials.")
    if not run.claimed:  # Its code may have been submitted, and must not run here.
        raise InputError("The run was made on workers, and trials are added only on this machine.")
    if not (run.suite_path and os.path.isfile(run.suite_path)):
        raise InputError("The run's suite file is not on this machine.")
    # The caps on extra trials take the place of the run's own budget and approval.
    options = replace(options, baseline_ref=None, baseline_agent=None, live=False, budget=None, approve=True)
    return options, run.suite_path


class _TopUpSession(Session):
    """A resumed session that leaves its run finished, and stores no trial that gave no evidence."""

    async def add_trials(self, caps: ExtraTrials, progress: ProgressListener) -> None:
        results = self._results()
        if not top_up_step(results, caps):
            self._require_precise(caps)
            return
        self.run = replace(self.run, plan=results.run.plan)
        self._note_known_failures(results)
        self._lost: dict[TrialKey, str] = {}
        self._kept = 0
        spending = Spending([self], progress, how_to_raise="Raise budget.run_usd.")
        if limit := spending.over():
            raise RunStopped(limit)
        await self.start()
        progress.topping_up(self.run, caps)
        await supervise_trials(self._steps(caps, spending, progress), [self], spending, progress)
        if self._lost and (self._mostly_lost or top_up_step(self._results(), caps)):
            errors = f"{counted(len(self._lost), 'trial')} errored and went unstored"
            raise RunStopped(f"{errors}: {next(iter(self._lost.values()))}")
        self._require_precise(caps)

    def commit(self, trials: Sequence[Trial]) -> None:
        kept = [each for each in trials if not self._gave_no_evidence(each.result)]
        for result in (each.result for each in trials):
            if self._gave_no_evidence(result):
                self._lost[result.case, result.repeat] = result.reason or "No model call was answered."
        if kept:
            # Stored before the trials, so that they are never regular ones and never an excuse.
            new = [
                (each.result.case, each.result.repeat) for each in kept if self._is_new_failure(each.result)
            ]
            self.update(topped_up_at=datetime.now(UTC), unexcused=(*self.run.unexcused, *new))
            super().commit(kept)
            self._kept += len(kept)

    async def _steps(self, caps: ExtraTrials, spending: Spending, progress: ProgressListener) -> RunStatus:
        def turns(keys: list[TrialKey]) -> Iterator[Turn]:
            for key in keys:
                if self._may_go_on(caps):
                    yield 0, key

        pool = TrialPool([self], spending, progress)
        while self._may_go_on(caps):
            step = top_up_step(self._results(), replace(caps, trials=caps.trials - len(self._lost)))
            if not (keys := [key for key in step.candidate if key not in self._lost]):
                break
            await pool.run(turns(keys))
        return "finished"

    def _may_go_on(self, caps: ExtraTrials) -> bool:
        return not self._mostly_lost and self.trial_runner.meter.counted_usd < caps.usd

    @property
    def _mostly_lost(self) -> bool:
        return len(self._lost) >= max(_ERRORS_TO_GIVE_UP, self._kept)

    def _require_precise(self, caps: ExtraTrials) -> None:
        """Raise `RunStopped` if the caps leave the run with under half of the trials that it should have."""
        results = self._results()
        ample = ExtraTrials(2 * len(results.results), usd=1e9, seconds=caps.seconds)
        if len(top_up_step(results, ample).candidate) >= len(results.results):
            raise RunStopped(
                f"The suite's budget allows {counted(caps.trials, 'extra trial')} and ${caps.usd:g}."
            )

    def _results(self) -> RunResults:
        """Return the current results, under a plan that makes every further trial an extra one."""
        results = current_results(self.store, self.run.id)
        regular = 1 + max(each.repeat for each in split_extra(results)[0])
        plan = replace(results.run.plan or Plan(regular), max_repeats=regular)
        return replace(results, run=replace(results.run, plan=plan))

    def _note_known_failures(self, results: RunResults) -> None:
        """Note what the run, or the baseline that it passed, had shown when someone chose to promote it."""
        own, earlier = as_baseline(results).all, baseline_of(self.store, self.run)
        seen = own + (as_baseline(earlier).all if earlier else [])
        self._known_types = {kind for each in seen for kind in _safety_types(each)}
        self._known_failing = {each.case for each in seen if each.status == "failed"}
        self._never_answered = {each.case for each in own if each.unanswered}

    def _is_new_failure(self, result: Result) -> bool:
        critical = self.infos[result.case].critical and result.status == "failed"
        return bool(_safety_types(result) - self._known_types) or (
            critical and result.case not in self._known_failing
        )

    def _gave_no_evidence(self, result: Result) -> bool:
        """An agent that swallows an outage fails its checks, which would lower the bar for every later run."""
        outage = result.unanswered and result.case not in self._never_answered
        return bool(result.status == "errored" or result.errored or outage) and not _safety_types(result)


def _safety_types(result: Result) -> set[str]:
    return set(map(check_type, result.violations)) or {SAFETY}.intersection(result.failed)
