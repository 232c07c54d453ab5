"""Keep a run within its budget: an estimate and approval before it starts, and caps while it runs."""

import asyncio
import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from seatrial.core.errors import InputError, PlatformError, RunStopped
from seatrial.core.evaluation import ProgressListener
from seatrial.core.suite import Budget
from seatrial.providers.provider import Meter
from seatrial.store.runs import add_spend, monthly_spend, run_spend

if TYPE_CHECKING:
    from seatrial.runner.session import Session

_ALERT_SHARE = 0.8
_RUNS_SEARCHED = 20


class Spending:
    """Counts every session's calls against the caps that the first session's suite and options set."""

    def __init__(
        self,
        sessions: Sequence["Session"],
        progress: ProgressListener,
        how_to_raise: str = "Raise it with --budget.",
    ) -> None:
        first = sessions[0]
        self._sessions, self._progress, self._db = sessions, progress, first.store.db
        self._budget = first.suite.budget
        self._cap = first.options.budget or self._budget.run_usd
        self._approved = first.options.approve or bool(self._cap)
        self._earlier = sum(run_spend(self._db, each.run.id) for each in sessions if each.resumed)
        self._assumed_earlier = sum(
            result.assumed_usd
            for each in sessions
            if each.resumed and not self._approved
            for result in each.store.results(each.run.id).results
        )
        self._saved = dict.fromkeys(sessions, 0.0)
        self._others_this_month = monthly_spend(self._db) if self._budget.monthly_usd else 0
        self._alerted = False
        self._how_to_raise = how_to_raise
        meters = [session.trial_runner.meter for session in sessions]
        for meter in meters:
            meter.on_spend, meter.alongside = self._check, [each for each in meters if each is not meter]

    def approve(self) -> None:
        """Raise `InputError` if the run has no budget left, or is costly and nobody approves it."""
        if self._sessions[0].options.replay:
            return
        if reason := self.over():
            raise InputError(reason)
        if expected := self._estimate():
            if not self._approved and self._earlier + expected > self._budget.approval_usd:
                mark = self._budget.approval_usd
                needs = f"This run should cost about ${expected:,.2f}, and over ${mark:g} needs approval."
                if not self._progress.approves(needs):
                    raise InputError(f"{needs} Add --yes, or cap it with --budget USD.")
                self._approved = True
            if self._cap and self._earlier + expected > self._cap:
                self._progress.note(f"That is over the budget of ${self._cap:g}, at which the run will stop.")

    async def save(self) -> None:
        """Store what was spent since the last call, and read what other runs have spent this month."""
        for session, saved in self._saved.items():
            if (spent := session.trial_runner.meter.spent_usd) > saved:
                self._saved[session] = spent
                try:
                    await asyncio.to_thread(add_spend, self._db, session.run.id, spent - saved)
                except PlatformError:
                    self._saved[session] = saved
                    raise
        if self._budget.monthly_usd:
            this_month = await asyncio.to_thread(monthly_spend, self._db)
            self._others_this_month = this_month - sum(self._saved.values())

    @property
    def unsaved(self) -> bool:
        return any(session.trial_runner.meter.spent_usd > saved for session, saved in self._saved.items())

    async def share(self) -> None:
        """Store what was spent, and read what other workers have spent on this run."""
        await self.save()
        totals = [await asyncio.to_thread(run_spend, self._db, each.run.id) for each in self._sessions]
        self._earlier = sum(totals) - sum(self._saved.values())
        self._check()

    def _check(self) -> None:
        if reason := self.over():
            for session in self._sessions:
                session.trial_runner.meter.halted = RunStopped(reason)

    def left(self) -> float:
        """Return the dollars that the run may still spend."""
        spent = sum(session.trial_runner.meter.counted_usd for session in self._sessions)
        run = self._cap or (math.inf if self._approved else self._budget.approval_usd)
        month = (self._budget.monthly_usd or math.inf) - self._others_this_month
        return min(run - self._earlier, month) - spent

    def over(self) -> str | None:
        """Return the limit on spending that has been reached, in words."""
        meters = [session.trial_runner.meter for session in self._sessions]
        now = sum(meter.spent_usd for meter in meters)
        run, month, monthly = self._earlier + now, self._others_this_month + now, self._budget.monthly_usd
        if reason := why_unpriced(meters, bool(self._cap or monthly)):
            return reason
        if self._cap and run >= self._cap:
            return f"The run has spent ${run:,.2f} of its budget of ${self._cap:g}. {self._how_to_raise}"
        if reason := why_month_is_over(self._budget, month):
            return reason
        assumed = self._assumed_earlier + sum(meter.assumed_usd for meter in meters)
        if not self._approved and run + assumed > self._budget.approval_usd:
            spent, advice = spent_in_words(run, assumed, meters)
            return (
                f"The run {spent}, and over ${self._budget.approval_usd:g} needs approval. Add --yes.{advice}"
            )
        if monthly and month >= monthly * _ALERT_SHARE and not self._alerted:
            self._alerted = True
            self._progress.note(
                f"Warning: runs have spent {month / monthly:.0%} of this month's ${monthly:g}."
            )
        return None

    def _estimate(self) -> float | None:
        """Estimate the remaining cost from the newest run of this suite and agent that spent money."""
        first = self._sessions[0]
        store = first.store
        for listed in store.list_runs(
            suite=first.run.suite, agent=first.run.agent.name, limit=_RUNS_SEARCHED
        ):
            if (
                listed.totals.cost_usd is not None
                and not listed.run.reused
                and (spent := run_spend(self._db, listed.run.id))
            ):
                break
        else:
            return None
        from seatrial.analysis.estimate import estimate

        trials = sum(max(0, each.run.planned - each.trials_stored()) for each in self._sessions)
        earlier = store.results(listed.run.id).results
        # How much the next change leaves to share is unknown, so shared replies count at their full cost.
        spent += sum(each.shared_usd for each in earlier)
        found = estimate(earlier, spent, trials, first.options.slots, first.suite.providers)
        less = " Replies that the two agents share will lower the cost." if self._sessions[1:] else ""
        self._progress.note(f"Going by run {listed.run.id}, this should {found.in_words}.{less}")
        return found.usd


def why_unpriced(meters: Iterable[Meter], capped: bool) -> str | None:
    if capped and (meter := next((each for each in meters if each.unpriced), None)):
        fix = (
            "It reported no usage. To leave it out, give it an `input` and `output` of 0 under `prices`."
            if meter.lacks_usage
            else "Add it to `prices`."
        )
        return f"The cost of a call to {meter.unpriced!r} is unknown, so the budget cannot be kept. {fix}"
    return None


def spent_in_words(known: float, assumed: float, meters: Iterable[Meter]) -> tuple[str, str]:
    """Return what was spent, and a sentence of advice if part of that is assumed."""
    if not assumed:
        return f"has spent ${known:,.2f}", ""
    model = next((repr(each.unpriced) for each in meters if each.unpriced), "a model")
    return (
        f"may have spent ${known + assumed:,.2f}",
        f" Calls of unknown cost count at a high price: if {model} costs less, or nothing, add it to `prices`.",
    )


def why_month_is_over(budget: Budget, spent_usd: float) -> str | None:
    if budget.monthly_usd and spent_usd >= budget.monthly_usd:
        return f"Runs have spent ${spent_usd:,.2f} this month, and budget.monthly_usd is ${budget.monthly_usd:g}."
    return None


def out_of_time(seconds: float) -> RunStopped:
    return RunStopped(f"The run used its {seconds:g} s.")


def stall_warning(budget: Budget, cases: Iterable[str]) -> str:
    under_way = ", ".join(sorted(set(cases))[:5])
    return f"Warning: no trial has finished for {budget.stall_seconds:g} s. Under way: {under_way!r}"
