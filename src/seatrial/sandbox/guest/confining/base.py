"""The confinement steps, with the defaults that the unconfined `process` sandbox uses."""

from __future__ import annotations

import os
import sys
from importlib import import_module

from seatrial.sandbox.guest import network
from seatrial.sandbox.guest.plan import Plan, gateway_env
from seatrial.sandbox.guest.protocol import DATABASE, IN_WORKSPACE, INSIDE, WORKSPACE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Confinement:
    """The `process` kind: a scratch folder and a gateway address for each slot."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.scratch = ""
        self._clean: tuple[int, ...] = ()
        self.workspace = ""
        """Where the current trial starts, if not in the suite's folder."""
        self._private = self._private_inside = ""
        """The slot's own folder, as the slot reaches it and as its trials do."""

    def prepare(self) -> None:
        """Runs in the supervisor, before it forks the parent."""

    def enter(self) -> None:
        """Runs in the parent, before any of the agent's code is loaded."""
        import_module("socket")
        self._use_scratch(self._new_scratch())
        plan = self.plan
        if plan.bundle:
            kept = network.find_bundles(plan) if plan.keeps_roots else ()
            network.write_bundle(plan.bundle, plan.certificates, kept)
        if plan.mocked_hosts:
            network.lead_sockets(plan.mocked_hosts)
        if plan.kind == "process":
            network.report_lookups(confined=False)

    def bind_for_import(self) -> list[int]:
        """Returns the gateway's sockets for the parent itself, if they have to be made in here."""
        return []

    def fork_slot(self) -> bool:
        """Returns True in the new slot."""
        return os.fork() == 0

    def enter_slot(self, address: tuple[str, int], earlier_listener: int | None) -> list[int]:
        """Returns the gateway's listener and then its other sockets, if they had to be made in here."""
        self._use_scratch(self._new_scratch())
        os.environ.update(gateway_env(self.plan.gateway_variables, address, self.plan.prefix, self.scratch))
        _redirect(self.plan.gateway, address)
        return []

    def take_private_folders(self, name: str) -> None:
        """Runs in a slot that has such folders, after `enter_slot`."""
        self._private = self._private_inside = os.environ["SEATRIAL_PRIVATE"] = (
            f"{self.plan.private_root}/{name}"
        )
        for variable, value in os.environ.items() if self.plan.database else ():
            os.environ[variable] = value.replace(f"{INSIDE}/{DATABASE}/", f"{self._private}/{DATABASE}/")

    def begin_trial(self) -> None:
        """Runs in the slot, once a task has arrived."""
        if self._private:
            is_wanted = os.path.exists(f"{self._private}/{IN_WORKSPACE}")
            self.workspace = f"{self._private_inside}/{WORKSPACE}" if is_wanted else ""

    def end_trial(self) -> None:
        """Runs in the slot, once all the trial's processes have ended."""

    def enter_trial(self) -> None:
        """Runs in the worker, before it reads its task."""

    def scratch_was_used(self) -> bool:
        try:
            return self._fingerprint() != self._clean
        except FileNotFoundError:
            return True

    def renew_scratch(self) -> None:
        remove_tree(self.scratch)
        os.mkdir(self.scratch, 0o700)
        self._mark_clean()

    def _new_scratch(self) -> str:
        folder = os.path.join(self.plan.scratch, os.urandom(4).hex())
        os.mkdir(folder, 0o700)
        return folder

    def _use_scratch(self, folder: str) -> None:
        self.scratch = folder
        self._mark_clean()
        os.environ.update({name: folder for name in ("HOME", "TMPDIR") if name not in self.plan.env})
        if tempfile := sys.modules.get("tempfile"):
            vars(tempfile)["tempdir"] = None

    def _mark_clean(self) -> None:
        os.utime(self.scratch, (0, 0))  # File times are coarse, so a change could otherwise keep the time.
        self._clean = self._fingerprint()

    def _fingerprint(self) -> tuple[int, ...]:
        status = os.stat(self.scratch)
        return status.st_mtime_ns, status.st_ctime_ns, status.st_mode, status.st_size


def remove_tree(path: str) -> None:
    """Remove `path`, also where the agent took away its permissions."""
    if os.path.islink(path) or os.path.isfile(path):
        os.unlink(path)
    elif os.path.isdir(path):
        os.chmod(path, 0o700)
        for entry in list(os.scandir(path)) if os.access(path, os.R_OK, effective_ids=True) else ():
            (remove_tree if entry.is_dir(follow_symlinks=False) else os.unlink)(entry.path)
        os.rmdir(path)


def _redirect(imported: tuple[str, int], actual: tuple[str, int]) -> None:
    """A client built at import holds the address that all slots share. Redirect it to this slot's own."""
    socket_class = sys.modules["socket"].socket
    connect = socket_class.connect

    def connect_to_slot(self: Any, address: Any) -> None:
        connect(self, actual if address == imported else address)

    socket_class.connect = connect_to_slot
