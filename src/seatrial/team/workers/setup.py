"""A queued run's sessions: set up by the first worker as a laptop would, and joined by the rest."""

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
from seatrial.team.workers.coordinator import list_run, partner_id
from seatrial.team.workers.run_queue import QueuedRun


class Overtaken(Exception):
    """The run moved on while this worker was out of touch."""


class Notes(ProgressListener):
    """Keeps what is said until `send`, since it is said where nothing may block or fail."""

    def __init__(self, db: Database, ticket: int) -> None:
        self._db, self._ticket = db, ticket
        self.unsent: list[str] = []

    def note(self, message: str) -> None:
        self.unsent.append(message)

    def send(self) -> None:
        while self.unsent:
            run_queue.note(self._db, self._ticket, self.unsent[0])
            del self.unsent[0]


async def begin_run(
    stack: AsyncExitStack, store: Store, ticket: QueuedRun, lanes: int, notes: Notes
) -> tuple[list[Session], Spending]:
    """Fix the gate, approve the cost and record the run. One that is recorded already is resumed."""
    sessions, listed = await _sessions(stack, store, ticket, lanes), store.find_run(ticket.run_id)
    candidate, partner = sessions[0], sessions[1] if sessions[1:] else None
    if listed.planned:
        _resume(store, sessions, listed)
    else:
        candidate.fill(listed)
        if partner:
            partner.fill(list_run(store, partner_id(listed.id), listed.suite, listed.agent.name))
        set_gate(store, candidate, partner)
    spending = await _start(sessions, notes)
    spending.approve()
    budget = candidate.suite.budget
    budget = replace(budget, run_seconds=candidate.options.run_timeout or budget.run_seconds)
    with store.db.lock(repr(("begin", ticket.key)), wait=True):
        now = run_queue.ticket_of(store.db, ticket.run_id)
        if now is None or now.key != ticket.key or now.begun or now.ended:
            raise Overtaken
        record_runs(sessions, notes)
        notes.send()
        run_queue.begin(store.db, ticket.key, budget)
    return sessions, spending


async def join_run(
    stack: AsyncExitStack, store: Store, ticket: QueuedRun, lanes: int, notes: Notes
) -> tuple[list[Session], Spending]:
    sessions = await _sessions(stack, store, ticket, lanes)
    _resume(store, sessions, store.find_run(ticket.run_id))
    return sessions, await _start(sessions, notes)


async def _sessions(stack: AsyncExitStack, store: Store, ticket: QueuedRun, lanes: int) -> list[Session]:
    sessions = []
    for suite, options, setting in await asyncio.to_thread(
        open_bundle, store, ticket.order.project, ticket.order.options
    ):
        session = Session(stack, suite, replace(options, concurrency=lanes), setting)
        session.options = options  # The run records what was asked for, whichever worker set it up.
        session.describe(store)
        sessions.append(session)
    return sessions


def _resume(store: Store, sessions: list[Session], run: Run) -> None:
    sessions[0].resume(run)
    for partner in sessions[1:]:
        partner.resume(store.find_run(partner_id(run.id)))


async def _start(sessions: list[Session], notes: Notes) -> Spending:
    for session in sessions:
        await session.start()
    return Spending(sessions, notes)
