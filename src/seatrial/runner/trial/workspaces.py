"""Give each trial its workspace, and add what the agent did there to the trace."""

import asyncio
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from seatrial.core.case import Case
from seatrial.core.errors import InputError, PlatformError
from seatrial.core.ports import Sandbox, Slot, Toolbox
from seatrial.core.suite import Suite
from seatrial.core.trace import Event, Gap, Trace
from seatrial.core.workspace import Verification, Verify, WorkspaceRecord
from seatrial.files.cache import cache_folder
from seatrial.providers.secrets import StoreScrubber
from seatrial.runner.trial.commands import CommandSandbox, CommandSlot, area_of
from seatrial.runner.trial.private import PrivateRoot
from seatrial.runner.trial.shell import SHELL, ShellToolbox, shortened
from seatrial.runner.trial.staging import stage_hidden_tests, stage_workspace
from seatrial.runner.trial.verifier import Verifier
from seatrial.sandbox.config import SandboxConfig
from seatrial.sandbox.guest.protocol import WORKSPACE
from seatrial.sandbox.workspace.area import Area, Base, Changes, too_much
from seatrial.sandbox.workspace.record import read_record
from seatrial.suites.workspaces import originals_to_hide

_MOST_OUTPUT, _LONGEST_REASON = 16_000, 600
_SPACE_CHECK_SECONDS = 0.5


class Workspaces:
    """The workspaces and verifiers of one agent's run. Call `start` once the agent's sandbox has started."""

    def __init__(
        self,
        suite: Suite,
        config: SandboxConfig,
        named: Collection[Path],
        withheld: Collection[Path],
        root: PrivateRoot,
        scrubber: StoreScrubber,
    ) -> None:
        """`named` and `withheld` are what the agent may not read, as `Visibility` has them."""
        self._suite, self._root, self._scrubber = suite, root, scrubber
        hide = (Path(suite.source.folder, name).resolve() for name in suite.hide)
        self._private = {*(set(named) - originals_to_hide(suite)), *hide}
        """What no workspace holds."""
        others = [cache_folder()] if config.boundary else []  # It holds every team's projects.
        self._like = replace(config, hidden=(*named, *withheld, *others))
        """The settings of verifiers and shells."""
        self._is_used = any(case.workspace for case in suite.cases)
        if self._is_used and config.agent.url:
            raise InputError(
                "A `url` agent outlives its trials, so it cannot start each in a workspace. "
                "Have Seatrial start it, with `serve`."
            )
        if self._is_used and config.agent.model and any(SHELL in suite.tools_of(c) for c in suite.cases):
            raise InputError(f"In a workspace, a `model` agent has its own tool {SHELL!r}. Rename the mock.")
        self.config = root.added_to(config, WORKSPACE) if self._is_used else config
        """The agent's, with a workspace in each slot."""
        self._stack = AsyncExitStack()
        self._bases: dict[str, asyncio.Future[Base]] = {}
        self._areas: dict[Slot, Area] = {}
        self._shell: CommandSandbox | None = None
        self._shells: dict[Slot, CommandSlot] = {}

    async def start(self, sandbox: Sandbox) -> None:
        if ":" in sandbox.kind:
            raise InputError(f"The sandbox {sandbox.kind} cannot hold a workspace. Use a built-in sandbox.")
        kind = sandbox.kind
        if self.config.agent.model:
            self._shell = CommandSandbox(self._like, SHELL, {}, self._root, self._stack)
            await self._shell.start()
            kind = self._shell.kind
        self._verifier = Verifier(replace(self._like, kind=kind), self._root, self._stack)

    async def close(self) -> None:
        await asyncio.gather(*self._bases.values(), return_exceptions=True)
        await self._stack.aclose()

    def toolbox(self, slot: Slot, case: Case, mocks: Toolbox) -> Toolbox:
        return ShellToolbox(mocks, self._shells[slot]) if self._shell and case.workspace else mocks

    def watch(self, slot: Slot, case: Case, observe: Callable[[Event | Gap], None]) -> None:
        if self._shell and case.workspace:
            self._shells[slot].slot.watch(observe)

    async def trial(self, slot: Slot, case: Case, run_agent: Callable[[], Awaitable[Trace]]) -> Trace:
        """Prepare the workspace, run the agent, read what it changed, and verify that."""
        if not (workspace := case.workspace):
            return await self._verified(slot, case, await run_agent(), None)
        base = await self._staged(
            workspace.key, partial(stage_workspace, self._suite, workspace, self._private)
        )
        area = await self._area(slot)
        try:
            await asyncio.to_thread(area.reset, base)
        except OSError as error:
            return Trace(ending="platform", detail=f"The workspace could not be made: {error}")
        async with self._within_space(slot, area):
            trace = await run_agent()
        if self._shell and trace.ending != "completed":
            await self._shells[slot].run((SHELL, "-c", ""), 10)  # This waits for a command that was cut off.
        try:
            changes, record = await asyncio.to_thread(self._read, area, case)
        except OSError as error:
            doubt = f"the workspace could not be read: {error}"
            return replace(trace, workspace=WorkspaceRecord(doubt=doubt))
        trace = replace(trace, workspace=record)
        if changes.excess and trace.ending == "completed":
            trace = replace(trace, ending="limit", detail=f"The agent {changes.excess}.")
        return await self._verified(slot, case, trace, changes)

    async def _area(self, slot: Slot) -> Area:
        if slot not in self._areas:
            if self._shell:
                self._shells[slot] = await self._shell.take_slot()
            self._areas[slot] = self._shells[slot].area if self._shell else area_of(slot)
        return self._areas[slot]

    async def _staged(self, key: str, stage: Callable[[Path], Base]) -> Base:
        if key not in self._bases:
            # No sandbox is given the folder above `bases`, where hidden tests go.
            folder = self._root.path / ("bases" if key.startswith(WORKSPACE) else "")
            self._bases[key] = asyncio.create_task(asyncio.to_thread(stage, folder / str(len(self._bases))))
        try:
            return await asyncio.shield(self._bases[key])
        except OSError as error:
            raise PlatformError(f"Could not copy the {key}: {error}") from error

    @asynccontextmanager
    async def _within_space(self, slot: Slot, area: Area) -> AsyncIterator[None]:
        """Stop an agent that fills the disk. Its files are measured only once the disk has lost that much."""
        most_mb = self._like.limits.scratch_mb
        free = shutil.disk_usage(self._root.path).free

        async def watch() -> None:
            while True:
                await asyncio.sleep(_SPACE_CHECK_SECONDS)
                if (
                    free - shutil.disk_usage(self._root.path).free > most_mb << 20
                    and await asyncio.to_thread(area.size_now) - area.size_at_start > most_mb << 20
                ):
                    slot.stop("limit", f"The agent {too_much(most_mb)}.")

        watching = asyncio.create_task(watch())
        try:
            yield
        finally:
            watching.cancel()

    def _read(self, area: Area, case: Case) -> tuple[Changes, WorkspaceRecord]:
        changes, expect = area.changes(self._like.limits.scratch_mb), case.expect
        return changes, read_record(area, changes, list(expect.files), expect.unchanged, self._scrubber.text)

    async def _verified(self, slot: Slot, case: Case, trace: Trace, changes: Changes | None) -> Trace:
        if not (verify := case.expect.verify):
            return trace
        result: Verification | None = await slot.verify(case) if hasattr(slot, "verify") else None
        if result is None and changes and trace.ending == "completed":
            result = await self._run_verifier(verify, case, self._areas[slot], changes)
        if result is None:
            return trace
        result = replace(
            result,
            reason=shortened(self._scrubber.text(result.reason), _LONGEST_REASON),
            output=shortened(self._scrubber.text(result.output), _MOST_OUTPUT),
            digest=verify.digest(self._suite.source.digests),
        )
        return replace(trace, verification=result)

    async def _run_verifier(self, verify: Verify, case: Case, area: Area, changes: Changes) -> Verification:
        stage = partial(stage_hidden_tests, self._suite, verify)
        tests = await self._staged(verify.key, stage) if verify.add else None
        seconds = verify.timeout or case.timeout or self._suite.timeout
        try:
            return await self._verifier.run(verify, seconds, area, changes, tests)
        except OSError as error:
            return Verification("errored", f"the verifier's workspace could not be made: {error}")
