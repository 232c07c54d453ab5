"""Render one value of a trace as HTML: a message, a tool's arguments or result, or a model's request."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

import msgspec
from markupsafe import Markup

from seatrial.core.base import Json, as_text
from seatrial.report.format import printable
from seatrial.report.view.data import gap_html, json_html
from seatrial.report.view.differences import Span, word_differences
from seatrial.report.view.excerpts import Quote, marks_in, windows, written
from seatrial.report.view.prose import markdown_html, marked_html
from seatrial.scoring.judge.prompted import MESSAGE_FIELDS, SYSTEM_FIELDS, Attachments

Style = Literal["message", "data", "source"]
"""Text is Markdown only in a `message`. Text that holds JSON is shown as JSON, except as `source`."""

_LONGEST_MARKDOWN = 30_000
_LONGEST_COLOURED = 200_000
_CHUNK = re.compile(r"(?s).{1,10000}(?:[^\n]{0,2000}\n)?")
_FEW_LINES = 6
_LEAST_ALIKE = 0.4


class Shown(NamedTuple):
    html: Markup
    length: int
    is_cut: bool = False
    is_marked: bool = False
    is_markdown: bool = False
    preview: str = ""
    """Its first words, if it is long enough to be worth folding."""


class Other(NamedTuple):
    """The same part of the trial on the other side of a comparison."""

    value: Json
    is_baseline: bool


def shown(
    value: Json,
    quotes: Sequence[Quote] = (),
    most: int | None = None,
    style: Style = "data",
    other: Other | None = None,
) -> Shown:
    """Render about `most` characters of `value`, and any later part that is quoted or differs from `other`."""
    text, is_json = _text_of(value, style)
    marks, tag = marks_in(text, quotes), "mark"
    if other and not marks and (changes := _changes(text, is_json, other, style)):
        marks, tag = changes, "ins" if other.is_baseline else "del"
    spans = windows(len(text), marks, len(text) if most is None else most)
    is_cut = spans != [(0, len(text))]
    is_long = is_cut or text.count("\n") > _FEW_LINES or len(text) > 80 * _FEW_LINES
    found = Shown(
        Markup(), len(text), is_cut, bool(marks), preview=printable(text[:2000], 200) if is_long else ""
    )
    if is_json and sum(end - start for start, end in spans) <= _LONGEST_COLOURED:
        html = f'<div class="json">{json_html(text, spans, marks, tag)}</div>'
        return found._replace(
            html=Markup(html), preview=found.preview.replace("\\n", " ").replace('\\"', '"')
        )
    head = text[: spans[0][1]]
    is_readable = style == "message" and not is_json and tag == "mark" and not (is_cut and marks)
    if is_readable and len(head) <= _LONGEST_MARKDOWN and (rendered := markdown_html(head, quotes)):
        rest = gap_html(len(text) - len(head)) if is_cut else ""
        return found._replace(html=Markup(f'<div class="markdown">{rendered}{rest}</div>'), is_markdown=True)
    name = "div" if style == "message" and not is_json else "pre"
    html = "".join(_plain(text, spans, marks, tag))
    return found._replace(html=Markup(f'<{name} class="prose">{html}</{name}>'))


def _text_of(value: Json, style: Style) -> tuple[str, bool]:
    """Return the text to show, and whether it is JSON. Formatting keeps repeated keys and numbers as written."""
    if not isinstance(value, str):
        return written(value), True
    if style != "source" and value[:20].lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return msgspec.json.format(value, indent=0 if len(value) <= 100 else 2), True
    return value, False


def _changes(text: str, is_json: bool, other: Other, style: Style) -> list[Span]:
    theirs = _text_of(other.value, style)[0]
    pair = word_differences(theirs, text) if other.is_baseline else word_differences(text, theirs)
    changed = sum(end - start for spans in pair for start, end in spans)
    # In two messages with little in common, marks would only hinder reading.
    is_unrelated = not is_json and len(text) > 80 and changed > (1 - _LEAST_ALIKE) * (len(text) + len(theirs))
    return [] if is_unrelated and text[:80] != theirs[:80] else pair[other.is_baseline]


def _plain(text: str, spans: Sequence[Span], marks: Sequence[Span], tag: str) -> Iterator[str]:
    done = 0
    for start, end in spans:
        if done < start:
            yield gap_html(start - done)
        if end - start <= _LONGEST_COLOURED:
            yield marked_html(text, marks, start, end, tag)
        else:  # A browser lays out only the chunks that are in view.
            for chunk in _CHUNK.finditer(text, start, end):
                yield f'<span class="chunk">{marked_html(text, marks, *chunk.span(), tag)}</span>'
        done = end
    if done < len(text):
        yield gap_html(len(text) - done)


def without_attachments(value: Json) -> tuple[Json, list[str]]:
    """Return `value` with a mark in place of each image and PDF, and their URLs."""
    if isinstance(value, str) and not value.startswith("data:"):
        return value, []
    text, attachments = as_text(value), Attachments()
    if not any(sign in text for sign in ("base64", "image", "nlineData", "nline_data", '"bytes"')):
        return value, []
    marked = attachments.marked(value)
    if attachments.missing:
        return value, []
    return marked, list(attachments.images)


def joined(content: Json) -> Json:
    """Return a message's content as one text, if its parts are all text."""
    if not (isinstance(content, list | tuple) and any(isinstance(each, dict) for each in content)):
        return content
    texts = [_text_part(each) for each in content]
    return content if None in texts else "\n\n".join(filter(None, texts))


def _text_part(part: Json) -> str | None:
    if isinstance(part, dict) and part.keys() <= {"type", "text", "content", "cache_control", "annotations"}:
        part = part.get("text", part.get("content") if part.get("type") == "text" else None)
    return part if isinstance(part, str) else None


class Message(NamedTuple):
    role: str
    content: Json
    rest: dict[str, Json]
    """Its other fields, such as tool calls."""


class Request(NamedTuple):
    earlier: list[Message]
    """The messages up to the model's last reply."""
    latest: list[Message]
    tools: Json
    settings: Json


def request_of(request: Json) -> Request:
    """Divide a request of any provider into its messages and the rest. No field is left out."""
    request = without_attachments(request)[0]
    if not isinstance(request, dict):
        return Request([], [], None, request)
    rest = dict(request)
    messages = [_message(rest.pop(name), "system") for name in SYSTEM_FIELDS if rest.get(name)]
    for name in MESSAGE_FIELDS:
        if rest.get(name):
            items = rest.pop(name)
            messages += [_message(each, name) for each in (items if isinstance(items, list) else [items])]
    replies = [at for at, each in enumerate(messages) if each.role in ("assistant", "model", "function_call")]
    split = replies[-1] + 1 if replies else 0
    return Request(messages[:split], messages[split:], rest.pop("tools", None), rest)


def _message(item: Json, field: str) -> Message:
    if not isinstance(item, dict):
        return Message(field, joined(item), {})
    rest = dict(item)
    role = rest.pop("role", None) or rest.pop("type", None) or field
    role = "tool" if as_text(role).endswith("_call_output") else role
    content = next((rest.pop(name) for name in ("content", "parts", "output") if name in rest), None)
    return Message(field if field == "system" else as_text(role), joined(content), rest)
