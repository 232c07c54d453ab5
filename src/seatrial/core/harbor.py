"""A case that is a task in Harbor's format, and the rule by which its rewards pass."""

from collections.abc import Mapping
from typing import ClassVar

from seatrial.core.base import Name, Spec

SHELL_TOOL = "bash"
SOLUTION_TOOL = "run_solution"
SOLUTION_AGENT = "seatrial.harbor:solution"
"""The only agent that is given `SOLUTION_TOOL`."""
MAIN_REWARD = "reward"
_KEY = "Harbor task "


class HarborTask(Spec, frozen=True):
    """A Harbor task. Each trial gets a container of its own, and the agent a `bash` tool that runs in it."""

    shorthand: ClassVar[str] = "path"

    path: Name
    """The folder that holds `task.toml`, relative to the suite file. It is hidden from the agent."""
    image: Name | None = None
    """An image to use in place of the task's own image or Dockerfile."""
    network: bool = False
    """Whether the agent's commands and the tests can reach the network, your own included."""
    keep: tuple[Name, ...] = ()
    """Programs of the image, such as `python3`, that the agent may replace although the tests run them."""

    @property
    def key(self) -> str:
        """The name of its content's digest in `Source.digests`."""
        return _KEY + self.path


def task_folders(digests: Mapping[str, str]) -> list[str]:
    """List the paths of a suite's tasks from `Source.digests`, which has those of unselected cases too."""
    return [key.removeprefix(_KEY) for key in digests if key.startswith(_KEY)]


def least_rewards(least: float | Mapping[str, float], rewards: Mapping[str, float]) -> Mapping[str, float]:
    """Name the rewards that a threshold is for. A number is for `reward`, or for each if none has that name."""
    if isinstance(least, Mapping):
        return least
    return dict.fromkeys([MAIN_REWARD] if MAIN_REWARD in rewards or not rewards else rewards, least)
