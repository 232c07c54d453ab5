"""Find, measure and kill all of this process's descendants, including those that detach."""

from __future__ import annotations

import os
from time import clock_gettime_ns

from seatrial.sandbox.guest.signals import signal

_PAGE = os.sysconf("SC_PAGE_SIZE")
_TICKS = os.sysconf("SC_CLK_TCK")
_CPU_CLOCK_OF_PROCESS = 2
_FEW_THREADS = 4


class Process:
    def __init__(self, parent: int, group: int, threads: int, memory: int, cpu: float) -> None:
        self.parent, self.group, self.threads, self.memory, self.cpu = parent, group, threads, memory, cpu


class ProcessTree:
    """The descendants of this process, and the members of one process group, as `ps` lists them."""

    def members(self, group: int) -> dict[int, Process]:
        return self._among(self._table(), group)

    def if_alone(self, child: int) -> Process | None:
        """Measure a child without reading the whole table. Returns None unless it is the only descendant."""
        return None

    def _among(self, table: dict[int, Process], group: int) -> dict[int, Process]:
        children: dict[int, list[int]] = {}
        for pid, process in table.items():
            for owner in (process.parent, process.group):
                children.setdefault(owner, []).append(pid)
        found = [os.getpid(), group]
        for pid in found:
            found += children.pop(pid, ())
        return {pid: table[pid] for pid in found if pid in table and pid != os.getpid()}

    def memory(self, members: dict[int, Process], limit: int) -> int:
        return sum(process.memory for process in members.values())

    def kill(self, group: int) -> None:
        _kill(
            -group, signal.SIGSTOP
        )  # Not yet killed, or a child that left the group would lose its link to us.
        for pid in (*self.members(group), -group):
            _kill(pid)

    def clearly_exceeds(self, most: int, group: int) -> bool:
        """Count quickly, since a fork bomb leaves this process too little CPU time to read the whole table."""
        return False

    def remains(self, group: int) -> bool:
        """Whether anything is left after the group's leader was reaped."""
        try:
            os.killpg(group, 0)
        except OSError:
            return False
        return True

    def _table(self) -> dict[int, Process]:
        readable, writable = os.pipe()
        command = ["ps", "-A", "-o", "pid=", "-o", "ppid=", "-o", "pgid=", "-o", "rss=", "-o", "time="]
        with open(readable, "rb") as output:
            try:
                redirect = [(os.POSIX_SPAWN_DUP2, writable, 1)]
                lister = os.posix_spawn("/bin/ps", command, {}, file_actions=redirect)
            finally:
                os.close(writable)
            rows = [line.split() for line in output]
        os.waitpid(lister, 0)
        return {
            int(pid): Process(int(parent), int(group), 1, int(kb) * 1024, _seconds(time))
            for pid, parent, group, kb, time in rows
            if int(pid) != lister
        }


class LinuxProcessTree(ProcessTree):
    """Adopts orphans, so that a process stays a descendant whatever it does."""

    def __init__(self) -> None:
        from seatrial.sandbox.guest import linux

        linux.prctl(linux.PR_SET_CHILD_SUBREAPER, 1)
        self._unrelated: set[int] = set()
        self._listed: dict[int, int] = {}
        self._unrelated = self._list()
        self._lone: Process | None = None
        self._lone_at = (0, 0)
        """The process that was last found alone, and the CPU time that it had used."""

    def if_alone(self, child: int) -> Process | None:
        try:
            now = child, clock_gettime_ns(~child << 3 | _CPU_CLOCK_OF_PROCESS)
            # One that has not run since, as while it waits for a model, has neither grown nor forked.
            if not self._lone or now != self._lone_at:
                self._lone = None
                self._lone, self._lone_at = _lone_child(child), now
        except OSError:
            return None
        return self._lone

    def members(self, group: int) -> dict[int, Process]:
        table = self._table()
        members = self._among(table, group)
        # An unrelated process stays so. One whose parent died while the table was read is checked again.
        seen = table.keys() | self._unrelated | {0}
        self._unrelated |= {pid for pid, process in table.items() if process.parent in seen} - members.keys()
        return members

    def memory(self, members: dict[int, Process], limit: int) -> int:
        resident = super().memory(members, limit)
        if resident <= limit or len(members) == 1:
            return resident
        # Slower to read, but counts once the pages that forked children share.
        rollups = (_read(f"/proc/{pid}/smaps_rollup").partition(b"\nPss:")[2] for pid in members)
        sizes = zip(rollups, members.values(), strict=True)
        return sum(int(text.split()[0]) * 1024 if text else process.memory for text, process in sizes)

    def kill(self, group: int) -> None:
        if os.getpid() == 1:
            _kill(-1)
        else:
            _kill(-group)
            self._unrelated.clear()
            super().kill(group)

    def clearly_exceeds(self, most: int, group: int) -> bool:
        pids = self._list()
        return len(pids) > most + 1 and (
            os.getpid() == 1 or sum(_group_of(pid) == group for pid in pids) > most
        )

    def remains(self, group: int) -> bool:
        return has_children()

    def _list(self) -> set[int]:
        """The processes that may be ours. The inode tells an unrelated one from a new one with its id."""
        listed = {int(entry.name): entry.inode() for entry in os.scandir("/proc") if entry.name.isdigit()}
        self._unrelated = {pid for pid in self._unrelated if listed.get(pid) == self._listed[pid]}
        self._listed = listed
        return listed.keys() - self._unrelated

    def _table(self) -> dict[int, Process]:
        return {pid: process for pid in self._list() if (process := _process(pid))}


def _process(pid: int) -> Process | None:
    if not (fields := _read(f"/proc/{pid}/stat").rpartition(b")")[2].split(None, 22)):
        return None
    cpu = sum(map(int, fields[11:15])) / _TICKS
    return Process(int(fields[1]), int(fields[2]), int(fields[17]), int(fields[21]) * _PAGE, cpu)


def _lone_child(pid: int) -> Process | None:
    """Raises `OSError` if the kernel does not list children."""
    process = _process(pid)
    if not process or process.threads > _FEW_THREADS:
        return None
    for thread in os.listdir(f"/proc/{pid}/task") if process.threads > 1 else [pid]:
        if _read_or_raise(f"/proc/{pid}/task/{thread}/children"):
            return None
    # Read last: an orphan stays in this list until it is reaped here, so none can slip between the two.
    return process if _read_or_raise("/proc/thread-self/children") == b"%d " % pid else None


def has_children() -> bool:
    """Reaps those that have ended."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def _group_of(pid: int) -> int:
    try:
        return os.getpgid(pid)
    except OSError:
        return 0


def _kill(pid: int, number: int = signal.SIGKILL) -> None:
    try:  # noqa: SIM105 (contextlib is a large import)
        os.kill(pid, number)
    except OSError:
        pass


def _read(path: str) -> bytes:
    try:
        return _read_or_raise(path)
    except OSError:
        return b""


def _read_or_raise(path: str) -> bytes:
    file = os.open(path, os.O_RDONLY)
    try:
        return os.read(file, 4096)
    finally:
        os.close(file)


def _seconds(time: bytes) -> float:
    """From `[days-][hours:]minutes:seconds`."""
    parts = reversed(time.replace(b"-", b":").split(b":"))
    return sum(float(part) * unit for part, unit in zip(parts, (1, 60, 3600, 86400), strict=False))
