"""Where each part of one value stands in a YAML or JSON text."""

import json
import re
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import yaml

from seatrial.files.documents import Place

_skip_value = json.JSONDecoder().raw_decode
_BETWEEN_VALUES = re.compile(r"[\s,:]*")
_BEFORE_DASH = re.compile(r"(?:\s|#[^\r\n]*|[&!]\S*)*")
_STARTS = {yaml.MappingStartEvent, yaml.SequenceStartEvent}
_ENDS = {yaml.MappingEndEvent, yaml.SequenceEndEvent}


class Part(NamedTuple):
    """An entry of a mapping, from its key, or an item of a list, from its dash if it has one."""

    step: str | int
    start: int
    key_end: int
    value: "Span"


@dataclass(slots=True)
class Span:
    kind: Literal["mapping", "list", "scalar", "alias"]
    start: int
    end: int
    bracketed: bool = False
    anchor: str | None = None
    parts: list[Part] = field(default_factory=list)
    """Left empty in a value that is neither on the way to the wanted place nor inside it."""

    def at(self, place: Place) -> "Span | None":
        if not place:
            return self
        return next((part.value.at(place[1:]) for part in self.parts if part.step == place[0]), None)


def _onward(place: Place | None, step: str | int) -> Place | None:
    return place and (place[1:] if place[0] == step else None)


def json_spans(text: str, place: Place | None, start: int = 0) -> Span:
    start = _past(text, start)
    if place is None or text[start] not in "[{":
        return Span("scalar", start, _skip_value(text, start)[1])
    span = Span("mapping" if text[start] == "{" else "list", start, start, bracketed=True)
    at = _past(text, start + 1)
    while text[at] not in "]}":
        step, key_end = _skip_value(text, at) if span.kind == "mapping" else (len(span.parts), at)
        value = json_spans(text, _onward(place, step), key_end)
        span.parts.append(Part(step, at, key_end, value))
        at = _past(text, value.end)
    span.end = at + 1
    return span


def _past(text: str, at: int, what: re.Pattern[str] = _BETWEEN_VALUES) -> int:
    found = what.match(text, at)
    return found.end() if found else at


def yaml_spans(text: str, place: Place) -> Span:
    return _YamlSpans(text).root(place)


class _YamlSpans:
    def __init__(self, text: str) -> None:
        self._text = text
        self._next: Any = yaml.CBaseLoader(text).get_event

    def root(self, place: Place) -> Span:
        while event := self._next():
            if type(event) in _STARTS:
                return self._span(event, place)
        return Span("scalar", 0, 0)

    def _span(self, event: Any, place: Place | None) -> Span:
        start = event.start_mark.index
        if type(event) not in _STARTS:
            kind: Any = "alias" if isinstance(event, yaml.AliasEvent) else "scalar"
            return Span(kind, start, self._end_of(event), anchor=event.anchor)
        kind = "mapping" if isinstance(event, yaml.MappingStartEvent) else "list"
        span = Span(kind, start, start, bool(event.flow_style), event.anchor)
        if place is None:
            span.end = self._end_of(self._skip(event))
            return span
        while type(event := self._next()) not in _ENDS:
            step, start, key_end = len(span.parts), event.start_mark.index, event.end_mark.index
            if kind == "mapping":
                step, event = event.value, self._next()
            elif not span.bracketed:
                start = _past(self._text, span.end, _BEFORE_DASH)
            value = self._span(event, _onward(place, step))
            span.end = value.end
            span.parts.append(Part(step, start, key_end, value))
        span.end = event.end_mark.index if span.bracketed else span.end
        return span

    def _skip(self, event: Any) -> Any:
        """Gives a collection's last event that has text: its closing bracket, or else its last value."""
        last, bracketed = event, [event.flow_style]
        while bracketed:
            kind = type(event := self._next())
            if kind in _STARTS:
                bracketed.append(event.flow_style)
            elif kind not in _ENDS or bracketed.pop():
                last = event
        return last

    def _end_of(self, event: Any) -> int:
        """A block of text reaches over the line ends that follow it, which are left out here."""
        start: int = event.start_mark.index
        return start + len(self._text[start : event.end_mark.index].rstrip(" \r\n"))
