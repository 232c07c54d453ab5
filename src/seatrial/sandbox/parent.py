"""Start the guest's processes, ask them for slots, and end them."""

import asyncio
import os
import site
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from seatrial.core.errors import InputError, PlatformError
from seatrial.sandbox.endings import describe_exit, from_shell
from seatrial.sandbox.guest import protocol

LOAD_SECONDS = 300
_MAX_REPLY = 4 << 20
_LOG_TAIL = 4000
_BOOT = (
    "import sys; sys.path.insert(0, {!r}); from seatrial.sandbox.guest.boot import main; "
    "del sys.path[0]; main()"
)


class Parent:
    """The harness's handle on the supervisor and the parent process."""

    def __init__(
        self, plan: dict[str, object], python: str, on_import: Callable[[list[socket.socket]], None]
    ) -> None:
        """Starts the process at once, so that it boots while the caller does something else.

        `on_import` is called as the agent's import begins, with the sockets that the guest bound for the gateway.
        """
        self._on_import = on_import
        self._bound: list[socket.socket] = []
        self._loop = asyncio.get_running_loop()
        self._control, theirs = socket.socketpair()
        self._asking = asyncio.Lock()
        self._log = b""
        self._has_started = False
        boot = _BOOT.format(str(Path(__file__).parents[2]))
        # With an environment of its own, the agent is to find none of the harness's packages.
        isolation = "-IS" if plan["environment"] else "-P"
        with theirs:
            self._process = subprocess.Popen(
                [python, isolation, "-u", "-X", "utf8", "-c", boot, str(theirs.fileno())],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                bufsize=0,
                env=_interpreter_env(),
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # A terminal's Ctrl-C is for the harness alone.
            )
        assert self._process.stdin and self._process.stdout
        self._stdin, self._output = self._process.stdin, self._process.stdout.fileno()
        self._gone = asyncio.Event()
        self._control.setblocking(False)
        os.set_blocking(self._output, False)
        self._loop.add_reader(self._output, self._on_output)
        with suppress(BrokenPipeError):
            protocol.write_all(self._stdin.fileno(), protocol.message(plan))

    def read_log(self) -> str:
        """Return the end of what the supervisor, the parent and the slots have printed."""
        if not (self._gone.is_set() or self._stdin.closed):
            self._on_output()
        return self._log.decode(errors="replace").strip()

    @property
    def printed(self) -> str:
        """The log as the end of an error message."""
        return f" It printed:\n{text}" if (text := self.read_log()) else ""

    async def loaded(self) -> tuple[bytes, str]:
        """Read the next report on confinement and the agent's import: a kind of frame, and its text.

        Raises `PlatformError` if Seatrial's own code failed, and `InputError` if the agent's import did.
        """
        try:
            async with asyncio.timeout(LOAD_SECONDS):
                while (frame := await self._read_frame())[0] in (protocol.BOUND, protocol.STARTED):
                    if frame[0] == protocol.STARTED and not self._has_started:
                        self._has_started = True
                        self._on_import(self._bound)
        except TimeoutError:
            if not self._has_started:
                raise self._failure(f"was still starting after {LOAD_SECONDS} s") from None
            raise InputError(f"The agent was still loading after {LOAD_SECONDS} s.{self.printed}") from None
        except (EOFError, ConnectionError):
            await self._wait(1)
            await self.close()
            ended = describe_exit(from_shell(self._process.returncode))
            if not self._has_started:
                raise self._failure(f"{ended} before it loaded the agent") from None
            raise InputError(f"The agent {ended} while it was being loaded.{self.printed}") from None
        if frame[0] == protocol.BROKEN:
            raise self._failure("failed while it was starting")
        return frame

    def _failure(self, what: str) -> PlatformError:
        return PlatformError(f"Seatrial's sandbox {what}.{self.printed}")

    async def _read_frame(self) -> tuple[bytes, str]:
        kind, size = protocol.FRAME.unpack(await self._read(protocol.FRAME.size))
        return kind, (await self._read(min(size, _MAX_REPLY))).decode(errors="replace")

    async def ask_for_slot(
        self, address: tuple[str, int], earlier_listener: socket.socket | None, folder: str
    ) -> socket.socket:
        """The channel to a new slot, which joins the network of `earlier_listener` if there is one."""
        ours, theirs = socket.socketpair()
        request = f"{address[0]} {address[1]} {folder or '-'}".encode().ljust(protocol.ADDRESS_SIZE)
        fds = [theirs.fileno(), *([earlier_listener.fileno()] if earlier_listener else [])]
        with theirs:
            async with self._asking:
                while True:
                    try:
                        protocol.send(self._control, request, fds)
                        break
                    except BlockingIOError:
                        await asyncio.sleep(0.005)
                    except OSError:
                        ours.close()
                        raise
        ours.setblocking(False)
        return ours

    async def close(self) -> None:
        if self._stdin.closed:
            return
        self._stdin.close()
        await self._wait(10)
        if not self._gone.is_set():
            self._process.kill()
        self._loop.remove_reader(self._output)
        for each in (self._control, *self._bound):
            each.close()
        with self._process:
            self._process.wait()

    async def _wait(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._gone.wait(), seconds)

    async def _read(self, size: int) -> bytes:
        content = b""
        while len(content) < size:
            await self._until_readable()
            chunk, fds = protocol.receive(self._control, size - len(content))
            for fd in fds:
                if self._has_started:  # The agent's code has run, and may have sent it.
                    os.close(fd)
                else:
                    self._bound.append(socket.socket(fileno=fd))
            if not chunk:
                raise EOFError
            content += chunk
        return content

    async def _until_readable(self) -> None:
        readable = asyncio.Event()
        self._loop.add_reader(descriptor := self._control.fileno(), readable.set)
        try:
            await readable.wait()
        finally:
            self._loop.remove_reader(descriptor)

    def _on_output(self) -> None:
        with suppress(BlockingIOError):
            chunk = os.read(self._output, 65536)
            self._log = (self._log + chunk)[-_LOG_TAIL:]
            if not chunk:
                self._loop.remove_reader(self._output)
                self._gone.set()


def _interpreter_env() -> dict[str, str]:
    """Only what Python needs to find the same packages as the harness."""
    env = {name: os.environ[name] for name in ("LD_LIBRARY_PATH", "PYTHONHOME") if name in os.environ}
    paths = [os.path.abspath(path) for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]
    user_site = (
        {"PYTHONNOUSERSITE": "1"} if sys.flags.no_user_site else {"PYTHONUSERBASE": site.getuserbase()}
    )
    return env | user_site | {"PYTHONPATH": os.pathsep.join(paths), "LANG": "C.UTF-8"}
