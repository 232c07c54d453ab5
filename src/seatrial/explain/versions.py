"""Run the baseline's commit with parts of a change applied, each in a checkout and a sandbox of its own."""

import asyncio
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import AsyncExitStack, nullcontext

from seatrial.authoring.tryout import open_tryout
from seatrial.core.case import CaseInfo
from seatrial.core.errors import InputError, RunStopped
from seatrial.core.evaluation import ProgressListener
from seatrial.core.score import Trial
from seatrial.explain.diff import Diff
from seatrial.explain.search import Outcome, Stopped, Version
from seatrial.explain.symptoms import Symptoms
from seatrial.providers.provider import Meter
from seatrial.providers.sharing import Pairs
from seatrial.runner.budget import why_month_is_over
from seatrial.runner.git.checkout import check_out
from seatrial.runner.options import RunOptions
from seatrial.runner.run import in_checkout
from seatrial.runner.trial.runner import HostContext, TrialRunner
from seatrial.store.runs import monthly_spend
from seatrial.store.store import Store

_KEPT_RUNNING = 3
_SECONDS_BETWEEN_NOTES = 30


class Versions:
    """The search's oracle. Its trials are not stored, and their cost counts towards the monthly cap."""

    def __init__(
        self,
        store: Store,
        today: TrialRunner,
        options: RunOptions,
        host: HostContext,
        commit: str,
        diff: Diff,
        symptoms: Symptoms,
        progress: ProgressListener,
    ) -> None:
        self._store, self._today, self._options, self._host = store, today, options, host
        self._commit, self._diff, self._symptoms, self._progress = commit, diff, symptoms, progress
        self._cases = {case.id: case for case in today.suite.cases}
        self._running: dict[Version, tuple[AsyncExitStack, TrialRunner]] = {}
        """The one that was used last comes last."""
        self._started: set[Version] = set()
        self._meters: list[Meter] = []
        self._earlier_this_month = monthly_spend(store.db)
        self._repeats: Counter[str] = Counter()
        self._began = self._noted = time.monotonic()
        self.why_not_started: dict[Version, str] = {}
        self.last_error = ""
        """Why the latest trial that gave no evidence gave none."""

    @property
    def cost_usd(self) -> float | None:
        unknown = any(each.unpriced for each in self._meters)
        return None if unknown else sum(each.spent_usd for each in self._meters)

    async def starts(self, version: Version) -> bool:
        if version not in self._started and version not in self.why_not_started:
            self._keep_within_limits()
            if not self._diff.parses(version):
                return False
            try:
                await self._runner(version)
            except InputError as error:
                self.why_not_started[version] = str(error)
        return version in self._started

    async def trials(self, versions: Sequence[Version], cases: Sequence[str]) -> list[list[Outcome]]:
        runners = [await self._runner(version) for version in versions]
        self._keep_within_limits()
        pairs = Pairs() if versions[1:] else None
        tasks = []
        for case in cases:
            tasks += [
                asyncio.create_task(self._trial(runner, case, self._repeats[case], side, pairs))
                for side, runner in enumerate(runners)
            ]
            self._repeats[case] += 1
        try:
            trials = await asyncio.gather(*tasks)
        except RunStopped as error:
            raise Stopped(str(error)) from None
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            if pairs:
                pairs.close()
        if halted := next((each.meter.halted for each in runners if each.meter.halted), None):
            raise Stopped(str(halted))  # Its calls were refused, so these trials show nothing.
        outcomes = list(map(self._symptoms.outcome, trials))
        for trial, outcome in zip(trials, outcomes, strict=True):
            if outcome in ("errored", "broken"):
                self.last_error = trial.result.reason
        return [outcomes[start : start + len(versions)] for start in range(0, len(outcomes), len(versions))]

    async def close(self) -> None:
        async with AsyncExitStack() as closing:
            while self._running:
                closing.push_async_exit(self._running.popitem()[1][0])

    async def _trial(
        self, runner: TrialRunner, case: str, repeat: int, side: int, pairs: Pairs | None
    ) -> Trial:
        with pairs.join(side, (case, repeat)) if pairs else nullcontext() as paired:
            return await runner.trial(self._cases[case], CaseInfo(case, ""), repeat, paired)

    async def _runner(self, version: Version) -> TrialRunner:
        if version not in self._running:
            self._keep_within_limits()
            if len(self._running) >= _KEPT_RUNNING:
                await self._running.pop(next(iter(self._running)))[0].aclose()
            async with AsyncExitStack() as stack:
                runner = await self._start(stack, version)
                self._running[version] = stack.pop_all(), runner
        self._running[version] = self._running.pop(version)
        return self._running[version][1]

    async def _start(self, stack: AsyncExitStack, version: Version) -> TrialRunner:
        checkout = stack.enter_context(check_out(self._today.suite, self._commit))
        try:
            self._diff.apply(version, checkout.copy)
        except (FileExistsError, IsADirectoryError, NotADirectoryError) as error:
            raise InputError(f"A file is in the way: {error}") from None
        suite, host = in_checkout(checkout, self._today, self._host, self._store)
        try:
            runner = await open_tryout(stack, suite, self._store, options=self._options, host=host)
        except RunStopped as error:
            raise Stopped(str(error)) from None
        self._meters.append(runner.meter)
        self._started.add(version)
        return runner

    def _keep_within_limits(self) -> None:
        budget, now = self._today.suite.budget, time.monotonic()
        most_usd = budget.run_usd or budget.extra_usd
        if sum(each.counted_usd for each in self._meters) >= most_usd:
            raise Stopped(f"It used its ${most_usd:g}. Allow more with --budget.")
        spent = sum(each.spent_usd for each in self._meters)
        if reason := why_month_is_over(budget, self._earlier_this_month + spent):
            raise Stopped(reason)
        if now - self._began >= budget.extra_seconds:
            raise Stopped(f"It used its {budget.extra_seconds:g} s. Allow more with budget.extra_seconds.")
        for _, runner in self._running.values():
            if runner.meter.halted:
                raise Stopped(str(runner.meter.halted))
        if now - self._noted >= _SECONDS_BETWEEN_NOTES:
            self._noted = now
            self._progress.note(f"Still searching, after {len(self._started)} versions of the change.")
