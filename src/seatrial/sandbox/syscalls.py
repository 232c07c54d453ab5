"""Watch an agent's system calls from outside, for the programs it starts and what the sandbox refuses it.

The slot's seccomp filter pauses each such call until this process has read it. The call then goes on
unchanged: confinement is the work of the namespaces or of Landlock, never of this module.
"""

import asyncio
import fcntl
import ipaddress
import os
import select
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from os.path import basename, dirname, lexists

from seatrial.core.trace import NAME_SERVER, READ_WRITE, Event, Gap
from seatrial.sandbox.guest.confining.seccomp import WATCHED, number

_RECEIVE, _SEND = 0xC0502100, 0xC0182101
_NOTIFICATION = struct.Struct("QIIiIQ6Q")
_RESPONSE = struct.Struct("QqiI")
_CONTINUE = 1
_AT_CWD = -100
_UNIX, _IPV4, _IPV6 = 1, 2, 10
_PAGE = 4096
_MOST_ARGUMENTS = 64
_NOT_FILES = ("/dev/", "/proc/", "/var/tmp/")
_UNREADABLE = "This host does not let Seatrial read the system calls of the agent's processes."


class SyscallWatcher:
    """Serves one slot's seccomp listener, and passes on what is worth recording."""

    def __init__(
        self,
        listener: int,
        kind: str,
        gateway_port: int,
        writable: Sequence[str],
        command: Sequence[str],
        report: Callable[[Event | Gap], None],
    ) -> None:
        self._listener, self._kind, self._gateway_port = listener, kind, gateway_port
        self._writable = tuple(f"{folder}/" for folder in writable)
        self._command = {basename(word) for word in command}
        self._report = report
        self._names = {number(name): name for name in WATCHED}
        self._agent_pid = 0
        self._sought: dict[int, Event] = {}
        self._pending = select.poll()
        self._pending.register(listener, select.POLLIN)
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(listener, self._serve)

    def begin_trial(self) -> None:
        self._agent_pid = 0
        self._sought = {}

    def close(self) -> None:
        self._loop.remove_reader(self._listener)
        os.close(self._listener)

    def _serve(self) -> None:
        # Receiving blocks unless a call is waiting, and the listener also turns readable when the slot ends.
        state = sum(flags for _, flags in self._pending.poll(0))
        if not state & select.POLLIN:
            if state:
                self._loop.remove_reader(self._listener)
            return
        notification = bytearray(_NOTIFICATION.size)
        try:
            fcntl.ioctl(self._listener, _RECEIVE, notification)
        except OSError:
            return  # A signal interrupted the call.
        identity, pid, _, call, _, _, *arguments = _NOTIFICATION.unpack(notification)
        try:
            with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
                event = self._describe(_Caller(pid, memory.fileno()), self._names[call], arguments)
            if event:
                self._report(event)
        except PermissionError:
            self._report(Gap("processes", _UNREADABLE))
            self._report(Gap("refusals", _UNREADABLE))
        except (OSError, OverflowError, ValueError, struct.error):
            pass  # The process has ended, or gave an address that the kernel will reject too.
        finally:
            with suppress(OSError):
                fcntl.ioctl(self._listener, _SEND, bytearray(_RESPONSE.pack(identity, 0, 0, _CONTINUE)))

    def _describe(self, caller: "_Caller", call: str, arguments: list[int]) -> Event | None:
        if call == "connect":
            target = self._refused_address(caller, caller.read(arguments[1], min(arguments[2], 110)))
            return Event("connection", target) if target else None
        is_relative = call.endswith(("at", "at2")) and call != "creat"
        folder, (path, *rest) = (arguments[0], arguments[1:]) if is_relative else (_AT_CWD, arguments)
        place = caller.path(folder, path)
        if call.startswith("execve"):
            return self._started(caller, place, caller.texts(rest[0]))
        removes_link = call.startswith(("unlink", "rename")) and os.path.islink(caller.root + place)
        if removes_link and self._is_refused(caller, dirname(place)):  # Even one to a writable file.
            return Event("write", place)
        if call.startswith("rename") and not self._is_refused(caller, place):
            place = caller.path(rest[0], rest[1]) if is_relative else caller.path(_AT_CWD, rest[0])
        if not self._is_refused(caller, place) or (call.startswith("mkdir") and caller.has(place)):
            return None
        # SQLite opens every database so, and falls back to reading.
        is_tentative = call.startswith("open") and rest[0] & (os.O_RDWR | os.O_TRUNC) == os.O_RDWR
        return Event("write", place, (READ_WRITE,) if is_tentative and caller.has(place) else ())

    def _started(self, caller: "_Caller", program: str, words: list[str]) -> Event | None:
        exists = caller.has(program)
        if self._command and not self._agent_pid:
            self._agent_pid = caller.pid if exists else 0
            return None
        if caller.pid == self._agent_pid and self._command & {basename(word) for word in words[1:2]}:
            return None  # `env` or a launcher, handing over to the interpreter of the agent's own script.
        # A program that this machine lacks counts too. A search along PATH tries it in many places.
        event = Event("process", basename(program), tuple(words[1:]))
        is_repeat = self._sought.pop(caller.pid, None) == event
        if not exists:
            self._sought[caller.pid] = event
        return None if is_repeat else event

    def _is_refused(self, caller: "_Caller", path: str) -> bool:
        if path.startswith(_NOT_FILES) or "/__pycache__" in path:
            return False
        if self._kind == "landlock":
            return not f"{os.path.realpath(path)}/".startswith(self._writable)
        while not caller.has(path) and path != "/":
            path = dirname(path)
        return bool(os.statvfs(caller.root + path).f_flag & os.ST_RDONLY)

    def _refused_address(self, caller: "_Caller", address: bytes) -> str | None:
        family, port = struct.unpack_from("H", address)[0], int.from_bytes(address[2:4], "big")
        if family == _UNIX:
            path = address[2:].partition(b"\0")[0].decode(errors="replace")
            # The C library tries its name service cache before every lookup.
            return path if path.startswith("/") and "/nscd/" not in path and not caller.has(path) else None
        if family not in (_IPV4, _IPV6) or not port:
            return None
        host = ipaddress.ip_address(address[4:8] if family == _IPV4 else address[8:24])
        host = getattr(host, "ipv4_mapped", None) or host
        is_local = host.is_loopback or host.is_unspecified
        if port == self._gateway_port and (is_local or self._kind == "landlock"):
            return None
        if self._kind == "namespace" and is_local and caller.listens_on(port):
            return None
        if is_local and port == 53:
            return NAME_SERVER
        return f"{host}:{port}" if host.version == 4 else f"[{host}]:{port}"


class _Caller:
    """Reads the memory and files of a process that is paused in a system call."""

    def __init__(self, pid: int, memory: int) -> None:
        self.pid, self._memory = pid, memory
        self.root = f"/proc/{pid}/root"

    def read(self, address: int, size: int) -> bytes:
        return os.pread(self._memory, size, address)

    def text(self, address: int) -> str:
        return self.read(address, _PAGE).partition(b"\0")[0].decode(errors="replace")

    def texts(self, address: int) -> list[str]:
        found: list[str] = []
        while address and len(found) < _MOST_ARGUMENTS:
            (pointer,) = struct.unpack("Q", self.read(address + 8 * len(found), 8))
            if not pointer:
                break
            found.append(self.text(pointer))
        return found

    def path(self, folder: int, address: int) -> str:
        path = self.text(address)
        if not path.startswith("/"):
            link = "cwd" if folder & 0xFFFFFFFF == _AT_CWD & 0xFFFFFFFF else f"fd/{folder & 0xFFFFFFFF}"
            path = os.path.join(os.readlink(f"/proc/{self.pid}/{link}"), path)
        return os.path.normpath(path)

    def has(self, path: str) -> bool:
        return lexists(self.root + path)

    def listens_on(self, port: int) -> bool:
        for table in ("tcp", "tcp6", "udp", "udp6"):
            with suppress(FileNotFoundError), open(f"/proc/{self.pid}/net/{table}") as rows:
                # 0A is a listening TCP socket, and 07 a bound UDP one.
                if any(
                    row[1].endswith(f":{port:04X}") and row[3] in ("0A", "07") for row in map(str.split, rows)
                ):
                    return True
        return False
