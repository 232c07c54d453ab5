"""Format a case and its trace as the text that a judge reads."""

from dataclasses import dataclass
from functools import cached_property

from msgspec import UNSET

from seatrial.core.base import Json, as_text, digest
from seatrial.core.case import Case
from seatrial.core.matching.reading import contains_folded
from seatrial.core.matching.text import fold
from seatrial.core.text import one_line
from seatrial.core.trace import ToolCall, Trace, dialogue_of

_CHARACTERS_A_TOKEN = 4
_SHORTEST_RESULT = 200
_LONGEST_TRACE = 400_000
"""Characters. More would overflow most judges, and to cut a call or the answer could hide a mistake."""


@dataclass(frozen=True)
class Evidence:
    """The text shown to a judge: the task, the reference answer, the tool calls and the answer."""

    task: str
    reference: str
    steps: tuple[str, ...]
    answer: str
    shortened: bool

    @cached_property
    def digest(self) -> str:
        return digest([self.task, self.reference, self.steps, self.answer])

    @property
    def malformed(self) -> str | None:
        """Why this trial cannot be judged, or None."""
        if not self.steps and not self.answer.strip():
            return "the agent gave no answer and called no tool"
        if (length := len(self.answer) + sum(map(len, self.steps))) > _LONGEST_TRACE:
            return f"the answer and calls run to {length:,} characters, and the limit is {_LONGEST_TRACE:,}"
        return None

    def in_trace(self, quote: str) -> bool:
        return contains_folded(self._trace_text, _plain(quote))

    def in_task(self, quote: str) -> bool:
        return contains_folded(_plain(self.task), _plain(quote))

    @cached_property
    def _trace_text(self) -> str:
        return "\n".join(map(_plain, (*self.steps, self.answer)))


def _plain(text: str) -> str:
    """Normalise spacing, case and JSON's escapes, in which a faithful quotation may differ from its source."""
    return " ".join(fold(text).replace("\\n", " ").replace('\\"', '"').split())


def gather(case: Case, trace: Trace, trace_tokens: int) -> Evidence:
    """Build a trial's evidence, shortening tool results to fit about `trace_tokens` tokens."""
    budget = trace_tokens * _CHARACTERS_A_TOKEN
    calls = trace.tool_calls
    answer = trace.output if isinstance(trace.output, str) or trace.output is None else one_line(trace.output)
    if trace.conversation:
        answer = dialogue_of(trace)
    # Each on one line, so that nothing inside a call can pose as another step.
    headings = [
        f"{number}. {one_line(call.name)} with {one_line(call.args)}" for number, call in enumerate(calls, 1)
    ]
    results = [_outcome(call) for call in calls]
    longest = _fair_share(
        [len(each) for each in results], budget - len(answer or "") - sum(map(len, headings))
    )
    steps = (
        f"{head}\n   {_shortened(result, longest)}" for head, result in zip(headings, results, strict=True)
    )
    task = _task(case)
    return Evidence(
        task=_shortened(task, budget),
        reference=_reference(case),
        steps=tuple(steps),
        answer=answer or "",
        shortened=len(task) > budget or any(len(result) > longest for result in results),
    )


def _outcome(call: ToolCall) -> str:
    if call.error is not None:
        return f"failed: {one_line(call.error)}"
    if not call.served and call.result is None:
        return "was requested by the agent's model; no result was seen"
    return f"returned {one_line(call.result)}"


def _fair_share(lengths: list[int], room: int) -> int:
    """Return the length to cut results to so that they fit in `room`. Short ones leave room for long ones."""
    for done, length in enumerate(sorted(lengths)):
        share = room // (len(lengths) - done)
        if length > share:
            return max(share, _SHORTEST_RESULT)
        room -= length
    return max(lengths, default=0)


def _shortened(text: str, length: int) -> str:
    if len(text) <= length:
        return text
    tail = length // 3
    return f"{text[: length - tail]} [{len(text) - length} characters left out] {text[len(text) - tail :]}"


def _task(case: Case) -> str:
    if isinstance(case.input, str):
        lines = [case.input]
    else:
        lines = [f"{message.get('role')}: {_said(message)}" for message in case.input]
    if case.simulated_user:
        goal = case.simulated_user.goal
        lines.append(f"The user's goal, of which the agent knew only what the user said: {goal}")
    if case.context:
        lines.append(f"Context: {one_line(case.context)}")
    if case.now:
        lines.append(f"Current time: {case.now.isoformat()}")
    return "\n".join(lines)


def _said(message: dict[str, Json]) -> str:
    return " ".join(as_text(message[key]) for key in ("content", "tool_calls") if message.get(key))


def _reference(case: Case) -> str:
    expect = case.expect
    wanted = {
        "Answer": None if expect.equals is UNSET else expect.equals,
        "Mentions": expect.contains or None,
        "States the number": expect.number and expect.number.value,
        "Tool calls": expect.calls,
    }
    return "\n".join(f"{label}: {one_line(value)}" for label, value in wanted.items() if value is not None)
