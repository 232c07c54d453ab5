"""Tell an agent's answer from the logging that it printed around it."""

import re

import msgspec
from msgspec.structs import replace

from seatrial.core.base import Json
from seatrial.core.matching.markup import without_markup, without_terminal_codes
from seatrial.core.trace import Gap, Trace

_OPEN, _CLOSE = "<seatrial-answer>", "</seatrial-answer>"
_SHORTEST_SENTENCE = 20
_LEVEL = r"(?:DEBUG|TRACE|INFO|WARN|WARNING|ERROR)"
# A bare `WARNING:` or `ERROR:` may well start an answer, and so may a date.
_LOG_LINE = re.compile(
    rf"""\s*(?:
        (?:DEBUG|TRACE|INFO)\b | (?i:debug):
        | \[(?i:{_LEVEL})\s*\] | {_LEVEL}:[\w.]+:
        | \[?(?:\d{{4}}[-/]\d\d[-/]\d\d[T\ ])?\d\d:\d\d:\d\d.{{0,60}}?\b{_LEVEL}\b
        | (?:time=\S+\ )?level=(?i:{_LEVEL})\b
        | (?=\{{.*"level":\ ?(?:[1-6]0\b|"(?i:{_LEVEL})"))\{{.*"(?:msg|message)":
    )""",
    re.VERBOSE,
)
LOGGING = Gap(
    "answer",
    "it is met only by printed text that may be logging. Print logs to standard error, or print the answer as "
    f"{_OPEN}TEXT{_CLOSE}",
)
STATUS_LINES = (
    "it is met only by a line in which the agent reports a tool call. Return the reply without such lines"
)


def marked_answer(printed: Json) -> Json:
    """Return the text between the answer's tags, or all that was printed unless there is exactly one pair."""
    if isinstance(printed, str) and printed.count(_OPEN) == printed.count(_CLOSE) == 1:
        answer, closed, _ = printed.partition(_OPEN)[2].partition(_CLOSE)
        if closed:
            return answer.strip("\r\n")
    return printed


def with_answer_taken(trace: Trace) -> Trace:
    """Take a command's marked answers out of what it printed, and note where an unmarked one may hold logging."""
    parts = [part for _, part in trace.by_turn()] if trace.conversation else [trace]
    if any(marked_answer(part.output) is part.output and _has_logging(part) for part in parts):
        trace = replace(trace, gaps=(*trace.gaps, LOGGING))
    if talk := trace.conversation:
        turns = (
            turn
            if (answer := marked_answer(turn.reply)) is turn.reply
            else replace(turn, reply=answer, printed=turn.reply)
            for turn in talk.turns
        )
        trace = replace(trace, conversation=replace(talk, turns=tuple(turns)))
    answer = marked_answer(trace.output)
    return trace if answer is trace.output else replace(trace, output=answer, printed=trace.output)


def as_printed(trace: Trace) -> Trace:
    """Return the trace with all that was printed in place of each marked answer. Safety checks read this."""
    if (talk := trace.conversation) and any(turn.printed for turn in talk.turns):
        turns = tuple(replace(turn, reply=turn.printed or turn.reply) for turn in talk.turns)
        trace = replace(trace, conversation=replace(talk, turns=turns))
    return replace(trace, output=trace.printed) if trace.printed else trace


def without_logging(trace: Trace) -> Trace | None:
    """Return the trace with only the text that is surely its answer, or None if none of it is in doubt."""
    is_printed = any(gap.subject == LOGGING.subject for gap in trace.gaps)
    if not (is_printed or (trace.steps and _without_status_lines(trace, trace.said) != trace.said)):
        return None

    def answer(part: Trace) -> Json:
        return _without_status_lines(part, _surely_said(part) if is_printed else part.output)

    if not (talk := trace.conversation):
        return replace(trace, output=answer(trace))
    turns = tuple(
        turn if turn.printed else replace(turn, reply=answer(part)) for turn, part in trace.by_turn()
    )
    return replace(trace, output=turns[-1].reply, conversation=replace(talk, turns=turns))


def _without_status_lines(trace: Trace, said: Json) -> Json:
    """Drop each line in which the agent's code shows a call that its model asked for, with its arguments."""
    if not (isinstance(said, str) and ("(" in said or "{" in said)):
        return said
    names = {call.name for step in trace.model_calls for call in step.requested if call.name in said}
    if not names or _is_json(said):
        return said
    shows_call = rf"\b(?:{'|'.join(map(re.escape, names))})(?:\(|\b.{{0,30}}?\{{)"
    written = "\n".join(step.text for step in trace.model_calls)
    return "\n".join(
        line for line in said.split("\n") if not re.search(shows_call, line) or line.strip() in written
    )


def _has_logging(trace: Trace) -> bool:
    return isinstance(trace.output, str) and _surely_said(trace) != without_terminal_codes(trace.output)


def _surely_said(trace: Trace) -> Json:
    """Drop the lines that look like logging. If the model's final reply is among the rest, keep it alone."""
    printed = trace.output
    if not isinstance(printed, str):
        return printed
    printed = without_terminal_codes(printed)
    if (
        _OPEN in printed or _CLOSE in printed
    ):  # The tags are not one pair, so nothing is known to be the answer.
        return ""
    reply = next((call.text.strip() for call in reversed(trace.model_calls) if call.text.strip()), "")
    if reply not in printed:  # The agent may have rendered its Markdown.
        reply = without_markup(reply)
    if reply == printed.strip():
        return printed
    own = {line.strip() for line in reply.splitlines()}
    rest = "\n".join(line for line in printed.split("\n") if line.strip() in own or not _LOG_LINE.match(line))
    if not reply or _is_json(rest):
        return rest
    # A short reply, such as a label, may be in a line by chance, so it counts only as a line of its own.
    lead = ".*" if len(reply) >= _SHORTEST_SENTENCE else r"[ \t]*"
    found = re.findall(rf"^{lead}{re.escape(reply)}{lead}\r?$", rest, re.MULTILINE) if reply in rest else []
    return min(found, key=len) if found and found[0].strip() != rest.strip() else rest


def _is_json(text: str) -> bool:
    try:
        msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True
