"""Start, resume and cancel runs for a request, which chooses among registered suites and names no code or file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import msgspec

from seatrial.core.agent import CONFINING_SANDBOXES, Agent
from seatrial.core.base import Name, Positive, Spec
from seatrial.core.errors import Conflict, InputError, NotFound, did_you_mean
from seatrial.core.run import Run
from seatrial.files.project import enclosing_bundle
from seatrial.runner.options import RunOptions
from seatrial.server.access import Caller
from seatrial.server.job import RunJob
from seatrial.server.registry import RegisteredSuite
from seatrial.store import baselines
from seatrial.suites.select import Selection
from seatrial.verdict.baselines import pinned_reference

_Repeats = Annotated[int, msgspec.Meta(ge=1, le=100)]
_KEPT_ON_A_RERUN = (
    *("no_baseline", "early_stop", "until_decided", "max_repeats", "no_extra_trials"),
    *("selection", "repeats", "concurrency"),
)
_NEEDS_A_TERMINAL = ("record", "replay", "baseline_ref", "baseline_agent")


class Allowance(Spec, frozen=True):
    """Only an admin may give these, as they can lift the suite's limits on spending."""

    budget: Positive | None = None
    """US dollars, in place of the suite's `budget.run_usd`."""
    approve: bool = False
    """Whether the run may spend more than the suite's `budget.approval_usd`."""


class RunRequest(Allowance, frozen=True, kw_only=True):
    """The options of `seatrial run` that name no code or file."""

    suite: Name
    """The name of a registered suite."""
    agent: Name | None = None
    """The name of one of its registered agents. Unset, the suite's own."""
    label: Annotated[str, msgspec.Meta(min_length=1, max_length=200)] | None = None
    baseline: Name | None = None
    """A stored run's id or label. Unset, the promoted one."""
    no_baseline: bool = False
    early_stop: bool = False
    until_decided: bool = False
    max_repeats: _Repeats | None = None
    no_extra_trials: bool = False
    selection: Selection = Selection()
    repeats: _Repeats | None = None
    concurrency: Annotated[int, msgspec.Meta(ge=1, le=256)] | None = None
    """How many trials run at once. Unset, the run finds that itself."""


def start_run(caller: Caller, request: RunRequest) -> Run:
    check_allowance(caller, request)
    suite = caller.suite(request.suite)
    agent, baseline = _agent(suite, request.agent), None
    if request.baseline:
        named = (agent and agent.name) or suite.agent_name
        found = caller.store.find_run(request.baseline, suite=suite.name, agent=named, as_baseline=True)
        baseline = pinned_reference(found, request.baseline, request.label)
    given = msgspec.structs.asdict(request)
    given.update(agent=agent, baseline=baseline, policy=str(suite.policy) if suite.policy else None)
    del given["suite"]
    try:
        options = RunOptions(**given)
    except ValueError as error:
        raise InputError(str(error)) from None
    return _submit(caller, RunJob(caller.team, str(suite.path), options))


def request_like(caller: Caller, run: Run) -> RunRequest | None:
    """Return the request that makes this run again, or None if this server would run another agent or gate."""
    suite = caller.suites.get(run.suite)
    if suite is None or (options := _options_of(suite, run)) is None or options.replay or options.failed:
        return None
    if options.policy and not (suite.policy and _is_same_file(options.policy, suite.policy)):
        return None
    agents = [name for name, agent in [(None, None), *suite.agents.items()] if agent == options.agent]
    if not agents or (options.baseline and baselines.COPY in run.settings):
        return None
    baseline = run.baseline if options.baseline or options.baseline_ref or options.baseline_agent else None
    kept = {name: value for name in _KEPT_ON_A_RERUN if (value := getattr(options, name))}
    return RunRequest(suite=suite.name, agent=agents[0], label=run.label, baseline=baseline, **kept)


def can_resume(caller: Caller, run: Run) -> bool:
    suite = caller.suites.get(run.suite)
    return run.status == "interrupted" and suite is not None and _could_have_started(suite, run)


def resume_run(caller: Caller, run: Run, allowance: Allowance) -> Run:
    check_allowance(caller, allowance)
    suite = caller.suite(run.suite)
    with _alone_with(caller, run) as run:
        if run.status == "finished":
            raise Conflict(f"Run {run.id} is finished, so there is nothing to resume.")
        if not _could_have_started(suite, run):
            raise Conflict(
                f"Run {run.id} was made with a suite file, an agent or options that this server does not offer. "
                f"Use `seatrial run SUITE --resume {run.id}`."
            )
        options = RunOptions(budget=allowance.budget, approve=allowance.approve)
        return _submit(caller, RunJob(caller.team, str(suite.path), options, resume=run.id))


def cancel_run(caller: Caller, run: Run) -> Run:
    with _alone_with(caller, run) as run:
        if run.status != "running":
            raise Conflict(f"Run {run.id} has already ended.")
        caller.site.queue.cancel(caller.team, run.id)
    return caller.store.find_run(run.id)


@contextmanager
def _alone_with(caller: Caller, run: Run) -> Iterator[Run]:
    """Yield the run as it is once no other request is stopping or resuming it."""
    with caller.store.db.lock(repr(("control", caller.team, run.id)), wait=True):
        yield caller.store.find_run(run.id)


def check_allowance(caller: Caller, allowance: Allowance | RunOptions) -> None:
    """Require the admin role for options that lift a suite's spending limits."""
    if allowance.budget or allowance.approve:
        caller.require("admin", "Giving `budget` or `approve`")


def _agent(suite: RegisteredSuite, name: str | None) -> Agent | None:
    if name is not None and name not in suite.agents:
        raise NotFound(
            f"Suite {suite.name!r} has no registered agent {name!r}.{did_you_mean(name, suite.agents)} "
            "Leave `agent` out for the suite's own."
        )
    return suite.agents[name] if name else None


def _could_have_started(suite: RegisteredSuite, run: Run) -> bool:
    """Return whether the server offers this run's options. Resuming keeps them, and the CLI allows any."""
    options = _options_of(suite, run)
    return (
        options is not None
        and options.agent in (None, *suite.agents.values())
        and options.sandbox in CONFINING_SANDBOXES
        and not any(getattr(options, name) for name in _NEEDS_A_TERMINAL)
    )


def _options_of(suite: RegisteredSuite, run: Run) -> RunOptions | None:
    """Return the run's options. None if it was imported, or came from another file with the same suite name."""
    if "options" not in run.settings or not (run.suite_path and _is_same_file(run.suite_path, suite.path)):
        return None
    return msgspec.convert(run.settings["options"], RunOptions)


def _is_same_file(recorded: str, registered: Path) -> bool:
    """A file that a worker or another machine used cannot be compared here, so its name has to do."""
    if enclosing_bundle(recorded) or not os.path.exists(recorded):
        return Path(recorded).name in (registered.name, f"policy{registered.suffix}")
    return os.path.realpath(recorded) == os.path.realpath(registered)


def _submit(caller: Caller, job: RunJob) -> Run:
    return caller.store.find_run(caller.site.queue.submit(job))
