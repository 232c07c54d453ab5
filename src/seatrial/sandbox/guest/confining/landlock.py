"""Confinement by Landlock and seccomp, for hosts that forbid user namespaces."""

from __future__ import annotations

import errno
import os
import struct

from seatrial.sandbox.guest import linux, network
from seatrial.sandbox.guest.confining import seccomp
from seatrial.sandbox.guest.confining.base import Confinement, remove_tree
from seatrial.sandbox.guest.confining.view import View
from seatrial.sandbox.guest.plan import Refused

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_PATH_RULE, _PORT_RULE = 1, 2
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_FOLDER, _TRUNCATE = 1, 2, 4, 8, 1 << 14
_ALL_FILE_RIGHTS = (1 << 15) - 1
_BIND, _CONNECT = 1, 2
_SOCKETS_AND_SIGNALS = 3
_WITH_NETWORK, WITH_SIGNALS = 4, 6
_DEVICES = [f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom")]
_LOOKUPS = ["/proc", "/etc/passwd", "/etc/group", "/etc/hosts"]


def version() -> int:
    try:
        return linux.call("syscall", _CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0


class Landlock(Confinement):
    def enter(self) -> None:
        if version() < _WITH_NETWORK:
            raise Refused("it needs Linux 6.7 or later with Landlock turned on")
        view = View(self.plan)
        self._readable = dict.fromkeys(view.partial, _READ_FOLDER)
        self._readable |= dict.fromkeys(
            [*view.whole, *_LOOKUPS, self.plan.bundle], _EXECUTE | _READ_FILE | _READ_FOLDER
        )
        self._readable |= dict.fromkeys(_DEVICES, _READ_FILE | _WRITE_FILE | _TRUNCATE)
        super().enter()
        ruleset = self._ruleset(*filter(None, [self.plan.scratch, self.plan.private_root]))
        seccomp.restrict_beside_landlock()
        _restrict(ruleset)
        linux.drop_capabilities()
        if self.plan.python and self.plan.watches_calls:
            network.report_lookups(confined=True)
        _report_as_absent({path for path in view.hidden if os.path.isfile(path)})

    def enter_slot(self, address: tuple[str, int], earlier_listener: int | None) -> list[int]:
        super().enter_slot(address, earlier_listener)
        self._trial_rules = self._ruleset(self.scratch)
        return []

    def take_private_folders(self, name: str) -> None:
        super().take_private_folders(name)
        os.close(self._trial_rules)
        folders = (f"{self._private}/{each}" for each in self.plan.private_names)
        self._trial_rules = self._ruleset(self.scratch, *folders)

    def enter_trial(self) -> None:
        """A second layer keeps the trial from its slot, and from the scratch space of other trials."""
        _restrict(self._trial_rules)

    def renew_scratch(self) -> None:
        # The rule is tied to the folder itself, so that has to stay.
        for name in os.listdir(self.scratch):
            remove_tree(os.path.join(self.scratch, name))
        self._mark_clean()

    def _mark_clean(self) -> None:
        """The filter ignores `utime`, so the time of a change may not differ. `scratch_was_used` lists."""

    def scratch_was_used(self) -> bool:
        return bool(os.listdir(self.scratch))

    def _ruleset(self, *writable: str) -> int:
        scoped = _SOCKETS_AND_SIGNALS if version() >= WITH_SIGNALS else 0
        handled = struct.pack("3Q", _ALL_FILE_RIGHTS, _BIND | _CONNECT, scoped)
        ruleset = linux.call("syscall", _CREATE_RULESET, handled, len(handled), 0)
        for path, rights in (self._readable | dict.fromkeys(writable, _ALL_FILE_RIGHTS)).items():
            try:
                fd = os.open(path, os.O_PATH)
            except OSError:
                continue
            rule = struct.pack("=Qi", rights if os.path.isdir(path) else rights & ~_READ_FOLDER, fd)
            linux.call("syscall", _ADD_RULE, ruleset, _PATH_RULE, rule, 0)
            os.close(fd)
        linux.call(
            "syscall", _ADD_RULE, ruleset, _PORT_RULE, struct.pack("2Q", _CONNECT, self.plan.gateway[1]), 0
        )
        return ruleset


def _report_as_absent(files: set[str]) -> None:
    """`load_dotenv` passes over a missing file, but fails on one that it finds and may not read."""
    names, real_stat = {os.path.basename(file) for file in files}, os.stat

    def stat(path: Any, **options: Any) -> os.stat_result:
        text = "" if isinstance(path, int) else os.fsdecode(path)
        if os.path.basename(text) in names and os.path.abspath(text) in files:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), text)
        return real_stat(path, **options)

    for functions in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        functions.add(stat)
    vars(os)["stat"] = stat


def _restrict(ruleset: int) -> None:
    linux.call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
