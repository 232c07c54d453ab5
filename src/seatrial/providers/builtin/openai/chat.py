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
_CACHE_READS = ("prompt_cache_hit_tokens", "cache_read_input_tokens", "cached_tokens")
_SEARCH_MODEL = re.compile(r"-search-(?:preview|api)|:online$")
_IN_ANOTHER_CHOICE = "a choice other than the first has a tool call, which the agent may have run"
_MEDIA_OUTPUT = {"audio": "output_audio_tokens", "images": "output_image_tokens"}


def media_places(input_key: str, output_key: str) -> dict[str, tuple[str, str]]:
    """Return where a usage object counts audio and image tokens, for `counts_in`."""
    return {
        f"{side}_{medium}_tokens": (f"{key}_details", f"{medium}_tokens")
        for side, key in (("input", input_key), ("output", output_key))
        for medium in ("audio", "image")
    }


_MEDIA_TOKENS = media_places("prompt_tokens", "completion_tokens")


class Chat(WireFormat):
    def read(self, body: Body) -> Reply:
        choices = objects(body.get("choices"))
        choice = choices[0] if choices else {}
        message = mapping(choice.get("message"))
        refusal = text(message.get("refusal"))
        details = counts_in(body.get("usage"), _MEDIA_TOKENS)
        uncounted = [name for key, name in _MEDIA_OUTPUT.items() if message.get(key) and name not in details]
        others = choices[1:] and any(_calls_in(mapping(each.get("message"))) for each in choices[1:])
        return Reply(
            model=text(body.get("model")),
            text=text_of(message.get("content")) or refusal,
            requested=tuple(map(_requested, _calls_in(message))),
            stop_reason="refusal" if refusal else text(choice.get("finish_reason")) or None,
            usage=None if uncounted else read_usage(body.get("usage"), "prompt_tokens", "completion_tokens"),
            raw_usage=body.get("usage"),
            error=None if choices else failure("unreadable_reply", "The reply has no `choices`."),
            tier=tier_of(body, "service_tier"),
            token_details=details,
            unread_call=_IN_ANOTHER_CHOICE if others else None,
        )

    def error_of(self, body: Body) -> Body | None:
        # Mistral and vLLM send the error as the whole body.
        return body if body.get("object") == "error" else super().error_of(body)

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
        implied = ["web_search"] if _SEARCH_MODEL.search(text(request.get("model"))) else []
        return dict.fromkeys((*implied, *searches_in(request)), 1)

    def hosted_tools(self, request: Body) -> Iterator[str]:
        yield from searches_in(request)
        for tool in tools_within(request):
            if tool.get("type") not in ("function", "custom", None):
                yield undated(tool["type"])


def searches_in(request: Body) -> Iterator[str]:
    """Yield the hosted tools that a request turns on outside its `tools`, in each host's own way."""
    plugins = [each for each in objects(request.get("plugins")) if each.get("enabled") is not False]
    live = request.get("search_parameters")
    if (
        request.get("web_search_options") is not None
        or any(each.get("id") == "web" for each in plugins)  # OpenRouter
        or (isinstance(live, dict) and live.get("mode") != "off")  # xAI
        or request.get("enable_search")  # Alibaba
    ):
        yield "web_search"
    for source in objects(request.get("data_sources")):  # Azure
        yield text(source.get("type")) or "data_sources"


def read_usage(raw: Json, input_key: str, output_key: str) -> Usage | None:
    """Split the counts. OpenAI counts cached tokens inside the input, and reasoning inside the output."""
    usage = mapping(raw)
    if not (is_count(usage.get(input_key)) and is_count(usage.get(output_key))):
        return None
    given, made = usage[input_key], usage[output_key]
    cache = mapping(usage.get(f"{input_key}_details"))
    read = count(cache.get("cached_tokens")) or count(next(filter(None, map(usage.get, _CACHE_READS)), 0))
    written = count(cache.get("cache_write_tokens")) or count(usage.get("cache_creation_input_tokens"))
    reasoning = count(mapping(usage.get(f"{output_key}_details")).get("reasoning_tokens"))
    # Some compatible servers count the cache, or else reasoning, only in their total.
    beside = max(count(usage.get("total_tokens")) - given - made, 0)
    if beside and beside == read + written != reasoning:
        given += beside
    elif beside:
        made, reasoning = made + beside, max(reasoning, beside)
    elif is_count(usage.get("total_tokens")):
        reasoning = min(reasoning, made)
    written = min(written, given)
    if read + written > given:  # The same tokens are reported as both, and count once, at the higher price.
        read = max(min(read, given) - written, 0)
    return Usage(given - read - written, read, written, max(made - reasoning, 0), reasoning)


def _calls_in(message: Body) -> list[Body]:
    older = message.get("function_call")
    if not (calls := message.get("tool_calls")):
        return [{"function": older}] if older else []
    # What is not an object stays, as a call without a name.
    return list(map(mapping, calls if isinstance(calls, list) else [calls]))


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
    """The fragments that are not empty."""
    named_again: bool = False
    """Whether the name has come again since the last of the arguments."""

    def is_complete(self) -> bool:
        last = self.arguments[-1].rstrip()[-1:] if self.arguments else None
        return last in ("}", "") and isinstance(decode_or_text("".join(self.arguments).encode()), dict)

    def body(self) -> Body:
        kind, key = ("custom", "input") if self.custom else ("function", "arguments")
        return {"id": self.id, kind: {"name": self.name, key: "".join(self.arguments)}}


class _ChatStream(Stream):
    def __init__(self) -> None:
        super().__init__()
        self._fields: Body = {}
        self._content: list[str] = []
        self._refusal: list[str] = []
        self._media: Body = {}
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
            delta = mapping(choice.get("delta"))
            if choice.get("index"):
                if _calls_in(delta):
                    self.unread_call = _IN_ANOTHER_CHOICE
                continue
            if content := delta.get("content"):
                self._content.append(text_of(content))
            if refusal := delta.get("refusal"):
                self._refusal.append(text(refusal))
            if len(delta) > 1 or not content or "message" in choice:
                self._add_calls_and_media(choice, delta)
            if choice.get("finish_reason"):
                self._finish_reason = choice["finish_reason"]
                self.closed = True

    def _add_calls_and_media(self, choice: Body, delta: Body) -> None:
        # Some servers send the whole message in place of a delta.
        whole = mapping(choice["message"]) if "message" in choice and not self._calls else None
        for fragment in _calls_in(delta) or (_calls_in(whole) if whole else ()):
            self._add_fragment(fragment)
        if "audio" in delta or "images" in delta:
            self._media |= {key: True for key in _MEDIA_OUTPUT if delta.get(key)}

    def _add_fragment(self, fragment: Body) -> None:
        index = fragment["index"] if is_count(fragment.get("index")) else 0
        part = mapping(fragment.get("custom") or fragment.get("function"))
        arguments = as_text(part.get("input", part.get("arguments")))
        call = self._by_index.get(index)
        if call and arguments and call.id and not call.named_again and "name" not in part:  # Most fragments.
            call.arguments.append(arguments)
            return
        call_id, name = text(fragment.get("id")), text(part.get("name"))
        if call is None or self._starts_another(call, fragment, name, arguments):
            repeated = call.name if call and not name else ""
            call = self._by_index[index] = _Call(name=repeated, custom=bool(fragment.get("custom")))
            self._calls.append(call)
        call.id = call.id or call_id
        call.named_again = not arguments and (name == call.name if name else call.named_again)
        call.name += "" if name == call.name else name
        if arguments:
            call.arguments.append(arguments)

    def _starts_another(self, call: _Call, fragment: Body, name: str, arguments: str) -> bool:
        """Tell a new call from more of `call`. Some servers give all calls one index and one id, or none."""
        if not (call.name and (name or call.named_again)):
            return False
        call_id = text(fragment.get("id"))
        if name and call_id and call.id and call_id != call.id:
            return True
        if name in ("", call.name):
            return arguments.lstrip()[:1] == "{" and call.is_complete()
        if call.arguments:
            return True
        if call.id and not call_id:
            return False  # The rest of the name.
        self.unread_call = f"the stream does not show whether {call.name!r} and {name!r} are one call or two"
        return True

    def body(self) -> Body:
        message = {
            "content": "".join(self._content),
            "refusal": "".join(self._refusal),
            "tool_calls": [call.body() for call in self._calls],
        }
        return self._fields | {
            "choices": [{"message": message | self._media, "finish_reason": self._finish_reason}]
        }


CHAT = Chat("openai-chat")
