"""The wire format of the Responses API."""

from collections import Counter
from collections.abc import Iterator

from seatrial.core.base import Json
from seatrial.core.trace import RequestedCall
from seatrial.providers.api import (
    Body,
    HostedCall,
    Reply,
    Stream,
    WireFormat,
    counts_in,
    error_in,
    failure,
    requested_call,
    tier_of,
    tools_within,
    undated,
)
from seatrial.providers.builtin.openai.chat import media_places, read_usage, searches_in
from seatrial.providers.decoding import mapping, objects, text

OUTPUT_ITEMS = "response_output"
"""The key under which a model agent's message keeps a reply's items, to be sent back unchanged."""

_RUN_BY_THE_AGENT = {"function", "custom", "computer", "computer_use", "local_shell", "apply_patch"}
_WITHOUT_EFFECT = {"namespace", "tool_search", "clock", "programmatic_tool_calling"}
_BUILT_IN_CALLS = ("computer_call", "local_shell_call", "shell_call", "apply_patch_call")
_BILLED_CALLS = ("web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call")
_HOSTED_ARGUMENTS = ("query", "queries", "url", "pattern", "code", "revised_prompt")
_KNOWN_CALLS = (
    "function_call",
    "custom_tool_call",
    "mcp_call",
    "tool_search_call",
    *_BUILT_IN_CALLS,
    *_BILLED_CALLS,
)
_MEDIA_TOKENS = media_places("input_tokens", "output_tokens")


class Responses(WireFormat):
    natural_stops = ("completed",)

    def read(self, body: Body) -> Reply:
        items = objects(body.get("output"))
        parts = [
            part for item in items if item.get("type") == "message" for part in objects(item.get("content"))
        ]
        why_incomplete = text(mapping(body.get("incomplete_details")).get("reason"))
        unknown = [item["type"] for item in items if _is_call(item) and item["type"] not in _KNOWN_CALLS]
        error = error_in(body)
        if error is None and (body.get("status") == "failed" or "output" not in body):
            error = failure("unreadable_reply", "The response failed, or has no `output`.")
        return Reply(
            model=text(body.get("model")),
            text="".join(text(part.get("text") or part.get("refusal")) for part in parts),
            requested=tuple(filter(None, map(_requested, items))),
            stop_reason=why_incomplete or text(body.get("status")) or None,
            usage=read_usage(body.get("usage"), "input_tokens", "output_tokens"),
            raw_usage=body.get("usage"),
            error=error,
            tier=tier_of(body, "service_tier"),
            token_details=counts_in(body.get("usage"), _MEDIA_TOKENS),
            unread_call=f"the reply has an item of the unknown type {unknown[0]!r}" if unknown else None,
            hosted_calls=tuple(_hosted(item) for item in items if item.get("type") in _BILLED_CALLS),
            hosted_uses=dict(
                Counter(item["type"].removesuffix("_call") for item in items if _is_billed(item))
            ),
        )

    def stream(self) -> Stream:
        return _ResponsesStream()

    def assistant_message(self, body: Body, reply: Reply) -> Body:
        return {"role": "assistant", "content": reply.text, OUTPUT_ITEMS: objects(body.get("output"))}

    def tool_results(self, request: Body) -> Iterator[tuple[str, Json]]:
        for item in objects(request.get("input")):
            if text(item.get("type")).endswith("_call_output"):
                result = item.get("output")
                if item.get("status") == "failed":
                    result = {"type": item["type"], "status": "failed", "error": result or "failed"}
                yield text(item.get("call_id") or item.get("id")), result

    def unreported_uses(self, request: Body) -> dict[str, int]:
        return dict.fromkeys(searches_in(request), 1)

    def hosted_tools(self, request: Body) -> Iterator[str]:
        yield from searches_in(request)
        if request.get("prompt"):
            # A stored prompt brings tools that we cannot see.
            yield "prompt"
        for holder in (request, *objects(request.get("input"))):
            for tool in tools_within(holder):
                kind = undated(tool.get("type") or "function")
                local = kind == "shell" and _is_local(tool)
                if not (local or kind in _RUN_BY_THE_AGENT or kind in _WITHOUT_EFFECT):
                    yield kind


def _is_call(item: Body) -> bool:
    return text(item.get("type")).endswith(("_call", "_calls", "tool_use"))


def _is_local(shell: Body) -> bool:
    return mapping(shell.get("environment")).get("type") in ("local", None)


def _is_billed(item: Body) -> bool:
    return item.get("type") in _BILLED_CALLS or (item.get("type") == "shell_call" and not _is_local(item))


def _hosted(item: Body) -> HostedCall:
    given = item | mapping(item.get("action"))
    args = {name: given[name] for name in _HOSTED_ARGUMENTS if given.get(name) is not None}
    return HostedCall(item["type"].removesuffix("_call"), args, item.get("status") == "failed")


def _requested(item: Body) -> RequestedCall | None:
    kind, call_id = item.get("type"), text(item.get("call_id"))
    if kind == "function_call":
        return requested_call(call_id, item.get("name"), item.get("arguments"))
    if kind == "custom_tool_call":
        return RequestedCall(call_id, text(item.get("name")), item.get("input"))
    if kind in _BUILT_IN_CALLS:
        action = item.get("action") or item.get("operation") or {"actions": item.get("actions")}
        return RequestedCall(call_id, text(kind).removesuffix("_call"), action)
    if kind == "mcp_call":
        return requested_call(item.get("id"), item.get("name"), item.get("arguments"))
    return None


class _ResponsesStream(Stream):
    def __init__(self) -> None:
        super().__init__()
        self._response: Body = {}
        self._items: list[Json] = []
        self._unfinished_text: list[str] = []
        self._calls_begun = 0

    def add(self, data: Body) -> None:
        kind = data.get("type")
        if kind == "response.output_text.delta":
            self._unfinished_text.append(text(data.get("delta")))
        elif kind == "response.output_item.done":
            self._items.append(data.get("item"))
            if mapping(data.get("item")).get("type") == "message":
                self._unfinished_text.clear()
        elif kind == "response.output_item.added":
            self._calls_begun += _is_call(mapping(data.get("item")))
        elif kind == "error":
            self.error = self.error or data
        elif response := mapping(data.get("response")):
            self._response = response
            self.closed |= kind in ("response.completed", "response.incomplete", "response.failed")

    def body(self) -> Body:
        output = objects(self._response.get("output")) if self.closed else []
        streamed = list(filter(_is_call, objects(self._items)))
        if not output:
            unfinished = {"type": "message", "content": [{"text": "".join(self._unfinished_text)}]}
            output = [*objects(self._items), unfinished]
        elif len(streamed) > sum(map(_is_call, output)):  # The closing event left some out.
            output = [*(item for item in output if not _is_call(item)), *streamed]
        if self.closed and self._calls_begun > sum(map(_is_call, output)):
            self.unread_call = "the stream begins a tool call that it never finishes"
        return self._response | {"output": output}


RESPONSES = Responses("openai-responses")
