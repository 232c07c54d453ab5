"""Anthropic Messages."""

from collections import defaultdict
from collections.abc import Iterator

from seatrial.core.base import Json
from seatrial.core.trace import Usage
from seatrial.providers.api import (
    HOUR_LONG_WRITES,
    Body,
    Reply,
    Stream,
    WireFormat,
    counts_in,
    failure,
    requested_call,
    tier_of,
    tools_within,
    undated,
)
from seatrial.providers.decoding import count, is_count, mapping, objects, text

_RUN_BY_THE_AGENT = {
    "custom",
    "bash",
    "text_editor",
    "memory",
    "computer",
    "computer_toolset",
    "browser_toolset",
}
_WITHOUT_EFFECT = {"tool_search_tool_bm", "tool_search_tool_regex", "advisor", "wait"}


class Messages(WireFormat):
    generates = True

    def read(self, body: Body) -> Reply:
        blocks = objects(body.get("content"))
        model, raw = text(body.get("model")), mapping(body.get("usage"))
        return Reply(
            model=model,
            text="".join(text(block.get("text")) for block in blocks if block.get("type") == "text"),
            requested=tuple(
                requested_call(block.get("id"), block.get("name"), block.get("input"))
                for block in blocks
                if block.get("type") in ("tool_use", "mcp_tool_use")
            ),
            stop_reason=text(body.get("stop_reason")) or None,
            usage=_usage(raw),
            raw_usage=raw or None,
            error=None if "content" in body else failure("unreadable_reply", "The reply has no `content`."),
            tier=tier_of(raw, "speed"),
            token_details=counts_in(raw, {HOUR_LONG_WRITES: ("cache_creation", "ephemeral_1h_input_tokens")}),
            hosted_uses=_hosted_uses(raw, blocks),
            side_calls=tuple(
                (text(each.get("model")) or model, usage)
                for each in objects(raw.get("iterations"))
                if each.get("type") in ("compaction", "advisor_message") and (usage := _usage(each))
            ),
        )

    def stream(self) -> Stream:
        return _MessagesStream()

    def tool_results(self, request: Body) -> Iterator[tuple[str, Json]]:
        for block in _blocks(request):
            if block.get("type") == "tool_result":
                yield text(block.get("tool_use_id")), block.get("content")

    def hosted_tools(self, request: Body) -> Iterator[str]:
        if request.get("mcp_servers"):
            yield "mcp"
        added = [
            mapping(mapping(block.get("tool")).get("definition"))
            for block in _blocks(request)
            if block.get("type") == "tool_addition"
        ]
        for tool in (*tools_within(request), *added):
            kind = undated(tool.get("type") or "custom")
            if kind not in _RUN_BY_THE_AGENT and kind not in _WITHOUT_EFFECT:
                yield "mcp" if kind == "mcp_toolset" else kind


def _blocks(request: Body) -> Iterator[Body]:
    for message in objects(request.get("messages")):
        yield from objects(message.get("content"))


def _hosted_uses(usage: Body, blocks: list[Body]) -> dict[str, int]:
    uses = counts_in(usage, {"web_search": ("server_tool_use", "web_search_requests")})
    ran = [text(block.get("name")) for block in blocks if block.get("type") == "server_tool_use"]
    if executions := len([name for name in ran if name.endswith("code_execution")]):
        uses["code_execution"] = executions
    return uses


def _usage(raw: Body) -> Usage | None:
    if not (is_count(raw.get("input_tokens")) and is_count(raw.get("output_tokens"))):
        return None
    thinking = min(
        count(mapping(raw.get("output_tokens_details")).get("thinking_tokens")), raw["output_tokens"]
    )
    return Usage(
        input=raw["input_tokens"],
        cache_read=count(raw.get("cache_read_input_tokens")),
        cache_write=count(raw.get("cache_creation_input_tokens")),
        output=raw["output_tokens"] - thinking,
        reasoning=thinking,
    )


class _MessagesStream(Stream):
    def __init__(self) -> None:
        super().__init__()
        self._message: Body = {}
        self._usage: Body = {}
        self._blocks: dict[int, Body] = {}
        self._fragments: dict[int, list[str]] = defaultdict(list)

    def add(self, data: Body) -> None:
        kind, index, delta = data.get("type"), count(data.get("index")), mapping(data.get("delta"))
        if kind == "content_block_delta":
            self._fragments[index].append(text(delta.get("text") or delta.get("partial_json")))
        elif kind == "content_block_start":
            self._blocks[index] = mapping(data.get("content_block"))
        elif kind == "message_start":
            self._message = mapping(data.get("message"))
            self._usage = mapping(self._message.get("usage"))
        elif kind == "message_delta":
            self._message = self._message | delta
            # These are running totals, and a field that is left out keeps its earlier value.
            self._usage |= {
                key: value for key, value in mapping(data.get("usage")).items() if value is not None
            }
        elif kind == "message_stop":
            self.closed = True

    def body(self) -> Body:
        content = objects(self._message.get("content"))
        for index, block in self._blocks.items():
            joined = "".join(self._fragments[index])
            content.append(
                block | {"text": text(block.get("text")) + joined, "input": joined or block.get("input")}
            )
        return self._message | {"content": content, "usage": self._usage}


MESSAGES = Messages("anthropic-messages")
