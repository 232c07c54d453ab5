"""Read the bodies of Bedrock's InvokeModel, which are each model maker's own."""

from collections.abc import Iterator, Mapping

from seatrial.core.base import Json
from seatrial.core.trace import Usage
from seatrial.providers.api import Body, Reply, Stream, error_in
from seatrial.providers.builtin.anthropic import MESSAGES
from seatrial.providers.builtin.bedrock.converse import BedrockFormat, Converse, ConverseStream
from seatrial.providers.builtin.bedrock.frames import FrameStream
from seatrial.providers.builtin.openai.chat import CHAT
from seatrial.providers.decoding import count, is_count, mapping, number, objects, text

COUNT_HEADERS = tuple(
    f"x-amzn-bedrock-{kind}-token-count"
    for kind in ("input", "cache-read-input", "cache-write-input", "output")
)
_METRICS = "amazon-bedrock-invocationMetrics"
_METRIC_KEYS = (
    "inputTokenCount",
    "cacheReadInputTokenCount",
    "cacheWriteInputTokenCount",
    "outputTokenCount",
)
_CONVERSE = Converse("")
_NOVA_EVENTS = {"messageStart", "contentBlockStart", "contentBlockDelta", "contentBlockStop", "messageStop"}
_TEXT_KEYS = ("generation", "outputText", "completion")
_TEXT_LISTS = ("results", "outputs", "generations", "choices")
_STOP_KEYS = ("stop_reason", "completionReason", "finish_reason")
_UNKNOWN = "the model's own format is not one that Seatrial reads, as Converse's is"


class Invoke(BedrockFormat):
    """Claude's Messages, Nova's, Chat Completions, or the plain text of Llama, Titan, Mistral and others."""

    def read(self, body: Body) -> Reply:
        if "content" in body and ("stop_reason" in body or "usage" in body):
            reply = MESSAGES.read(body)
        elif "message" in mapping(body.get("output")):
            reply = _CONVERSE.read(body)
        elif choices := [each for each in objects(body.get("choices")) if "message" in each]:
            reply = CHAT.read(body)
            reply.stop_reason = reply.stop_reason or text(choices[0].get("stop_reason")) or None
        elif (plain := _plain_text(body)) is not None:
            reply = Reply(text=plain[0], stop_reason=plain[1])
        else:
            return Reply(unread_call=_UNKNOWN)
        reply.model = ""  # The price depends on the whole id that was asked for, with its `global.` or `eu.`.
        metrics = mapping(body.get(_METRICS))
        _count(reply, [metrics.get(key) for key in _METRIC_KEYS], metrics)
        return reply

    def read_headers(self, reply: Reply, headers: Mapping[str, str]) -> None:
        super().read_headers(reply, headers)
        if reply.usage is None and not (reply.error or reply.unread_call):
            counts = {
                name: int(found) for name in COUNT_HEADERS if (found := number(headers.get(name))) is not None
            }
            _count(reply, [counts.get(name) for name in COUNT_HEADERS], counts)

    def stream(self) -> Stream:
        return _InvokeStream()

    def tool_results(self, request: Body) -> Iterator[tuple[str, Json]]:
        for each in (MESSAGES, _CONVERSE, CHAT):
            yield from each.tool_results(request)

    def hosted_tools(self, request: Body) -> Iterator[str]:
        yield from (kind for kind in MESSAGES.hosted_tools(request) if kind != "function")
        yield from _CONVERSE.hosted_tools(request)


class Embeddings(Invoke):
    generates = False

    def read(self, body: Body) -> Reply:
        tokens = count(body.get("inputTextTokenCount"))
        return (
            Reply(usage=Usage(input=tokens), raw_usage={"inputTextTokenCount": tokens}) if tokens else Reply()
        )


def _count(reply: Reply, counts: list[Json], raw: Mapping[str, Json]) -> None:
    """Take Bedrock's own counts, in the order of `Usage`, if the model's reply has none."""
    if (
        reply.usage is None
        and count(counts[0])
        and (is_count(counts[-1]) or not (reply.text or reply.requested))
    ):
        fresh, read, written, output = map(count, counts)
        reply.usage = Usage(input=fresh, cache_read=read, cache_write=written, output=output)
        reply.raw_usage = dict(raw)


def _plain_text(body: Body) -> tuple[str, str | None] | None:
    """Return the text and stop reason of a completion, or of one piece of it. These formats have no calls."""
    listed = next((objects(body[key]) for key in _TEXT_LISTS if key in body), [])
    holder, keys = (listed[0], ("text", *_TEXT_KEYS)) if listed else (body, _TEXT_KEYS)
    said = next((holder[key] for key in keys if isinstance(holder.get(key), str)), None)
    if said is None or any("tool" in key and holder[key] for key in holder):
        return None
    return said, next(filter(None, (text(holder.get(key)) for key in _STOP_KEYS)), None)


class _InvokeStream(FrameStream):
    """Hands the events to the stream of their format, which the first of them shows."""

    def __init__(self) -> None:
        super().__init__()
        self._inner: Stream | None = None
        self._metrics: Body = {}
        self._texts: list[str] = []
        self._stop: str | None = None

    def add(self, data: Body) -> None:
        self.error = self.error or error_in(data)
        self._metrics = mapping(data.get(_METRICS)) or self._metrics
        if inner := self._inner or (None if self._texts else _stream_for(data)):
            self._inner = inner
            inner.add(data)
            self.unread_call = self.unread_call or inner.unread_call
        elif (plain := _plain_text(data)) is not None:
            self._texts.append(plain[0])
            self._stop = plain[1] or self._stop
        elif data.keys() - {_METRICS}:
            self.unread_call = _UNKNOWN
        # Bedrock adds its counts to the last event, whatever the model.
        self.closed = bool(self._metrics or (inner and inner.closed))

    def body(self) -> Body:
        if self._inner:
            return self._inner.body() | {_METRICS: self._metrics}
        if self.unread_call:
            return {}
        return {"generation": "".join(self._texts), "stop_reason": self._stop, _METRICS: self._metrics}


def _stream_for(first: Body) -> Stream | None:
    if first.get("type") == "message_start":
        return MESSAGES.stream()
    if first.keys() & _NOVA_EVENTS:
        return ConverseStream()
    if any("delta" in each for each in objects(first.get("choices"))) or first.get("choices") == []:
        return CHAT.stream()
    return None
