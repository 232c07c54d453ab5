"""Pool the processes that run a submitted suite's code. They see its bundle, with no keys or network."""

import asyncio
import tempfile
from contextlib import AsyncExitStack
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from seatrial.core.agent import Agent, Limits
from seatrial.core.case import Case
from seatrial.core.errors import InputError, PlatformError
from seatrial.core.expect import PythonScorer
from seatrial.core.ports import Slot, TaskInput
from seatrial.core.score import Score
from seatrial.core.suite import Suite
from seatrial.core.trace import Trace
from seatrial.files.cache import cache_folder
from seatrial.sandbox.config import SandboxConfig
from seatrial.sandbox.forking import ForkingSandbox
from seatrial.sandbox.locked import environment_for, packages_in
from seatrial.sandbox.parent import LOAD_SECONDS
from seatrial.scoring.custom import CustomScorers, PythonScorers, broken, usages
from seatrial.store.codec import encode
from seatrial.team.isolated.messages import Grade, Ready, Reply, Request, Setup

T = TypeVar("T")

_ENTRY = "from seatrial.team.isolated.host import Host\n\nserve = Host({!r}).serve\n"
_LIMITS = Limits(memory_mb=4096, output_kb=64 << 10)
_NO_CPU_LIMIT = 1e9


class ProcessLost(PlatformError):
    """The process hung or died. The message is worded to follow the name of what it was running."""


class Process:
    def __init__(self, slot: Slot) -> None:
        self._slot = slot
        self._loaded = False

    async def ask(self, request: Request, kind: type[T], seconds: float) -> T:
        """Send a request. Raises `ProcessLost`, or a `PlatformError` that the code's own failure caused."""
        if not self._loaded:  # Code that cannot be forked is loaded here, which is not the request's time.
            await self._exchange(Ready(), bool, LOAD_SECONDS)
        answer: T = await self._exchange(request, kind, seconds)
        return answer

    async def _exchange(self, request: Request, kind: Any, seconds: float) -> Any:
        too_late = f"gave no answer in {seconds:g} s"
        timer = asyncio.get_running_loop().call_later(seconds, self._slot.stop, "platform", too_late)
        self._loaded = False
        try:
            outcome = await self._slot.run(TaskInput(encode(request).decode(), timeout=_NO_CPU_LIMIT))
        finally:
            timer.cancel()
        if outcome.ending != "completed":
            # The sandbox words its endings for an agent, and names limits that do not apply here.
            said = outcome.detail.removeprefix("The agent ").partition(" (limits.")[0].removesuffix(".")
            raise ProcessLost(said if said == too_late else f"ended its process: {said}")
        try:
            reply: Reply[object] = _decoder(kind).decode(outcome.output)
        except (msgspec.DecodeError, TypeError, RecursionError) as error:
            raise ProcessLost(f"gave an answer that cannot be read: {error}") from None
        self._loaded = True
        if reply.problems:
            raise InputError(*reply.problems)
        if reply.value is None:
            raise PlatformError(reply.error or "The suite's own code gave no answer.")
        return reply.value


class Pool:
    """Idle sandboxed processes. It grows to as many processes as are in use at once."""

    def __init__(self, sandbox: ForkingSandbox) -> None:
        self._sandbox = sandbox
        self._idle: list[Process] = []

    async def take(self) -> Process:
        return self._idle.pop() if self._idle else Process(await self._sandbox.open_slot())

    async def grow(self) -> None:
        process = Process(await self._sandbox.open_slot())
        await process.ask(Ready(), bool, LOAD_SECONDS)
        self.give_back(process)

    def give_back(self, process: Process) -> None:
        self._idle.append(process)

    async def ask(self, request: Request, kind: type[T], seconds: float) -> T:
        process = await self.take()
        try:
            return await process.ask(request, kind, seconds)
        finally:
            self.give_back(process)


async def open_pool(stack: AsyncExitStack, suite: Suite, setup: Setup) -> Pool:
    """Start a sandbox for the suite's code. Raises `InputError` if the code cannot be loaded."""
    root = Path(setup.root)
    shown = [root]
    if suite.agent and suite.agent.lock:
        shown.append(environment := await environment_for(Path(setup.folder, suite.agent.lock)))
        setup = replace(setup, packages=str(packages_in(environment)))
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="seatrial-code-"))).resolve()
    (folder / "setup.json").write_bytes(encode(setup))
    (folder / "seatrial_entry.py").write_text(_ENTRY.format(str(folder / "setup.json")), encoding="utf-8")
    config = SandboxConfig(
        agent=Agent("seatrial_entry.py:serve"),
        folder=folder,
        project=folder,
        boundary=root,
        shown=tuple(shown),
        hidden=(cache_folder(),),
        limits=_LIMITS,
        reuse=True,
        uses_tools=False,
        settles=False,
    )
    pool = Pool(sandbox := ForkingSandbox(config))
    stack.push_async_callback(sandbox.close)
    try:
        await sandbox.start()
        await pool.grow()
    except InputError as error:
        if str(error).startswith("The agent "):
            raise InputError(str(error).replace("The agent", "A scorer, tool or interface", 1)) from None
        raise
    except ProcessLost as error:
        raise InputError(f"While it was being loaded, a scorer, tool or interface {error}.") from None
    return pool


@cache
def _decoder(kind: object) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(Reply[kind])  # type: ignore[valid-type]


_AT_ONCE = 16


class ConfinedScorers:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._room = asyncio.Semaphore(_AT_ONCE)

    async def score(self, scorer: PythonScorer, case: Case, trace: Trace) -> Score:
        async with self._room:
            try:
                return await self._pool.ask(Grade(scorer, case, trace), Score, scorer.timeout)
            except (PlatformError, InputError) as error:
                return broken(scorer, str(error)[:500])


async def confine_scorers(stack: AsyncExitStack, suite: Suite, root: Path) -> PythonScorers:
    """Load the suite's Python scorers in a sandbox. None is started if the suite has no scorer."""
    scorers = usages(scorer for case in suite.cases for scorer in case.scorers)
    if not scorers:
        return CustomScorers((), root)
    return ConfinedScorers(await open_pool(stack, suite, Setup(str(root), suite.source.folder, scorers)))
