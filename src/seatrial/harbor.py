"""Two agents that check a Harbor task itself: its tests should pass the first and fail the second."""

from typing import TYPE_CHECKING

from seatrial.core.harbor import SOLUTION_TOOL

if TYPE_CHECKING:
    from seatrial.sandbox.guest.task import Task


def solution(task: "Task") -> str:
    """Run the task's own `solution/solve.sh`."""
    ran = task.tools.call(SOLUTION_TOOL, {})
    return f"The solution exited with code {ran['exit_code']}."


def nothing(task: "Task") -> str:
    """Leave the container as it is."""
    return "Nothing was done."
