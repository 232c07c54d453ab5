"""Run one trial of a built-in agent, before any of the real agent's code is loaded.

Once the agent's code has run in a process, nothing that the process reports can be believed. So the code
that runs during and after the agent's function is tested here, where a failure can only be Seatrial's.
"""

from __future__ import annotations

import _socket
import os
import sys
import time

from seatrial.sandbox.guest import protocol
from seatrial.sandbox.guest.background import SETTLED
from seatrial.sandbox.guest.exit_handlers import ExitHandlers
from seatrial.sandbox.guest.plan import Plan
from seatrial.sandbox.guest.task import Task
from seatrial.sandbox.guest.worker import python_work

_TOOL_CLIENT = "seatrial.sandbox.guest.tool_client"
_TOOL_REPLY = b'HTTP/1.1 200 OK\r\nContent-Length: 12\r\n\r\n{"result":1}'
_EXPECTED = protocol.frame(protocol.DATA, b'["test",1,true]') + SETTLED


def run(plan: Plan) -> None:
    """Raises `RuntimeError` if the trial fails. It runs in a fork, so that it leaves nothing behind."""
    tasks, to_worker = os.pipe()
    from_worker, answers = os.pipe()
    protocol.write_all(to_worker, protocol.message(("test", b"", b"", b"[]", plan.now, None, (), False)))
    os.close(to_worker)
    if not (worker := os.fork()):
        try:
            python_work(_agent, Plan(**vars(plan) | {"watched": []}), ExitHandlers())(
                tasks, answers, lambda: None
            )
            os._exit(0)
        except BaseException as error:
            sys.__excepthook__(type(error), error, error.__traceback__)
        finally:
            os._exit(1)
    os.close(tasks)
    os.close(answers)
    with open(from_worker, "rb", buffering=0) as pipe:
        answer = pipe.readall()
    code = os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
    if code or answer != _EXPECTED:
        raise RuntimeError(f"the sandbox's self-test ended with code {code} and the answer {answer!r:.300}")


def _agent(task: Task) -> object:
    result = 1
    if tool_client := sys.modules.get(_TOOL_CLIENT):
        near, far = _socket.socketpair()
        far.sendall(_TOOL_REPLY)
        tool_client.idle_connections[os.getpid()] = [near]
        result = task.tools.call("test")
    return [task.input, result, isinstance(time.time(), float)]
