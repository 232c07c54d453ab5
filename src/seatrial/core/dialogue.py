"""A conversation as text for a model to read."""

import msgspec

from seatrial.core.base import Json, as_text
from seatrial.core.trace import Trace


def line(speaker: str, said: Json) -> str:
    """Quoted and on one line, so that nothing said can pose as another speaker."""
    return f"{speaker}: {msgspec.json.encode(as_text(said)).decode()}"


def dialogue_of(trace: Trace) -> str:
    """Every turn, with the numbers of the tool calls that were made in it."""
    lines, calls = [], 0
    for number, (turn, part) in enumerate(trace.by_turn(), 1):
        lines.append(line(f"Turn {number}, user", turn.user))
        if made := len(part.tool_calls):
            numbers = ", ".join(str(calls + each + 1) for each in range(made))
            lines.append(f"Turn {number}, the agent's tool calls: {numbers}")
            calls += made
        if turn.answered:
            lines.append(line(f"Turn {number}, agent", turn.reply))
    if trace.output is not None and trace.conversation and trace.output != trace.conversation.turns[-1].reply:
        lines.append(line("The agent's final answer", trace.output))
    return "\n".join(lines)
