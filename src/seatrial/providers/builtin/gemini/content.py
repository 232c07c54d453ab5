"""Read the requests and replies of `generateContent`, which the Gemini API and Vertex share."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import takewhile

from seatrial.core.base import Json, as_text
from seatrial.core.trace import RequestedCall, Usage
from seatrial.providers.api import Body, HostedCall, Reply, Stream, WireFormat, error_in, failure
from seatrial.providers.decoding import count, decode_or_text, mapping, objects, text

_RUN_BY_THE_AGENT = {"function_declarations", "computer_use"}
_HOSTED_TYPES = {"GOOGLE_SEARCH_WEB": "google_search", "GOOGLE_SEARCH_IMAGE": "google_search"}
_BILLED_AS_TOKENS = {"code_execution", "url_context", "file_search", "media_processing"}
_MEDIA = {
    "input_audio_tokens": ("promptTokensDetails", "AUDIO"),
    "cache_audio_read_tokens": ("cacheTokensDetails", "AUDIO"),
    "output_audio_tokens": ("candidatesTokensDetails", "AUDIO"),
    "output_image_tokens": ("candidatesTokensDetails", "IMAGE"),
}
_UNKNOWN = "the reply is in no form that Gemini uses"
_BILLED_BY_PROMPT = ("gemini-1", "gemini-2")
"""These models pay once for all the searches of a request. Later ones pay for each query."""


def google_error(body: Body) -> Body | None:
    error = error_in(body)
    return error | {"type": error["status"]} if error and "status" in error else error


class GenerateContent(WireFormat):
    natural_stops = ("STOP",)

    def __init__(self, *, streamed: bool, retriever: str) -> None:
        super().__init__("gemini")
        self._streamed = streamed
        self._retriever = retriever
        """The hosted tool that searches the user's own documents. A reply does not name it."""

    def asks_for_stream(self, request: Body) -> bool:
        return self._streamed

    def stream(self) -> Stream:
        return _ContentStream()

    def error_of(self, body: Body) -> Body | None:
        return google_error(body)

    def read_whole(self, status: int, raw: bytes) -> Reply:
        # Without `alt=sse`, a stream is one JSON array.
        if status < 300 and self._streamed and isinstance(chunks := decode_or_text(raw), list):
            stream = self.stream()
            for chunk in objects(chunks):
                stream.add(chunk)
            return self.read_stream(stream, cut=False)
        return super().read_whole(status, raw)

    def read(self, body: Body) -> Reply:
        first, *others = objects(body.get("candidates")) or [{}]
        parts, raw = _parts(first), mapping(body.get("usageMetadata"))
        stop = first.get("finishReason") or mapping(body.get("promptFeedback")).get("blockReason")
        model, hosted = text(body.get("modelVersion")), tuple(self._hosted_calls(first, parts))
        reply = Reply(
            model=model.removeprefix("models/"),
            text="".join(text(part.get("text")) for part in parts if not part.get("thought")),
            requested=tuple(_calls(parts)),
            stop_reason=as_text(stop) if stop else None,
            usage=_usage(raw),
            raw_usage=raw or None,
            tier=_tier(raw),
            token_details=dict(_media_tokens(raw)),
            hosted_uses=_hosted_uses(hosted, model),
            hosted_calls=hosted,
            unread_call=_unread_call(parts, others),
        )
        if not (parts or (stop and _is_empty(first.get("content")))):
            reply.error = failure("unreadable_reply", "The reply has no parts, and no reason for that.")
            reply.usage, reply.unread_call = None, _UNKNOWN
        return reply

    def assistant_message(self, body: Body, reply: Reply) -> Body:
        """The parts go back unchanged, since a call without its thought signature is refused."""
        candidates = objects(body.get("candidates"))
        return super().assistant_message(body, reply) | {"parts": _parts(candidates[0]) if candidates else []}

    def tool_results(self, request: Body) -> Iterator[tuple[str, Json]]:
        """Only the latest results are yielded: a call that has no id is known by its name, which recurs."""
        turns = reversed(_listed(request.get("contents")))
        seen: Counter[str] = Counter()
        for turn in reversed(list(takewhile(lambda each: each.get("role") != "model", turns))):
            for part in _listed(turn.get("parts")):
                if answer := mapping(part.get("functionResponse") or part.get("function_response")):
                    result = answer.get("response")
                    if mapping(result).keys() in ({"result"}, {"output"}):  # It must be an object.
                        [result] = mapping(result).values()
                    yield _next_id(text(answer.get("name")), seen), result
                    if call_id := text(answer.get("id")):
                        yield call_id, result

    def hosted_tools(self, request: Body) -> Iterator[str]:
        if request.get("cachedContent") or request.get("cached_content"):
            yield "cached_content"  # A cache can hold tools, which the request does not show.
        for tool in _listed(request.get("tools")):
            for key, value in tool.items():
                kind = re.sub("(?=[A-Z])", "_", key).lower().removesuffix("_retrieval")
                if value not in (None, []) and kind not in _RUN_BY_THE_AGENT:
                    yield "mcp" if kind == "mcp_servers" else kind

    def _hosted_calls(self, candidate: Body, parts: list[Body]) -> Iterator[HostedCall]:
        outcomes = (mapping(part["codeExecutionResult"]) for part in parts if "codeExecutionResult" in part)
        shown = set()
        for part in parts:
            if "executableCode" in part:
                failed = next(outcomes, {}).get("outcome") not in (None, "OUTCOME_OK")
                yield HostedCall("code_execution", part["executableCode"], failed)
            elif call := mapping(part.get("toolCall")):
                kind = text(call.get("toolType"))
                shown.add(name := text(call.get("toolName")) or _HOSTED_TYPES.get(kind, kind.lower()))
                yield HostedCall(name or "hosted_tool", call.get("args") or {})
        yield from (call for call in self._grounded_calls(candidate) if call.name not in shown)

    def _grounded_calls(self, candidate: Body) -> Iterator[HostedCall]:
        """Yield the uses that show only in the sources of a reply."""
        for page in objects(mapping(candidate.get("urlContextMetadata")).get("urlMetadata")):
            fetched = text(page.get("urlRetrievalStatus")).endswith("SUCCESS")
            yield HostedCall("url_context", {"url": page.get("retrievedUrl")}, not fetched)
        grounding = mapping(candidate.get("groundingMetadata"))
        for key in ("webSearchQueries", "imageSearchQueries"):
            if grounding.get(key):
                yield HostedCall("google_search", {"queries": grounding[key]})
        sources = {kind for chunk in objects(grounding.get("groundingChunks")) for kind in chunk}
        if "maps" in sources:
            yield HostedCall("google_maps", {})
        if "retrievedContext" in sources or grounding.get("retrievalQueries"):
            yield HostedCall(self._retriever, {"queries": grounding.get("retrievalQueries") or []})


def _listed(value: Json) -> list[Body]:
    """Google takes one object in place of a list of them."""
    return [value] if isinstance(value, dict) else objects(value)


def _parts(candidate: Body) -> list[Body]:
    return _listed(mapping(candidate.get("content")).get("parts"))


def _call_in(part: Body) -> Json:
    return part.get("functionCall", part.get("function_call"))


def _next_id(name: str, seen: Counter[str]) -> str:
    seen[name] += 1
    return f"{name}#{seen[name]}"


def is_made_up(call_id: str, name: str) -> bool:
    """Return whether Seatrial gave a call this id, as the model gave it none."""
    return call_id.startswith(f"{name}#")


def _calls(parts: list[Body]) -> Iterator[RequestedCall]:
    seen: Counter[str] = Counter()
    for call in (mapping(call) for call in map(_call_in, parts) if call is not None):
        name = text(call.get("name"))
        numbered = _next_id(name, seen)
        yield RequestedCall(text(call.get("id")) or numbered, name, call.get("args") or {})


def _unread_call(parts: list[Body], others: list[Body]) -> str | None:
    if any(_call_in(part) for other in others for part in _parts(other)):
        return "a candidate other than the first asks for one"
    if any(mapping(_call_in(part)).keys() & {"partialArgs", "willContinue"} for part in parts):
        return "its arguments are streamed in pieces (`streamFunctionCallArguments`)"
    return None


def _is_empty(content: Json) -> bool:
    return not content or (
        isinstance(content, dict) and not any(content[key] for key in content if key != "role")
    )


def _usage(raw: Body) -> Usage | None:
    # Google leaves out a count of zero.
    prompt, output = count(raw.get("promptTokenCount")), count(raw.get("candidatesTokenCount"))
    if not prompt:
        return None
    cached = min(count(raw.get("cachedContentTokenCount")), prompt)
    prompt += count(raw.get("toolUsePromptTokenCount"))
    reasoning = max(count(raw.get("thoughtsTokenCount")), count(raw.get("totalTokenCount")) - prompt - output)
    return Usage(input=prompt - cached, cache_read=cached, output=output, reasoning=reasoning)


def _tier(raw: Body) -> dict[str, str]:
    named = (text(raw.get("serviceTier")) + text(raw.get("trafficType"))).lower()
    return next(({"service_tier": tier} for tier in ("flex", "priority") if tier in named), {})


def _media_tokens(raw: Body) -> Iterator[tuple[str, int]]:
    for name, (key, modality) in _MEDIA.items():
        for each in objects(raw.get(key)):
            if each.get("modality") == modality and (tokens := count(each.get("tokenCount"))):
                yield name, tokens


def _hosted_uses(calls: tuple[HostedCall, ...], model: str) -> dict[str, int]:
    uses: dict[str, int] = {}
    for call in calls:
        if call.name == "google_search":
            queries = mapping(call.args).get("queries")
            total = uses.get("web_search", 0) + (len(queries) if isinstance(queries, list) else 1)
            uses["web_search"] = 1 if model.startswith(_BILLED_BY_PROMPT) else total
        elif call.name not in _BILLED_AS_TOKENS:
            uses[call.name] = uses.get(call.name, 0) + 1
    return uses


class _ContentStream(Stream):
    """Each event is a reply with the next parts, and the counts so far."""

    def __init__(self) -> None:
        super().__init__()
        self._head: Body = {}
        self._candidates: dict[int, tuple[Body, list[Body]]] = {}

    def add(self, data: Body) -> None:
        self.error = google_error(data) or self.error
        self._head |= data
        if mapping(data.get("promptFeedback")).get("blockReason"):
            self.closed = True
        for place, candidate in enumerate(objects(data.get("candidates"))):
            index = count(candidate.get("index")) or place
            fields, parts = self._candidates.setdefault(index, ({}, []))
            for key, value in candidate.items():
                fields[key] = mapping(fields.get(key)) | value if isinstance(value, dict) else value
            if not ((new := _parts(candidate)) or _is_empty(candidate.get("content"))):
                self.unread_call = _UNKNOWN
            parts += new
            self.closed = self.closed or bool(candidate.get("finishReason") and not index)

    def body(self) -> Body:
        in_order = (self._candidates[index] for index in sorted(self._candidates))
        return self._head | {
            "candidates": [fields | {"content": {"parts": parts}} for fields, parts in in_order]
        }
