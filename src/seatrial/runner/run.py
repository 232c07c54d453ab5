"""Run a suite, store its trials, and gate it."""

import asyncio
import gc
import os
from collections.abc import Mapping
from contextlib import AsyncExitStack, ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from seatrial.core.errors import InputError
from seatrial.core.evaluation import Evaluation, ProgressListener
from seatrial.core.matching.text import compile_regex
from seatrial.core.run import Edits, Plan, Run
from seatrial.core.suite import Suite
from seatrial.runner.loading import SuiteLike, as_suite
from seatrial.runner.options import RunOptions
from seatrial.runner.session import Session
from seatrial.runner.trial.runner import HostContext
from seatrial.store.location import local_paths

if TYPE_CHECKING:
    from seatrial.store.store import Store

_WORTH_COLLECTING = 2000
"""Trials. Below this, a pass of the garbage collector costs more than the suite's memory is worth."""


async def run_suite(
    suite: SuiteLike,
    options: RunOptions,
    *,
    store: str | Path | None = None,
    resume: str | None = None,
    watcher: ProgressListener | None = None,
    variables: Mapping[str, str] = os.environ,
    edits: Edits | None = None,
) -> Evaluation:
    """`variables` name the providers and hold their keys. With `resume`, the run's own options apply.

    `edits` are those of the change under test. Unset, they are found from `options.baseline_ref`.
    """
    watcher = watcher or ProgressListener()
    setting = HostContext(tuple(local_paths(store)), variables)
    with ExitStack() as until_concluded:

        async def make_trials(suite: Suite) -> "tuple[Store, Run]":
            settled, resumed = _settled(options, suite, store, resume, watcher)
            async with AsyncExitStack() as stack:
                sessions = _sessions(stack, suite, settled, setting, store)
                # The sandbox boots on another core while this one loads the database libraries.
                await asyncio.sleep(0)
                from seatrial.runner.execution import execute
                from seatrial.store.store import open_store

                opened = until_concluded.enter_context(open_store(store))
                _prepare(opened, sessions, resumed, edits)
                for session in sessions:
                    until_concluded.enter_context(opened.claim(session.run.id))
                    session.claimed = True
                    await session.start()
                return opened, await execute(sessions, watcher)

        opened, run = await make_trials(as_suite(suite, store))
        # Unless the caller holds the suite, the verdict can now reuse its memory.
        if run.planned >= _WORTH_COLLECTING:
            compile_regex.cache_clear()
            gc.collect()
        from seatrial.verdict.evaluate import finalize_run

        return finalize_run(opened, run)


def _settled(
    options: RunOptions, suite: Suite, store: str | Path | None, resume: str | None, watcher: ProgressListener
) -> tuple[RunOptions, Run | None]:
    """The options with all that they refer to looked up, and the run to resume."""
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
        from seatrial.runner.failed import only_failed

        options = only_failed(store, suite, options, watcher)
    return options, resumed


def _sessions(
    stack: AsyncExitStack, suite: Suite, options: RunOptions, setting: HostContext, store: str | Path | None
) -> list[Session]:
    """The candidate's, and then the baseline's if its agent is to run too."""
    sessions = [Session(stack, suite, options, setting)]
    if options.baseline_ref:
        from seatrial.runner.git.checkout import check_out, suite_with_agent_of

        checkout = stack.enter_context(check_out(suite, options.baseline_ref))
        suite, setting = suite_with_agent_of(checkout, suite, store), replace(setting, checkout=checkout)
    if options.baseline_ref or options.baseline_agent:
        sessions.append(Session(stack, suite, options.for_baseline(), setting))
    return sessions


def _prepare(store: "Store", sessions: list[Session], resumed: Run | None, edits: Edits | None) -> None:
    for session in sessions:
        session.describe(store)
    candidate, partner = sessions[0], sessions[1] if sessions[1:] else None
    if resumed is None:
        set_gate(store, candidate, partner, edits)
        return
    candidate.resume(resumed)
    if partner and resumed.baseline:
        partner.resume(store.find_run(resumed.baseline))


def set_gate(store: "Store", candidate: Session, partner: Session | None, edits: Edits | None = None) -> None:
    """Fix, before the first trial, all that the verdict will depend on."""
    from seatrial.verdict.evaluate import with_baseline, with_floors

    options, run = candidate.options, candidate.run
    if partner:
        run = replace(run, baseline=partner.run.id)
        checkout = partner.trial_runner.checkout
        if checkout and not edits:
            from seatrial.runner.git.edits import edits_since

            edits = edits_since(checkout, candidate.suite, options.selection, store)
    elif not options.no_baseline:
        run = with_baseline(store, run, options.baseline)
    run = replace(run, edits=edits)
    if options.policy:
        run = with_floors(run, options.policy)
    if run.baseline:
        run = replace(run, plan=Plan(options.most_repeats(run.repeats), options.early_stop, bool(partner)))
    elif options.early_stop or options.until_decided:
        raise InputError(
            "--early-stop and --until-decided need a baseline. Give --baseline or --baseline-ref."
        )
    candidate.run = run
    if partner:
        partner.run = replace(partner.run, plan=run.plan)
