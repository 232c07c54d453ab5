"""Anthropic, and servers that are compatible with its Messages API."""

from collections.abc import Iterator, Mapping, Sequence

from seatrial.core.base import Json, as_text
from seatrial.core.trace import Usage
from seatrial.providers.api import (
    HOUR_LONG_WRITES,
    Body,
    Free,
    HostedCall,
    Reply,
    Stream,
    WireFormat,
    counts_in,
    failure,
    parameters_of,
    requested_call,
    text_of,
    tier_of,
    tools_within,
    undated,
)
from seatrial.providers.base import PROXY_HEADERS, HttpRequest, Prompt, ProviderApi, Request, ToolNames
from seatrial.providers.builtin._turns import pdf_in
from seatrial.providers.decoding import count, is_count, mapping, objects, text

_KEY_VARIABLE = "ANTHROPIC_API_KEY"
_WORKSPACE_HEADER = "anthropic-workspace-id"
_TOKEN_VARIABLE = "ANTHROPIC_AUTH_TOKEN"
_BETA_HEADERS = ("anthropic-beta", "openai-beta")  # Both are in the keys of existing recordings.
_OWN_HEADERS = {"anthropic-version": "2023-06-01", "x-api-key": ""}
_DEFAULT_MAX_TOKENS = 4096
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
            hosted_calls=tuple(_hosted_calls(blocks)),
            side_calls=tuple(
                (text(each.get("model")) or model, usage)
                for each in objects(raw.get("iterations"))
                if each.get("type") in ("compaction", "advisor_message") and (usage := _usage(each))
            ),
        )

    def stream(self) -> Stream:
        return _MessagesStream()

    def assistant_message(self, body: Body, reply: Reply) -> Body:
        return {"role": "assistant", "content": body["content"] or ""}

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


def _hosted_calls(blocks: list[Body]) -> Iterator[HostedCall]:
    outcomes = {text(each.get("tool_use_id")): mapping(each.get("content")) for each in blocks}
    for block in blocks:
        if block.get("type") == "server_tool_use":
            call = requested_call(block.get("id"), block.get("name"), block.get("input"))
            name = "code_execution" if call.name.endswith("code_execution") else call.name
            if undated(name) not in _WITHOUT_EFFECT:
                yield HostedCall(
                    name, call.args, text(outcomes.get(call.id, {}).get("type")).endswith("_error")
                )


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
        self._blocks: list[tuple[Body, list[str]]] = []
        self._fragments: dict[int, list[str]] = {}
        """Those of the latest block at each index. Some compatible servers give every block one index."""

    def add(self, data: Body) -> None:
        kind, index, delta = data.get("type"), count(data.get("index")), mapping(data.get("delta"))
        if kind == "content_block_delta":
            if index not in self._fragments:
                self._start(index, {"type": "tool_use" if "partial_json" in delta else "text"})
            self._fragments[index].append(text(delta.get("text") or delta.get("partial_json")))
        elif kind == "content_block_start":
            self._start(index, mapping(data.get("content_block")))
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

    def _start(self, index: int, block: Body) -> None:
        self._fragments[index] = []
        self._blocks.append((block, self._fragments[index]))

    def body(self) -> Body:
        content = objects(self._message.get("content"))
        for block, fragments in self._blocks:
            joined = "".join(fragments)
            content.append(
                block | {"text": text(block.get("text")) + joined, "input": joined or block.get("input")}
            )
        return self._message | {"content": content, "usage": self._usage}


MESSAGES = Messages("anthropic-messages")


class Anthropic(ProviderApi):
    base_url_variables = ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE")
    key_variable = _KEY_VARIABLE
    default_url = "https://api.anthropic.com"
    routes = {
        "POST /v1/messages": MESSAGES,
        "POST /v1/messages/count_tokens": Free("anthropic-token-count"),
        "GET /v1/models": Free("anthropic-models"),
        "GET /v1/models/{model}": Free("anthropic-models"),
    }
    passed_headers = (*_BETA_HEADERS, *_OWN_HEADERS, _WORKSPACE_HEADER, *PROXY_HEADERS)
    rate_limit_headers = (*ProviderApi.rate_limit_headers, "anthropic-ratelimit-{unit}-{part}")
    limits_cached_tokens = False
    composes_images = composes_pdfs = True
    price_name = "anthropic"
    tool_names = ToolNames(r"[a-zA-Z0-9_-]{1,128}", "at most 128 letters, digits, - and _")

    def __init__(self, name: str, environ: Mapping[str, str]) -> None:
        # A named host of this API must get nothing of the user's account at Anthropic.
        self._token = environ.get(_TOKEN_VARIABLE, "").strip() if self.key_variable == _KEY_VARIABLE else ""
        super().__init__(name, environ)
        if name == "anthropic":
            self.add_headers_from("ANTHROPIC_CUSTOM_HEADERS", {"ANTHROPIC_WORKSPACE_ID": _WORKSPACE_HEADER})

    def keys(self) -> Sequence[str]:
        return [*super().keys(), self._token]

    async def sign(self, request: HttpRequest, key: str) -> None:
        """Put the key in the header that the caller chose. An auth token always goes as a bearer token."""
        chose_api_key = request.headers.pop("x-api-key", None) is not None
        if key and chose_api_key and key != self._token:
            request.headers["x-api-key"] = key
        else:
            await super().sign(request, key)

    def variant(self, request: Request) -> Body:
        return {name: request.headers[name] for name in _BETA_HEADERS if name in request.headers}

    def compose(self, prompt: Prompt) -> Request:
        system: list[str] = []
        turns: list[Body] = []
        for message in prompt.messages:
            role = "assistant" if message.get("role") == "assistant" else "user"
            if message.get("role") in ("system", "developer"):
                system.append(text_of(message.get("content")))
            elif turns and turns[-1]["role"] == role:
                turns[-1]["content"] += _as_blocks(message)
            elif blocks := _as_blocks(message):
                turns.append({"role": role, "content": blocks})
        fields = {
            "model": prompt.model,
            "system": "\n\n".join(system),
            "messages": turns,
            "tools": [
                {"name": tool.name, "description": tool.description, "input_schema": parameters_of(tool)}
                for tool in prompt.tools
            ],
            "output_config": prompt.schema and {"format": {"type": "json_schema", "schema": prompt.schema}},
            "max_tokens": prompt.max_tokens or _DEFAULT_MAX_TOKENS,
        }
        body = {key: value for key, value in fields.items() if value}
        return self.request("/v1/messages", {**body, **prompt.options}, headers=_OWN_HEADERS)


def _as_blocks(message: Body) -> list[Body]:
    content = message.get("content")
    if message.get("role") == "tool":
        return [
            {"type": "tool_result", "tool_use_id": message.get("tool_call_id"), "content": as_text(content)}
        ]
    blocks: list[Body] = (
        [{"type": "text", "text": content}] if content and isinstance(content, str) else objects(content)
    )
    blocks = list(map(_media_block, blocks))
    for each in objects(message.get("tool_calls")):
        function = mapping(each.get("function"))
        call = requested_call(each.get("id"), function.get("name"), function.get("arguments"))
        blocks.append({"type": "tool_use", "id": call.id, "name": call.name, "input": mapping(call.args)})
    return blocks


def _media_block(part: Body) -> Body:
    if not (pdf := pdf_in(part)) and part.get("type") != "image_url":
        return part
    url = pdf or text(mapping(part.get("image_url")).get("url") or part.get("image_url"))
    media_type, is_data, data = url.removeprefix("data:").partition(";base64,")
    inline = {"type": "base64", "media_type": media_type, "data": data}
    return {
        "type": "document" if pdf else "image",
        "source": inline if is_data else {"type": "url", "url": url},
    }


API = Anthropic
