"""Confinement by Linux namespaces.

The parent gets a root that holds only the view. Each slot gets its own processes, network and /tmp.
"""

from __future__ import annotations

import _socket
import fcntl
import os
import struct
from os.path import dirname, isdir

from seatrial.sandbox.guest import linux, network
from seatrial.sandbox.guest.confining import seccomp
from seatrial.sandbox.guest.confining.base import Confinement, remove_tree
from seatrial.sandbox.guest.confining.view import View, find_program
from seatrial.sandbox.guest.plan import Failed, Plan
from seatrial.sandbox.guest.protocol import BASE, INSIDE, OVERLAY_PROBE, WORKSPACE

NEW_MOUNTS, NEW_HOSTNAME, NEW_IPC = 0x20000, 0x4000000, 0x8000000
NEW_USERS, NEW_PIDS, NEW_NETWORK = 0x10000000, 0x20000000, 0x40000000
_READ_ONLY, _NO_SUID, _NO_DEVICES, _NO_EXEC = 1, 2, 4, 8
_BIND, _RECURSIVE, _PRIVATE = 0x1000, 0x4000, 0x40000
_DETACH = 2
_MOUNT_SETATTR, _AT_CWD, _AT_RECURSIVE = 442, -100, 0x8000
_SET_INTERFACE_FLAGS, _NETWORK_OF_SOCKET = 0x8914, 0x894C

_USER = 1000
"""Not 0, which would regain its capabilities by running any program."""
_HOST = "/.host"
_CLOSED = "/run/seatrial-slots"
"""Holds all slots' private folders. It has no permissions, so only a process with capabilities can enter."""
_SLOTS, _BASES = f"{_CLOSED}/slots", f"{_CLOSED}/bases"
_DEVICES = [f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom")]
_LINKS = {
    "/dev/fd": "/proc/self/fd",
    "/dev/stdin": "/proc/self/fd/0",
    "/dev/stdout": "/proc/self/fd/1",
    "/dev/stderr": "/proc/self/fd/2",
    "/dev/shm": "/tmp",
    "/var/tmp": "/tmp",
}
_FILES = {
    "/etc/passwd": f"agent:x:{_USER}:{_USER}::/tmp:/bin/sh\n",
    "/etc/group": f"agent:x:{_USER}:\n",
    "/etc/hosts": "127.0.0.1 localhost sandbox\n",
}


class Namespaces(Confinement):
    _has_overlay = False

    def prepare(self) -> None:
        _become_user(NEW_MOUNTS | NEW_PIDS | NEW_NETWORK | NEW_IPC | NEW_HOSTNAME, "/proc")

    def enter(self) -> None:
        linux.prctl(linux.PR_SET_PDEATHSIG, 9)
        _socket.sethostname("sandbox")
        _build_root(View(self.plan))
        if self.plan.private_root:
            _add_private_folders(self.plan)
        if self.plan.bundle:
            self._cover_bundles()
        # Neither the agent nor its import may make namespaces in which to mount the host's control groups.
        _write(f"{_HOST}/proc/sys/user/max_cgroup_namespaces", "0")
        _write(f"{_HOST}/proc/sys/user/max_user_namespaces", "1")
        host_proc = os.open(f"{_HOST}/proc", os.O_PATH)
        linux.call("umount2", _HOST, _DETACH)
        os.rmdir(_HOST)
        _set_attributes("/", _READ_ONLY | _NO_SUID, 0)
        if self.plan.private_root:
            _set_attributes(_SLOTS, _NO_DEVICES, _READ_ONLY)
        # Mounts inherited from a more privileged namespace are locked: nothing in here can undo them.
        _become_user(NEW_MOUNTS, f"/proc/self/fd/{host_proc}")
        os.close(host_proc)
        seccomp.restrict_in_namespaces()
        self._mount_scratch()
        self._use_scratch("/tmp")
        if self.plan.private_root:
            os.environ["SEATRIAL_PRIVATE"] = INSIDE
        if self.plan.has_workspaces:
            _try_overlay()

    def _cover_bundles(self) -> None:
        plan = self.plan
        bundles = network.find_bundles(plan, find_program(plan.command[0], plan) if plan.command else "")
        network.write_bundle(plan.bundle, plan.certificates, bundles if plan.keeps_roots else ())
        for path in bundles:
            _mount(plan.bundle, path, None, _BIND)

    def fork_slot(self) -> bool:
        """The slot is process 1 of its own namespace, so trials can neither signal it nor outlive it."""
        if os.fork():
            return False
        linux.call("unshare", NEW_PIDS | NEW_MOUNTS)
        if os.fork():
            os._exit(0)
        return True

    def enter_slot(self, address: tuple[str, int], earlier_listener: int | None) -> list[int]:
        _mount_proc(_READ_ONLY)
        self.renew_scratch()
        if earlier_listener is not None:
            earlier = fcntl.ioctl(earlier_listener, _NETWORK_OF_SOCKET)
            linux.call("setns", earlier, NEW_NETWORK)
            os.close(earlier)
            return []
        return self._own_network(address)

    def bind_for_import(self) -> list[int]:
        return self._own_network(self.plan.gateway)

    def _own_network(self, address: tuple[str, int]) -> list[int]:
        linux.call("unshare", NEW_NETWORK)
        listener = _socket.socket()
        fcntl.ioctl(listener.fileno(), _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", 1))
        listener.bind(address)
        listener.listen(1024)
        served = self.plan.addresses
        return [listener.detach(), *(network.open_sockets(served) if served else ())]

    def take_private_folders(self, name: str) -> None:
        self._private, self._private_inside = f"{_SLOTS}/{name}", INSIDE
        for each in self.plan.private_names:
            _mount(f"{self._private}/{each}", f"{INSIDE}/{each}", None, _BIND)

    def begin_trial(self) -> None:
        self.end_trial()  # In case the last trial's process could not be started.
        super().begin_trial()
        if self.workspace and os.path.islink(link := f"{self._private}/{BASE}"):
            _mount_overlay(os.readlink(link), self._private)
            self._has_overlay = True

    def end_trial(self) -> None:
        if self._has_overlay:
            self._has_overlay = False
            linux.call("umount2", self.workspace, _DETACH)

    def enter_trial(self) -> None:
        linux.drop_capabilities()

    def renew_scratch(self) -> None:
        linux.call("umount2", "/tmp", _DETACH)
        self._mount_scratch()
        self._mark_clean()

    def _mount_scratch(self) -> None:
        """Put an empty /tmp in place, and bring back what the view has there, such as the project."""
        covered = os.open("/tmp", os.O_PATH)
        names = os.listdir("/tmp")
        size = self.plan.scratch_mb
        _mount("tmpfs", "/tmp", "tmpfs", _NO_SUID | _NO_DEVICES, f"size={size}m,nr_inodes={size * 256}")
        for name in names:
            source = f"/proc/self/fd/{covered}/{name}"
            if os.path.islink(source):
                os.symlink(os.readlink(source), f"/tmp/{name}")
            else:
                _bind(source, f"/tmp/{name}")
        os.close(covered)
        os.chdir(self.plan.folder)


def _become_user(namespaces: int, proc: str) -> None:
    user, group = os.geteuid(), os.getegid()
    linux.call("unshare", NEW_USERS | namespaces)
    _write(f"{proc}/self/setgroups", "deny")
    _write(f"{proc}/self/uid_map", f"{_USER} {user} 1")
    _write(f"{proc}/self/gid_map", f"{_USER} {group} 1")


def _build_root(view: View) -> None:
    _mount(None, "/", None, _RECURSIVE | _PRIVATE)
    _mount("tmpfs", "/tmp", "tmpfs", _NO_SUID, "mode=755")
    os.mkdir(f"/tmp{_HOST}")
    linux.call("syscall", seccomp.number("pivot_root"), "/tmp", f"/tmp{_HOST}")
    os.chdir("/")
    for folder in {"/tmp", "/proc", "/dev", "/etc", *view.partial, *map(dirname, view.whole)}:
        os.makedirs(folder, exist_ok=True)
    _mount_proc(0)
    # Links come first: one that lies in a folder shown whole is then simply covered.
    for path, target in (_LINKS | view.links).items():
        if not os.path.lexists(path):
            os.makedirs(dirname(path), exist_ok=True)
            os.symlink(target, path)
    for path, content in _FILES.items():
        _write(path, content)
    for path in (*_DEVICES, *view.whole):
        try:
            _bind(_HOST + path, path)
        except FileNotFoundError:
            continue  # Deleted since the view was made.
        except OSError as error:
            raise Failed(
                f"Could not show {path} to the agent: {error.strerror}. List it under `hide`."
            ) from None


def _add_private_folders(plan: Plan) -> None:
    for name in plan.private_names:
        os.makedirs(f"{INSIDE}/{name}")
    _bind(f"{_HOST}{plan.private_root}", _SLOTS)
    _bind(f"{_HOST}{plan.private_bases}", _BASES)
    os.chmod(_CLOSED, 0)


def _mount_overlay(base: str, slot: str) -> None:
    """Show the base with the slot's own `workspace` laid over it, which takes every change."""
    remove_tree(work := f"{slot}/overlay")
    os.mkdir(work)
    # Unless it is volatile, unmounting it flushes the host's whole file system.
    options = f"lowerdir={_BASES}/{base},upperdir={slot}/{WORKSPACE},workdir={work},userxattr,volatile"
    _mount("overlay", f"{INSIDE}/{WORKSPACE}", "overlay", _NO_SUID | _NO_DEVICES, options)


def _try_overlay() -> None:
    """Replace a folder in an overlay. The harness copies workspaces unless it finds the trace of that."""
    try:
        _mount_overlay(OVERLAY_PROBE, f"{_SLOTS}/{OVERLAY_PROBE}")
        try:
            os.rmdir(folder := f"{INSIDE}/{WORKSPACE}/{OVERLAY_PROBE}")
            os.mkdir(folder)
        finally:
            linux.call("umount2", f"{INSIDE}/{WORKSPACE}", _DETACH)
    except OSError:
        return


def _set_attributes(path: str, added: int, removed: int) -> None:
    attributes = struct.pack("4Q", added, removed, 0, 0)
    linux.call("syscall", _MOUNT_SETATTR, _AT_CWD, path, _AT_RECURSIVE, attributes, len(attributes))


def _bind(source: str, target: str) -> None:
    if isdir(source):
        os.makedirs(target, exist_ok=True)
    else:
        os.close(os.open(target, os.O_CREAT | os.O_RDONLY))
    _mount(source, target, None, _BIND | _RECURSIVE)


def _mount_proc(flags: int) -> None:
    _mount("proc", "/proc", "proc", flags | _NO_SUID | _NO_DEVICES | _NO_EXEC)


def _mount(source: str | None, target: str, kind: str | None, flags: int, options: str | None = None) -> None:
    linux.call("mount", source, target, kind, flags, options)


def _write(path: str, content: str) -> None:
    with open(path, "wb", buffering=0) as file:
        file.write(content.encode())
