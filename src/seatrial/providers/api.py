"""`WireFormat` and `Stream`, which read one route's bodies into a `Reply`, and helpers for writing them."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress

import msgspec

from seatrial.core.base import Json, as_text
from seatrial.core.ports import ToolSchema
from seatrial.core.trace import RequestedCall, Usage
from seatrial.providers.decoding import count, decode, mapping, objects, text

Body = dict[str, Json]

HOUR_LONG_WRITES = "cache_write_1h_tokens"
CALL_STOPS = ("tool_calls", "tool_call", "tool-calls", "tool_use", "function_call")
"""The stop reasons by which a model says that it asks for a tool call."""
CUT_STOPS = ("length", "model_length", "max_tokens", "max_output_tokens", "MAX_TOKENS", "LENGTH")
"""The stop reasons of a reply that reached its limit of tokens."""
FULL_CONTEXT_STOP = "model_context_window_exceeded"
FILTER_STOPS = (
    *("content_filter", "content_filtered", "CONTENT_FILTERED"),
    *("SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII"),
)
"""The stop reasons of a reply that the provider's filter broke off."""
BROKEN_STOPS = ("schema_enforcement_failed", "insufficient_system_resource", "error")
"""The stop reasons of a reply that the provider gave up on."""
# A lone CR at the very end may be half of a CRLF, so it waits for the next byte.
BLANK_LINE = re.compile(rb"(?:\r\n|\n|\r(?!\n))(?:\r\n|\n|\r(?=[^\n]))")


class HostedCall(msgspec.Struct):
    """A call of a tool that the provider ran itself, such as a web search."""

    name: str
    args: Json
    failed: bool = False


class Reply(msgspec.Struct):
    """What a model answered, in terms that all providers share."""

    model: str = ""
    text: str = ""
    requested: tuple[RequestedCall, ...] = ()
    """The tool calls that the model asks for."""
    stop_reason: str | None = None
    usage: Usage | None = None
    """None if the reply does not say, which makes its cost unknown."""
    raw_usage: Json = None
    error: Body | None = None
    """The provider's error object, or one of ours for a reply that is cut or unreadable."""
    tier: dict[str, str] = {}
    """What selects a price, such as `service_tier`."""
    token_details: dict[str, int] = {}
    """Tokens within `usage` that have a price of their own, by their names in genai-prices."""
    hosted_uses: dict[str, int] = {}
    """How often the provider ran each type of tool that it bills for."""
    side_calls: tuple[tuple[str, Usage], ...] = ()
    """The model and tokens of work that is billed but left out of `usage`."""
    unread_call: str | None = None
    """Why the reply may ask for a tool call that `requested` lacks. Checks of calls then cannot pass."""
    hosted_calls: tuple[HostedCall, ...] = ()
    """The calls that the provider ran itself, other than those in `requested`."""


def failure(kind: str, message: str) -> Body:
    return {"type": kind, "message": message}


def error_in(body: Body) -> Body | None:
    error = body.get("error")
    if not error:
        return None
    return error if isinstance(error, dict) else {"message": as_text(error)}


def _call_within(garbled: bytes) -> str | None:
    """Describe a call in text that cannot be decoded. The agent's own parser may be more lenient."""
    found = re.search(rb'"(?:tool_calls|function_call|functionCall|tool_use|partial_json)"', garbled)
    return "a part that mentions a tool call is not valid JSON" if found else None


class Stream:
    """Reassemble a streamed reply into the body that it would have had unstreamed.

    Subclasses implement `add` and `body`. For other framing than server-sent events, they also override
    `whole_length` and `events_in`.
    """

    def __init__(self) -> None:
        self.closed = False
        """Set this when the closing event comes. Until then the stream counts as cut."""
        self.error: Body | None = None
        self.unread_call: str | None = None
        """As `Reply.unread_call`, for what `body` cannot show."""

    def add(self, data: Body) -> None:
        """Take in the data of one event."""

    def body(self) -> Body:
        """Return the reply so far, as `WireFormat.read` takes it."""
        return {}

    def done(self) -> None:
        """Note that the `[DONE]` marker has come."""

    def whole_length(self, pending: bytes | bytearray, searched: int) -> int:
        """Return how many leading bytes are whole events. No event ends in the first `searched` bytes."""
        if pending[-2:] == b"\n\n":
            return len(pending)
        start = max(searched - 3, 0)
        if pending.find(b"\r", start) >= 0:
            return max((match.end() for match in BLANK_LINE.finditer(pending, start)), default=0)
        return blank + 2 if (blank := pending.rfind(b"\n\n", start)) >= 0 else 0

    def events_in(self, content: bytes) -> Iterable[bytes]:
        """Yield the JSON text of each event. Only at the stream's end can the last be incomplete."""
        lines: list[bytes] = []
        for line in [*content.splitlines(), b""]:
            if line:
                if line[:5] == b"data:":
                    lines.append(line[5:])
            elif lines:
                yield b"\n".join(lines)
                lines.clear()

    def scrubbed(self, content: bytes, scrub: Callable[[bytes], bytes]) -> bytes:
        """Redact whole events. Override this if they carry lengths or checksums."""
        return scrub(content)

    def without_usage(self, content: bytes) -> bytes:
        """Remove the events that only `WireFormat.asking_for_usage` asked for."""
        return content

    def feed(self, content: bytes) -> None:
        for raw in self.events_in(content):
            try:
                data = mapping(decode(raw))
            except ValueError:
                if raw.strip() == b"[DONE]":
                    self.done()
                elif raw.strip():
                    self.unread_call = self.unread_call or _call_within(raw)
                    self.error = self.error or failure(
                        "unreadable_reply", "An event of the stream is not JSON."
                    )
            else:
                self.error = self.error or error_in(data)
                self.add(data)


class WireFormat:
    """Read the requests and replies of one route. Subclasses implement at least `read`."""

    generates = True
    """Whether replies hold a model's text or tool calls. Only then can one make up for a failed generation."""
    shareable = True
    """Whether the two trials of a pair may be given one reply."""
    stream_type = "event-stream"
    """Part of the content type of a streamed reply."""
    natural_stops: Collection[str] = (
        "stop",
        "tool_calls",
        "function_call",
        "end_turn",
        "tool_use",
        "stop_sequence",
    )
    """The stop reasons of a complete reply. A judge's reply with any other is not used."""

    def __init__(self, name: str) -> None:
        self.name = name
        """Recorded as the `api` of each call in a trace."""

    def read(self, body: Body) -> Reply:
        """Parse the body of a successful reply."""
        raise NotImplementedError

    def error_of(self, body: Body) -> Body | None:
        """Return the error that a reply reports, as an object with `type` and `message`."""
        return error_in(body)

    def read_headers(self, reply: Reply, headers: Mapping[str, str]) -> None:
        """Add to an unstreamed reply what only its `returned_headers` say."""

    def stream(self) -> Stream:
        """Return a decoder for one streamed reply."""
        return Stream()

    def asks_for_stream(self, request: Body) -> bool:
        return bool(request.get("stream"))

    def asking_for_usage(self, request: Body) -> Body | None:
        """Return the request changed so that its reply reports usage, if it would not otherwise."""
        return None

    def refuses_usage(self, status: int, raw: bytes) -> bool:
        """Return whether the server refused the change that `asking_for_usage` made."""
        return False

    def tool_results(self, request: Body) -> Iterable[tuple[str, Json]]:
        """Yield the call id and content of each tool result in the request, oldest first."""
        return ()

    def hosted_tools(self, request: Body) -> Iterable[str]:
        """Yield the type of each tool that the provider itself would run, outside the sandbox."""
        return ()

    def unreported_uses(self, request: Body) -> dict[str, int]:
        """Return the `hosted_uses` that the request is billed for, though its reply does not count them."""
        return {}

    def assistant_message(self, body: Body, reply: Reply) -> Body:
        """Return the message that stands for this reply in a model agent's later prompts.

        Override this if the provider wants reasoning or signatures back unchanged.
        """
        calls = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": as_text(call.args)},
            }
            for call in reply.requested
        ]
        return {"role": "assistant", "content": reply.text} | ({"tool_calls": calls} if calls else {})

    def read_whole(self, status: int, raw: bytes) -> Reply:
        try:
            data = decode(raw)
        except ValueError:
            data = None
        # Some compatible servers send their error as the one item of a list.
        body = mapping(data[0] if status >= 300 and isinstance(data, list) and data else data)
        error = self.error_of(body) if body else None
        if status >= 300 or not body:
            error = error or failure("unreadable_reply", raw[:300].decode(errors="replace"))
            if status >= 300:
                return Reply(error=error, usage=Usage())
            return Reply(error=error, unread_call=_call_within(raw))
        reply = self.read(body)
        reply.error = error or reply.error
        self._mark_unknowns(reply)
        return reply

    def read_stream(self, stream: Stream, cut: bool) -> Reply:
        reply = self.read(stream.body())
        reply.error = stream.error or reply.error
        if reply.error is None and (cut or not stream.closed):
            reply.error = failure("cut_stream", "The stream was cut before its end.")
        if not stream.closed:
            # A running count from before the cut is not what was billed.
            reply.usage = None
        reply.unread_call = stream.unread_call or reply.unread_call
        self._mark_unknowns(reply)
        if not stream.closed and reply.error and reply.error.get("type") != "unreadable_reply":
            reply.unread_call = None  # Half a call cannot be run.
        return reply

    def _mark_unknowns(self, reply: Reply) -> None:
        """Mark a call or a usage as unknown if the rest of the reply shows it to be incomplete."""
        if not all(call.name for call in reply.requested):
            reply.unread_call = "a tool call has no name"
        elif not reply.requested and reply.stop_reason in CALL_STOPS:
            reply.unread_call = f"the reply ends with {reply.stop_reason!r}, but holds no call"
        if self.generates and reply.usage and not reply.side_calls:
            reply.usage = if_counted(reply.usage, answered=bool(reply.text or reply.requested))


class Free(WireFormat):
    """A route that costs nothing and generates nothing, such as a token count or a list of models."""

    generates = False

    def read(self, body: Body) -> Reply:
        return Reply(text(body.get("model")), usage=Usage(), raw_usage=body.get("usage"))


def requested_call(call_id: Json, name: Json, arguments: Json) -> RequestedCall:
    if isinstance(arguments, str):
        with suppress(ValueError):
            arguments = decode(arguments.encode() or b"{}")
    return RequestedCall(text(call_id), text(name), {} if arguments is None else arguments)


def if_counted(usage: Usage, *, answered: bool) -> Usage | None:
    """Return None for the zeros of a server that does not count: no prompt or answer has zero tokens."""
    return usage if usage.total_input and (usage.total_output or not answered) else None


def counts_in(usage: Json, places: dict[str, tuple[str, str]]) -> dict[str, int]:
    """Return, for each name, the count at its two keys in `usage`, unless that is missing or zero."""
    found = {}
    for name, (part, key) in places.items() if isinstance(usage, dict) else ():
        if part in usage and (amount := count(mapping(usage[part]).get(key))):
            found[name] = amount
    return found


def tier_of(source: Body, key: str) -> dict[str, str]:
    return {key: source[key]} if text(source.get(key)) else {}


def text_of(content: Json) -> str:
    """Return the text of a message's content, which is text or a list of parts."""
    return text(content) or "".join(text(part.get("text")) for part in objects(content))


def tools_within(holder: Body) -> Iterator[Body]:
    """Yield the tools that `holder` lists, with those inside namespaces."""
    for tool in objects(holder.get("tools")):
        yield tool
        yield from tools_within(tool)


def undated(tool_type: Json) -> str:
    """Return `web_search` for `web_search_20250305` and for `web_search_preview_2025_03_11`."""
    return as_text(tool_type).rstrip("0123456789_").removesuffix("_preview")


def parameters_of(tool: ToolSchema) -> Body:
    """Return a tool's parameters as the schema of an object, which providers require."""
    return {"type": "object", "properties": {}} | tool.parameters
