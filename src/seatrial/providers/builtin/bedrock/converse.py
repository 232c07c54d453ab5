"""Read and write the bodies of Bedrock's Converse API."""

from collections.abc import Iterator, Mapping

from seatrial.core.attachments import PDF
from seatrial.core.base import Json, as_text
from seatrial.core.errors import PlatformError
from seatrial.core.trace import Usage
from seatrial.providers.api import (
    HOUR_LONG_WRITES,
    Body,
    HostedCall,
    Reply,
    Stream,
    WireFormat,
    failure,
    parameters_of,
    requested_call,
    text_of,
)
from seatrial.providers.base import Prompt
from seatrial.providers.builtin._turns import (
    SAMPLING,
    alternating,
    calls_in,
    content_parts,
    inline_data,
    with_options,
)
from seatrial.providers.builtin.anthropic import MESSAGES
from seatrial.providers.builtin.bedrock.frames import FrameStream
from seatrial.providers.decoding import count, decode_or_text, is_count, mapping, objects, text

ERROR_HEADER = "x-amzn-errortype"
TIER_HEADER = "x-amzn-bedrock-service-tier"
_SETTINGS = SAMPLING | {"max_tokens": "maxTokens", "maxTokens": "maxTokens"}


class BedrockFormat(WireFormat):
    """What all of Bedrock's routes share: the framing of streams, and errors that a header names."""

    stream_type = "eventstream"

    def __init__(self, name: str, *, streamed: bool = False) -> None:
        super().__init__(name)
        self.streamed = streamed

    def asks_for_stream(self, request: Body) -> bool:
        return self.streamed

    def read_whole(self, status: int, raw: bytes) -> Reply:
        body = mapping(decode_or_text(raw)) if status >= 300 else {}
        if message := text(body.get("message") or body.get("Message")):
            return Reply(error={"message": message}, usage=Usage())
        return super().read_whole(status, raw)

    def read_headers(self, reply: Reply, headers: Mapping[str, str]) -> None:
        if reply.error and ERROR_HEADER in headers:
            reply.error = reply.error | {"type": headers[ERROR_HEADER].partition(":")[0]}
        reply.hosted_uses |= tier_charge(headers.get(TIER_HEADER))


def tier_charge(tier: Json) -> dict[str, int]:
    """The price list has only the default tier, so another is a charge whose price the suite must give."""
    return {f"{tier}_tier": 1} if tier in ("priority", "flex") else {}


class Converse(BedrockFormat):
    def read(self, body: Body) -> Reply:
        content = mapping(mapping(body.get("output")).get("message")).get("content")
        blocks, raw = objects(content), mapping(body.get("usage"))
        uses = [mapping(block["toolUse"]) for block in blocks if "toolUse" in block]
        hosted = tuple(_hosted_calls(uses, blocks))
        hour_long = sum(
            count(each.get("inputTokens"))
            for each in objects(raw.get("cacheDetails"))
            if each.get("ttl") == "1h"
        )
        reply = Reply(
            text="".join(
                text(block.get("text")) + text_of(mapping(block.get("citationsContent")).get("content"))
                for block in blocks
            ),
            requested=tuple(
                requested_call(use.get("toolUseId"), use.get("name"), use.get("input"))
                for use in uses
                if use.get("type") != "server_tool_use"
            ),
            stop_reason=text(body.get("stopReason")) or None,
            usage=_usage(raw),
            raw_usage=raw or None,
            token_details={HOUR_LONG_WRITES: hour_long} if hour_long else {},
            hosted_uses=tier_charge(mapping(body.get("serviceTier")).get("type")),
            hosted_calls=hosted,
        )
        for call in hosted:
            reply.hosted_uses[call.name] = reply.hosted_uses.get(call.name, 0) + 1
        if not isinstance(content, list):
            reply.error = failure("unreadable_reply", "The reply has no `output.message.content`.")
            reply.usage, reply.unread_call = None, "the reply is in no form that Converse uses"
        return reply

    def stream(self) -> Stream:
        return ConverseStream()

    def assistant_message(self, body: Body, reply: Reply) -> Body:
        """The blocks go back unchanged, with their signed reasoning."""
        return {"role": "assistant", "content": body["output"]["message"]["content"]}

    def tool_results(self, request: Body) -> Iterator[tuple[str, Json]]:
        for message in objects(request.get("messages")):
            for block in objects(message.get("content")):
                if result := mapping(block.get("toolResult")):
                    parts = [
                        part.get("json", part.get("text", part)) for part in objects(result.get("content"))
                    ]
                    yield text(result.get("toolUseId")), parts[0] if len(parts) == 1 else parts

    def hosted_tools(self, request: Body) -> Iterator[str]:
        for tool in objects(mapping(request.get("toolConfig")).get("tools")):
            if "systemTool" in tool:
                yield text(mapping(tool["systemTool"]).get("name")) or "systemTool"
            else:
                yield from tool.keys() - {"toolSpec", "cachePoint"}
        if own := mapping(request.get("additionalModelRequestFields")):
            yield from MESSAGES.hosted_tools(own)


def _usage(raw: Body) -> Usage | None:
    if not (is_count(raw.get("inputTokens")) and is_count(raw.get("outputTokens"))):
        return None
    return Usage(
        input=raw["inputTokens"],
        cache_read=count(raw.get("cacheReadInputTokens") or raw.get("cacheReadInputTokenCount")),
        cache_write=count(raw.get("cacheWriteInputTokens") or raw.get("cacheWriteInputTokenCount")),
        output=raw["outputTokens"],
    )


def _hosted_calls(uses: list[Body], blocks: list[Body]) -> Iterator[HostedCall]:
    for use in (use for use in uses if use.get("type") == "server_tool_use"):
        call = requested_call(use.get("toolUseId"), use.get("name"), use.get("input"))
        results = (mapping(block.get("toolResult")) for block in blocks)
        failed = any(each.get("toolUseId") == call.id and each.get("status") == "error" for each in results)
        yield HostedCall(call.name, call.args, failed)


class ConverseStream(FrameStream):
    def __init__(self) -> None:
        super().__init__()
        self._fields: Body = {}
        self._blocks: list[tuple[Body, list[str]]] = []
        self._open: dict[int, tuple[Body, list[str]]] = {}

    def add(self, data: Body) -> None:
        for kind, value in data.items():
            event = mapping(value)
            index, delta = count(event.get("contentBlockIndex")), mapping(event.get("delta"))
            if kind == "contentBlockStart":
                self._start(index, mapping(event.get("start")))
            elif kind == "contentBlockDelta" and delta.keys() & {"text", "toolUse"}:
                is_call = "toolUse" in delta
                if index not in self._open or is_call != ("toolUse" in self._open[index][0]):
                    self._start(index, {"toolUse": {}} if is_call else {})
                piece = mapping(delta["toolUse"]).get("input") if is_call else delta["text"]
                self._open[index][1].append("" if piece is None else as_text(piece))
            elif kind in ("messageStop", "metadata"):
                self._fields |= event
                self.closed = "stopReason" in self._fields

    def _start(self, index: int, block: Body) -> None:
        self._open[index] = (block, [])
        self._blocks.append(self._open[index])

    def body(self) -> Body:
        content = [
            {"toolUse": mapping(block["toolUse"]) | ({"input": "".join(pieces)} if pieces else {})}
            if "toolUse" in block
            else block | {"text": "".join(pieces)}
            for block, pieces in self._blocks
        ]
        return self._fields | {"output": {"message": {"content": content}}}


def converse_request(prompt: Prompt) -> Body:
    system, turns = alternating(prompt.messages, _blocks)
    documents = (
        part for _, parts in turns for part in parts if mapping(part.get("document")).get("name") == ""
    )
    for number, part in enumerate(documents, 1):  # Bedrock asks for neutral names, each used once.
        part["document"]["name"] = f"document-{number}"
    tools = [
        {"name": tool.name, "inputSchema": {"json": parameters_of(tool)}}
        | ({"description": tool.description} if tool.description else {})
        for tool in prompt.tools
    ]
    structure = {"jsonSchema": {"name": "reply", "schema": as_text(prompt.schema)}}
    body = {
        "system": system and [{"text": system}],
        "messages": [
            {"role": "assistant" if is_models else "user", "content": parts} for is_models, parts in turns
        ],
        "toolConfig": tools and {"tools": [{"toolSpec": tool} for tool in tools]},
        "outputConfig": prompt.schema and {"textFormat": {"type": "json_schema", "structure": structure}},
        "inferenceConfig": {"maxTokens": prompt.max_tokens},
    }
    return with_options(body, prompt.options, "inferenceConfig", _SETTINGS)


def _blocks(message: Body) -> list[Body]:
    if message.get("role") == "tool":
        result = as_text(message.get("content"))
        content = [{"text": result if result.strip() else '""'}]  # Blank text is refused.
        return [{"toolResult": {"toolUseId": message.get("tool_call_id"), "content": content}}]
    uses = (
        {"toolUseId": call.id, "name": call.name, "input": mapping(call.args)} for call in calls_in(message)
    )
    return [*content_parts(message, _image), *({"toolUse": use} for use in uses)]


def _image(url: str) -> Body:
    if not (inline := inline_data(url)):
        raise PlatformError(
            "Bedrock cannot fetch an image from a URL. Give it as data, or use another provider."
        )
    if inline[0] == PDF:
        return {"document": {"format": "pdf", "name": "", "source": {"bytes": inline[1]}}}
    return {"image": {"format": inline[0].removeprefix("image/"), "source": {"bytes": inline[1]}}}
