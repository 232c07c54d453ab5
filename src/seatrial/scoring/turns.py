"""Read a trial turn by turn: what was said before each call, and one turn as a task of its own."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from seatrial.core.base import Json
from seatrial.core.case import Case
from seatrial.core.matching.text import searchable
from seatrial.core.score import Score
from seatrial.core.text import one_line
from seatrial.core.trace import Trace
from seatrial.scoring.judge.prompted import Attachments, texts_in
from seatrial.scoring.scores import errored, of_turn


class Exchange(NamedTuple):
    """One message of the user's, and what the agent then did and said."""

    user: str
    trace: Trace
    is_given: bool = False
    """Whether it is history from the case's `input`, and so no work of the agent's."""


def exchanges(case: Case, trace: Trace) -> list[Exchange]:
    """Return the whole dialogue, starting with any history in the case's input."""
    found: list[Exchange] = []
    for role, text in _said_in(case):
        if role == "user":
            found.append(Exchange(text, Trace(), True))
        elif role == "assistant":
            found[-1:] = [Exchange(found[-1].user if found else "", Trace(text), True)]
    opening = found.pop().user if found and found[-1].trace.output is None else ""
    if not (turns := trace.by_turn()):
        return [*found, Exchange(opening, trace)]
    made = [Exchange(turn.user, part) for turn, part in turns]
    if opening and not turns[0][0].simulated:
        made[0] = made[0]._replace(user=opening)
    if trace.output is not None and trace.output != made[-1].trace.output:
        made.append(Exchange("", Trace(trace.output)))
    return found + made


def _said_in(case: Case) -> Iterator[tuple[str, str]]:
    for message in case.messages:
        parts = texts_in(Attachments().marked(message), "")
        yield message.get("role", ""), "\n".join(text for _, text in parts)


def turn_alone(case: Case, trace: Trace, number: int) -> tuple[Case, Trace] | None:
    """Return a turn, counted from 1, as a case whose input is the conversation so far, with that turn's trace.

    0 is the whole trial. None means that the turn never happened.
    """
    if not number:
        return case, trace
    turns = trace.by_turn()[:number]
    if len(turns) < number:
        return None
    messages = list(case.messages)
    for at, (turn, part) in enumerate(turns, 1):
        if at > 1 or case.user_opens:
            messages.append({"role": "user", "content": turn.user})
        if at < number:
            messages += _work_as_messages(part)
    expect = case.script[number - 1].expect
    return replace(case, input=tuple(messages), expect=expect, turns=(), simulated_user=None), turns[-1][1]


def _work_as_messages(trace: Trace) -> Iterator[dict[str, Json]]:
    for call in trace.tool_calls:
        outcome = {"result": call.result} if call.error is None else {"error": call.error}
        yield {"role": "tool", "content": one_line({"tool": call.name, "args": call.args} | outcome)}
    yield {"role": "assistant", "content": searchable(trace.output)}


def missing_turn(number: int, check: str, dimension: str) -> Score:
    """Return the score of a check on a turn that never happened."""
    return errored(of_turn(number, check), f"the trace has no turn {number}", dimension)
