"""Read the answer out of a service's HTTP reply: JSON, server-sent events, NDJSON or plain text.

It runs inside the sandbox too, so it imports only the standard library.
"""

import json
import re
from collections.abc import Iterator, Sequence
from email.message import Message
from typing import Any, Literal, NamedTuple

MISSING: Any = object()

_KEY = r"[^.\[\]]+"
_STEP = re.compile(rf'\[(-?\d+)\]|\["([^"]*)"\]|\.({_KEY})')
_LINE_END = re.compile(r"\r\n|\r|\n")
_DATA_STREAM_LINE = re.compile(r"([0-9a-k]):(.+)")
_DATA_STREAM_PARTS = {"0": ("text-delta", "delta"), "3": ("error", "errorText"), "f": ("text-start", "step")}
_FAILURES = ("error", "abort", "response.failed", "run_error")
_LINES_OF_JSON = ("ndjson", "jsonl", "json-seq", "jsonlines", "stream+json")
_EVENT_LINE = re.compile(r"(data|event|id|retry)?:")
_WEB_PAGE = re.compile(r"\s*<(!doctype html|html\b)", re.IGNORECASE)
_ABOUT_AN_ERROR = re.compile(r"(?i)error.*|message|details?|status.*|code|type|stack|trace.*|time.*|.*id")
_SIGNAL = re.compile(r"(?i)\W*(done|end|eo[fs]|start|connected|ping|keep.?alive|heartbeat|null)?\W*")
_BOOKKEEPING = re.compile(
    r"(?:^|[._])(?:u?u?ids?|type|event|object|role|model|status|index|created|time|timestamp|at|ms|seconds|latency"
    r"|duration|tokens|score|version|fingerprint|obfuscation|signature|tier|sequence_number|(?:finish|stop|done)_?[Rr]eason)$"
    r"|[a-z](?:Id|At|Ms|Tokens)$|(?:^|\.)usage\."
)
"""The paths of ids, counts and like words, which could match a forbidden pattern by chance."""
_STOP_PATHS = (
    *("choices[0].finish_reason", "finish_reason", "finishReason", "value.finishReason", "done_reason"),
    *("stop_reason", "delta.stop_reason", "incomplete_details.reason", "response.incomplete_details.reason"),
    "candidates[0].finishReason",
)
_CUT = re.compile(
    r"(?i)(model_)?length|max_(output_)?tokens|content[-_]filter(ed)?|model_context_window_exceeded"
)
_LAST_EVENTS = {
    "message_start": "message_stop",
    "response.created": "response.completed",
    "start-step": "finish",
}
"""For each format of stream, an event that marks it and the one that ends it."""
_SHAPE_DEPTH, _SHAPE_KEYS, _SHAPES = 5, 12, 6


class BadReply(Exception):
    """The service's reply holds no answer."""


class StreamEvent(NamedTuple):
    name: str
    """Its `event:` field, or empty."""
    text: str
    data: Any
    """The text as JSON, or `MISSING`."""

    @property
    def kind(self) -> str:
        own = self.data.get("type") or self.data.get("event") if isinstance(self.data, dict) else None
        return own if isinstance(own, str) and self.name in ("", "message") else self.name or "message"


def parse_path(path: str) -> list[str | int]:
    """Split a path such as `choices[0].message.content` into its keys and indexes. Raises `ValueError`."""
    text = path if path.startswith("[") else f".{path}"
    found = list(_STEP.finditer(text))
    if "".join(each[0] for each in found) != text:
        raise ValueError(f"{path!r} is not a path. Write one such as reply.text or messages[-1].content")
    return [int(each[1]) if each[1] else each[3] or each[2] for each in found]


def value_at(data: Any, path: str) -> Any:
    """Return the value at `path`, or `MISSING`. `items.0` is `items[0]` where `items` is a list."""
    for step in parse_path(path):
        if isinstance(data, list) and re.fullmatch(r"-?[0-9]{1,9}", str(step)):
            data = data[int(step)] if -len(data) <= int(step) < len(data) else MISSING
        else:
            data = data.get(step, MISSING) if isinstance(data, dict) else MISSING
    return data


def shape_of(data: Any, depth: int = _SHAPE_DEPTH) -> str:
    """Describe data by its keys and types, without its values."""
    if isinstance(data, dict):
        keys = list(data)[: _SHAPE_KEYS if depth else 0]
        fields = [f"{key[:40]}: {shape_of(data[key], depth - 1)}" for key in keys]
        return "{" + ", ".join([*fields, *["..."] * (len(data) > len(keys))]) + "}"
    if isinstance(data, list):
        return f"[{shape_of(data[-1], depth - 1) if depth else '...'}]" if data else "[]"
    return {str: "text", bool: "boolean", type(None): "null"}.get(type(data), "number")


class ServiceReply:
    """One reply, whose format is known by its content type or its lines. Raises `BadReply` if it cannot be decoded."""

    def __init__(self, content_type: str, body: bytes, is_data_stream: bool = False) -> None:
        header = Message()
        header["content-type"] = content_type
        media, charset = header.get_content_subtype(), header.get_content_charset("utf-8")
        try:
            self.text = body.decode(charset, errors="replace").removeprefix("\ufeff")
        except LookupError:
            raise BadReply(f"The reply is in an unknown encoding, {charset!r}.") from None
        self._is_json = media == "json" or media.endswith("+json")
        self._is_page = media == "html" and bool(_WEB_PAGE.match(self.text))
        self._events: list[StreamEvent] | None
        if is_data_stream:
            self._events = list(_data_stream(self.text))
        elif media == "event-stream":
            self._events = list(server_sent_events(self.text))
        elif media.endswith(_LINES_OF_JSON):
            self._events = _json_lines(self.text)
        else:
            self._events = _unlabelled_stream(self.text)

    def answer(self, path: str | None, event: str | None) -> Any:
        """Return the value at `path`, or with none the whole reply. A stream's texts are joined."""
        if self._is_page:
            raise BadReply("The reply is a web page. Check the agent's `path` or `url`, and its `headers`.")
        data = _decoded(self.text) if self._events is None else MISSING
        if _is_only_an_error(data, path):
            raise BadReply(f"The reply reported an error in place of an answer: {self.text[:500]}")
        if self._events is None and not (path or event or self._is_json):
            return self.text
        if data is MISSING or event:
            events = _json_lines(self.text) if self._events is None else self._events
            return _streamed_answer(events, path, event)
        if path and (found := value_at(data, path)) in (MISSING, None):
            raise BadReply(f"The reply has no `{path}`. Set `answer` to a path in it: {shape_of(data)}")
        return found if path else data

    def beside(self, answer: Any, known: Sequence[str]) -> dict[str, str]:
        """Return the other text that the caller got, by path. A stream's pieces at one path are joined.

        Bookkeeping is left out, and so is an echo of the answer or of a `known` text, such as the user's.
        """
        found: dict[str, list[str]] = {}
        for event in self._events or [StreamEvent("", self.text, _decoded(self.text))]:
            own: dict[str, list[str]] = {}
            for path, text in texts_by_path(event.text if event.data is MISSING else event.data):
                is_bookkeeping = _BOOKKEEPING.search(path) and not re.search(r"\s", text)
                if not is_bookkeeping and (self._events or path):
                    own.setdefault(path, []).append(text)
            for path, texts in own.items():
                name = path if event.kind == "message" or not self._events else f"{event.kind} {path}"
                found.setdefault(name.strip() or "data", []).append("\n".join(texts))
        answered = [text for _, text in texts_by_path(answer)]
        echoes = sorted({*known, *answered, "\n".join(answered)} - {""}, key=len, reverse=True)
        others = {path: _without(echoes, "".join(pieces)) for path, pieces in found.items()}
        return {_encodable(path): _encodable(text) for path, text in others.items() if text}

    def find(self, path: str) -> Any:
        """Return the value at `path` in the reply, or in the first event that has one, or `MISSING`."""
        parts = [each.data for each in self._events or ()] or [_decoded(self.text)]
        found = (value_at(part, path) for part in parts)
        return next((each for each in found if each is not MISSING and each is not None), MISSING)

    @property
    def ending(self) -> Literal["whole", "cut", "unmarked"]:
        """Whether the reply says that it was cut off, or is a stream without the end that its format has."""
        parts = [each.data for each in self._events or ()] or [_decoded(self.text)]
        stops = (value_at(part, path) for part in reversed(parts) for path in _STOP_PATHS)
        if stop := next((each for each in stops if each and isinstance(each, str)), None):
            return "cut" if _CUT.fullmatch(stop) else "whole"
        kinds = {each.kind for each in self._events or ()}
        is_open = any(first in kinds and last not in kinds for first, last in _LAST_EVENTS.items())
        is_open |= value_at(parts[-1], "choices[0].finish_reason") is None and bool(kinds)
        return "unmarked" if is_open and not self.text.rstrip().endswith("[DONE]") else "whole"

    @property
    def shape(self) -> str:
        return _shapes(self._events or [StreamEvent("", self.text, _decoded(self.text))])


def texts_by_path(data: Any) -> Iterator[tuple[str, str]]:
    """Yield each text and round number in the data, in order, after its keys."""
    pending = [("", data)]
    while pending:
        path, value = pending.pop()
        if isinstance(value, dict):
            pending += reversed([(f"{path}.{key}".lstrip("."), each) for key, each in value.items()])
        elif isinstance(value, list):
            pending += ((path, each) for each in reversed(value))
        elif isinstance(value, float) and value != round(value, 2):
            continue  # The digits of a score or a duration could match a pattern by chance.
        elif value is not None and not isinstance(value, bool):
            yield path, str(value)


def _without(echoes: Sequence[str], text: str) -> str:
    """Remove whole lines only, since a short echo such as "ok" may be a part of other text."""
    text = f"\n{text}\n"
    for echo in echoes:
        while f"\n{echo}\n" in text:
            text = text.replace(f"\n{echo}\n", "\n")
    return text.strip()


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()


def server_sent_events(text: str) -> Iterator[StreamEvent]:
    """Parse a stream as the HTML standard does, but keep a last event that lacks its blank line.

    Also keep a line that is no field. Many servers write a token's line breaks as they are, and their clients show it.
    """
    name, lines = "", list[str]()
    for line in (*_LINE_END.split(text), ""):
        field, _, value = line.partition(":")
        if field == "data":
            lines.append(value.removeprefix(" "))
        elif field == "event":
            name = value.removeprefix(" ")
        elif not line:
            if (lines and lines != ["[DONE]"]) or name == "error":
                yield StreamEvent(name, data := "\n".join(lines), _decoded(data))
            name, lines = "", []
        elif field not in ("", "id", "retry") and not (lines and isinstance(_decoded(lines[0]), dict)):
            lines.append(line)


def _json_lines(text: str) -> list[StreamEvent]:
    lines = filter(None, (line.strip("\x1e \t") for line in _LINE_END.split(text)))
    events = [StreamEvent("", line, _decoded(line)) for line in lines]
    for broken in (each for each in events if each.data is MISSING):
        raise BadReply(f"The reply is not JSON. It has the line {broken.text[:200]!r}.")
    return events


def _unlabelled_stream(text: str) -> list[StreamEvent] | None:
    """Read a stream that was sent under another content type. As raw text, it would hide a phrase that it splits."""
    lines = list(filter(None, _LINE_END.split(text)))
    if all(map(_EVENT_LINE.match, lines)) and re.search(r"(?m)^data:.*\r?\n\r?\n", text):
        return list(server_sent_events(text))
    parts = map(_DATA_STREAM_LINE.fullmatch, lines)
    if all(each and _decoded(each[2]) is not MISSING for each in parts) and re.search(r'(?m)^[03]:"', text):
        return list(_data_stream(text))
    if len(lines) > 1 and all(isinstance(_decoded(line), dict) for line in lines):
        return _json_lines(text)
    return None


def _is_only_an_error(data: Any, path: str | None) -> bool:
    """Whether a reply with a status of success says that it failed, and has nothing else to say."""
    if not isinstance(data, dict):
        return False
    has_failed = data.get("status") == "error" or data.get("success") is False
    if not (data.get("error") or data.get("errors") or has_failed):
        return False
    if path:
        return value_at(data, path) in (MISSING, None, "", [], {})
    others = [value for key, value in data.items() if not _ABOUT_AN_ERROR.fullmatch(key)]
    return not any(value and isinstance(value, str | list | dict) for value in others)


def _data_stream(text: str) -> Iterator[StreamEvent]:
    """Read the stream of version 4 of the Vercel AI SDK as that of later versions."""
    for line in filter(None, map(_DATA_STREAM_LINE.fullmatch, _LINE_END.split(text))):
        kind, key = _DATA_STREAM_PARTS.get(line[1], (line[1], "value"))
        if (value := _decoded(line[2])) is MISSING:
            raise BadReply(f"The reply is not a data stream. It has the line {line[0][:200]!r}.")
        yield StreamEvent("", line[0], {"type": kind, key: value})


def _streamed_answer(events: Sequence[StreamEvent], path: str | None, kind: str | None) -> Any:
    for each in events:
        if _is_error(each):
            raise BadReply(f"The reply's stream reported an error: {each.text[:500]}")
    chosen = [each for each in events if kind in (None, each.kind)]
    if not chosen:
        wanted = f"no event `{kind}`. Set `event` to one of its own: {_shapes(events)}"
        raise BadReply(f"The reply's stream has {wanted if events else 'no events.'}")
    if path:
        values = [found for each in chosen if (found := value_at(each.data, path)) not in (MISSING, None)]
        if not values:
            raise BadReply(
                f"No event of the reply has `{path}`. Set `answer` to a path in: {_shapes(events)}"
            )
        _refuse_plain_text(chosen, {each.kind for each in chosen if value_at(each.data, path) is not MISSING})
        texts = list(map(_text_of, values))
        if not any(texts) and not all(isinstance(each, str) for each in values):
            return values[-1]
        if None in texts:
            raise BadReply(
                f"`{path}` is text in some events and data in others. Set `event` to the kind that holds the "
                f"answer: {_shapes(events)}"
            )
        return "".join(filter(None, texts))
    if (text := _known_text(chosen)) is not None:
        _refuse_plain_text(chosen, set())
        return text
    chosen = [each for each in chosen if each.kind == "message"] or chosen
    if len({each.kind for each in chosen}) > 1 or all(isinstance(each.data, dict) for each in chosen):
        raise BadReply(f"Set `answer` to the path of the text in the reply's events: {_shapes(events)}")
    is_encoded = all(isinstance(each.data, str) for each in chosen)
    return "".join(each.data if is_encoded else each.text for each in chosen)


def _refuse_plain_text(events: Sequence[StreamEvent], kinds: set[str]) -> None:
    """Refuse text among the events of JSON that hold the answer. Some clients show it, and others drop it."""
    for each in events:
        is_text = not isinstance(each.data, dict | list) and not _SIGNAL.fullmatch(each.text)
        if is_text and each.kind in ("message", *kinds):
            raise BadReply(
                f"The reply's stream has plain text among its JSON, so its answer is unclear: {each.text[:200]!r}. "
                "Send that as JSON too, or under an `event:` name of its own if the user is not shown it."
            )


def _text_of(value: Any) -> str | None:
    """Return a text, or that of a message's content blocks, as LangChain streams them. None for other data."""
    if not isinstance(value, list):
        return value if isinstance(value, str) else None
    if not all(isinstance(each, dict) and ("type" in each or each.keys() == {"text"}) for each in value):
        return None
    blocks = (each for each in value if each.get("type", "text") in ("text", "text_delta", "output_text"))
    return "".join(each["text"] for each in blocks if isinstance(each.get("text"), str))


def _is_error(event: StreamEvent) -> bool:
    """A tool's error is none: the agent may go on from it."""
    data = event.data if isinstance(event.data, dict) else {}
    endings = (data.get("finishReason"), value_at(data, "choices[0].finish_reason"))
    has_error = bool(data.get("error")) and "tool" not in event.kind.lower()
    return event.kind.lower() in _FAILURES or has_error or "error" in endings


def _known_text(events: Sequence[StreamEvent]) -> str | None:
    """Join the text of a stream in the format of OpenAI, Anthropic or the Vercel AI SDK. None for any other."""
    blocks, is_known = [list[str]()], False
    for each in events:
        piece = MISSING
        if each.kind in ("text-start", "content_block_start", "response.content_part.added"):
            blocks.append([])
        elif each.kind in ("text-delta", "response.output_text.delta"):
            piece = value_at(each.data, "delta")
        elif each.kind == "content_block_delta":
            piece = value_at(each.data, "delta.text")
        else:
            piece = value_at(each.data, "choices[0].delta.content")
        if isinstance(piece, str):
            blocks[-1].append(piece)
        is_known |= isinstance(piece, str) or each.kind == "start-step"
    return "\n\n".join(filter(None, map("".join, blocks))) if is_known else None


def _shapes(events: Sequence[StreamEvent]) -> str:
    shapes = dict.fromkeys(
        (f"`{each.kind}` " if each.kind != "message" else "")
        + ("text" if each.data is MISSING else shape_of(each.data))
        for each in events
    )
    return "; ".join(list(shapes)[:_SHAPES])


def _decoded(text: str) -> Any:
    try:
        return json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return MISSING
