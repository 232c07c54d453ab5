"""Run a suite from start to verdict: boot the agents, fix the gate, run the trials, and gate the run."""

import asyncio
import gc
import os
from collections.abc import Coroutine, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from seatrial.core.errors import InputError, RunStopped, SeatrialError
from seatrial.core.evaluation import Evaluation, ProgressListener
from seatrial.core.matching.text import compile_regex
from seatrial.core.run import CANCELLED, Edits, Run, RunStatus
from seatrial.core.suite import Suite
from seatrial.runner.failed_start import taking_over_label
from seatrial.runner.options import RunOptions, resolve_options
from seatrial.runner.project import LocalProject, SuiteLike, as_suite, load_for_run
from seatrial.runner.session import Session
from seatrial.runner.trial.runner import HostContext, TrialRunner
from seatrial.store.location import local_paths
from seatrial.suites.select import Selection

if TYPE_CHECKING:
    from seatrial.runner.budget import Spending
    from seatrial.runner.git.checkout import Checkout
    from seatrial.store.store import Store

_WORTH_COLLECTING = 2000
"""Trials. Below this, a pass of the garbage collector costs more than the suite's memory is worth."""
_POLL_SECONDS = 1


async def run_suite(
    suite: SuiteLike,
    options: RunOptions,
    *,
    store: str | Path | None = None,
    resume: str | None = None,
    progress: ProgressListener | None = None,
    variables: Mapping[str, str] = os.environ,
    edits: Edits | None = None,
) -> Evaluation:
    """Run a suite of the user's own, store its trials and return its verdict.

    `variables` name the providers and hold their keys. With `resume`, the stored run's options apply.
    `edits` are those of the change under test. Unset, they are found from `options.baseline_ref`.
    """
    progress = progress or ProgressListener()
    with ExitStack() as until_finalized:

        async def run_and_store(suite: Suite) -> "tuple[Store, Run]":
            host = HostContext(LocalProject(suite.source.folder), tuple(local_paths(store)), variables)
            resolved, resumed = resolve_options(options, suite, store, resume, progress)
            async with AsyncExitStack() as stack:
                sessions = _sessions(stack, suite, resolved, host, store)
                # The sandbox boots on another core while this one loads the database libraries.
                # So nothing that this module imports at its top may import the store.
                await asyncio.sleep(0)
                from seatrial.store.store import open_store

                opened = until_finalized.enter_context(open_store(store))
                _prepare(opened, sessions, resumed, edits)
                for session in sessions:
                    until_finalized.enter_context(opened.claim(session.run.id))
                    session.claimed = True
                    await session.start()
                return opened, await execute(sessions, progress)

        with taking_over_label(None if resume else suite, options, store):
            opened, run = await run_and_store(_loaded(suite, options, store, resume))
        # Unless the caller holds the suite, the verdict can now reuse its memory.
        if run.planned >= _WORTH_COLLECTING:
            compile_regex.cache_clear()
            gc.collect()
        from seatrial.verdict.evaluate import finalize_run

        return finalize_run(opened, run)


def _loaded(suite: SuiteLike, options: RunOptions, store: str | Path | None, resume: str | None) -> Suite:
    """Load the suite. Of a long one, a run of a few cases by id loads little more than those."""
    if not isinstance(suite, str | Path):
        return as_suite(suite, store)
    ids = options.selection.ids
    is_few = options.selection == Selection(ids=ids) and not (
        resume or options.failed or options.baseline_ref
    )
    return load_for_run(Path(suite), ids if is_few else (), store)


def _sessions(
    stack: AsyncExitStack, suite: Suite, options: RunOptions, host: HostContext, store: str | Path | None
) -> list[Session]:
    """Start the candidate's session, and the baseline's if its agent runs too."""
    sessions = [Session(stack, suite, options, host)]
    if options.baseline_ref:
        from seatrial.runner.git.checkout import check_out

        checkout = stack.enter_context(check_out(suite, options.baseline_ref))
        suite, host = in_checkout(checkout, sessions[0].trial_runner, host, store)
    if options.baseline_ref or options.baseline_agent:
        sessions.append(Session(stack, suite, options.for_baseline(), host))
    return sessions


def in_checkout(
    checkout: "Checkout", today: TrialRunner, host: HostContext, store: "Store | str | Path | None"
) -> tuple[Suite, HostContext]:
    """Return the suite and host with which to run a checkout's agent on today's cases."""
    from seatrial.runner.git.checkout import with_agent_of

    suite, replaced = with_agent_of(checkout, today.suite, store)
    host = replace(host, checkout=checkout, replaced=replaced)
    if not suite.env_file:  # The keys may have moved into today's, and the gateway needs them.
        known = today.environment
        keys = {name: value for name, value in known.host_env.items() if value in known.secrets}
        host = replace(host, variables=keys | dict(host.variables))
    return suite, host


def _prepare(store: "Store", sessions: list[Session], resumed: Run | None, edits: Edits | None) -> None:
    for session in sessions:
        session.describe(store)
    candidate, baseline_session = sessions[0], sessions[1] if sessions[1:] else None
    if resumed is None:
        set_gate(store, candidate, baseline_session, edits)
        return
    if policy := candidate.options.policy:
        from seatrial.verdict.evaluate import with_floors

        resumed = with_floors(resumed, policy)
    candidate.resume(resumed)
    if baseline_session and resumed.baseline:
        baseline_session.resume(store.find_run(resumed.baseline))


def set_gate(
    store: "Store", candidate: Session, baseline_session: Session | None, edits: Edits | None = None
) -> None:
    """Record the baseline, policy and plan on the run, so that they are fixed before its first trial."""
    from seatrial.verdict.evaluate import with_baseline, with_earlier_violations, with_floors

    options, run, cases = candidate.options, candidate.run, tuple(candidate.infos.values())
    if baseline_session:
        run = replace(run, baseline=baseline_session.run.id)
        if checkout := baseline_session.host.checkout:
            from seatrial.runner.git.edits import edits_since, with_agent_changes
            from seatrial.verdict.baselines import with_earlier_block

            project, suite = candidate.host.project, candidate.suite
            edits = edits or edits_since(checkout, project, suite, options.selection, store)
            edits = with_agent_changes(edits, candidate, baseline_session)
            run = with_earlier_block(store, run, cases) if edits.same_agent else run
    elif not options.no_baseline:
        run = with_baseline(store, run, options.baseline, cases)
    run = replace(run, edits=edits)
    if run.baseline:
        run = with_earlier_violations(store, run, cases)
    if options.policy:
        run = with_floors(run, options.policy)
    if run.baseline:
        run = replace(
            run, plan=options.plan_for(run, candidate.suite.budget, both_sides=bool(baseline_session))
        )
    elif options.early_stop or options.until_decided or options.max_repeats:
        raise InputError(
            "--early-stop, --until-decided and --max-repeats need a baseline. Give --baseline or --baseline-ref."
        )
    candidate.run = run
    if baseline_session:
        baseline_session.run = replace(baseline_session.run, plan=run.plan)


async def execute(sessions: Sequence[Session], progress: ProgressListener) -> Run:
    """Run the trials of started sessions within their budget, and return the candidate's ended run."""
    from seatrial.runner.budget import Spending
    from seatrial.runner.pool import run_trials
    from seatrial.runner.schedule import end_run

    spending = Spending(sessions, progress)
    spending.approve()
    stopped = None
    try:
        record_runs(sessions, progress)
        status = await supervise_trials(
            run_trials(sessions, spending, progress), sessions, spending, progress
        )
    except RunStopped as error:
        status, stopped = "interrupted", str(error)
    except BaseException as error:
        for session in sessions:
            with suppress(SeatrialError):
                session.run = end_run(session.store, session.run, "interrupted", _why_stopped(error))
        raise
    for session in reversed(sessions):
        session.run = end_run(session.store, session.run, status, stopped)
    return sessions[0].run


def _why_stopped(error: BaseException) -> str:
    if isinstance(error, SeatrialError):
        return str(error)
    return f"Seatrial failed with {type(error).__name__}." if isinstance(error, Exception) else CANCELLED


def record_runs(sessions: Sequence[Session], progress: ProgressListener) -> None:
    """Store each run as running, the baseline first."""
    for session in reversed(sessions):
        _record(session, progress)


def _record(session: Session, progress: ProgressListener) -> None:
    session.record()
    if session.options.incremental and not session.resumed:
        from seatrial.runner.incremental import carry_over

        carry_over(session)
    progress.started(session.run, session.trials_stored())
    for note in session.trial_runner.sandbox.notes:
        progress.note(note)


async def supervise_trials(
    trials: Coroutine[Any, Any, RunStatus],
    sessions: Sequence[Session],
    spending: "Spending",
    progress: ProgressListener,
) -> RunStatus:
    """Run the trials while recording their cost and warning of stalls.

    Raises `RunStopped` when the run's time or money is up, after finished trials are committed.
    """
    from seatrial.runner.budget import out_of_time, stall_warning

    budget, clock = sessions[0].suite.budget, asyncio.get_running_loop().time
    allowed = sessions[0].options.run_timeout or budget.run_seconds
    started = last_moved = clock()
    finished = 0
    task = asyncio.create_task(trials)
    try:
        while not (await asyncio.wait([task], timeout=_POLL_SECONDS))[0]:
            await spending.save()
            if allowed and clock() - started >= allowed:
                raise out_of_time(allowed)
            if (count := sum(session.endings.total() for session in sessions)) != finished:
                finished, last_moved = count, clock()
            elif clock() - last_moved >= budget.stall_seconds:
                last_moved = clock()
                under_way = (case for each in sessions for case in each.under_way.values())
                progress.note(stall_warning(budget, under_way))
        return task.result()
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
        await spending.save()
