"""A run in progress: its agent in the sandbox, and its record in the store."""

import asyncio
import secrets
from collections import Counter
from contextlib import AsyncExitStack
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from seatrial.core.errors import InputError
from seatrial.core.run import Run, RunStatus
from seatrial.core.suite import Suite
from seatrial.core.trace import Ending
from seatrial.runner.git.repository import head_commit
from seatrial.runner.identity import describe_agent
from seatrial.runner.options import RunOptions
from seatrial.runner.scorers import rules_of
from seatrial.runner.trial.environment import storable
from seatrial.runner.trial.runner import HostContext, TrialRunner
from seatrial.suites.digests import describe_cases
from seatrial.suites.select import select

if TYPE_CHECKING:
    from seatrial.store.store import Store


_QUICK_BOOT_SECONDS = 0.05


class Session:
    """Its sandbox boots from the moment it is made. Then: `describe`, perhaps `resume`, `start`, `record`."""

    store: "Store"
    run: Run

    def __init__(
        self, stack: AsyncExitStack, suite: Suite, options: RunOptions, setting: HostContext
    ) -> None:
        self.suite, self.options = suite, options
        self.cases = {case.id: case for case in select(suite, options.selection)}
        self.trial_runner = TrialRunner(suite, options, setting)
        self.endings: Counter[Ending] = Counter()
        """Of the trials that this process committed."""
        self.under_way: dict[object, str] = {}
        """The case that each worker is at."""
        self._stack = stack
        self._revision = (setting.commit, setting.dirty) if setting.commit else None
        if setting.checkout:
            self._revision = setting.checkout.commit, False
        self.resumed = self.claimed = self._listed = False
        stack.push_async_callback(self.trial_runner.close)
        self._booting = asyncio.create_task(self.trial_runner.sandbox.start())
        stack.push_async_callback(_abandon, self._booting)

    def describe(self, store: "Store") -> None:
        suite, trial_runner = self.suite, self.trial_runner
        self.store = store
        self.infos = {info.id: info for info in describe_cases(suite, tuple(self.cases.values()))}
        commit, dirty = self._revision or head_commit(trial_runner.place.project)
        variables = storable(trial_runner.environment.agent_env)
        repeats = self.options.repeats or suite.repeats
        settings = {"options": self.options, "env": variables, "prices": suite.prices, "limits": suite.limits}
        self.run = Run(
            id=secrets.token_hex(6),
            suite=suite.name,
            agent=describe_agent(suite, trial_runner.place, variables),
            started_at=datetime.now(UTC),
            planned=len(self.cases) * repeats,
            label=self.options.label,
            repeats=repeats,
            partial=len(self.cases) < len(suite.cases),
            git_commit=commit,
            git_dirty=dirty,
            suite_path=suite.source.path or None,
            settings=msgspec.to_builtins(settings),
            **rules_of(suite),
        )

    def resume(self, run: Run) -> None:
        self._check_same_as(run)
        self.run, self.resumed = run, True

    def fill(self, listed: Run) -> None:
        """Become a run that was listed, with no cases, while it waited for a worker."""
        self.run, self._listed = replace(self.run, id=listed.id), True

    async def start(self) -> None:
        """Wait until trials can be made. An agent that cannot load leaves no run behind."""
        if not (await asyncio.wait([self._booting], timeout=_QUICK_BOOT_SECONDS))[0]:
            _load_model_libraries()
        await self._booting
        await self.trial_runner.start(self._stack, self.store)

    def record(self) -> None:
        self.run = replace(self.run, claimed=self.claimed)
        if self.resumed:
            self.update(status="running", verdict=None, finished_at=None, stopped=None)
            return
        self.run = replace(self.run, sandbox=self.trial_runner.sandbox.kind)
        cases, suite = tuple(self.infos.values()), replace(self.suite, env=storable(self.suite.env))
        if self._listed:
            with self.store.rescoring(self.run.id, cases, suite):
                pass
            self.update()
        else:
            self.store.create_run(self.run, cases, suite)

    def trials_stored(self) -> int:
        return self.store.totals(self.run.id).total if self.resumed else self.run.reused

    def end(self, status: RunStatus, stopped: str | None = None) -> None:
        self.update(status=status, finished_at=datetime.now(UTC), stopped=stopped)

    def update(self, **changes: object) -> None:
        self.run = replace(self.run, **changes)
        self.store.update_run(self.run)

    def _check_same_as(self, resumed: Run) -> None:
        """One run must not mix the trials of two versions."""
        if resumed.suite != self.run.suite:
            raise InputError(f"Run {resumed.id} is of suite {resumed.suite!r}, not {self.run.suite!r}.")
        before = {info.id: info for info in self.store.cases_of(resumed.id)}
        changed = sorted(
            id for id in before.keys() | self.infos.keys() if before.get(id) != self.infos.get(id)
        )
        if changed:
            what = f"{len(changed)} of its cases changed (first {changed[0]!r})"
        elif resumed.agent.digest != self.run.agent.digest:
            what = "the agent's code, variables or tool descriptions changed"
        elif resumed.judge != self.run.judge:
            what = "the judge changed"
        else:
            return
        raise InputError(f"Run {resumed.id} cannot be resumed: {what}. Undo that, or start a new run.")


async def _abandon(task: "asyncio.Task[None]") -> None:
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)


def _load_model_libraries() -> None:
    """An agent that is slow to load has a model SDK, so its first call would load these while it waited."""
    import aiohttp  # noqa: F401
    from genai_prices.data_snapshot import get_snapshot

    get_snapshot()
