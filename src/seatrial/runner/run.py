"""Run a suite, store its trials, and gate it."""

import asyncio
import os
from collections.abc import Mapping
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from seatrial.core.edits import Edits
from seatrial.core.errors import InputError
from seatrial.core.evaluation import Evaluation
from seatrial.core.plan import Plan
from seatrial.core.run import Run
from seatrial.core.suite import Suite
from seatrial.core.watcher import Watcher
from seatrial.runner.options import RunOptions
from seatrial.runner.session import Session
from seatrial.runner.trial.bench import Setting
from seatrial.store.location import local_paths

if TYPE_CHECKING:
    from seatrial.store.store import Store


async def run_suite(
    suite: Suite,
    options: RunOptions,
    *,
    store: str | Path | None = None,
    resume: str | None = None,
    watcher: Watcher | None = None,
    variables: Mapping[str, str] = os.environ,
    edits: Edits | None = None,
) -> Evaluation:
    """`variables` name the providers and hold their keys. With `resume`, the run's own options apply.

    `edits` are those of the change under test. Unset, they are found from `options.baseline_ref`.
    """
    options, resumed = options.pinned(suite), None
    if resume:
        resumed, options = _to_resume(store, resume, suite, options)
    if options.failed:
        from seatrial.runner.failed import only_failed

        options = only_failed(store, suite, options, watcher or Watcher())
    setting = Setting(tuple(local_paths(store)), variables)
    async with AsyncExitStack() as stack:
        candidate = Session(stack, suite, options, setting)
        partner = _baseline_session(stack, suite, options, setting, store)
        sessions = [candidate, *filter(None, [partner])]
        # The sandbox boots on another core while this one loads the database libraries.
        await asyncio.sleep(0)
        from seatrial.runner.execution import carry_out
        from seatrial.store.store import open_store

        opened = stack.enter_context(open_store(store))
        for session in sessions:
            session.describe(opened)
        if resumed:
            candidate.resume(resumed)
            if partner and resumed.baseline:
                partner.resume(opened.find_run(resumed.baseline))
        else:
            set_gate(opened, candidate, partner, edits)
        for session in sessions:
            stack.enter_context(opened.claim(session.run.id))
            session.claimed = True
            await session.start()
        return await carry_out(sessions, watcher or Watcher())


def _baseline_session(
    stack: AsyncExitStack, suite: Suite, options: RunOptions, setting: Setting, store: str | Path | None
) -> Session | None:
    """The baseline's agent, where it is to run beside the candidate."""
    if options.baseline_agent:
        return Session(stack, suite, options.for_baseline(), setting)
    if options.baseline_ref:
        from seatrial.runner.repository.checkout import check_out, suite_with_agent_of

        checkout = stack.enter_context(check_out(suite, options.baseline_ref))
        then = suite_with_agent_of(checkout, suite, store)
        return Session(stack, then, options.for_baseline(), replace(setting, checkout=checkout))
    return None


def set_gate(store: "Store", candidate: Session, partner: Session | None, edits: Edits | None = None) -> None:
    """Fix, before the first trial, all that the verdict will depend on."""
    from seatrial.runner.results.verdict import with_baseline, with_floors

    options, run = candidate.options, candidate.run
    if partner:
        run = replace(run, baseline=partner.run.id)
        checkout = partner.bench.checkout
        if checkout and not edits and (before := checkout.suite(candidate.suite, store)):
            from seatrial.runner.repository.edits import edits_between

            edits = edits_between(before, candidate.suite, options.selection)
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


def _to_resume(
    store: str | Path | None, reference: str, suite: Suite, given: RunOptions
) -> tuple[Run, RunOptions]:
    from seatrial.store.store import open_store

    with open_store(store) as opened:
        run = opened.find_run(reference, suite=suite.name)
    if "options" not in run.settings:
        raise InputError(f"Run {run.id} was imported, so it cannot be resumed.")
    return run, given.resuming(msgspec.convert(run.settings["options"], RunOptions))
