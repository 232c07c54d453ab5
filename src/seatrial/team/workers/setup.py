"""Open a queued run's sessions. The first worker sets the run up as a local run would, and the others join it."""

import asyncio
from contextlib import AsyncExitStack

from msgspec.structs import replace

from seatrial.core.evaluation import ProgressListener
from seatrial.core.run import Run
from seatrial.runner.budget import Spending
from seatrial.runner.run import record_runs, set_gate
from seatrial.runner.session import Session
from seatrial.store.database import Database
from seatrial.store.store import Store
from seatrial.team.bundles.project import open_bundle
from seatrial.team.workers import run_queue
from seatrial.team.workers.coordinator import baseline_run_id, ensure_run
from seatrial.team.workers.run_queue import QueuedRun


class RunSuperseded(Exception):
    """The run was set up, resumed or ended elsewhere while this worker was disconnected."""


class BufferedNotes(ProgressListener):
    """Buffers progress messages until `send`, since they come from code that must not block or fail."""

    def __init__(self, db: Database, queued: int) -> None:
        self._db, self._queued_run = db, queued
        self.unsent: list[str] = []

    def note(self, message: str) -> None:
        self.unsent.append(message)

    def send(self) -> None:
        while self.unsent:
            run_queue.note(self._db, self._queued_run, self.unsent[0])
            del self.unsent[0]


async def begin_run(
    stack: AsyncExitStack, store: Store, queued: QueuedRun, concurrency: int, notes: BufferedNotes
) -> tuple[list[Session], Spending]:
    """Fix the gate, approve the cost and record the run. One that is recorded already is resumed."""
    sessions, listed = await _sessions(stack, store, queued, concurrency), store.find_run(queued.run_id)
    candidate, baseline_session = sessions[0], sessions[1] if sessions[1:] else None
    if listed.planned:
        _resume(store, sessions, listed)
    else:
        candidate.fill(listed)
        if baseline_session:
            baseline_session.fill(
                ensure_run(store, baseline_run_id(listed.id), listed.suite, listed.agent.name)
            )
        set_gate(store, candidate, baseline_session)
    spending = await _start(sessions, notes)
    spending.approve()
    budget = candidate.suite.budget
    budget = replace(budget, run_seconds=candidate.options.run_timeout or budget.run_seconds)
    with store.db.lock(repr(("begin", queued.key)), wait=True):
        now = run_queue.find(store.db, queued.run_id)
        if now is None or now.key != queued.key or now.begun or now.ended:
            raise RunSuperseded
        record_runs(sessions, notes)
        notes.send()
        run_queue.begin(store.db, queued.key, budget)
    return sessions, spending


async def join_run(
    stack: AsyncExitStack, store: Store, queued: QueuedRun, concurrency: int, notes: BufferedNotes
) -> tuple[list[Session], Spending]:
    """Open the sessions of a run that is already set up."""
    sessions = await _sessions(stack, store, queued, concurrency)
    _resume(store, sessions, store.find_run(queued.run_id))
    return sessions, await _start(sessions, notes)


async def _sessions(
    stack: AsyncExitStack, store: Store, queued: QueuedRun, concurrency: int
) -> list[Session]:
    sessions = []
    for suite, options, setting in await asyncio.to_thread(
        open_bundle, store, queued.order.project, queued.order.options
    ):
        session = Session(stack, suite, replace(options, concurrency=concurrency), setting)
        session.options = options  # The run records what was asked for, whichever worker set it up.
        session.describe(store)
        sessions.append(session)
    return sessions


def _resume(store: Store, sessions: list[Session], run: Run) -> None:
    sessions[0].resume(run)
    for baseline_session in sessions[1:]:
        baseline_session.resume(store.find_run(baseline_run_id(run.id)))


async def _start(sessions: list[Session], notes: BufferedNotes) -> Spending:
    for session in sessions:
        await session.start()
    return Spending(sessions, notes)
