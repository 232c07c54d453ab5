"""Define a run's options, and resolve the paths, git refs and runs that they name."""

import os
from collections import Counter
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from seatrial.core.agent import Agent, SandboxKind
from seatrial.core.base import Name, Positive, PositiveCount, Spec
from seatrial.core.errors import InputError
from seatrial.core.evaluation import ProgressListener
from seatrial.core.held_out import is_held_out
from seatrial.core.run import ExtraTrials, Plan, Run, RunResults
from seatrial.core.suite import Budget, Suite
from seatrial.core.text import counted
from seatrial.files.functions import is_object
from seatrial.files.validate import validate
from seatrial.runner.git.repository import commit_named
from seatrial.suites.select import Selection, select

FIRST_CONCURRENCY = 16
_FREE_ON_RESUME = {"concurrency", "budget", "approve", "run_timeout", "live"}
_PATHS = ("policy", "record", "replay")


class RunOptions(Spec, frozen=True):
    """Options from the command line or a caller. A run stores them so that it can be resumed."""

    agent: Agent | None = None
    """In place of the suite's agent."""
    label: Name | None = None
    baseline: Name | None = None
    """A run's id or label, or an exported file. Unset, the suite's promoted baseline."""
    baseline_ref: Name | None = None
    """A git commit whose agent runs beside this one as the baseline."""
    baseline_agent: Agent | None = None
    """Another agent that runs beside this one as the baseline."""
    no_baseline: bool = False
    """Leave the promoted baseline out, so that thresholds alone decide."""
    policy: Name | None = None
    """A file of floors that the suite's gate cannot lower."""
    early_stop: bool = False
    until_decided: bool = False
    max_repeats: PositiveCount | None = None
    selection: Selection = Selection()
    failed: Name | None = None
    """A run's id or label. Only the cases that it did not pass are chosen."""
    live: bool = False
    """Run one trial at a time, and print it on standard error as it happens."""
    repeats: PositiveCount | None = None
    concurrency: PositiveCount | None = None
    """Unset, the run finds how many trials at once its machine and providers can take."""
    sandbox: SandboxKind | None = None
    reuse: bool = False
    record: Name | None = None
    """A folder to keep the model calls in."""
    replay: Name | None = None
    """A folder to answer the model calls from."""
    incremental: bool = False
    budget: Positive | None = None
    """US dollars, in place of the suite's `budget.run_usd`."""
    approve: bool = False
    """Whether the run may spend more than the suite's `budget.approval_usd`."""
    run_timeout: Positive | None = None
    no_extra_trials: bool = False
    """Run only the suite's own trials, and compare with the baseline by one paired test."""

    def __post_init__(self) -> None:
        if sum(map(bool, (self.baseline, self.baseline_ref, self.baseline_agent, self.no_baseline))) > 1:
            raise ValueError(
                "A run has one baseline: give one of --baseline, --baseline-ref and --no-baseline."
            )
        if self.record and self.replay:
            raise ValueError("Give --record or --replay, not both.")
        if (self.record or self.replay) and (self.baseline_ref or self.baseline_agent):
            raise ValueError(
                "A recording holds one agent's calls. Make the baseline's run apart, and use --baseline."
            )
        if self.no_extra_trials and (self.until_decided or self.max_repeats):
            raise ValueError(
                "--no-extra-trials turns off --until-decided and --max-repeats. Give one or the other."
            )

    @property
    def slots(self) -> int:
        """How many trials run at once, or at first if the number is left to the run."""
        return self.concurrency or FIRST_CONCURRENCY

    @classmethod
    def from_keywords(cls, **keywords: Any) -> "RunOptions":
        """Build from flat keywords, as the command line and the Python API take them. None is unset."""
        given = {name: _plain(value) for name, value in keywords.items() if value not in (None, ())}
        selection = {name: given.pop(name) for name in Selection.__struct_fields__ if name in given}
        return validate(given | {"selection": selection}, cls)

    def pinned(self, suite: Suite) -> "RunOptions":
        """Resolve paths and the git ref, so that they mean the same later and from any folder."""
        commit = self.baseline_ref and commit_named(Path(suite.source.folder), self.baseline_ref)
        agent, baseline_agent = (
            each and _from_suite(each, suite) for each in (self.agent, self.baseline_agent)
        )
        paths = {name: os.path.abspath(path) for name in _PATHS if (path := getattr(self, name))}
        return replace(self, agent=agent, baseline_agent=baseline_agent, baseline_ref=commit, **paths)

    def plan_for(self, run: Run, budget: Budget, *, both_sides: bool) -> Plan:
        """Return the plan of a run that has a baseline."""
        if self.max_repeats and self.max_repeats <= run.repeats:
            raise InputError(
                f"--max-repeats {self.max_repeats} must be above the run's {run.repeats} repeats."
            )
        # A recording has no replies for further trials, and no trial lets part of a suite ship against all of it.
        pointless = self.replay or (run.partial and not (both_sides or self.until_decided))
        caps = ExtraTrials(budget.extra_trials, budget.extra_usd, budget.extra_seconds, self.max_repeats)
        return Plan(
            run.repeats, self.early_stop, both_sides, None if pointless or self.no_extra_trials else caps
        )

    def for_baseline(self) -> "RunOptions":
        """Return the options of the baseline run that is made alongside this one."""
        return replace(
            self, agent=self.baseline_agent, label=None, baseline_ref=None, baseline_agent=None, live=False
        )

    def resuming(self, started: "RunOptions") -> "RunOptions":
        """Return `started` with these options, which may change only what does not affect the results."""
        given = {name: value for name, value in asdict(self).items() if value != getattr(RunOptions(), name)}
        for name, value in given.items():
            # The session compares the code of two such agents.
            is_function = isinstance(value, Agent) and is_object(value.python) and getattr(started, name)
            if name not in _FREE_ON_RESUME and value != getattr(started, name) and not is_function:
                raise InputError(
                    f"A resumed run keeps its {name}. Leave that option out, or start a new run."
                )
        return replace(started, **given)


def _plain(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else os.fspath(value) if isinstance(value, Path) else value


def _from_suite(agent: Agent, suite: Suite) -> Agent:
    """Look for the agent's file from the current folder first, then from the suite's."""
    file, _, function = (agent.python or agent.node or "").rpartition(":")
    if (agent.node or file.endswith(".py")) and os.path.exists(file):
        found = f"{os.path.relpath(os.path.realpath(file), suite.source.folder)}:{function}"
        agent = replace(agent, **{agent.kind: found})
    return replace(agent, name=agent.name or (suite.agent and suite.agent.name))


def resolve_options(
    options: RunOptions,
    suite: Suite,
    store: str | Path | None,
    resume: str | None,
    progress: ProgressListener,
) -> tuple[RunOptions, Run | None]:
    """Resolve paths, git refs, `--resume` and `--failed`. Also return the run to resume."""
    options, resumed = options.pinned(suite), None
    if resume:
        from seatrial.store.store import open_store
        from seatrial.verdict.baselines import crashed_baseline

        with open_store(store) as opened:
            resumed = opened.find_run(resume, suite=suite.name)
            if crashed := crashed_baseline(opened, resumed):
                raise crashed
        if "options" not in resumed.settings:
            raise InputError(f"Run {resumed.id} was imported, so it cannot be resumed.")
        options = options.resuming(msgspec.convert(resumed.settings["options"], RunOptions))
    if options.failed:
        options = _only_failed(store, suite, options, progress)
    return options, resumed


def _only_failed(
    store: str | Path | None, suite: Suite, options: RunOptions, progress: ProgressListener
) -> RunOptions:
    """Select the unpassed cases by id, so that a resume runs the same ones."""
    from seatrial.store.store import open_store
    from seatrial.verdict.judge.judged import current_results

    assert options.failed
    with open_store(store) as opened:
        run = opened.find_run(options.failed, suite=suite.name)
        if run.suite != suite.name:
            raise InputError(f"Run {run.id} is of suite {run.suite!r}, not {suite.name!r}.")
        unpassed = _unpassed(current_results(opened, run.id))
    # Rerunning a held-out case would tell which of them failed.
    wanted = {case for case in unpassed if not is_held_out(case)}
    if gone := wanted - {case.id for case in suite.cases}:
        progress.note(f"The suite no longer has {counted(len(gone), 'case')} that run {run.id} did not pass.")
    if any(is_held_out(case.id) for case in suite.cases):
        progress.note("Held-out cases are never rerun alone.")
    ids = tuple(case.id for case in select(suite, options.selection) if case.id in wanted)
    if not ids:
        why = "none of the cases that it did not pass can be chosen" if unpassed else "every case passed"
        raise InputError(f"There is nothing to rerun from run {run.id}: {why}. Leave out --failed.")
    return replace(options, failed=None, selection=Selection(ids=ids))


def _unpassed(results: RunResults) -> set[str]:
    """Return the cases with a trial that failed, errored or never ran."""
    made = Counter(each.case for each in results.results)
    unfinished = {case.id for case in results.cases if made[case.id] < results.run.repeats}
    return unfinished | {each.case for each in results.results if each.status != "passed"}
