"""Run podman or Docker commands."""

import asyncio
import os
import shlex
import shutil
from asyncio.subprocess import DEVNULL, PIPE, STDOUT, Process
from contextlib import suppress
from typing import Any

from seatrial.core.base import Record
from seatrial.core.errors import InputError, PlatformError

VARIABLE = "SEATRIAL_CONTAINER_ENGINE"
_KEPT_BYTES = 15_000


class Done(Record, frozen=True):
    code: int
    output: str
    errors: str

    @property
    def error_summary(self) -> str:
        return self.errors.rpartition("\n")[2][:500] or f"exit code {self.code}"


class Ran(Record, frozen=True):
    code: int | None
    """None if it did not end in time."""
    output: str
    """The start and the end of both streams."""


class Engine:
    def __init__(self, folder: str) -> None:
        """`folder` is where it runs: podman drops a file there when a container runs out of memory."""
        named = shlex.split(os.environ.get(VARIABLE, ""))
        program = next(filter(None, map(shutil.which, named[:1] or ["podman", "docker"])), None)
        if not program and named:
            raise InputError(f"{VARIABLE} names {named[0]!r}, which is not on the PATH.")
        if not program:
            raise InputError(
                "An `image` agent or a Harbor task needs podman or Docker, and neither is on the PATH. Install one."
            )
        self.name = os.path.basename(program)
        self.command = [os.path.abspath(program), *named[1:]]
        self._folder = folder

    async def spawn(self, *args: str, **streams: Any) -> Process:
        # podman would copy proxy settings, with any password in them, into the container.
        env = {k: v for k, v in os.environ.items() if args[0] != "run" or not k.lower().endswith("_proxy")}
        return await asyncio.create_subprocess_exec(
            *self.command, *args, cwd=self._folder, env=env, start_new_session=True, **streams
        )

    async def run(self, *args: str, stdin: bytes | None = None, seconds: float = 120) -> Done:
        process = await self.spawn(*args, stdin=PIPE if stdin else DEVNULL, stdout=PIPE, stderr=PIPE)
        try:
            streams = await asyncio.wait_for(process.communicate(stdin), seconds)
        except TimeoutError:
            raise PlatformError(f"`{self.name} {args[0]}` did not finish in {seconds:g} s.") from None
        finally:
            if process.returncode is None:
                process.kill()
        output, errors = (stream.decode(errors="replace").strip() for stream in streams)
        return Done(await process.wait(), output, errors)

    async def require(self, *args: str, seconds: float = 120) -> str:
        """Return what a command prints. Raises `PlatformError` if it fails."""
        done = await self.run(*args, seconds=seconds)
        if done.code:
            raise PlatformError(f"`{self.name} {args[0]}` failed: {done.error_summary}")
        return done.output

    async def follow(self, *args: str, stdin: bytes = b"", seconds: float | None) -> Ran:
        """Run a command that may print without end, or never finish."""
        process = await self.spawn(*args, stdin=PIPE, stdout=PIPE, stderr=STDOUT)
        assert process.stdin
        assert process.stdout
        process.stdin.write(stdin)
        process.stdin.close()
        kept, dropped, code = bytearray(), 0, None
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    while chunk := await process.stdout.read(65_536):
                        kept += chunk
                        dropped += max(len(kept) - 2 * _KEPT_BYTES, 0)
                        del kept[_KEPT_BYTES:-_KEPT_BYTES]
                    code = await process.wait()
        finally:
            if process.returncode is None:
                process.kill()
                await process.communicate()
        if dropped:
            kept[_KEPT_BYTES:_KEPT_BYTES] = f"\n[{dropped:,} bytes are left out]\n".encode()
        return Ran(code, kept.decode(errors="replace"))

    async def check(self) -> None:
        done = await self.run("ps", "--quiet", "--last", "1", seconds=30)
        if done.code:
            raise InputError(f"{self.name} is installed but does not work: {done.error_summary}")
