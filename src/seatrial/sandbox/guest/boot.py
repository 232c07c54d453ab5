"""Run the supervisor: the sandbox's first process, which kills all others when the harness exits.

supervisor -> parent (confined; loads the agent) -> slot (one trial at a time) -> worker (the trial)
"""

from __future__ import annotations

import os
import select
import sys
import time

from seatrial.sandbox.guest import parent, protocol
from seatrial.sandbox.guest.confining.base import Confinement, remove_tree
from seatrial.sandbox.guest.plan import Plan
from seatrial.sandbox.guest.processes import LinuxProcessTree, ProcessTree, has_children
from seatrial.sandbox.guest.signals import watch_children


def main() -> None:
    """Read the plan from standard input, which then stays open until the harness exits."""
    control = int(sys.argv.pop())
    plan = Plan(**protocol.read_message(0))
    confinement = _confinement(plan)
    if plan.kind == "namespace":
        parent.attempt(confinement.prepare, control)
    tree = LinuxProcessTree() if plan.linux else ProcessTree()
    child = os.fork()
    if not child:
        parent.run(confinement, control)
    os.close(control)
    ended, _ = watch_children()
    status = _wait(child, ended)
    if status is None:
        os.kill(child, 9)
        os.waitpid(child, 0)
    if plan.kind != "namespace":
        _clean_up(tree, child, plan.scratch)
    code = os.waitstatus_to_exitcode(status or 0)
    os._exit(code if code >= 0 else 128 - code)


def _confinement(plan: Plan) -> Confinement:
    if plan.kind == "namespace":
        from seatrial.sandbox.guest.confining.namespaces import Namespaces

        return Namespaces(plan)
    if plan.kind == "landlock":
        from seatrial.sandbox.guest.confining.landlock import Landlock

        return Landlock(plan)
    return Confinement(plan)


def _wait(child: int, ended: int) -> int | None:
    """Wait for the parent's exit status. Returns None if the harness exits first."""
    while True:
        pid, status = os.waitpid(child, os.WNOHANG)
        if pid:
            return status
        if 0 in select.select([0, ended], [], [])[0]:
            return None
        os.read(ended, 4096)


def _clean_up(tree: ProcessTree, group: int, scratch: str) -> None:
    for _ in range(500):
        if not has_children() and not tree.remains(group):
            break
        tree.kill(group)
        time.sleep(0.002)
    remove_tree(scratch)
