"""Keeps a Python agent's process, and so its memory, through the turns of one conversation."""

from __future__ import annotations

import _socket
import json

from seatrial.sandbox.guest import tool_client
from seatrial.sandbox.guest.task import Task
from seatrial.sandbox.guest.values import to_json


def next_task(task: Task, reply: object) -> Task | None:
    """Give the user this reply. None once the conversation is over."""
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
    if following["done"]:
        return None
    task = _copy(task)
    task.input, task.messages = following["input"], following["messages"]
    return task


def _copy(task: Task) -> Task:
    """The agent may have kept the last one."""
    twin = object.__new__(Task)
    vars(twin).update(vars(task))
    return twin
