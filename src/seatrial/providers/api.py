"""What Seatrial needs to know of a model API, whichever it is."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec

from seatrial.core.base import Json, as_text
from seatrial.core.trace import RequestedCall, Usage
from seatrial.providers.decoding import count, decode, is_count, mapping, objects, text

Body = dict[str, Json]

HOUR_LONG_WRITES = "cache_write_1h_tokens"


class Reply(msgspec.Struct):
    model: str = ""
    text: str = ""
    requested: tuple[RequestedCall, ...] = ()
    stop_reason: str | None = None
    usage: Usage | None = None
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


def failure(kind: str, message: str) -> Body:
    return {"type": kind, "message": message}


def error_in(body: Body) -> Body | None:
    error = body.get("error")
    if not error:
        return None
    return error if isinstance(error, dict) else {"message": as_text(error)}


class Stream:
    """Puts a streamed reply together again, as the body that it would have had unstreamed."""

    def __init__(self) -> None:
        self.closed = False
        """Whether the closing event has come."""
        self.error: Body | None = None

    def feed(self, events: Iterable[bytes]) -> None:
        """Take in the data of each event."""
        for raw in events:
            try:
                data = mapping(decode(raw))
            except ValueError:
                if raw.strip() == b"[DONE]":
                    self.done()
                elif raw.strip():
                    self.error = self.error or failure(
                        "unreadable_reply", "An event of the stream is not JSON."
                    )
            else:
                self.error = self.error or error_in(data)
                self.add(data)

    def done(self) -> None:
        """The `[DONE]` marker has come."""

    def add(self, data: Body) -> None:
        """Take in the data of one event."""

    def body(self) -> Body:
        return {}


class WireFormat:
    """A route whose replies hold no text and no tool calls. The three that do are subclasses."""

    generates = False

    def __init__(self, name: str, *, free: bool = False) -> None:
        self.name = name
        self._free = free

    def read(self, body: Body) -> Reply:
        raw = body.get("usage")
        tokens = mapping(raw).get("prompt_tokens")
        usage = Usage(input=count(tokens)) if is_count(tokens) else None
        return Reply(text(body.get("model")), usage=Usage() if self._free else usage, raw_usage=raw)

    def stream(self) -> Stream:
        return Stream()

    def asking_for_usage(self, request: Body) -> Body | None:
        """The request changed so that its reply reports usage, if it would not otherwise."""
        return None

    def tool_results(self, request: Body) -> Iterable[tuple[str, Json]]:
        """The call id and content of each tool result in the request, oldest first."""
        return ()

    def hosted_tools(self, request: Body) -> Iterable[str]:
        """The type of each tool that the provider itself would run, and that might reach the outside."""
        return ()

    def unreported_uses(self, request: Body) -> dict[str, int]:
        """The `hosted_uses` that the request is billed for, though its reply does not count them."""
        return {}

    def read_whole(self, status: int, raw: bytes) -> Reply:
        try:
            body = mapping(decode(raw))
        except ValueError:
            body = {}
        if status >= 300 or not body:
            error = error_in(body) or failure("unreadable_reply", raw[:300].decode(errors="replace"))
            return Reply(error=error, usage=Usage() if status >= 300 else None)
        reply = self.read(body)
        reply.error = error_in(body) or reply.error
        return reply

    def read_stream(self, stream: Stream, cut: bool) -> Reply:
        reply = self.read(stream.body())
        reply.error = stream.error or reply.error
        if reply.error is None and (cut or not stream.closed):
            reply.error = failure("cut_stream", "The stream was cut before its end.")
        if not stream.closed:
            # A running count from before the cut is not what was billed.
            reply.usage = None
        return reply


EMBEDDINGS = WireFormat("openai-embeddings")


def requested_call(call_id: Json, name: Json, arguments: Json) -> RequestedCall:
    if isinstance(arguments, str):
        with suppress(ValueError):
            arguments = decode(arguments.encode() or b"{}")
    return RequestedCall(text(call_id), text(name), {} if arguments is None else arguments)


def openai_usage(raw: Json, input_key: str, output_key: str) -> Usage | None:
    """OpenAI counts cached tokens inside the input, and reasoning inside the output."""
    usage = mapping(raw)
    if not (is_count(usage.get(input_key)) and is_count(usage.get(output_key))):
        return None
    cache = mapping(usage.get(f"{input_key}_details"))
    read = min(count(cache.get("cached_tokens")), usage[input_key])
    written = min(count(cache.get("cache_write_tokens")), usage[input_key] - read)
    reasoning = count(mapping(usage.get(f"{output_key}_details")).get("reasoning_tokens"))
    # A few compatible servers count reasoning beside the output, which shows in their total.
    beside = usage.get("total_tokens") == usage[input_key] + usage[output_key] + reasoning
    output = usage[output_key] if beside else max(usage[output_key] - reasoning, 0)
    return Usage(usage[input_key] - read - written, read, written, output, reasoning)


def counts_in(usage: Json, places: dict[str, tuple[str, str]]) -> dict[str, int]:
    """For each name, the count at its two keys in `usage`, unless that is missing or zero."""
    found = {}
    for name, (part, key) in places.items() if isinstance(usage, dict) else ():
        if part in usage and (amount := count(mapping(usage[part]).get(key))):
            found[name] = amount
    return found


def tier_of(source: Body, key: str) -> dict[str, str]:
    return {key: source[key]} if text(source.get(key)) else {}


def text_of(content: Json) -> str:
    """The text of a message's content, which is text or a list of parts."""
    return text(content) or "".join(text(part.get("text")) for part in objects(content))


def tools_within(holder: Body) -> Iterator[Body]:
    """The tools that `holder` lists, with those inside namespaces."""
    for tool in objects(holder.get("tools")):
        yield tool
        yield from tools_within(tool)


def undated(tool_type: Json) -> str:
    """`web_search` for `web_search_20250305` and for `web_search_preview_2025_03_11`."""
    return as_text(tool_type).rstrip("0123456789_").removesuffix("_preview")
