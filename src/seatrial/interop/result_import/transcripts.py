"""Convert a chat transcript to a `Trace`. What might be a tool call is never skipped."""

import re
from collections.abc import Iterator, Sequence

from msgspec import UNSET
from msgspec.structs import replace

from seatrial.core.base import Json, as_text
from seatrial.core.trace import (
    Conversation,
    Ending,
    ModelCall,
    RequestedCall,
    SpokenTurn,
    Step,
    ToolCall,
    Trace,
    unread_call,
)
from seatrial.files.scalars import shown
from seatrial.interop.rows import ResultRow
from seatrial.providers.api import CALL_STOPS, requested_call, text_of
from seatrial.providers.decoding import mapping, objects, parse_if_json, text
from seatrial.providers.genai import call_fields

Message = dict[str, Json]

_INPUT_ROLES = ("system", "developer", "user")
_TEXT_BLOCKS = ("text", "output_text", "input_text", "refusal")
_SILENT_BLOCKS = ("thinking", "redacted_thinking", "reasoning", "image", "audio", "video", "data", "document")
_CALL_TYPES = ("tool_use", "_call", "-call")
_ABOUT_CALLS = re.compile("call|tools?.?(use|invo)", re.IGNORECASE)
_BUNDLE = "multi_tool_use.parallel"
"""What OpenAI's models at times call in place of several tools, with those calls as its arguments."""
_FORMATS = "Write messages as OpenAI or Anthropic do."


def trace_of(row: ResultRow, given: Sequence[Message] = (), opening: str | None = None) -> Trace:
    """Build a row's trace. Raises `ValueError` for a message that cannot be read.

    `given` is the case's input conversation, which is left out as the agent did not produce it. Pass the
    `opening` message of a multi-turn case to keep the turns separate.
    """
    messages = row.messages or ()
    if list(map(_comparable, messages[: len(given)])) == list(map(_comparable, given)):
        messages = messages[len(given) :]
    transcript = _Transcript(opening or "")
    for message in messages:
        transcript.add(message)
    ending = _ending(row)
    trace = Trace(
        output=transcript.answer() if row.output is UNSET else row.output,
        ending=ending,
        detail="" if ending == "completed" else row.error or row.reason or "the trial errored",
        steps=tuple(transcript.steps),
        latency_ms=row.latency_ms,
        cost_usd=row.cost_usd,
        input_tokens=row.input_tokens,
        output_tokens=row.output_tokens,
        gaps=tuple(unread_call(sign, _FORMATS) for sign in transcript.unread_calls[:1]),
        closing=transcript.closing(),
    )
    # Beside an `output`, the replies are kept too, since forbidden text may be in any of them.
    if not transcript.steps or (opening is None and transcript.answer() in ("", trace.output)):
        return trace
    turns = transcript.turns()
    output = turns[-1].reply if row.output is UNSET else row.output
    return replace(trace, output=output, conversation=Conversation(turns))


def _ending(row: ResultRow) -> Ending:
    """Blame an error on the agent only if the row also fails the trial. Otherwise it is a platform error."""
    if row.status == "errored":
        return "platform"
    if not row.error:
        return "completed"
    return "crashed" if row.passed is False or row.status == "failed" or row.score == 0 else "platform"


def _comparable(message: Message) -> tuple[Json, ...]:
    return message.get("role"), message.get("content") or None, message.get("tool_calls") or None


class _Transcript:
    """Accumulate steps and turns from messages, in order."""

    def __init__(self, opening: str) -> None:
        self.steps: list[Step] = []
        self.unread_calls: list[str] = []
        """Describes each sign of a call that cannot be read."""
        self._turn = -1
        self._inputs: list[Message] = []
        self._waiting: list[tuple[str, int]] = []
        self._ids: set[str] = set()
        self._replies: list[str] = []
        self._turns = [SpokenTurn(opening)]
        self._latest = ""
        self._was_reply = False

    def turns(self) -> tuple[SpokenTurn, ...]:
        *earlier, last = self._turns
        if last.first_step == len(self.steps):
            return tuple(earlier)  # The user had the last word.
        return *earlier, replace(last, reply=self._said_this_turn())

    def closing(self) -> str:
        said = (each for each in self._inputs if self.steps and each.get("role") == "user")
        return "\n\n".join(text_of(each.get("content")) for each in said)

    def _said_this_turn(self) -> str:
        return "\n\n".join(filter(None, [self._turns[-1].reply, self._latest]))

    def answer(self) -> str | None:
        """Join all replies to the user, so that a secret leaked in an early turn is still checked."""
        return "\n\n".join(filter(None, [*self._replies, self._latest])) if self.steps else None

    def add(self, message: Message) -> None:
        role = message.get("role") or message.get("type")
        if role == "assistant":
            calls = list(_calls(message))
            stop = _stop_reason(message)
            if not calls and stop in CALL_STOPS:
                calls = ["a reply ends with a tool call, but holds none"]
            self._add_reply(_text(message.get("content")), calls, stop=stop)
        elif text(role).endswith(_CALL_TYPES):
            self._add_reply("", [_call(message)], parallel=not self._inputs)
        elif role in ("tool", "function") or text(role).endswith("_call_output"):
            self._add_result(message)
        elif role in _INPUT_ROLES:
            self._add_input(message)
        elif role != "reasoning":
            raise ValueError(f"A message has the role {shown(role)}. {_FORMATS}")

    def _add_reply(
        self, text: str, found: list[RequestedCall | str], parallel: bool = False, stop: str | None = None
    ) -> None:
        calls = [each for each in found if isinstance(each, RequestedCall)]
        self.unread_calls += [each for each in found if isinstance(each, str)]
        self.unread_calls += [f"{each.name} holds other calls" for each in calls if each.name == _BUNDLE]
        if not (parallel and self.steps):
            self._turn += 1
            request = {"messages": self._inputs}
            self.steps.append(
                ModelCall(self._turn, request=request, text=text, requested=tuple(calls), stop_reason=stop)
            )
            self._inputs, self._waiting = [], []
            self._latest = "\n\n".join(filter(None, [self._latest if self._was_reply else "", text]))
            self._was_reply = not calls
        for call in calls:
            self._ids.add(call.id)
            self._waiting.append((call.id, len(self.steps)))
            self.steps.append(ToolCall(self._turn, call.name, call.args, served=False))

    def _add_input(self, message: Message) -> None:
        results = [block for block in _blocks(message.get("content")) if block.get("type") == "tool_result"]
        for block in results:
            self._add_result(block)
        if not results:
            self._inputs.append(message)
            self._replies.append(self._latest)
            self._turns[-1] = replace(self._turns[-1], reply=self._said_this_turn())
            if message.get("role") == "user" and not self.steps:
                self._turns[0] = SpokenTurn(text_of(message.get("content")))
            if message.get("role") == "user" and len(self.steps) > self._turns[-1].first_step:
                self._turns.append(SpokenTurn(text_of(message.get("content")), len(self.steps)))
            self._latest = ""

    def _add_result(self, message: Message) -> None:
        self._inputs.append(message)
        wanted = _first(message, "tool_call_id", "tool_use_id", "call_id", "id")
        entry = next((each for each in self._waiting if wanted is None or each[0] in (str(wanted), "")), None)
        if not entry and (wanted is None or str(wanted) not in self._ids):
            self.unread_calls.append(f"the tool result {shown(message)} answers no call")
        if entry:
            self._waiting.remove(entry)
            self.steps[entry[1]] = replace(self.steps[entry[1]], **_outcome(message))


def _outcome(result: Message) -> dict[str, Json]:
    content, error = _first(result, "content", "output"), _first(result, "error", "is_error", "isError")
    if not error and result.get("status") not in ("error", "failed"):
        return {"result": parse_if_json(content)}
    if isinstance(error, dict):
        content = error.get("message")
    elif isinstance(error, str):
        content = error
    return {"error": as_text(content) or "the tool failed"}


def _first(holder: Message, *keys: str) -> Json:
    return next((holder[key] for key in keys if holder.get(key) is not None), None)


def _blocks(content: Json) -> list[Message]:
    parts = content if isinstance(content, list) else [] if content is None else [content]
    return [part if isinstance(part, dict) else {"type": "text", "text": as_text(part)} for part in parts]


def _text(content: Json) -> str:
    texts = []
    for block in _blocks(content):
        kind = block.get("type")
        if kind in _TEXT_BLOCKS:
            texts.append(as_text(_first(block, "text", "refusal")))
        elif kind not in _SILENT_BLOCKS and not as_text(kind).endswith((*_CALL_TYPES, "tool_result")):
            raise ValueError(
                f"A reply holds {shown(block)}, which is neither text nor a tool call. {_FORMATS}"
            )
    return "".join(texts)


def _calls(message: Message) -> Iterator[RequestedCall | str]:
    """Yield each tool call of a reply, or a description of what may be one and cannot be read."""
    for key, value in message.items():
        if key in ("tool_calls", "function_call"):
            yield from map(_call, value if isinstance(value, list) else [value] if value else [])
        elif value and key == "parts":
            raise ValueError(f"A reply has `parts`, which are not read. {_FORMATS}")
        elif value and _ABOUT_CALLS.search(key):
            yield f"a reply has {key!r}, which may hold tool calls"
        elif isinstance(value, dict) and key != "content" and not message.get("tool_calls"):
            # Such as LangChain's `additional_kwargs`, which repeats any `tool_calls`.
            yield from _calls(value)
    listed = {text(each.get("id")) for each in objects(message.get("tool_calls"))} - {""}
    for block in _blocks(message.get("content")):
        if as_text(block.get("type")).endswith(_CALL_TYPES) and text(block.get("id")) not in listed:
            yield _call(block)


def _stop_reason(message: Message) -> str | None:
    holders = [message, *objects(list(message.values()))]
    reasons = [text(each.get(key)) for each in holders for key in ("finish_reason", "stop_reason")]
    return next((each for each in reasons if each in CALL_STOPS), None) or next(filter(None, reasons), None)


def _call(call: Json) -> RequestedCall | str:
    id, name, arguments = call_fields(mapping(call))
    return (
        requested_call(as_text(id), name, arguments) if text(name) else f"the call {shown(call)} has no name"
    )
