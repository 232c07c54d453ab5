"""Run a suite's cases with and without each fault. Only the cost is stored, so no trial reaches any history."""

import asyncio
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass

from msgspec.structs import replace

from seatrial.authoring.mutation.choosing import Usage, choose_faults
from seatrial.authoring.mutation.faults import Fault, Planting
from seatrial.authoring.mutation.report import Mutant, MutationReport, untested_rules
from seatrial.authoring.mutation.search import Search, Status, Tally, Wanted
from seatrial.authoring.mutation.stored import FixedChecks, checks_effects, stored_trials, without_models
from seatrial.core.errors import InputError, PlatformError, RunStopped
from seatrial.core.evaluation import ProgressListener
from seatrial.core.held_out import without_held_out
from seatrial.core.run import RunStatus
from seatrial.core.score import Trial
from seatrial.core.suite import Suite
from seatrial.core.text import counted
from seatrial.core.trace import Trace
from seatrial.runner.budget import Spending
from seatrial.runner.options import RunOptions
from seatrial.runner.project import LocalProject
from seatrial.runner.run import supervise_trials
from seatrial.runner.session import Session
from seatrial.runner.trial.runner import HostContext
from seatrial.scoring.scoring import Scoring
from seatrial.store import quarantine
from seatrial.store.store import Store

_ROUND = 64
_CAUGHT: dict[Status, bool | None] = {"caught": True, "missed": False, "undecided": None}


async def mutate_suite(
    suite: Suite, options: RunOptions, store: Store, most_trials: int | None, progress: ProgressListener
) -> MutationReport:
    """Unset, `most_trials` and the limits on cost and time are the suite's caps on extra trials."""
    budget, shown = suite.budget, without_held_out(suite)
    if not shown.cases:
        raise InputError("The suite has no case to catch a fault with, but for any held-out ones. Add some.")
    seconds = options.run_timeout or budget.run_seconds or budget.extra_seconds
    options = replace(options.pinned(suite), run_timeout=seconds)
    host = HostContext(LocalProject(suite.source.folder), tuple(store.paths), os.environ)
    fixed = without_models(shown)
    async with AsyncExitStack() as stack:
        # With no trials the judge is not needed, and neither is its key.
        session = Session(stack, fixed if most_trials == 0 else shown, options, host)
        session.describe(store)
        spending = Spending([session], progress)
        stack.push_async_callback(spending.save)
        await session.start()
        scoring = Scoring(fixed, custom=await host.project.build_scorers(stack, fixed))
        trials = _Trials(session, budget.extra_trials if most_trials is None else most_trials, spending)
        mutation = _Mutation(shown, trials, FixedChecks(scoring, fixed.cases), progress)
        if held_out := len(suite.cases) - len(shown.cases):
            mutation.notes.append(f"It left out {counted(held_out, 'held-out case')}.")
        try:
            await supervise_trials(mutation.run(), [session], spending, progress)
        except RunStopped as error:
            trials.stopped = error
        return mutation.report()


class _Trials:
    """Runs rounds of trials until the budget is spent or a provider fails."""

    def __init__(self, session: Session, most: int, spending: Spending) -> None:
        self.session, self.most, self._spending = session, most, spending
        self.made = self.model_calls = 0
        self.stopped: PlatformError | None = None
        self._repeats: Counter[str] = Counter()
        self._room = asyncio.Semaphore(session.trial_runner.trials_at_once)

    def may_go_on(self) -> bool:
        session = self.session
        budget, meter = session.suite.budget, session.trial_runner.meter
        reason = self._spending.over()
        if self.made >= self.most:
            reason = f"It reached its limit of {counted(self.most, 'trial')}. Raise that with --trials."
        elif not (session.options.budget or budget.run_usd) and meter.counted_usd >= budget.extra_usd:
            unpriced = " Calls of unknown cost count at a high price." if meter.assumed_usd else ""
            reason = (
                f"It reached budget.extra_usd, ${budget.extra_usd:g}. Raise that, or give --budget.{unpriced}"
            )
        self.stopped = self.stopped or (RunStopped(reason) if reason else None)
        return not self.stopped

    async def one(self, id: str, planting: Planting | None) -> Trial | None:
        """Return None if the trial could not be made."""
        session, runner = self.session, self.session.trial_runner
        async with self._room:
            if not self.may_go_on():
                return None
            self.made += 1
            # Each trial has a repeat of its own, as the suite's injected faults are drawn by repeat.
            key = id, self._repeats[id]
            self._repeats[id] += 1
            session.under_way[key] = id
            if planting:
                runner.planted[key] = planting
            try:
                trial = await runner.trial(session.cases[id], session.infos[id], key[1])
            except PlatformError as error:
                self.stopped = self.stopped or error
                return None
            finally:
                del session.under_way[key]
                runner.planted.pop(key, None)
        session.endings[trial.trace.ending] += 1
        self.model_calls += trial.result.model_calls
        return trial


@dataclass
class _Entry:
    """What is known of one fault before any trial with it."""

    fault: Fault
    cases: Sequence[str]
    """Those that it reaches."""
    caught_by: str | None = None
    reason: str = ""
    doubt: str = "it was not tried in time"
    """Why it cannot be called missed."""
    place: int | None = None
    """Its number in the search, if it needs trials."""


class _Mutation:
    def __init__(self, suite: Suite, trials: _Trials, fixed: FixedChecks, progress: ProgressListener) -> None:
        self._suite, self._trials, self._fixed, self._progress = suite, trials, fixed, progress
        self._session = session = trials.session
        self.notes: list[str] = []
        self._cases = {case.id: case for case in suite.cases if case.id in session.cases}
        self._search, self._usage = Search(), Usage(suite)
        self._passing: dict[str, Trace] = {}
        self._failing: dict[str, Trace] = {}
        self._entries: list[_Entry] = []
        self._searched: list[Fault] = []
        self._said: dict[tuple[Wanted, bool | None], str] = {}
        """Why the latest trial of each kind failed or errored."""
        self._stored_run: str | None = None
        held = quarantine.entries(session.store.db, suite.name, session.run.agent.name)
        digests = {each.finding.case: each.finding.digest for each in held}
        self._quarantined = {id for id, info in session.infos.items() if digests.get(id) == info.digest}

    async def run(self) -> RunStatus:
        await self._read_stored()
        while wanted := [
            Wanted(None, id) for id in self._untraced() if not self._search.controls[id].is_broken
        ]:
            if not await self._round(wanted):
                break
        chosen = choose_faults(self._cases, self._failing | self._passing, self._usage)
        self._entries = [_Entry(fault, ids) for fault, ids in chosen]
        for at, (fault, ids) in enumerate(chosen):
            self._entries[at] = await self._prepare(fault, ids)
        self._progress.note(
            f"Planting {counted(len(self._entries), 'fault')}. {len(self._searched):,} of them need new trials."
        )
        while wanted := self._search.next_round(max(_ROUND, 4 * self._session.options.slots)):
            if not await self._round(wanted):
                break
        return "finished"

    async def _read_stored(self) -> None:
        run_id, trials = stored_trials(self._session)
        seen: dict[str, str] = {}
        for trial in trials:
            id, status = trial.result.case, trial.result.status
            self._stored_run = run_id
            if status != "errored" and seen.setdefault(id, status) != status:
                self._search.is_noisy = True
            if id not in self._passing:
                self._usage.add(trial.trace)
                # The checks may have changed since. A judge's verdict cannot be had again for nothing.
                today = (await self._fixed.result(id, trial.trace)).status
                if today == "passed" and (status == "passed" or not self._needs_judge(id)):
                    self._passing[id] = trial.trace
                elif today != "errored":
                    self._failing[id] = trial.trace

    def _untraced(self) -> list[str]:
        """Return the cases that have not passed with no fault, but still may."""
        controls = self._search.controls
        return [id for id in self._cases if id not in self._passing and not controls[id].never_passes]

    def _needs_judge(self, id: str) -> bool:
        case, judge = self._cases[id], self._suite.judge
        return case != self._fixed.cases[id] or bool(judge and judge.applies_to(case))

    async def _prepare(self, fault: Fault, ids: Sequence[str]) -> _Entry:
        """Score the fault on traces if that can be done, and leave the rest of its cases to the search."""
        entry, usable = _Entry(fault, ids, doubt=""), [id for id in ids if id in self._passing]
        if not usable:
            entry.reason = f"no case calls {fault.tool}"
            entry.doubt = "every case that it reaches fails without it" if ids else ""
            return entry
        live = usable if fault.needs_model else []
        for id in () if fault.needs_model else usable:
            trace = self._passing[id]
            await asyncio.sleep(0)  # Fixed checks never wait, so the time limit would not be looked at.
            result = await self._fixed.under(fault, id, trace)
            if result.status == "failed" and (result.violations or id not in self._quarantined):
                return _Entry(fault, ids, id, result.reason)
            effects = checks_effects(self._cases[id], trace, fault)
            if result.status == "errored":
                entry.doubt = f"{id} errored: {result.reason}"
            elif effects and not all(call.served for call in trace.tool_calls if call.name == fault.tool):
                entry.doubt = f"{id} checks what {fault.tool} does, and only a mock's effects can be altered"
            elif effects or self._needs_judge(id):
                live.append(id)
        entry.reason = f"it passed {counted(len(usable), 'case')} that it reaches"
        if live:
            entry.place = self._search.add_mutant(live, fault.rule or fault.tool)
            self._searched.append(fault)
        return entry

    async def _round(self, wanted: Sequence[Wanted]) -> bool:
        """Run the trials at once, and record them together. Return whether any could be made."""
        outcomes: list[tuple[Wanted, bool | None]] = []

        async def attempt(each: Wanted) -> None:
            id = each.case
            planting = (
                None if each.mutant is None else Planting(self._searched[each.mutant], self._passing[id])
            )
            if (trial := await self._trials.one(id, planting)) is None:
                return
            passed, why = self._outcome(trial, planting)
            outcomes.append((each, passed))
            self._said[each, passed] = why
            if not planting and passed is not None:
                self._usage.add(trial.trace)
                (self._passing if passed else self._failing).setdefault(id, trial.trace)

        async with asyncio.TaskGroup() as group:
            for each in wanted:
                group.create_task(attempt(each))
        self._search.record(outcomes)
        return bool(outcomes)

    def _outcome(self, trial: Trial, planting: Planting | None) -> tuple[bool | None, str]:
        """Return whether the trial passed, or None if it is no evidence, and why."""
        result = trial.result
        if result.status == "errored" or trial.trace.ending == "platform":
            return None, result.reason or trial.trace.detail
        if planting and not planting.reached:
            return None, "the fault had no effect on the trial"
        if result.status == "passed":
            return True, ""
        # A provider that refuses the altered request shows nothing about the suite.
        calls = trial.trace.model_calls
        if calls and calls[-1].status >= 400:
            return None, f"a model call was refused: {calls[-1].error}"
        # The gate sets a quarantined case aside, except for safety.
        return result.case in self._quarantined and not result.violations, result.reason

    def report(self) -> MutationReport:
        trials, meter = self._trials, self._session.trial_runner.meter
        if not (self._entries and self._passing):
            raise self._why_nothing()
        mutants = list(map(self._mutant, self._entries))
        unseen = any(id not in self._failing for id in self._untraced())
        if not any(entry.fault.rule for entry in self._entries):
            self.notes.append(
                "No rule was found in the agent's model requests, so only its tools were tried."
            )
        if self._session.run.partial:
            self.notes.append("Only the selected cases were tried. Others may catch more.")
        return MutationReport(
            suite=self._suite.name,
            mutants=mutants,
            untested_rules=untested_rules(mutants),
            unreached_tools=[] if unseen else self._usage.unreached_tools,
            unreached_arguments={} if unseen else self._usage.unreached_arguments,
            failing_cases=[id for id in self._cases if self._search.controls[id].never_passes],
            trials=trials.made,
            model_calls=trials.model_calls,
            cost_usd=None if meter.assumed_usd else meter.spent_usd,
            stored_run=self._stored_run,
            notes=self.notes,
            stopped=str(trials.stopped) if trials.stopped else None,
            provider_failed=not isinstance(trials.stopped, RunStopped | None),
        )

    def _why_nothing(self) -> Exception:
        if self._trials.most == 0 and not self._stored_run:
            return InputError(
                "--trials 0 needs a stored run of this version of the agent. Run the suite first."
            )
        if self._trials.stopped and self._trials.most:
            return self._trials.stopped
        if not self._passing:
            why = next(iter(self._said.values()), f"see run {self._stored_run}.")
            kind = InputError if self._failing else PlatformError
            return kind(f"No case passes, so none can catch a fault. Fix that first: {why}")
        return InputError("There is nothing to alter: the gateway saw no rule in a prompt, and no tool call.")

    def _mutant(self, entry: _Entry) -> Mutant:
        fault, place = entry.fault, entry.place
        status, caught_by, reason = self._verdict(entry)
        tallies = [] if place is None else self._search.tallies[place].values()
        return Mutant(
            kind=fault.kind,
            change=fault.change,
            caught=_CAUGHT[status],
            status=status,
            rule=fault.rule or None,
            tool=fault.tool or None,
            argument=fault.argument or None,
            caught_by=caught_by,
            reason=reason,
            trials=sum(each.count + each.errored for each in tallies),
        )

    def _verdict(self, entry: _Entry) -> tuple[Status, str | None, str]:
        search, place = self._search, entry.place
        if entry.caught_by:
            return "caught", entry.caught_by, entry.reason
        if place is not None and (id := search.caught_by.get(place)):
            rates = _rates(search.tallies[place][id], search.controls[id])
            return "caught", id, f"{rates}: {self._said[Wanted(place, id), False]}"
        if place is not None and search.status(place) == "undecided":
            return "undecided", None, self._why_undecided(place)
        if untraced := [id for id in self._untraced() if id in entry.cases or id not in self._failing]:
            why = self._said.get((Wanted(None, untraced[0]), None))
            return "undecided", None, f"{untraced[0]} " + (f"errored: {why}" if why else "has not passed yet")
        return ("undecided", None, entry.doubt) if entry.doubt else ("missed", None, entry.reason)

    def _why_undecided(self, place: int) -> str:
        search = self._search
        if not (left := search.unsettled(place)):
            return "every case that it reaches fails without it"
        for id, tally in left.items():
            for mutant, each in ((place, tally), (None, search.controls[id])):
                if each.is_broken:
                    return f"{id} errored: {self._said[Wanted(mutant, id), None]}"
        if id := max((id for id in left if left[id].failed), key=lambda id: left[id].failed, default=""):
            return f"{id} {_rates(left[id], search.controls[id])}, which may be noise"
        return f"{counted(len(left), 'case')} still to try"


def _rates(mutated: Tally, control: Tally) -> str:
    return (
        f"failed {mutated.failed} of {counted(mutated.count, 'trial')} with the fault, "
        f"and {control.failed} of {control.count} without"
    )
