"""Run the parent process, which confines itself, imports the agent once, and forks slots."""

from __future__ import annotations

import _socket
import gc
import os
import resource
import sys
import time

from seatrial.sandbox.guest import load, protocol, self_test, slot
from seatrial.sandbox.guest.confining.base import Confinement
from seatrial.sandbox.guest.exit_handlers import ExitHandlers
from seatrial.sandbox.guest.fork_safety import ForkHazards
from seatrial.sandbox.guest.plan import Failed, Plan, Refused, gateway_env
from seatrial.sandbox.guest.programs import program_work
from seatrial.sandbox.guest.signals import signal
from seatrial.sandbox.guest.worker import Work, given_command_work, python_work

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import NoReturn


def run(confinement: Confinement, control: int) -> NoReturn:
    plan = confinement.plan
    os.setpgid(0, 0)
    os.set_inheritable(control, False)
    nothing = os.open(os.devnull, os.O_RDONLY)
    os.dup2(nothing, 0)
    os.close(nothing)
    _set_up_process(plan)
    attempt(confinement.enter, control)
    _take_agents_settings(plan, confinement.scratch)
    try:
        work = _prepare(confinement, control)
    except Failed as error:
        _report_and_exit(control, protocol.FAILED, str(error))
    except Exception as error:  # What the agent's import raises has become `Failed` by now.
        sys.__excepthook__(type(error), error, error.__traceback__)
        _report_and_exit(control, protocol.BROKEN, "")
    protocol.write_all(control, protocol.frame(protocol.LOADED))
    _serve(confinement, work, _socket.socket(fileno=control))


def attempt(step: Callable[[], None], control: int) -> None:
    """Take a step of confinement, or else tell the harness why not and exit."""
    try:
        step()
    except Failed as error:
        _report_and_exit(control, protocol.FAILED, str(error))
    except (Refused, OSError) as error:
        _report_and_exit(control, protocol.REFUSED, str(error))


def _report_and_exit(control: int, kind: bytes, reason: str) -> NoReturn:
    protocol.write_all(control, protocol.frame(kind, reason.encode(errors="replace")))
    os._exit(1)


def _set_up_process(plan: Plan) -> None:
    os.environ.clear()
    signal.pthread_sigmask(signal.SIG_SETMASK, ())  # A library in the harness may have blocked some.
    os.chdir(plan.folder)
    sys.dont_write_bytecode = True
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if resource.getrlimit(resource.RLIMIT_FSIZE)[1] == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_FSIZE, (plan.scratch_mb << 20,) * 2)


def _take_agents_settings(plan: Plan, scratch: str) -> None:
    """Call it only once confined: the settings decide what an import finds, and .pth files are code."""
    os.environ.update(plan.env | gateway_env(plan.gateway_variables, plan.gateway, plan.prefix, scratch))
    time.tzset()
    if plan.environment and plan.python:
        import site

        sys.prefix = sys.exec_prefix = plan.environment
        sys.executable = os.path.join(plan.environment, "bin", "python")
        site.setquit()
        site.addsitedir(site.getsitepackages([plan.environment])[0])
    sys.path[:0] = plan.python_paths
    if plan.support:
        sys.path.append(plan.support)


def _prepare(confinement: Confinement, control: int) -> Work:
    plan = confinement.plan
    if plan.runs_commands:
        return given_command_work
    if plan.command and not plan.python:
        return program_work(plan, control)
    if plan.service:
        from seatrial.sandbox.guest.serving.work import serve_work
    if plan.many_forks:
        from seatrial.sandbox.guest.warming import pages
    if plan.serves_import:
        _hand_over(confinement.bind_for_import(), control)
    hazard, at_exit = ForkHazards(confinement), ExitHandlers()
    gc.disable()  # An import makes little garbage, and looking for it takes a fifth of the time.
    load.prepare(plan)
    self_test.run(plan)
    protocol.write_all(control, protocol.frame(protocol.STARTED))
    if plan.database and plan.libraries is None:
        load.try_without_database(plan, control)
        _report_and_exit(control, protocol.UNFORKABLE, load.describe_imports(plan, "its database"))
    agent = load.load_ahead(plan, control)
    if plan.many_forks:
        pages.prepare_for_many_forks()
    gc.freeze()
    gc.enable()
    if left := hazard.found():
        _report_and_exit(control, protocol.UNFORKABLE, load.describe_imports(plan, left))
    return serve_work(plan, at_exit) if plan.service else python_work(agent, plan, at_exit)


def _hand_over(sockets: list[int], control: int) -> None:
    channel = _socket.socket(fileno=control)
    for fd in sockets:
        protocol.send(channel, protocol.frame(protocol.BOUND), [fd])
        os.close(fd)
    channel.detach()


def _serve(confinement: Confinement, work: Work, control: _socket.socket) -> NoReturn:
    if warnings := sys.modules.get("warnings"):
        # A library's native threads make `fork` warn from Python 3.12, and the agent's filters may make that an error.
        warnings.filterwarnings("ignore", category=DeprecationWarning, module=r"seatrial\.sandbox\.guest\.")
    agents_handler = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        request, fds = protocol.receive(control, protocol.ADDRESS_SIZE)
        if not request:
            os._exit(0)
        if confinement.fork_slot():
            control.close()
            host, port, folder = request.decode().split()
            listeners = confinement.enter_slot((host, int(port)), fds[1] if fds[1:] else None)
            if confinement.plan.private_root:
                confinement.take_private_folders(folder)
            for earlier_listener in fds[1:]:
                os.close(earlier_listener)
            slot.Slot(confinement, work, fds[0], agents_handler).serve(listeners)
        for fd in fds:
            os.close(fd)
