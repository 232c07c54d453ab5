"""Which agent a run tries."""

from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from seatrial.core.agent import Agent
from seatrial.core.errors import InputError, Problem
from seatrial.core.providers import is_model_name
from seatrial.core.suite import Suite
from seatrial.files.text import input_error, read_text
from seatrial.suites.references import require_file

if TYPE_CHECKING:
    from seatrial.runner.git.checkout import Checkout


def agent_of(suite: Suite, chosen: Agent | None) -> Agent:
    """A bare `openai:MODEL` is a model agent, with the prompt and options of the suite's own."""
    agent = chosen or suite.agent
    if agent is None:
        message = "the suite names no agent. Add `agent: agent.py:run`, or pass --agent."
        raise InputError(Problem(message, suite.source.path))
    if not is_model_name(agent.python or ""):
        return agent
    if suite.agent and suite.agent.model:
        return replace(suite.agent, model=agent.python, name=agent.name, version=agent.version)
    return replace(agent, python=None, model=agent.python)


def require_model_in(checkout: "Checkout", suite: Suite) -> None:
    """The suite file defines a model agent. Without that commit's, today's would be compared with itself."""
    if checkout.suite_file(suite) is None:
        raise InputError(f"Commit {checkout.commit[:10]} does not hold the suite's agent. Use --baseline.")


def with_prompt_read(agent: Agent, folder: Path) -> Agent:
    """The prompt becomes part of the agent, and so of its digest."""
    if agent.system_file is None:
        return agent
    path = folder / agent.system_file
    require_file(path)
    if not (prompt := read_text(path).strip()):
        raise input_error(path, 1, "The system prompt is empty. Write one, or remove `system_file`.")
    return replace(agent, system=prompt, system_file=None)
