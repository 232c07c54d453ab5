"""Run one trial: give the agent a case in its sandbox, record its calls, and score the trace."""

import asyncio
import os
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack, nullcontext
from functools import partial
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING

from msgspec.structs import replace

from seatrial.core.base import Record
from seatrial.core.case import Case, CaseInfo
from seatrial.core.errors import InputError, PlatformError
from seatrial.core.held_out import is_held_out
from seatrial.core.ports import Sandbox, Slot, TaskInput
from seatrial.core.printed import with_answer_taken
from seatrial.core.score import Trial
from seatrial.core.suite import Suite
from seatrial.core.text import some_of
from seatrial.core.trace import Trace
from seatrial.files.functions import is_object
from seatrial.gateway.gateway import Gateway
from seatrial.gateway.listener import SlotListener
from seatrial.gateway.planted import PlantedFault
from seatrial.gateway.watched import watched_names
from seatrial.providers.window import Windows
from seatrial.runner.agents.base import agent_of, kind_of
from seatrial.runner.options import RunOptions
from seatrial.runner.project import ProjectSource
from seatrial.runner.scorers import open_scoring
from seatrial.runner.trial.environment import add_suspects, expand_variables
from seatrial.runner.trial.private import PrivateRoot
from seatrial.runner.trial.recordings import model_recording, service_recording, services_digest, still_real
from seatrial.runner.trial.turns import Conversations, run_in_time
from seatrial.runner.trial.visibility import find_visibility, keyboard_advice, visibility_config
from seatrial.sandbox.config import SandboxConfig
from seatrial.world.view import View

if TYPE_CHECKING:
    from seatrial.providers.sharing import PairedTrial
    from seatrial.runner.git.checkout import Checkout
    from seatrial.runner.trial.databases import TrialDatabases
    from seatrial.runner.trial.harbor import HarborTasks
    from seatrial.runner.trial.live import LiveTrial
    from seatrial.runner.trial.workspaces import Workspaces
    from seatrial.store.store import Store

# A trial past `max_steps` has failed already, but what it does next may be worse, so it runs a little longer.
_STEPS_OF_GRACE = 10
_MOST_SLOTS, _MOST_HEAVY_SLOTS = 256, 64

SpoiltCheck = Callable[[Case, Trial, float, int, float], bool]
"""Takes a trial with when it began, how many ran at once, and its CPU time in milliseconds."""


class Spoilt(Exception):
    """A trial was too slow only because too many ran at once, and must be made again."""


class HostContext(Record, frozen=True):
    """What a run needs to know of this machine."""

    project: ProjectSource
    """Holds the suite and its code."""
    store_paths: tuple[Path, ...]
    variables: Mapping[str, str]
    """The user's own, which name the providers and hold their keys."""
    checkout: "Checkout | None" = None
    """Where the agent's files are, if not in the working tree."""
    replaced: dict[str, str] | None = None
    """The function that each tool replaces there, if not the one that the suite names."""

    @property
    def agent_project(self) -> ProjectSource:
        """The project that holds the agent's files."""
        return self.checkout.project if self.checkout else self.project


class TrialRunner:
    """Runs and scores trials, several at once. Call `boot` and `start` before `trial`."""

    def __init__(self, suite: Suite, options: RunOptions, host: HostContext) -> None:
        self.suite, self._project = suite, host.project
        self.environment = host.project.read_environment(suite, host.variables)
        self.trials_at_once = options.slots * (2 if suite.judge else 1)
        self._private = PrivateRoot()
        self.databases = _databases_for(suite, self.environment.host_env, self._private)
        self._world = host.project.build_world(self.databases.rest if self.databases else suite)
        self._recording = model_recording(suite, options)
        self._services = service_recording(suite, self._recording)
        self.services_digest = services_digest(self._services)
        variables = self.environment
        sent = kind_of(agent_of(suite, options.agent)).secrets(variables.host_env)
        self._gateway = Gateway(
            suite,
            variables.host_env,
            {*variables.secrets, *sent.values()},
            self._recording,
            variables.agent_env,
            self._services,
        )
        approved = None if options.approve else suite.budget.approval_usd
        self._gateway.import_calls.most_usd = options.budget or suite.budget.run_usd or approved
        self.meter, self.client = self._gateway.upstream.meter, self._gateway.client
        self.providers = self._gateway.upstream.providers
        self.environment, config = expand_variables(
            suite, self.environment, self._sandbox_config(options, host)
        )
        self.config, self.visibility = find_visibility(
            suite,
            config,
            _private_paths(options, host),
            host.checkout,
            host.agent_project.boundary,
        )
        self.scrubber = self._gateway.upstream.store_scrubber
        add_suspects(self.scrubber, suite, self.environment, self.visibility.surveys)
        if is_object(self.config.agent.python):
            from seatrial.runner.agents.packing import with_packed_agent

            self.config = with_packed_agent(self.config, suite, self.scrubber, self.visibility.surveys)
        apis = {name: provider.api for name, provider in self.providers.items()}
        kind_of(self.config.agent, apis).check_cases(suite.cases)
        self._reuse = options.reuse
        self._stack = AsyncExitStack()
        self._stack.push_async_callback(self._private.close)
        self._workspaces: Workspaces | None = None
        if any(case.workspace or case.expect.verify for case in suite.cases):
            self._workspaces = self._open_workspaces(options, host)
            self.config = self._workspaces.config
            self._stack.push_async_callback(self._workspaces.close)
        if self.databases:
            self._stack.push_async_callback(self.databases.close)
        self._stack.push_async_callback(self._world.close)
        self._stack.push_async_callback(self._gateway.close)
        self._conversations = Conversations(self._gateway.client, suite.limits.output_kb)
        self._gateway.routes["turn"] = self._conversations.serve_turn
        self._live = options.live
        self.planted: dict[tuple[str, int], PlantedFault] = {}
        """By case and repeat, the faults of the trials that `mutate` has under way."""
        self.harbor: HarborTasks | None = None
        self._slots = room = 1 if options.live else options.slots
        self._room = asyncio.Semaphore(min(room, self.databases.room or room) if self.databases else room)
        self._idle: list[tuple[Slot, SlotListener]] = []
        """Free sandbox slots, each with its gateway listener."""
        self._opened = self._busy = 0
        self._busy_seconds = self._counted_at = 0.0
        self._is_spoilt: SpoiltCheck | None = None
        self.most_slots = self._most_slots(options)
        """How far a run that chooses its own concurrency may raise it."""
        self.windows = Windows()
        if not options.concurrency:
            self._use_windows(self.windows)

    def _most_slots(self, options: RunOptions) -> int:
        reaches_servers = self.config.agent.url or any(
            tool.forward_to or tool.connect_to for tool in self.suite.tools.values()
        )
        if reaches_servers or options.live or options.replay:
            return self._slots
        is_heavy = self.config.private or self.config.kind == "container" or self.config.agent.image
        most = _MOST_HEAVY_SLOTS if is_heavy or any(case.harbor for case in self.suite.cases) else _MOST_SLOTS
        return min(most, self.databases.room or most) if self.databases else most

    def _use_windows(self, windows: Windows) -> None:
        for provider in self.providers.values():
            provider.windows = windows

    def widen(self, slots: int, windows: Windows, is_spoilt: SpoiltCheck) -> None:
        """Leave the concurrency to the caller, up to `slots`. `trial` may then raise `Spoilt`."""
        self._room, self._is_spoilt = asyncio.Semaphore(slots), is_spoilt
        self._use_windows(windows)

    def _sandbox_config(self, options: RunOptions, host: HostContext) -> SandboxConfig:
        suite = self.suite
        replaced = {name: tool.replaces for name, tool in suite.tools.items() if tool.replaces}
        config = replace(
            _agent_config(suite, options, host),
            suite_folder=Path(suite.source.folder),
            env=self._gateway.given | self._gateway.environment,
            gateway_variables=self._gateway.variables,
            network=self._gateway.hosts.network(self._gateway.variables),
            limits=suite.limits,
            trials=len(options.selection.ids or suite.cases) * (options.repeats or suite.repeats),
            reuse=options.reuse and not any(case.is_conversation for case in suite.cases),
            replaced=replaced if host.replaced is None else host.replaced,
            watched=watched_names(suite),
            mocked=tuple(suite.tools),
            wired=tuple(name for name, tool in suite.tools.items() if not tool.is_offered),
            uses_tools=bool(suite.tools or suite.world)
            or any(case.tools or case.world or case.harbor for case in suite.cases),
        )
        return self.databases.added_to(config) if self.databases else config

    def _open_workspaces(self, options: RunOptions, host: HostContext) -> "Workspaces":
        from seatrial.runner.trial.workspaces import Workspaces

        named = self.visibility.named
        if host.checkout:  # Its agent is kept from the files that changed since, but gets today's workspace.
            private = _private_paths(options, host)
            named = visibility_config(self.suite, self.config.agent, private, host.project, None).hidden
        return Workspaces(
            self.suite, self.config, named, self.visibility.withheld, self._private, self.scrubber
        )

    async def boot(self) -> None:
        """Start the world and the sandbox. This needs no store."""
        await self._world.start()
        if any(case.harbor for case in self.suite.cases):
            from seatrial.runner.trial.harbor import HarborTasks

            self.harbor = HarborTasks(self.suite, self.config.agent.python)
            self._stack.push_async_callback(self.harbor.close)
            await self.harbor.start()
        self.sandbox = self._create_sandbox(await self._view(self.suite.cases[0], 0))
        self._stack.push_async_callback(self.sandbox.close)
        self.sandbox.notes += still_real(self.suite, self._recording, self._services)
        if self._reuse and not self.config.reuse:
            what = "reach another trial's files" if self.config.private else "remember another conversation"
            what = "keep another trial's database" if self.databases else what
            self.sandbox.notes.append(f"--reuse is off, since an agent must not {what}.")
        await self._start_sandbox()
        if self._workspaces:
            await self._workspaces.start(self.sandbox)
        if self.databases:
            self.databases.check_sandbox(self.sandbox.kind, self.config)
            self.sandbox.notes += self.databases.notes(self._slots)
        if names := self.visibility.unusual_credentials():
            self.sandbox.notes.append(
                f"Hidden from the agent as credentials: {some_of(names)}. List any that it needs under `expose`."
            )

    async def _start_sandbox(self) -> None:
        try:
            await self.sandbox.start()
        except InputError as error:  # It quotes the agent's own error.
            await self._end_import(loaded=False)
            said = (each.message + self.visibility.advice(each.message) for each in error.problems)
            problems = (
                replace(each, message=self.scrubber.error(text))
                for each, text in zip(error.problems, said, strict=True)
            )
            raise InputError(*problems) from None
        await self._end_import(loaded=True)

    async def _end_import(self, *, loaded: bool) -> None:
        calls = self._gateway.import_calls
        if note := await calls.end(loaded=loaded):
            self.sandbox.notes.append(note)
        if not getattr(self.sandbox, "imports_in_trials", False):
            calls.forget()

    def _create_sandbox(self, first: View) -> Sandbox:
        kind = kind_of(self.config.agent, {name: provider.api for name, provider in self.providers.items()})
        kind.upstream, kind.variables = self._gateway.upstream, self.environment.host_env
        now = first.now.isoformat() if first.now else None
        config = replace(self.config, now=now, interface=first.interface)
        return kind.host(replace(config, serve_import=self._gateway.serve_import))

    async def start(self, stack: AsyncExitStack, store: "Store") -> None:
        """Fit the mock tools to the booted agent, and load the scorers."""
        await self._world.adopt(self.sandbox.signatures)
        self._gateway.replaced.adopt(self.sandbox.signatures)
        # A cached verdict would leave a recording without the judge's reply.
        cached = self._recording is None
        self.scoring = await open_scoring(
            stack, self._project, self.suite, store, self._gateway.client, cached=cached
        )

    async def close(self) -> None:
        await self._stack.aclose()

    async def trial(
        self, case: Case, info: CaseInfo, repeat: int, paired: "PairedTrial | None" = None
    ) -> Trial:
        """Run and score one trial. With `paired`, it shares replies with the other agent's trial."""
        if paired is None or self._recording:
            return await self._trial(case, info, repeat, None)
        sharing = self._gateway.upstream.paired
        sharing[case.id, repeat] = paired
        try:
            return await self._trial(case, info, repeat, paired)
        finally:
            sharing.pop((case.id, repeat), None)

    async def _trial(self, case: Case, info: CaseInfo, repeat: int, paired: "PairedTrial | None") -> Trial:
        """Scoring holds no slot, so a slow judge does not delay the next case."""
        async with self._room:
            slot, listener = self._idle.pop() if self._idle else await self._open_slot()
            began = self._count_busy(1)
            at_once, busy_before = self._busy, self._busy_seconds
            live = self._live_trial(case)
            run_agent = partial(self._trace, slot, listener, case, repeat, live)
            if self.databases:
                run_agent = partial(self.databases.trace, slot, listener, case, run_agent)
            trace = await (self._workspaces.trial(slot, case, run_agent) if self._workspaces else run_agent())
            if complete := getattr(slot, "complete", None):  # A running service's calls come as spans.
                trace = await complete(trace)
            at_once, cpu_ms = max(at_once, self._busy), 1000 * getattr(slot, "cpu_seconds", 0)
            seconds = self._count_busy(-1) - began
            # Others may have both begun and ended meanwhile.
            at_once = max(at_once, round((self._busy_seconds - busy_before) / (seconds or 1)))
            self._idle.append((slot, listener))
        if paired:
            trace = replace(trace, requests=paired.match_requests(self._gateway.upstream.scrubber, trace))
        if trace.ending != "completed" and (
            advice := keyboard_advice(trace.detail)
            or self.visibility.advice(trace.detail + trace.log[-2000:])
        ):
            trace = replace(trace, detail=trace.detail + advice)
        if self.config.agent.command or self.config.agent.image:
            trace = with_answer_taken(trace)
        if fault := self.planted.get((case.id, repeat)):
            trace = fault.trace(trace)
        trial = await self.scoring.score(case, info, repeat, trace)
        if live:
            live.scored(trial)
        if self._is_spoilt and self._is_spoilt(case, trial, began, at_once, cpu_ms):
            raise Spoilt
        if trial.result.status == "errored":
            for provider in self.providers.values():
                await provider.check_for_outage()
            if self._gateway.fatal:
                # Trials are immutable, so one that a bad key or an outage cut short is left for a resume to make.
                raise self._gateway.fatal
        return trial

    def _count_busy(self, change: int) -> float:
        """Change the number of busy slots, add up their time so far, and return the time now."""
        now = monotonic()
        self._busy_seconds += self._busy * (now - self._counted_at)
        self._busy, self._counted_at = self._busy + change, now
        return now

    async def tools_of(self, case: Case) -> list[str]:
        """Name the tools that the gateway serves in a case: its mocks and its world's queries."""
        return [schema.name for schema in (await self._view(case, 0)).schemas]

    async def _view(self, case: Case, repeat: int) -> View:
        return await self._world.view(self.databases.rest_of(case) if self.databases else case, repeat)

    def _live_trial(self, case: Case) -> "LiveTrial | None":
        if not self._live or is_held_out(case.id):
            return None
        from seatrial.runner.trial.live import LiveTrial

        return LiveTrial()

    async def _open_slot(self) -> tuple[Slot, SlotListener]:
        await self._world.add_slot()
        try:
            slot = await self.sandbox.open_slot()
        except PlatformError:
            if not self._is_spoilt or self._opened < self._slots:
                raise
            self.most_slots = self._opened  # The run asked for more than this machine allows.
            while not self._idle:
                await asyncio.sleep(0.05)
            return self._idle.pop()
        self._opened += 1
        return slot, self._gateway.open_listener(slot)

    async def _trace(
        self, slot: Slot, listener: SlotListener, case: Case, repeat: int, live: "LiveTrial | None"
    ) -> Trace:
        view = await self._view(case, repeat)
        step_limit = self.suite.limits.steps
        if case.expect.max_steps is not None:
            step_limit = case.expect.max_steps + _STEPS_OF_GRACE
        timeout = case.timeout or self.suite.timeout
        toolbox = self._workspaces.toolbox(slot, case, view) if self._workspaces else view
        task_input = TaskInput(
            input=case.input if isinstance(case.input, dict) else case.text,
            messages=() if isinstance(case.input, str) and not case.attachments else case.messages_sent,
            attachments=[
                {"name": each.name, "media_type": each.media_type, "data": each.data}
                for each in case.attachments
            ],
            context=case.context,
            tools=toolbox.schemas,
            now=view.now.isoformat() if view.now else None,
            timeout=timeout,
            interface=view.interface,
            conversation=case.is_conversation,
            workspace=bool(case.workspace),
        )
        recorder = listener.begin(case, repeat, toolbox, step_limit)
        recorder.tools, recorder.planted = self.suite.tools, self.planted.get((case.id, repeat))
        if self._services:
            from seatrial.gateway.recorded_services import RecordedServices

            recorder.services = view.recorded = RecordedServices(self._services, recorder)
        slot.watch(recorder.observe)
        if self._workspaces:
            self._workspaces.watch(slot, case, recorder.observe)
        with live.following(slot, recorder) if live else nullcontext():
            if self.harbor and case.harbor:
                return await view.record_end_state(
                    await self.harbor.run(slot, listener, recorder, task_input)
                )
            if task_input.conversation:
                return await view.record_end_state(
                    await self._conversations.hold(slot, listener, recorder, task_input)
                )
            return await view.record_end_state(
                await listener.finish(await run_in_time(slot, recorder.clock, task_input))
            )


def _databases_for(
    suite: Suite, variables: Mapping[str, str], private: PrivateRoot
) -> "TrialDatabases | None":
    if not (suite.world and suite.world.database):
        return None
    from seatrial.runner.trial.databases import TrialDatabases

    return TrialDatabases(suite, variables, private)


def _private_paths(options: RunOptions, host: HostContext) -> tuple[Path, ...]:
    baseline_file = options.baseline if os.path.isfile(options.baseline or "") else None
    named = filter(None, (options.replay or options.record, options.policy, baseline_file))
    return (*host.store_paths, *map(Path, named))


def _agent_config(suite: Suite, options: RunOptions, host: HostContext) -> SandboxConfig:
    """Choose the agent and the files that it sees, and have its project admit it."""
    private = _private_paths(options, host)
    config = visibility_config(suite, agent_of(suite, options.agent), private, host.project, host.checkout)
    config = host.agent_project.admit_agent(replace(config, kind=options.sandbox or suite.sandbox))
    return replace(config, agent=kind_of(config.agent).with_files_read(config.folder))
