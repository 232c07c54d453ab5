"""Prepare the work of an agent that is a program of its own: a command, a Node function or a server."""

from __future__ import annotations

import os
import sys

from seatrial.sandbox.guest import load, protocol
from seatrial.sandbox.guest.confining.view import find_program
from seatrial.sandbox.guest.plan import Plan
from seatrial.sandbox.guest.worker import Work, command_work, execute

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_NODE_ENTRY = os.path.join(os.path.dirname(__file__), "node", "entry.mjs")


def program_work(plan: Plan, control: int) -> Work:
    """Raises `Failed` if there is no such program, or a function cannot be replaced."""
    program = find_program(plan.command[0], plan)
    if plan.service:
        from seatrial.sandbox.guest.serving.work import serve_work

        work = serve_work(plan, None)
    else:
        work = _node_work(program, plan) if plan.node_function else command_work(program, plan)
    if plan.replaced or plan.edits or plan.servers or plan.service:
        _hook_programs(plan, control)
    return work


def _hook_programs(plan: Plan, control: int) -> None:
    from seatrial.sandbox.guest.replacing import children

    functions = {}
    if plan.replaced:
        from seatrial.sandbox.guest.replacing.replacer import Replacer

        sys.path[:0] = load.search_path(plan)
        replacer = Replacer(plan, None)
        protocol.write_all(control, protocol.frame(protocol.SIGNATURES, replacer.confirm()))
        functions = replacer.for_children()
    os.environ.update(children.with_hooks(os.environ, children.settings_for(plan, functions)))


def _node_work(program: str, plan: Plan) -> Work:
    file = os.path.normpath(os.path.join(plan.folder, plan.command[1]))

    def work(tasks: int, answers: int, end_set_up: Callable[[], None]) -> None:
        os.dup2(tasks, 0)
        os.set_inheritable(answers, True)
        words = [_NODE_ENTRY, file, plan.node_function, str(answers), str(plan.background_seconds)]
        end_set_up()
        execute(program, Plan(**vars(plan) | {"command": [program, *words]}))

    return work
