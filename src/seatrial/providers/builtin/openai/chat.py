"""The wire format of Chat Completions."""

import re
from collections.abc import Iterator

import msgspec

from seatrial.core.base import Json, as_text
from seatrial.core.trace import RequestedCall, Usage
from seatrial.providers.api import (
    BLANK_LINE,
    Body,
    Reply,
    Stream,
    WireFormat,
    counts_in,
    failure,
    requested_call,
    text_of,
    tier_of,
    tools_within,
    undated,
)
from seatrial.providers.decoding import count, decode_or_text, is_count, mapping, objects, text

_HAS_USAGE = re.compile(rb'"usage"\s*:\s*\{')
_AUDIO_TOKENS = {
    "input_audio_tokens": ("prompt_tokens_details", "audio_tokens"),
    "output_audio_tokens": ("completion_tokens_details", "audio_tokens"),
}


class Chat(WireFormat):
    def read(self, body: Body) -> Reply:
        choices = objects(body.get("choices"))
        choice = choices[0] if choices else {}
        message = mapping(choice.get("message"))
        refusal = text(message.get("refusal"))
        return Reply(
            model=text(body.get("model")),
            text=text_of(message.get("content")) or refusal,
            requested=tuple(map(_requested, _calls_in(message))),
            stop_reason="refusal" if refusal else text(choice.get("finish_reason")) or None,
            usage=read_usage(body.get("usage"), "prompt_tokens", "completion_tokens"),
            raw_usage=body.get("usage"),
            error=None if choices else failure("unreadable_reply", "The reply has no `choices`."),
            tier=tier_of(body, "service_tier"),
            token_details=counts_in(body.get("usage"), _AUDIO_TOKENS),
        )

    def stream(self) -> Stream:
        return _ChatStream()

    def asking_for_usage(self, request: Body) -> Body | None:
        if not request.get("stream") or (options := mapping(request.get("stream_options"))).get(
            "include_usage"
        ):
            return None
        return request | {"stream_options": options | {"include_usage": True}}

    def refuses_usage(self, status: int, raw: bytes) -> bool:
        return status in (400, 422) and b"stream_options" in raw

    def assistant_message(self, body: Body, reply: Reply) -> Body:
        message = mapping(objects(body["choices"])[0].get("message"))
        return {"role": "assistant", "content": ""} | {key: value for key, value in message.items() if value}

    def tool_results(self, request: Body) -> Iterator[tuple[str, Json]]:
        for message in objects(request.get("messages")):
            if message.get("role") in ("tool", "function"):
                yield text(message.get("tool_call_id")), message.get("content")

    def unreported_uses(self, request: Body) -> dict[str, int]:
        return {} if request.get("web_search_options") is None else {"web_search": 1}

    def hosted_tools(self, request: Body) -> Iterator[str]:
        yield from self.unreported_uses(request)
        for tool in tools_within(request):
            if tool.get("type") not in ("function", "custom", None):
                yield undated(tool["type"])


def read_usage(raw: Json, input_key: str, output_key: str) -> Usage | None:
    """Split the counts. OpenAI counts cached tokens inside the input, and reasoning inside the output."""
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


def _calls_in(message: Body) -> list[Body]:
    older = message.get("function_call")
    return objects(message.get("tool_calls")) or ([{"function": older}] if older else [])


def _requested(call: Body) -> RequestedCall:
    if custom := mapping(call.get("custom")):
        return RequestedCall(text(call.get("id")), text(custom.get("name")), custom.get("input"))
    function = mapping(call.get("function"))
    return requested_call(call.get("id"), function.get("name"), function.get("arguments"))


class _Call(msgspec.Struct):
    id: str = ""
    name: str = ""
    custom: bool = False
    arguments: list[str] = []

    def body(self) -> Body:
        kind, key = ("custom", "input") if self.custom else ("function", "arguments")
        return {"id": self.id, kind: {"name": self.name, key: "".join(self.arguments)}}


class _ChatStream(Stream):
    def __init__(self) -> None:
        super().__init__()
        self._fields: Body = {}
        self._content: list[str] = []
        self._refusal: list[str] = []
        self._finish_reason: Json = None
        self._calls: list[_Call] = []
        self._by_index: dict[int, _Call] = {}

    def done(self) -> None:
        self.closed = True

    def without_usage(self, content: bytes) -> bytes:
        kept, start = [], 0
        while usage := _HAS_USAGE.search(content, start):
            begins = max(content.rfind(b"data:", start, usage.start()), start)
            ends = blank.end() if (blank := BLANK_LINE.search(content, usage.end())) else len(content)
            data = mapping(decode_or_text(b"".join(self.events_in(content[begins:ends]))))
            kept.append(content[start : begins if data.get("usage") and not data.get("choices") else ends])
            start = ends
        return b"".join([*kept, content[start:]]) if kept else content

    def add(self, data: Body) -> None:
        for key in ("model", "usage", "service_tier"):
            if data.get(key):
                self._fields[key] = data[key]
        for choice in objects(data.get("choices")):
            if choice.get("index"):
                continue
            delta = mapping(choice.get("delta"))
            if content := delta.get("content"):
                self._content.append(text_of(content))
            if refusal := delta.get("refusal"):
                self._refusal.append(text(refusal))
            for fragment in _calls_in(delta):
                self._add_fragment(fragment)
            if choice.get("finish_reason"):
                self._finish_reason = choice["finish_reason"]
                self.closed = True

    def _add_fragment(self, fragment: Body) -> None:
        index = fragment["index"] if is_count(fragment.get("index")) else 0
        call_id = text(fragment.get("id"))
        part = mapping(fragment.get("custom") or fragment.get("function"))
        name = text(part.get("name"))
        call = self._by_index.get(index)
        # Some compatible servers give every call the same index, or none.
        if call is None or (name and call_id and call.id and call_id != call.id):
            call = self._by_index[index] = _Call(custom=bool(fragment.get("custom")))
            self._calls.append(call)
        call.id = call.id or call_id
        call.name += "" if name == call.name else name
        call.arguments.append(as_text(part.get("input" if call.custom else "arguments")))

    def body(self) -> Body:
        message = {
            "content": "".join(self._content),
            "refusal": "".join(self._refusal),
            "tool_calls": [call.body() for call in self._calls],
        }
        return self._fields | {"choices": [{"message": message, "finish_reason": self._finish_reason}]}


CHAT = Chat("openai-chat")
