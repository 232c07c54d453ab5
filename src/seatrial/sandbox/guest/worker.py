"""Run a worker: the process that calls the agent and writes its answer."""

from __future__ import annotations

import os
import sys

from seatrial.sandbox.guest import load, protocol
from seatrial.sandbox.guest.background import SETTLED, Background
from seatrial.sandbox.guest.exit_handlers import ExitHandlers
from seatrial.sandbox.guest.explaining import explain
from seatrial.sandbox.guest.plan import Failed, Plan
from seatrial.sandbox.guest.signals import signal
from seatrial.sandbox.guest.task import Task
from seatrial.sandbox.guest.values import to_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from asyncio import AbstractEventLoop, Runner
    from collections.abc import Awaitable, Callable

    Work = Callable[[int, int, Callable[[], None]], None]
    """Takes the pipes for tasks and for answers, and a function to call before any of the agent's code."""
else:
    Work = object

_INTERPRETERS = ("python", "node", "bun", "tsx", "ruby", "perl", "php", "sh", "bash")

_runner: Runner | None = None


def command_work(program: str, plan: Plan) -> Work:
    def work(tasks: int, answers: int, end_set_up: Callable[[], None]) -> None:
        os.dup2(tasks, 0)
        os.dup2(answers, 1)
        end_set_up()
        execute(program, plan)

    return work


def execute(program: str, plan: Plan) -> None:
    """Become the plan's command."""
    _restore_signals()
    in_workspace = plan.has_workspaces and os.getcwd() != plan.folder
    os.execv(program, [program, *(_from_workspace(plan) if in_workspace else plan.command[1:])])


def _from_workspace(plan: Plan) -> list[str]:
    """Return arguments that still find the agent's code, which is named from the suite's folder."""
    if plan.python_paths:
        os.environ["PYTHONPATH"] = os.pathsep.join(plan.python_paths)
    name, words = os.path.basename(plan.command[0]), plan.command[1:]
    if name.startswith("python") and "-m" in words[:-1]:
        at = words.index("-m")
        if all(word.startswith("-") for word in words[:at]):
            run = f"runpy.run_module({words[at + 1]!r}, run_name='__main__', alter_sys=True)"
            words[at : at + 2] = ["-c", f"import runpy, sys; sys.path[0] = {plan.folder!r}; {run}"]
    for at, word in enumerate(words):
        # An interpreter's script is the agent's own, even if the workspace has a file of that name.
        is_script = name.startswith(_INTERPRETERS) and all(each.startswith("-") for each in words[:at])
        if os.path.isfile(path := os.path.join(plan.folder, word)) and (
            is_script or not os.path.lexists(word)
        ):
            words[at] = path
    return words


def given_command_work(tasks: int, answers: int, end_set_up: Callable[[], None]) -> None:
    """Run the command that is the task. Only a failure to start it is written to `answers`."""
    command = protocol.read_message(tasks)
    _restore_signals()
    end_set_up()
    try:
        os.execvp(command[0], command)
    except (OSError, ValueError) as error:
        reason = f"{command[0]!r} could not be started: {getattr(error, 'strerror', error)}"
        protocol.write_all(answers, reason.encode(errors="replace"))


def _restore_signals() -> None:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)


def python_work(loaded: load.AgentFunction | None, plan: Plan, at_exit: ExitHandlers) -> Work:
    # Python reseeds `random` after a fork by itself.
    reseed_numpy = getattr(sys.modules.get("numpy.random"), "seed", None)

    def work(tasks: int, answers: int, end_set_up: Callable[[], None]) -> None:
        if reseed_numpy:
            reseed_numpy()
        if plan.reuse and plan.watched and plan.linux:
            from seatrial.sandbox.guest import linux

            linux.prctl(linux.PR_SET_CHILD_SUBREAPER, 1)  # So that a detached process stays a child.
        agent = loaded
        pid = os.getpid()
        while request := protocol.read_message(tasks):
            text, messages, context, tools, now, interface, attachments, is_conversation = request
            load.set_clock(now)
            background = Background(_loop(), plan.background_seconds)
            task = Task(text, messages, context, tools, now, interface, attachments)
            end_set_up()
            if not agent:
                load.set_clock(plan.now)
                if not (agent := _load_late(plan, answers)):
                    return
                load.set_clock(now)
                background = Background(_loop(), plan.background_seconds)
            answer = _answer(agent, task, background if is_conversation else None)
            if os.getpid() != pid:
                return  # The agent forked, and its child returned too.
            if plan.watched:
                from seatrial.sandbox.guest.watching import report_functions

                report_functions()
            unfinished = None
            if plan.settles and background.may_be_busy(_loop()):
                protocol.write_all(answers, answer)  # First, so that the wait is not timed.
                background.wait(_loop())
                answer = b""
                if unfinished := background.unfinished(_loop()):
                    _report({"type": "cut_off", "work": unfinished})
            # What a kept process did later would be missed, or be charged to another trial.
            stays = plan.reuse and not (plan.watched and (unfinished or at_exit.any or _has_children()))
            protocol.write_all(answers, answer + (SETTLED if stays or not plan.reuse else b""))
            if not stays:
                at_exit.run()
                return

    return work


def _report(seen: dict[str, str]) -> None:
    from seatrial.sandbox.guest import tool_client

    tool_client.report(seen)


def _has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except (ChildProcessError, AttributeError):  # macOS has no `waitid` before Python 3.13.
        return False
    return True


def _load_late(plan: Plan, answers: int) -> load.AgentFunction | None:
    try:
        agent = load.load_agent(plan)
    except Failed as error:
        protocol.write_all(answers, _text(protocol.RAISED, str(error)))
        return None
    protocol.write_all(answers, protocol.frame(protocol.LOADED))
    return agent


def _answer(agent: load.AgentFunction, task: Task, between_turns: Background | None) -> bytes:
    try:
        if between_turns:
            from seatrial.sandbox.guest.turns import converse

            output = converse(lambda each: _reply(agent, each), lambda: between_turns.wait(_loop()), task)
        else:
            output = _reply(agent, task)
    except BaseException as error:
        sys.__excepthook__(type(error), error, error.__traceback__)
        return _text(protocol.RAISED, explain(error))
    if isinstance(output, str):
        return _text(protocol.TEXT, output)
    try:
        return protocol.frame(protocol.DATA, to_json(output))
    except Exception as error:
        return _text(protocol.RAISED, f"The agent's answer cannot be recorded: {error}")


def _reply(agent: load.AgentFunction, task: Task) -> object:
    output = agent(task)
    return _await(output) if type(output) is not str and hasattr(output, "__await__") else output


def _loop() -> AbstractEventLoop | None:
    return _runner.get_loop() if _runner else None


def _text(kind: bytes, text: str) -> bytes:
    return protocol.frame(kind, text.encode(errors="replace"))


def _await(output: Awaitable[object]) -> object:
    """One loop serves all the trials of a reused process, whose clients are bound to it."""
    global _runner
    import asyncio

    _runner = _runner or asyncio.Runner()
    return _runner.get_loop().run_until_complete(output)
