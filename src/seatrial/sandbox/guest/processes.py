"""Find, measure and kill all of this process's descendants, including those that detach."""

from __future__ import annotations

import os

from seatrial.sandbox.guest.signals import signal

_PAGE = os.sysconf("SC_PAGE_SIZE")
_TICKS = os.sysconf("SC_CLK_TCK")


class Process:
    def __init__(self, parent: int, group: int, threads: int, memory: int, cpu: float) -> None:
        self.parent, self.group, self.threads, self.memory, self.cpu = parent, group, threads, memory, cpu


class ProcessTree:
    """The descendants of this process, and the members of one process group, as `ps` lists them."""

    def members(self, group: int) -> dict[int, Process]:
        return self._among(self._table(), group)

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
        table = {}
        for pid in self._list():
            if fields := _read(f"/proc/{pid}/stat").rpartition(b")")[2].split():
                cpu = sum(map(int, fields[11:15])) / _TICKS
                table[pid] = Process(
                    int(fields[1]), int(fields[2]), int(fields[17]), int(fields[21]) * _PAGE, cpu
                )
        return table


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
        with open(path, "rb", buffering=0) as file:
            return file.read(4096)
    except OSError:
        return b""


def _seconds(time: bytes) -> float:
    """From `[days-][hours:]minutes:seconds`."""
    parts = reversed(time.replace(b"-", b":").split(b":"))
    return sum(float(part) * unit for part, unit in zip(parts, (1, 60, 3600, 86400), strict=False))
