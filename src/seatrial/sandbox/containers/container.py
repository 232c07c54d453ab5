"""Start, watch and remove one container."""

import asyncio
import os
from asyncio.subprocess import Process
from collections.abc import Sequence
from contextlib import suppress
from time import monotonic

from seatrial.core.errors import PlatformError
from seatrial.sandbox.containers.engine import Engine
from seatrial.sandbox.pipes import Pipes

_START_SECONDS = 120


class Container:
    def __init__(self, engine: Engine, output_limit: int) -> None:
        self.name = f"seatrial-{os.urandom(8).hex()}"
        self.changed = asyncio.Event()
        """Set when it prints or ends."""
        self.last_answered = 0.0
        self._engine = engine
        self._answered = 0
        stdin, tasks = os.pipe()
        answers, stdout = os.pipe()
        log, stderr = os.pipe()
        self._its_ends = {"stdin": stdin, "stdout": stdout, "stderr": stderr}
        self.pipes = Pipes([tasks, answers, log], output_limit, self._on_data)
        self._client: Process | None = None
        self._exit: asyncio.Task[int] | None = None
        self._removed = False

    @property
    def exit_code(self) -> int | None:
        return self._client.returncode if self._client else None

    async def start(self, arguments: Sequence[str]) -> None:
        try:
            self._client = await self._engine.spawn(
                "run", "-i", "--name", self.name, *arguments, **self._its_ends
            )
        finally:
            while self._its_ends:
                os.close(self._its_ends.popitem()[1])
        self._exit = asyncio.create_task(self._client.wait())
        self._exit.add_done_callback(lambda _: self.changed.set())
        self.pipes.watch()

    async def wait_until_ready(self) -> None:
        """Wait for the empty line that our containers print when they are ready."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_START_SECONDS):
                while not self.pipes.answers and self.exit_code is None:
                    await self.next_change()
        if not self.pipes.answers:
            said = self.pipes.take_log().strip()[-500:] or f"no output in {_START_SECONDS} s"
            raise PlatformError(f"{self._engine.name} could not start a container: {said}")
        self.pipes.answers.clear()
        self._answered = 0

    async def next_change(self) -> None:
        await self.changed.wait()
        self.changed.clear()

    async def remove(self) -> None:
        if self._removed:
            return
        self._removed = True
        self.pipes.close()  # First, or the engine waits for someone to read a flood of output.
        await self._engine.run("rm", "--force", "--volumes", self.name)
        if self._client and self._exit:
            with suppress(ProcessLookupError):
                self._client.kill()
            await self._exit

    def _on_data(self) -> None:
        if len(self.pipes.answers) > self._answered:
            self._answered, self.last_answered = len(self.pipes.answers), monotonic()
        self.changed.set()
