"""One agent, set up in its sandbox, ready to be tried on cases."""

import asyncio
import os
from collections.abc import Mapping
from contextlib import AsyncExitStack, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from seatrial.core.base import Record
from seatrial.core.case import Case, CaseInfo
from seatrial.core.errors import InputError
from seatrial.core.held_out import is_held_out
from seatrial.core.ports import Sandbox, Slot, TaskInput
from seatrial.core.score import Trial
from seatrial.core.suite import Suite
from seatrial.core.trace import Trace
from seatrial.files.project import bundle_root
from seatrial.gateway.gateway import Gateway
from seatrial.gateway.listener import SlotListener
from seatrial.providers.recording import Recording
from seatrial.runner.agents.base import agent_of, kind_of
from seatrial.runner.options import RunOptions
from seatrial.runner.scorers import open_scoring
from seatrial.runner.trial.conversation import Conversations
from seatrial.runner.trial.deadline import run_in_time
from seatrial.runner.trial.environment import read_environment
from seatrial.runner.trial.visibility import place_agent
from seatrial.sandbox.config import SandboxConfig
from seatrial.world.view import View
from seatrial.world.world import World

if TYPE_CHECKING:
    from seatrial.runner.git.checkout import Checkout
    from seatrial.runner.trial.live import Follower
    from seatrial.store.store import Store
    from seatrial.team.isolated.world import ConfinedWorld

# A trial past `max_steps` has failed already, but what it does next may be worse, and is worth seeing.
_STEPS_OF_GRACE = 10


class HostContext(Record, frozen=True):
    """What a bench needs to know of this machine."""

    store_paths: tuple[Path, ...]
    variables: Mapping[str, str]
    """The user's own, which name the providers and hold their keys."""
    checkout: "Checkout | None" = None
    """Where the agent's files are, if not in the working tree."""
    commit: str | None = None
    """The commit that a submitted project was at."""
    dirty: bool = False


class TrialRunner:
    def __init__(self, suite: Suite, options: RunOptions, setting: HostContext) -> None:
        self.suite, self.checkout = suite, setting.checkout
        self.environment = read_environment(suite, setting.variables)
        self.trials_at_once = options.concurrency * (2 if suite.judge else 1)
        self._world = _world_of(suite, options)
        self._recording = _recording_for(suite, options)
        self._gateway = Gateway(suite, self.environment.host_env, self.environment.secrets, self._recording)
        self.meter = self._gateway.upstream.meter
        self.providers = self._gateway.upstream.providers
        self.place = _place_of(suite, options, setting)
        config = self._sandbox_config(options)
        self.sandbox = self._sandbox_for(config)
        if config.reuse != options.reuse:
            self.sandbox.notes.append(
                "--reuse is off, since an agent must not remember another conversation."
            )
        self._conversations = Conversations(self._gateway.client, suite.limits.output_kb)
        self._gateway.routes["turn"] = self._conversations.serve_turn
        self._live = options.live
        self._room = asyncio.Semaphore(1 if options.live else options.concurrency)
        self._idle: list[tuple[Slot, SlotListener]] = []
        """Seats: a sandbox slot, and the gateway's door to it."""

    def _sandbox_config(self, options: RunOptions) -> SandboxConfig:
        suite = self.suite
        return replace(
            self.place,
            kind=options.sandbox or suite.sandbox,
            suite_folder=Path(suite.source.folder),
            env=self.environment.agent_env | self._gateway.environment,
            gateway_variables=self._gateway.variables,
            limits=suite.limits,
            reuse=options.reuse and not any(case.is_conversation for case in suite.cases),
            replaced={name: tool.replaces for name, tool in suite.tools.items() if tool.replaces},
            uses_tools=bool(suite.tools or suite.world)
            or any(case.tools or case.world for case in suite.cases),
        )

    def _sandbox_for(self, config: SandboxConfig) -> Sandbox:
        world, first = self._world, self.suite.cases[0]
        if isinstance(world, World):
            return _host_for(config, world.view(first, 0))
        from seatrial.team.isolated.deferred import DeferredSandbox

        async def create() -> Sandbox:
            await world.start({})
            return _host_for(config, await world.view(first, 0))

        return DeferredSandbox(create)

    async def start(self, stack: AsyncExitStack, store: "Store") -> None:
        if isinstance(self._world, World):
            self._world.adopt(self.sandbox.signatures)
        elif self.sandbox.signatures:
            await self._world.start(self.sandbox.signatures)
        self._gateway.replaced.adopt(self.sandbox.signatures)
        # A cached verdict would leave a recording without the judge's reply.
        cached = self._recording is None
        self.scoring = await open_scoring(stack, self.suite, store, self._gateway.client, cached=cached)

    async def close(self) -> None:
        async with AsyncExitStack() as stack:
            if not isinstance(self._world, World):
                stack.push_async_callback(self._world.close)
            stack.push_async_callback(self._gateway.close)
            await self.sandbox.close()

    async def trial(self, case: Case, info: CaseInfo, repeat: int) -> Trial:
        """Scoring holds no slot, so a slow judge does not keep the agent from the next case."""
        async with self._room:
            seat = self._idle.pop() if self._idle else await self._open_seat()
            follower = self._follower_of(case)
            trace = await self._trace(*seat, case, repeat, follower)
            self._idle.append(seat)
        trial = await self.scoring.score(case, info, repeat, trace)
        if follower:
            follower.scored(trial)
        if self._gateway.fatal and trial.result.status == "errored":
            # Trials are immutable, so one that a bad key cut short is left unstored for a resume to make.
            raise self._gateway.fatal
        return trial

    def _follower_of(self, case: Case) -> "Follower | None":
        if not self._live or is_held_out(case.id):
            return None
        from seatrial.runner.trial.live import Follower

        return Follower()

    async def _open_seat(self) -> tuple[Slot, SlotListener]:
        if not isinstance(self._world, World):
            await self._world.add_seat()
        slot = await self.sandbox.open_slot()
        return slot, self._gateway.open_listener(slot)

    async def _trace(
        self, slot: Slot, listener: SlotListener, case: Case, repeat: int, follower: "Follower | None"
    ) -> Trace:
        world = self._world
        view = world.view(case, repeat) if isinstance(world, World) else await world.view(case, repeat)
        step_limit = self.suite.limits.steps
        if case.expect.max_steps is not None:
            step_limit = case.expect.max_steps + _STEPS_OF_GRACE
        timeout = case.timeout or self.suite.timeout
        task_input = TaskInput(
            input=case.text,
            messages=() if isinstance(case.input, str) else case.input,
            context=case.context,
            tools=view.schemas,
            now=view.now.isoformat() if view.now else None,
            timeout=timeout,
            interface=view.interface,
            conversation=case.is_conversation,
        )
        recorder = listener.begin(case, repeat, view, step_limit)
        with follower.following(slot, recorder) if follower else nullcontext():
            if task_input.conversation:
                return await view.seal(await self._conversations.hold(slot, listener, recorder, task_input))
            return await view.seal(await listener.finish(await run_in_time(slot, recorder.clock, task_input)))


def _recording_for(suite: Suite, options: RunOptions) -> Recording | None:
    if not (folder := options.replay or options.record):
        return None
    if any(is_held_out(case.id) for case in suite.cases):
        raise InputError("A recording would hold the held-out cases. Run without --record and --replay.")
    return Recording(Path(folder), replay=bool(options.replay))


def _place_of(suite: Suite, options: RunOptions, setting: HostContext) -> SandboxConfig:
    baseline_file = options.baseline if os.path.isfile(options.baseline or "") else None
    named = filter(None, (options.replay or options.record, options.policy, baseline_file))
    private = (*setting.store_paths, *map(Path, named))
    place = place_agent(suite, agent_of(suite, options.agent), private, setting.checkout)
    return replace(place, agent=kind_of(place.agent).with_files_read(place.folder))


def _world_of(suite: Suite, options: RunOptions) -> "World | ConfinedWorld":
    if not (root := bundle_root(suite.source.folder)):
        return World(suite)
    from seatrial.team.bundles.allowlist import require_confinement
    from seatrial.team.isolated.world import ConfinedWorld, has_code

    require_confinement(options.sandbox or suite.sandbox)
    return ConfinedWorld(suite, root) if has_code(suite) else World(suite)


def _host_for(config: SandboxConfig, first: View) -> Sandbox:
    config = replace(config, now=first.now.isoformat() if first.now else None, interface=first.interface)
    return kind_of(config.agent).host(config)
