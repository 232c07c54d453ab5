"""Hold one run in progress: its agent in the sandbox, and its record in the store."""

import asyncio
import secrets
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from seatrial.core.errors import InputError
from seatrial.core.run import AgentInfo, Run
from seatrial.core.score import Trial
from seatrial.core.suite import Suite
from seatrial.core.trace import Ending
from seatrial.runner.agents.base import kind_of
from seatrial.runner.identity import (
    OF_THE_MACHINE,
    PARTS,
    Identity,
    agent_digest,
    digest_of_0_1,
    first_change,
    identify,
)
from seatrial.runner.options import RunOptions
from seatrial.runner.scorers import scoring_fields
from seatrial.runner.trial.environment import storable
from seatrial.runner.trial.runner import HostContext, TrialRunner
from seatrial.suites.digests import describe_cases
from seatrial.suites.select import select

if TYPE_CHECKING:
    from seatrial.store.store import Store


_QUICK_BOOT_SECONDS = 0.05


class Session:
    """Starts booting its sandbox when made. Then call `describe`, perhaps `resume`, `start` and `record`."""

    store: "Store"
    run: Run
    identity: Identity

    def __init__(self, stack: AsyncExitStack, suite: Suite, options: RunOptions, host: HostContext) -> None:
        self.suite, self.options = suite, options
        self.cases = {case.id: case for case in select(suite, options.selection)}
        with _naming_the_commit(host):
            self.trial_runner = TrialRunner(suite, options, host)
        self.endings: Counter[Ending] = Counter()
        """How the trials that this process committed ended."""
        self.under_way: dict[object, str] = {}
        """The case that each task is running."""
        self._stack = stack
        self.host = host
        self.resumed = self.claimed = self._listed = False
        stack.push_async_callback(self.trial_runner.close)
        self._booting = asyncio.create_task(self.trial_runner.boot())
        stack.push_async_callback(_cancel, self._booting)

    def describe(self, store: "Store") -> None:
        """Build the run's record, without storing it."""
        suite, trial_runner = self.suite, self.trial_runner
        self.store = store
        self.infos = {info.id: info for info in describe_cases(suite, tuple(self.cases.values()))}
        commit: str | None
        if self.host.checkout:
            commit, dirty = self.host.checkout.commit, False
        else:
            commit, dirty = self.host.project.head_commit(trial_runner.config.project)
        variables = storable(trial_runner.environment.agent_env)
        repeats = self.options.repeats or suite.repeats
        settings = {"options": self.options, "env": variables, "prices": suite.prices, "limits": suite.limits}
        settings["watched"] = trial_runner.config.watched
        if trial_runner.services_digest:
            settings["recorded_services"] = trial_runner.services_digest
        if suite.source.drafts:
            settings["drafts"] = len(suite.source.drafts)
        settings["identity"] = self.identity = identify(trial_runner)
        self.run = Run(
            id=secrets.token_hex(6),
            suite=suite.name,
            agent=self._describe_agent(),
            started_at=datetime.now(UTC),
            planned=len(self.cases) * repeats,
            label=self.options.label,
            repeats=repeats,
            partial=len(self.cases) < len(suite.cases) + suite.source.unread,
            git_commit=commit,
            git_dirty=dirty,
            suite_path=suite.source.path or None,
            settings=msgspec.to_builtins(settings),
            **scoring_fields(suite),
        )

    def resume(self, run: Run) -> None:
        """Continue a stored run, under today's gate. Raises `InputError` if its cases, agent or judge have changed."""
        self._check_same_as(run)
        self.run, self.resumed = replace(run, gate=self.run.gate), True

    def fill(self, listed: Run) -> None:
        """Take the id of a run that was stored with no cases while it waited for a worker."""
        self.run, self._listed = replace(self.run, id=listed.id), True

    async def start(self) -> None:
        """Wait until trials can run. This precedes `record`, so an agent that cannot load leaves no run."""
        if not (await asyncio.wait([self._booting], timeout=_QUICK_BOOT_SECONDS))[0]:
            _load_model_libraries()
        with _naming_the_commit(self.host):
            await self._booting
            image_id, tasks = getattr(self.trial_runner.sandbox, "image_id", ""), self.trial_runner.harbor
            if image_id := image_id + (tasks.images_digest if tasks else ""):
                self._add_image(image_id)
            await self.trial_runner.start(self._stack, self.store)

    def record(self) -> None:
        """Store the run as running."""
        self.run = replace(self.run, claimed=self.claimed)
        if self.resumed:
            self.update(
                status="running",
                verdict=None,
                accepted=None,
                finished_at=None,
                stopped=None,
                extra_since=None,
            )
            return
        self.run = replace(self.run, sandbox=self.trial_runner.sandbox.kind)
        cases, suite = tuple(self.infos.values()), replace(self.suite, env=storable(self.suite.env))
        if self._listed:
            with self.store.rescoring(self.run.id, cases, suite):
                pass
            self.update()
        else:
            self.store.create_run(self.run, cases, suite)

    def commit(self, trials: Sequence[Trial]) -> None:
        """Store finished trials. It is called off the event loop."""
        self.store.add_trials(self.run.id, trials)

    def trials_stored(self) -> int:
        return self.store.totals(self.run.id).total if self.resumed else self.run.reused

    def update(self, **changes: object) -> None:
        self.run = replace(self.run, **changes)
        self.store.update_run(self.run)

    def _describe_agent(self) -> AgentInfo:
        agent = self.trial_runner.config.agent
        return AgentInfo(
            # Not the file's name: `--agent v2.py:run` must find the baseline that v1.py made.
            name=agent.name or self.suite.name,
            kind=agent.kind,
            version=agent.version,
            entry=kind_of(agent).entry(),
            digest=agent_digest(self.identity),
        )

    def _add_image(self, image_id: str) -> None:
        """Complete the identity with the image that a tag stands for, which the sandbox has found."""
        self.identity["image"] = image_id
        if not self.resumed:
            settings = self.run.settings | {"identity": self.identity}
            self.run = replace(self.run, agent=self._describe_agent(), settings=settings)
        elif (
            not self.host.project.boundary
            and self.run.settings.get("identity", {}).get("image", image_id) != image_id
        ):
            raise _not_resumable(self.run, f"{PARTS['image']} changed")

    def _agent_change_since(self, run: Run) -> str | None:
        submitted = bool(self.host.project.boundary)
        if before := run.settings.get("identity"):
            return first_change(before, self.identity, ("image", *(OF_THE_MACHINE if submitted else ())))
        if run.agent.digest in (
            agent_digest(self.identity),
            digest_of_0_1(self.trial_runner, submitted=submitted),
        ):
            return None
        return "the agent's code, variables or tool descriptions changed"

    def _check_same_as(self, resumed: Run) -> None:
        """Refuse to mix the trials of two versions in one run."""
        if resumed.suite != self.run.suite:
            raise InputError(f"Run {resumed.id} is of suite {resumed.suite!r}, not {self.run.suite!r}.")
        if what := self.change_since(resumed):
            raise _not_resumable(resumed, what)

    def change_since(self, resumed: Run) -> str | None:
        """Say what keeps this session from adding trials to a stored run, if anything does."""
        before = {info.id: info for info in self.store.cases_of(resumed.id)}
        changed = sorted(
            id for id in before.keys() | self.infos.keys() if before.get(id) != self.infos.get(id)
        )
        if changed:
            what = f"{len(changed)} of its cases changed (first {changed[0]!r})"
        elif change := self._agent_change_since(resumed):
            what = change
        elif resumed.judge != self.run.judge:
            what = "the judge changed"
        else:
            return None
        return what


@contextmanager
def _naming_the_commit(host: HostContext) -> Iterator[None]:
    """Say that an error is about an earlier commit's agent, whose files the user is not looking at."""
    try:
        yield
    except InputError as error:
        if not (checkout := host.checkout) or checkout.commit[:10] in str(error):
            raise
        problems = (str(each).replace(f"{checkout.copy}/", "") for each in error.problems)
        heading = f"The baseline's agent does not start as commit {checkout.commit[:10]} has it:"
        raise InputError(heading, *problems) from None


def _not_resumable(run: Run, what: str) -> InputError:
    return InputError(f"Run {run.id} cannot be resumed: {what}. Undo that, or start a new run.")


async def _cancel(task: "asyncio.Task[None]") -> None:
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)


def _load_model_libraries() -> None:
    """Preload what the first model call needs. An agent that is slow to load probably has a model SDK."""
    import aiohttp  # noqa: F401
    from genai_prices.data_snapshot import get_snapshot

    get_snapshot()
