"""Keeps a Python agent's process, and so its memory, through the turns of one conversation."""

from __future__ import annotations

import _socket
import json
import os

from seatrial.sandbox.guest import tool_client
from seatrial.sandbox.guest.task import Task
from seatrial.sandbox.guest.values import to_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def converse(reply_to: Callable[[Task], object], settle: Callable[[], None], task: Task) -> object:
    """Call the agent for each of the user's messages, and give its last reply."""
    pid = os.getpid()
    while True:
        reply = reply_to(task)
        if os.getpid() != pid:
            return reply
        settle()  # A call made in the background belongs to the turn that started it.
        if (following := _tell_user(reply))["done"]:
            return reply
        earlier, task = task, object.__new__(Task)  # The agent may have kept the earlier one.
        vars(task).update(vars(earlier), input=following["input"], messages=following["messages"])


def _tell_user(reply: object) -> Any:
    if isinstance(reply, str):
        reply = reply.encode(errors="replace").decode()
    address, request = tool_client.request("/turn", to_json({"reply": reply}))
    connection = _socket.socket()
    try:
        connection.connect(address)
        connection.sendall(request)
        connection.shutdown(_socket.SHUT_WR)  # The gateway then hangs up after its answer.
        answer = b"".join(iter(lambda: connection.recv(65536), b""))
    finally:
        connection.close()
    following = json.loads(answer.partition(b"\r\n\r\n")[2].decode())
    if "error" in following:
        raise ValueError(following["error"])
    return following
